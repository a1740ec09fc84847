"""Pixels, depth, alpha and animation through each format, and what each format refuses."""

import struct
import zlib

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageSequence

import psyco_numba
from psyco_numba import InputError
from psyco_numba.io import find_images, read_image, write_image


def expected(pixels, scale=2, **options):
    return psyco_numba.upscale(pixels, scale, model="bicubic", **options)


def with_alpha(pixels):
    """A disc on a clear ground, under which the colours are black."""
    y, x = np.indices(pixels.shape[:2])
    alpha = np.where(np.hypot(y - 20, x - 28) < 15, 255, 0).astype(np.uint8)
    return np.dstack([pixels * (alpha > 0)[..., None], alpha])


@pytest.mark.parametrize("suffix", [".png", ".tif", ".bmp", ".webp", ".avif"])
@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA"])
def test_lossless_formats_hold_the_array_result(tmp_path, enlarge, crop, suffix, mode):
    pixels = {"L": crop[..., 1], "RGB": crop, "RGBA": with_alpha(crop)}[mode]
    Image.fromarray(pixels).save(tmp_path / "a.png")
    with Image.open(enlarge(tmp_path / "a.png", suffix)) as image:
        assert image.mode == mode or (mode, suffix, image.mode) in (("L", ".webp", "RGB"), ("L", ".bmp", "P"))
        result = np.asarray(image.convert(mode))
    visible = expected(pixels)[..., 3] > 0 if mode == "RGBA" else ...
    np.testing.assert_array_equal(result[visible], expected(pixels)[visible])


@pytest.mark.parametrize("shape", [(1, 1, 1), (3, 5, 2), (700, 131, 3), (2, 40_000, 4)])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_png_rows_survive_filtering(tmp_path, rng, shape, dtype):
    pixels = rng.integers(0, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    pixels[: shape[0] * 2 // 3] = pixels[0]  # rows that repeat take the other filter
    write_image(tmp_path / "a.png", pixels)
    np.testing.assert_array_equal(
        np.atleast_3d(imagecodecs.png_decode((tmp_path / "a.png").read_bytes())), pixels
    )


def test_a_grey_bmp_stays_grey(tmp_path, enlarge, crop):
    write_image(tmp_path / "a.bmp", crop[..., 0])
    with Image.open(enlarge(tmp_path / "a.bmp", ".png")) as image:
        np.testing.assert_array_equal(image, expected(crop[..., 0]))


def test_sixteen_bit_colour_keeps_every_bit(tmp_path, enlarge, crop, rng):
    deep = crop.astype(np.uint16) * 256 + rng.integers(0, 256, crop.shape, np.uint16)
    cv2.imwrite(str(tmp_path / "a.png"), deep[..., ::-1])
    for suffix in (".png", ".tif"):
        result = cv2.imread(str(enlarge(tmp_path / "a.png", suffix)), cv2.IMREAD_UNCHANGED)
        np.testing.assert_array_equal(result[..., ::-1], expected(deep, channels="rgb"))
    with Image.open(enlarge(tmp_path / "a.png", ".webp", depth=8)) as image:
        np.testing.assert_array_equal(image, np.rint(expected(deep, channels="rgb") / 257))


@pytest.mark.parametrize(("suffix", "bits"), [(".avif", 10), (".avif", 12), (".jpg", 12)])
def test_ten_and_twelve_bits_stay_so(tmp_path, enlarge, crop, suffix, bits):
    white = 2**bits - 1
    deep = np.rint(crop * (white / 255)).astype(np.uint16)
    deep[10:20, 10:20], deep[10:20, 20:30] = white, 0  # rings past both ends
    encode, decode = (imagecodecs.avif_encode, imagecodecs.avif_decode)
    if suffix == ".jpg":
        encode, decode = imagecodecs.jpeg8_encode, imagecodecs.jpeg8_decode
    source = tmp_path / f"a{suffix}"
    source.write_bytes(encode(deep, 100, bitspersample=bits))
    wanted = expected(decode(source.read_bytes()), channels="rgb").clip(0, white)
    assert np.abs(decode(enlarge(source).read_bytes()) - wanted.astype(int)).mean() < white / 100
    result = imagecodecs.png_decode(enlarge(source, ".png").read_bytes())
    np.testing.assert_array_equal(result, np.rint(wanted * (65535 / white)))


@pytest.mark.parametrize("options", [{"subsampling": 2}, {"progressive": True}, {"keep_rgb": True}])
def test_jpeg_is_decoded_as_pillow_does(tmp_path, crop, options):
    Image.fromarray(crop).save(tmp_path / "a.jpg", **options)
    with Image.open(tmp_path / "a.jpg") as image:
        np.testing.assert_array_equal(read_image(tmp_path / "a.jpg").pixels, image)


def test_a_lossless_jpeg_stays_so(tmp_path, enlarge, crop):
    data = imagecodecs.jpeg8_encode(crop, lossless=True, colorspace="RGB", outcolorspace="RGB")
    (tmp_path / "a.jpg").write_bytes(data)
    np.testing.assert_array_equal(
        imagecodecs.jpeg8_decode(enlarge(tmp_path / "a.jpg").read_bytes()), expected(crop)
    )


def test_cmyk_stays_cmyk(tmp_path, enlarge, crop):
    inks = np.dstack([255 - crop, crop[..., 0] // 4])
    Image.frombytes("CMYK", (56, 40), inks.tobytes()).save(tmp_path / "a.jpg", quality=100)
    for suffix in (".jpg", ".tif"):
        with Image.open(enlarge(tmp_path / "a.jpg", suffix)) as image:
            assert image.mode == "CMYK"
            assert np.abs(np.asarray(image) - expected(inks, channels="bands").astype(int)).mean() < 1.5
    with Image.open(tmp_path / "a.jpg") as image:
        assert (
            np.abs(read_image(tmp_path / "a.jpg").pixels - np.asarray(image.convert("RGB"), int)).max() <= 1
        )


@pytest.mark.parametrize("suffix", [".png", ".webp", ".gif"])
def test_transparent_edges_have_no_fringe(tmp_path, enlarge, suffix):
    Image.fromarray(with_alpha(np.full((40, 56, 3), (250, 200, 30), np.uint8))).save(tmp_path / "a.png")
    with Image.open(enlarge(tmp_path / "a.png", suffix)) as image:
        result = np.asarray(image.convert("RGBA"), int)
    assert 0.2 < (result[..., 3] > 0).mean() < 0.5
    assert np.abs(result[result[..., 3] > 0][:, :3] - (250, 200, 30)).max() <= 1


@pytest.mark.parametrize("target", [".gif", ".png", ".webp", ".avif"])
@pytest.mark.parametrize("origin", [".gif", ".png", ".webp", ".avif"])
def test_animations_keep_their_frames_and_delays(tmp_path, enlarge, crop, origin, target):
    frames = [Image.fromarray(np.roll(crop[:24, :32], 5 * index, axis=1)) for index in range(3)]
    source = tmp_path / f"a{origin}"
    frames[0].save(source, save_all=True, append_images=frames[1:], duration=[40, 500, 120], loop=0, speed=10)
    with Image.open(source) as before, Image.open(enlarge(source, target)) as after:
        delays = []
        for old, new in zip(ImageSequence.Iterator(before), ImageSequence.Iterator(after), strict=True):
            error = np.asarray(new.convert("RGB"), int) - expected(np.asarray(old.convert("RGB")))
            assert np.abs(error).mean() < 4  # a palette, or lossy coding
            delays.append(new.info["duration"])
        assert delays == [40, 500, 120]
        assert after.info.get("loop", 0) == 0


@pytest.mark.parametrize(("repeats", "plays"), [(None, 1), (2, 3)])
def test_a_gif_plays_as_often_as_before(tmp_path, enlarge, crop, repeats, plays):
    first, second = Image.fromarray(crop), Image.fromarray(crop[::-1])
    first.save(
        tmp_path / "a.gif", save_all=True, append_images=[second], **({"loop": repeats} if repeats else {})
    )
    with (
        Image.open(enlarge(tmp_path / "a.gif")) as gif,
        Image.open(enlarge(tmp_path / "a.gif", ".png")) as png,
    ):
        assert (gif.info.get("loop"), png.info["loop"]) == (repeats, plays)


def test_a_gif_keeps_flat_colours_exactly(tmp_path, enlarge, photo):
    drawing = photo[:100, 60:160].copy()
    drawing[:30], drawing[30:60, :50] = (255, 255, 255), (201, 33, 90)
    Image.fromarray(drawing).save(tmp_path / "a.png")
    with Image.open(enlarge(tmp_path / "a.png", ".gif")) as image:
        result = np.asarray(image.convert("RGB"), int)
    assert result[[10, 90], 10].tolist() == [[255, 255, 255], [201, 33, 90]]
    assert np.abs(result - expected(drawing)).mean() < 2


def chunk(name, body):
    return struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))


def test_a_translucent_sixteen_bit_frame_blends_over_the_last(tmp_path, enlarge):
    def control(sequence, blend):
        return chunk(b"fcTL", struct.pack(">IIIIIHHBB", sequence, 1, 1, 0, 0, 1, 10, 0, blend))

    red, blue = (
        zlib.compress(struct.pack(">B4H", 0, *pixel))
        for pixel in ((60001, 0, 0, 65535), (0, 0, 65535, 16384))
    )
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 1, 1, 16, 6, 0, 0, 0)) + chunk(
        b"acTL", struct.pack(">II", 2, 0)
    )
    frames = control(0, 0) + chunk(b"IDAT", red) + control(1, 1) + chunk(b"fdAT", struct.pack(">I", 2) + blue)
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + frames + chunk(b"IEND", b""))
    result = imagecodecs.apng_decode(enlarge(tmp_path / "a.png").read_bytes())
    assert result[:, 0, 0].tolist() == [[60001, 0, 0, 65535], [45001, 0, 16384, 65535]]


@pytest.mark.parametrize(
    ("pixels", "options", "suffix", "cause"),
    [
        (np.zeros((4, 4), np.float32), {}, ".png", "float32 samples"),
        (np.zeros((4, 4), np.int16), {}, ".webp", "int16 samples"),
        (np.zeros((4, 4), np.uint16), {}, ".jpg", "16 bits.*--depth 8"),
        (np.zeros((4, 4, 4), np.uint8), {"photometric": "rgb"}, ".jpg", "transparency"),
        (np.zeros((4, 4, 4), np.uint8), {"photometric": "separated"}, ".png", "CMYK"),
        (
            np.zeros((4, 4, 5), np.uint8),
            {"photometric": "minisblack", "planarconfig": "contig"},
            ".png",
            "5 bands",
        ),
        (np.zeros((2, 5, 5), np.uint8), {}, ".png", "2 pages"),
        (np.zeros((1, 8192), np.uint8), {}, ".webp", "16384x2 pixels"),
        (np.zeros((1, 32751), np.uint8), {}, ".jpg", "65502x2 pixels"),
    ],
)
def test_a_format_refuses_what_it_cannot_hold_before_computing(
    tmp_path, enlarge, pixels, options, suffix, cause
):
    tifffile.imwrite(tmp_path / "a.tif", pixels, **options)
    with pytest.raises(InputError, match=f"cannot hold.*{cause}"):
        enlarge(tmp_path / "a.tif", suffix, progress=lambda _: pytest.fail("it began"))
    assert not (tmp_path / "out").exists()


def test_an_opaque_screenshot_can_become_a_jpeg(tmp_path, enlarge, crop):
    Image.fromarray(crop).convert("RGBA").save(tmp_path / "a.png")
    sizes = [enlarge(tmp_path / "a.png", ".jpg", quality=quality).stat().st_size for quality in (30, None)]
    assert sizes[0] < sizes[1] / 2
    with Image.open(tmp_path / "out" / "a.jpg") as image:
        assert np.abs(np.asarray(image, int) - expected(crop)).mean() < 2


@pytest.mark.parametrize(
    ("head", "cause"),
    [
        (b"", "empty"),
        (b"%!PS-Adobe-3.0", "PostScript"),
        (b"II*\0\x10\0\0\0CR\2\0", "camera raw"),
        (b"\xff\xd8\xff\xf7\0\2\xff\xda\0\2", r"not supported \(JPEG-LS"),
        (b"PK\3\4", "ZIP archive.*unpack"),
        (b"<html>", "not a PNG"),
    ],
)
def test_other_files_are_refused_by_name(tmp_path, enlarge, head, cause):
    (tmp_path / "a.jpg").write_bytes(head)
    with pytest.raises(InputError, match=cause):
        enlarge(tmp_path / "a.jpg")


def test_images_are_found_by_content_and_hidden_files_are_not(tmp_path, crop):
    (tmp_path / "inner").mkdir()
    for name in ("inner/Ünï.PNG", "no extension", ".hidden.png", "wrong.dat"):
        Image.fromarray(crop).save(tmp_path / name, "PNG")
    Image.fromarray(crop).save(tmp_path / "raw.NEF", "TIFF")
    (tmp_path / "notes.txt").write_text("x")
    assert {path.name for path in find_images([tmp_path])} == {"Ünï.PNG", "no extension", "wrong.dat"}
    np.testing.assert_array_equal(read_image((tmp_path / "wrong.dat").read_bytes()).pixels, crop)
