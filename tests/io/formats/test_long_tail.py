"""HEIC, JPEG XL, JPEG 2000, PSD, EXR and the rest, against a second decoder or the values that were saved."""

import io
import os
import struct
import subprocess
import sys
from pathlib import Path

import av
import cv2
import imagecodecs
import numpy as np
import OpenEXR
import pytest
import tifffile
from PIL import Image, ImageCms

import psyco_numba
from psyco_numba import InputError, PsycoError
from psyco_numba.io import colours, read_image, write_image
from psyco_numba.io.formats.boxes import box
from psyco_numba.io.formats.codecs import read_document
from psyco_numba.io.formats.table import UnsupportedPicture, by_name, recognise
from psyco_numba.io.metadata.photoshop import resource

DATA = Path(__file__).parents[1] / "data"
RAMP = np.dstack([*np.meshgrid(np.linspace(0, 1, 64), np.linspace(0, 1, 48)), np.full((48, 64), 0.5)])


def expected(pixels, **options):
    return psyco_numba.upscale(pixels, 2, model="bicubic", **options)


def by_ffmpeg(path, layout):
    with av.open(str(path)) as container:
        return next(container.decode(video=0)).to_ndarray(format=layout)


def document_of(path):
    return read_document(io.BytesIO(path.read_bytes()))


@pytest.mark.parametrize(
    ("suffix", "mode"),
    [(suffix, mode) for suffix in (".tga", ".jp2") for mode in ("L", "RGB", "RGBA")]
    + [(".pgm", "L"), (".ppm", "RGB"), (".dds", "RGB"), (".dds", "RGBA")],
)
def test_a_lossless_file_gives_the_array_result_in_its_own_format(tmp_path, enlarge, crop, suffix, mode):
    pixels = {"L": crop[..., 0], "RGB": crop, "RGBA": np.dstack([crop, crop[..., 0]])}[mode]
    Image.fromarray(pixels).save(source := tmp_path / f"a{suffix}")
    result = enlarge(source)
    np.testing.assert_array_equal(
        by_ffmpeg(result, {"L": "gray", "RGB": "rgb24", "RGBA": "rgba"}[mode]), expected(pixels)
    )
    assert psyco_numba.upscale_file(source, result, model="bicubic").status == "skipped"  # by its stamp


@pytest.mark.parametrize(("suffix", "mode"), [(".ico", "RGBA"), (".pbm", "1"), (".j2k", "RGB")])
def test_a_format_that_is_only_read_takes_one_that_loses_nothing(tmp_path, crop, suffix, mode):
    image = Image.fromarray(crop[:32, :32]).convert(mode)
    image.save(tmp_path / f"a{suffix}")
    report = psyco_numba.upscale_file(tmp_path / f"a{suffix}", model="bicubic")
    with Image.open(report.destination) as result:
        np.testing.assert_array_equal(result, expected(np.asarray(image.convert(result.mode))))
    with pytest.raises(InputError, match="not written"):
        by_name(suffix)


def test_a_tga_whose_alpha_is_all_zero_is_opaque(tmp_path, crop):
    Image.fromarray(np.dstack([crop, 0 * crop[..., 0]])).save(tmp_path / "a.tga")
    assert read_image(tmp_path / "a.tga").pixels[..., 3].min() == 255


def test_a_cube_map_is_refused_rather_than_cut_to_one_face(tmp_path, crop):
    Image.fromarray(crop).save(file := io.BytesIO(), "DDS")
    with pytest.raises(InputError, match=r"not supported.*cube map"):
        read_image(file.getvalue()[:113] + b"\xfe" + file.getvalue()[114:])


@pytest.mark.parametrize("white", [15, 1023, 65535])
@pytest.mark.parametrize("text", [False, True])
def test_a_ppm_keeps_its_depth(tmp_path, enlarge, rng, white, text):
    values = rng.integers(0, white, (5, 6, 3), np.uint16, endpoint=True)
    body = (
        " ".join(map(str, values.flat)).encode()
        if text
        else values.astype(">u2" if white > 255 else "u1").tobytes()
    )
    (tmp_path / "a.ppm").write_bytes(b"P%d\n# scanned\n6 5\n%d\n%b" % (3 if text else 6, white, body))
    wanted = expected(values * 17 if white == 15 else values, channels="rgb").clip(0, max(white, 255))
    result = enlarge(tmp_path / "a.ppm")
    np.testing.assert_allclose(
        cv2.imread(str(result), cv2.IMREAD_UNCHANGED)[..., ::-1], wanted, atol=white == 15
    )
    assert b"# scanned\n12 10\n%d\n" % max(white, 255) in result.read_bytes()


def test_a_heic_is_turned_once_and_keeps_its_metadata(tmp_path):
    report = psyco_numba.upscale_file(DATA / "turned.heic", f"{tmp_path}/a.png", model="bicubic")
    with Image.open(report.destination) as image:
        assert np.abs(np.asarray(image) - 255 * expected(np.rot90(RAMP, -1), channels="rgb")).mean() < 2
        assert (image.getexif()[274], image.getexif()[315]) == (1, "Zoe")
        assert image.info["icc_profile"][36:40] == b"acsp"


def test_a_heic_keeps_its_depth_alpha_and_code_points(enlarge):
    result = enlarge(DATA / "deep.heic", ".png").read_bytes()
    assert b"cICP\x09\x12\0\1" in result
    wanted = expected(np.dstack([RAMP, RAMP[..., 0]]), channels="rgba")
    assert np.abs(imagecodecs.png_decode(result) / 65535 - wanted)[:, 8:].mean() < 0.01


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
@pytest.mark.parametrize("samples", [1, 3, 4])
def test_a_lossless_jpeg_xl_stays_so(tmp_path, enlarge, crop, dtype, samples):
    pixels = (
        np.dstack([crop, crop[..., 0]])[..., :samples].astype(dtype)
        * {"u1": 1, "u2": 257, "f4": 1 / 256}[dtype]
    )
    (tmp_path / "a.jxl").write_bytes(imagecodecs.jpegxl_encode(pixels.squeeze(), lossless=True, effort=1))
    result = enlarge(tmp_path / "a.jxl")
    wanted = expected(pixels, channels={1: "bands", 3: "rgb", 4: "rgba"}[samples])
    np.testing.assert_allclose(imagecodecs.jpegxl_decode(result.read_bytes()), wanted.squeeze(), atol=0.05)
    assert (
        document_of(result).pages[0].metadata.cicp == document_of(tmp_path / "a.jxl").pages[0].metadata.cicp
    )


@pytest.mark.parametrize("suffix", [".jxl", ".jp2"])
@pytest.mark.parametrize("quality", [None, 95])
def test_colours_and_metadata_survive_a_visit(tmp_path, enlarge, suffix, quality):
    adobe = colours.adobe_rgb()
    image = Image.fromarray(np.uint8(60 + 120 * RAMP))
    image.save(tmp_path / "a.tif", icc_profile=adobe, dpi=(300, 150), tiffinfo={315: "Zoe", 700: b"<x/>"})
    with Image.open(enlarge(enlarge(tmp_path / "a.tif", suffix, quality=quality), ".tif")) as result:
        assert (result.getexif()[315], result.info["xmp"], result.info["dpi"]) == (
            "Zoe",
            b"<x/>",
            pytest.approx((1200, 600)),
        )
        shown = [
            np.asarray(ImageCms.profileToProfile(each, io.BytesIO(icc), ImageCms.createProfile("sRGB")), int)
            for each, icc in ((image, adobe), (result.reduce(4), result.info["icc_profile"]))
        ]
    assert np.abs(shown[0] - shown[1]).mean() < 1.5


def test_a_repacked_jpeg_tells_its_tables(tmp_path, crop):
    Image.fromarray(crop).save(tmp_path / "a.jpg", quality=50)
    (tmp_path / "a.jxl").write_bytes(imagecodecs.jpegxl_encode_jpeg((tmp_path / "a.jpg").read_bytes()))
    assert document_of(tmp_path / "a.jxl").pages[0].damage == document_of(tmp_path / "a.jpg").pages[0].damage


def test_a_jpeg_xl_animation_keeps_its_delays(tmp_path, enlarge, crop):
    first, second = Image.fromarray(crop), Image.fromarray(crop[::-1])
    first.save(tmp_path / "a.png", save_all=True, append_images=[second], duration=[40, 500], loop=3)
    result = enlarge(tmp_path / "a.png", ".jxl")
    np.testing.assert_array_equal(imagecodecs.jpegxl_decode(result.read_bytes())[1], expected(crop[::-1]))
    assert ([page.duration for page in document_of(result).pages], document_of(result).plays) == (
        [40, 500],
        3,
    )


@pytest.mark.parametrize(("dtype", "bits", "samples"), [("u2", 12, 3), ("i2", 16, 1), ("u2", 16, 5)])
def test_jpeg_2000_keeps_depth_sign_bands_and_place(tmp_path, enlarge, rng, dtype, bits, samples):
    pixels = rng.integers(1000, 3000, (9, 11, samples)).astype(dtype).squeeze()
    place = [(33550, "d", 3, (30, 20, 0), True), (33922, "d", 6, (0, 0, 0, 5e5, 4e6, 0), True)]
    layout = {
        "photometric": "rgb" if samples == 3 else "minisblack",
        "planarconfig": "contig" if samples > 1 else None,
    }
    tifffile.imwrite(tmp_path / "a.tif", pixels, bitspersample=bits, extratags=place, **layout)
    with tifffile.TiffFile(enlarge(enlarge(tmp_path / "a.tif", ".jp2"), ".tif")) as tiff:
        options = {"channels": "rgb" if samples == 3 else "bands"}
        np.testing.assert_array_equal(tiff.asarray(), expected(expected(pixels, **options), **options))
        assert tiff.pages.first.tags[33550].value == (7.5, 5, 0)


def psd(planes, mode=3, layers=0, packed=False, resources=b""):
    count, height, width = planes.shape
    rows = [row.astype(row.dtype.newbyteorder(">")).tobytes() for plane in planes for row in plane]
    if packed:
        rows = [imagecodecs.packbits_encode(row) for row in rows]
        rows.insert(0, np.array([len(row) for row in rows], ">u2").tobytes())
    head = b"8BPS" + struct.pack(
        ">H6xHIIHHII", 1, count, height, width, 8 * planes.itemsize, mode, 0, len(resources)
    )
    return head + resources + struct.pack(">IIhH", 6, 2, layers, packed) + b"".join(rows)


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_a_psd_gives_its_merged_picture(tmp_path, crop, packed, dtype):
    pixels = crop.astype(dtype) * (257 if dtype == "u2" else 1)
    planes = np.dstack([pixels, pixels[..., 0]]).transpose(2, 0, 1)  # with a saved selection
    dpi = resource(1005, struct.pack(">I4xI4x", 300 << 16, 300 << 16))
    (tmp_path / "a.psd").write_bytes(psd(planes, layers=2, packed=packed, resources=dpi))
    np.testing.assert_array_equal(
        by_ffmpeg(tmp_path / "a.psd", "rgb24" if dtype == "u1" else "rgb48le"), pixels
    )
    report = psyco_numba.upscale_file(tmp_path / "a.psd", model="bicubic")
    assert "left out: layers, saved selections and spot colours" in report.notes
    with tifffile.TiffFile(report.destination) as tiff:
        np.testing.assert_array_equal(tiff.asarray(), expected(pixels, channels="rgb"))
        assert tiff.pages.first.resolution == (600, 600)


def test_a_psd_loses_the_white_behind_it():
    half_covered = np.array([227, 127, 127, 128], np.uint8).reshape(4, 1, 1)
    assert read_image(psd(half_covered, layers=-1)).pixels.tolist() == [[[199, 0, 0, 128]]]
    inks = read_document(io.BytesIO(psd(half_covered, mode=4))).pages[0].pixels()
    assert inks.tolist() == [[[28, 128, 128, 127]]]


def test_an_exr_keeps_its_channels_windows_and_attributes(tmp_path, enlarge):
    channels = dict(zip("RGB", RAMP.transpose(2, 0, 1).astype("f2", order="C"), strict=True))
    channels |= {"A": np.zeros((48, 64), "f2"), "Z": np.full((48, 64), 7, "f2")}  # light that covers nothing
    windows = {"dataWindow": ((2, 3), (65, 50)), "displayWindow": ((0, 0), (99, 59))}
    header = {key: tuple(np.array(value, "i4")) for key, value in windows.items()} | {"owner": "Zoe"}
    OpenEXR.File(header, channels).write(str(tmp_path / "a.exr"))
    result = OpenEXR.File(str(enlarge(tmp_path / "a.exr")), separate_channels=True)
    assert [np.ravel(result.header()[key]).tolist() for key in windows] == [
        [4, 6, 131, 101],
        [0, 0, 199, 119],
    ]
    assert (result.header()["owner"], result.channels()["Z"].pixels.mean()) == ("Zoe", 7)
    np.testing.assert_allclose(result.channels()["G"].pixels, expected(RAMP[..., 1]), atol=0.01)
    assert "owner" not in OpenEXR.File(str(enlarge(tmp_path / "a.exr", strip=True))).header()


@pytest.mark.parametrize("suffix", [".exr", ".hdr"])
def test_floats_of_light_match_a_second_decoder(tmp_path, enlarge, suffix):
    light = np.float32(1 + 500 * RAMP)
    write_image(tmp_path / f"a{suffix}", light)
    result = enlarge(tmp_path / f"a{suffix}")
    decoded = by_ffmpeg(result, "gbrpf32le") if suffix == ".exr" else cv2.imread(str(result), -1)[..., ::-1]
    np.testing.assert_array_equal(read_image(result).pixels, decoded)
    assert (
        np.abs(decoded - expected(light, channels="rgb")).mean() < 2.5
    )  # Radiance keeps 8 bits of the largest


def test_radiance_holds_noise_that_its_coding_enlarges(tmp_path, rng):
    write_image(tmp_path / "a.hdr", noise := np.float32(2 ** rng.uniform(-9, 9, (9, 10, 1)).repeat(3, 2)))
    np.testing.assert_allclose(read_image(tmp_path / "a.hdr").pixels, noise, rtol=0.01)


def test_a_highlight_gets_no_black_halo(tmp_path, enlarge):
    sky = np.full((20, 20, 3), 0.3, np.float32)
    sky[8:12, 8:12] = 10_000
    write_image(tmp_path / "a.exr", sky)
    result = read_image(enlarge(tmp_path / "a.exr", model="fast")).pixels
    assert result.min() > 0.03
    np.testing.assert_allclose(result[:4], 0.3, rtol=0.01)


def test_a_radiance_file_stored_from_the_bottom_is_upright(tmp_path):
    write_image(tmp_path / "a.hdr", np.float32(RAMP))
    data = (tmp_path / "a.hdr").read_bytes()
    np.testing.assert_array_equal(
        read_image(data.replace(b"-Y 48", b"+Y 48")).pixels, read_image(data).pixels[::-1]
    )


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "OpenEXR", None)
    with pytest.raises(PsycoError, match=r'pip install ".\[exr\]"'):
        read_image(b"v/1\1\2\0\0\0")


@pytest.mark.parametrize("head", [b"II*\0\x10\0\0\0CR\2\0", box(b"ftyp", b"crx "), b"FUJIFILMCCD-RAW"])
def test_camera_raw_is_refused_with_advice(head):
    with pytest.raises(UnsupportedPicture, match="develop it first"):
        recognise(head)


@pytest.mark.parametrize(
    "text", [b"P3 is a colour space", b"#?", b"DDS is short for", b"\0" * 100, b"1,2,3\n" * 9]
)
def test_other_files_are_not_taken_for_pictures(text):
    with pytest.raises(InputError, match="not a PNG"):
        recognise(text)


def test_a_jpeg_loads_none_of_these_codecs(tmp_path, crop):
    Image.fromarray(crop).save(tmp_path / "a.jpg")
    script = (
        "import sys; from psyco_numba.io import read_image, write_image\n"
        "write_image('b.jpg', read_image('a.jpg').pixels)\n"
        "print(*{'imageio', 'pi_heif', 'OpenEXR', 'PIL', 'tifffile', 'psutil'} & sys.modules.keys())"
    )
    environment = {**os.environ, "PYTHONPATH": str(Path(psyco_numba.__file__).parents[1])}
    assert not subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment).strip()
