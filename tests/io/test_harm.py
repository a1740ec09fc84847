"""Damage that costs pixels is refused. Damage that does not is named, and costs only what it touches."""

import io
import struct
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image

from psyco_numba import InputError
from psyco_numba.errors import LimitError
from psyco_numba.io import limits, read_image, write_image
from psyco_numba.io.formats.codecs import read_document

JPEGS = [{}, {"subsampling": 0}, {"progressive": True}, {"restart_marker_rows": 1}, {"keep_rgb": True}]


def saved(pixels, kind, mode=None, **options):
    Image.fromarray(pixels).convert(mode).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def notes_on(data):
    return " ".join(read_document(io.BytesIO(data)).notes)


def chunk(name, body, flip=0):
    return struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body) ^ flip)


@pytest.mark.parametrize("ending", [b"\xff\xd9", b"", bytes(5000)])
@pytest.mark.parametrize("options", [*JPEGS, {"mode": "L"}, {"mode": "CMYK"}])
def test_a_jpeg_that_lacks_rows_is_refused_however_it_ends(crop, options, ending):
    data = saved(crop, "JPEG", quality=90, **options)
    scan = data.rindex(b"\xff\xda")
    cuts = [(scan + len(data)) // 2, (scan + 3 * len(data)) // 4, data.find(b"\xff\xd1", scan)]
    for cut in filter((0).__lt__, cuts):
        with pytest.raises(InputError, match="cut short"):
            read_image(data[:cut] + ending)


@pytest.mark.parametrize(
    "trailer", [b"", bytes(50), b"\0\0vendor" * 9, b"\0vendor\xff\xaa\0\x10\xff\xd8\xff\xd9"]
)
@pytest.mark.parametrize("options", JPEGS)
def test_a_jpeg_needs_no_end_marker(crop, options, trailer):
    data = saved(crop, "JPEG", **options)
    np.testing.assert_array_equal(read_image(data[:-2] + trailer).pixels, read_image(data).pixels)
    assert "no end marker" in notes_on(data[:-2] + trailer)


@pytest.mark.parametrize("options", JPEGS)
def test_a_jpeg_that_ends_in_grey_is_whole(crop, options):
    pixels = crop.copy()
    pixels[16:] = 128
    data = saved(pixels, "JPEG", optimize=True, **options)
    np.testing.assert_array_equal(read_image(data).pixels, Image.open(io.BytesIO(data)))
    assert not notes_on(data)


@pytest.mark.parametrize(
    ("extra", "note"),
    [
        (chunk(b"pHYs", bytes(9), flip=1), "pHYs chunk is damaged"),
        (chunk(b"\x1b[2J", b"", flip=1), "1b5b324a chunk is damaged"),
        (chunk(b"pHYs", bytes(3)), "unreadable pHYs"),
        (chunk(b"gAMA", bytes(4)), "unreadable gAMA"),
        (chunk(b"tRNS", bytes(1)), "tRNS chunk is damaged"),
        (chunk(b"iCCP", b"name\0\0not deflated"), "unreadable ICC profile"),
        (chunk(b"iTXt", b"XML:com.adobe.xmp\0\1"), "unreadable XMP"),
        (chunk(b"tEXt", b"Raw profile type exif\0\nexif\n2\nzz"), "unreadable EXIF"),
        (chunk(b"eXIf", b"nonsense"), "unreadable EXIF"),
        (chunk(b"sCAL", b"\x011\x001"), "left out: sCAL chunk"),
    ],
)
def test_a_png_outlives_its_metadata(crop, extra, note):
    data = saved(crop, "PNG")
    np.testing.assert_array_equal(read_image(data := data[:33] + extra + data[33:]).pixels, crop)
    assert note in notes_on(data)


def test_a_png_needs_no_end_chunk_but_every_frame(crop):
    data = saved(crop, "PNG")[:-12]
    np.testing.assert_array_equal(read_image(data).pixels, crop)
    assert "no end chunk" in notes_on(data)
    data = saved(crop, "PNG", save_all=True, append_images=[Image.fromarray(crop[::-1])])
    with pytest.raises(InputError, match="cut short"):
        read_image(data[: data.rindex(b"fcTL") - 4] + chunk(b"IEND", b""))


@pytest.mark.parametrize("kind", ["AVIF", "WEBP", "JPEG"])
def test_broken_exif_costs_only_itself(crop, kind):
    exif = Image.Exif()
    exif[315] = "Zoe"
    whole = saved(crop, kind, exif=exif)
    data = whole.replace(b"MM\0*", b"????")
    np.testing.assert_array_equal(read_image(data).pixels, read_image(whole).pixels)
    assert "unreadable EXIF" in notes_on(data)


@pytest.mark.parametrize(
    ("options", "note"),
    [
        ({"extratags": [(33922, "d", 5, (0,) * 5, True)]}, "unreadable georeferencing"),
        ({"description": '<OME ><Pixels SizeX="wide"/></OME>'}, "unreadable description"),
        ({"extratags": [(65000, "s", 0, "a vendor's", True)]}, "left out: tag 65000"),
    ],
)
def test_a_tiff_outlives_its_tags(tmp_path, enlarge, crop, options, note):
    tifffile.imwrite(tmp_path / "a.tif", crop, metadata=None, **options)
    assert note in notes_on((tmp_path / "a.tif").read_bytes())
    assert tifffile.imread(enlarge(tmp_path / "a.tif")).shape == (80, 112, 3)


@pytest.mark.parametrize("suffix", [".jxl", ".jp2", ".tga", ".dds", ".ppm", ".hdr", ".exr"])
def test_half_a_file_is_refused(tmp_path, crop, suffix):
    write_image(tmp_path / f"a{suffix}", np.float32(crop) if suffix in (".hdr", ".exr") else crop)
    data = (tmp_path / f"a{suffix}").read_bytes()
    with pytest.raises(InputError, match="damaged or cut short"):
        read_image(data[: len(data) // 2])


@pytest.mark.parametrize("kind", ["WEBP", "AVIF"])
def test_a_download_that_ends_in_zeros_is_refused_and_a_flat_end_is_not(photo, kind):
    data = saved(photo, kind, speed=10)
    with pytest.raises(InputError, match="cut short"):
        read_image(data[: len(data) // 2].ljust(len(data), b"\0"))
    exif = b"Exif\0\0II*\0\x08" + bytes(5000)
    flat_below = np.pad(photo, ((0, 700), (0, 0), (0, 0)))
    assert read_image(saved(flat_below, kind, speed=10, exif=exif)).pixels.shape == flat_below.shape


def test_half_an_exr_is_refused_with_nothing_printed(tmp_path, crop, capfd):
    write_image(tmp_path / "a.exr", np.float32(crop))
    with pytest.raises(InputError, match="cut short"):
        read_image((tmp_path / "a.exr").read_bytes()[:-99])
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("kind", ["GIF", "PNG", "WEBP"])
def test_a_vast_canvas_round_small_frames_is_refused(crop, kind):
    data = saved(crop, kind, save_all=True, append_images=[Image.fromarray(crop[::-1])])
    claimed = {
        "GIF": data[:6] + struct.pack("<HH", 9000, 9000) + data[10:],
        "PNG": data[:8] + chunk(b"IHDR", struct.pack(">II", 9000, 9000) + data[24:29]) + data[33:],
        "WEBP": data[:24] + 2 * (8999).to_bytes(3, "little") + data[30:],
    }
    with pytest.raises(LimitError, match="canvas of 9000x9000 pixels, but its frames hold only 4,480"):
        read_document(io.BytesIO(claimed[kind]))


@pytest.mark.parametrize(
    "suffix", [".png", ".gif", ".jpg", ".webp", ".avif", ".bmp", ".jxl", ".jp2", ".tga", ".ppm", ".tif"]
)
def test_every_reader_knows_its_memory(tmp_path, crop, monkeypatch, suffix):
    write_image(tmp_path / f"a{suffix}", crop)
    monkeypatch.setattr(limits, "_ALWAYS_FITS", 0)
    monkeypatch.setattr(limits, "memory_limit", lambda: 2 * crop.nbytes)
    with pytest.raises(LimitError, match="decoding it"):
        read_image(tmp_path / f"a{suffix}")


def test_an_avif_animation_that_lists_no_delays_is_refused(crop):
    data = saved(crop, "AVIF", save_all=True, append_images=[Image.fromarray(crop)], speed=10)
    with pytest.raises(InputError, match="damaged"):
        read_image(data.replace(b"stts", b"free"))


def test_a_tiled_tiff_needs_memory_only_for_a_row_of_tiles():
    tifffile.imwrite(file := io.BytesIO(), np.zeros((640, 32), np.uint8), tile=(16, 16))
    file.seek(0)
    assert read_document(file).pages[0].memory < 640 * 32 / 4
