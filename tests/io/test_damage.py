"""Damaged and oversized files give one `InputError`, or a valid result."""

import io
import struct
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image

import psyco_numba
from psyco_numba import InputError, PsycoError
from psyco_numba.io import read_image

KINDS = ["PNG", "JPEG", "WEBP", "AVIF", "GIF", "BMP", "TIFF", "APNG", "tiled", "ome", "imagej"]


def sample(kind, pixels):
    file, image, exif = io.BytesIO(), Image.fromarray(pixels[:16, :24]), Image.Exif()
    exif.update({274: 6, 282: 300, 283: 300, 315: "artist"})
    exif.get_ifd(34665)[41486] = 1000.0
    if kind == "tiled":
        place = [
            (33550, "d", 3, (1, 1, 0), True),
            (33922, "d", 6, (0,) * 6, True),
            (42113, "s", 0, "0", True),
        ]
        tifffile.imwrite(file, pixels[:16, :24], tile=(16, 16), compression="zlib", extratags=place)
    elif kind in ("ome", "imagej"):
        tifffile.imwrite(file, pixels[:2, :8].T, photometric="minisblack", **{kind: True})
    else:
        more = {"save_all": True, "append_images": [image.rotate(9)]} if kind in ("GIF", "APNG") else {}
        image.save(file, kind.replace("APNG", "PNG"), exif=exif, xmp=b'<a tiff:XResolution="3/1"/>', **more)
    return file.getvalue()


def damaged(data, rng, count):
    for _ in range(count):
        changed = np.frombuffer(data, np.uint8).copy()
        places = rng.integers(0, min(len(data), rng.choice([60, 400, len(data)])), rng.integers(1, 4))
        changed[places] = rng.choice([0, 255, rng.integers(256)], len(places))
        yield changed.tobytes()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", KINDS)
def test_changed_bytes_give_an_error_or_a_valid_image(crop, rng, kind):
    for data in damaged(sample(kind, crop), rng, 40):
        result = io.BytesIO()
        try:
            report = psyco_numba.upscale_file(io.BytesIO(data), result, model="bicubic", max_pixels=100_000)
        except PsycoError as error:
            assert "\n" not in str(error)
            assert not result.getvalue()
        else:
            assert read_image(result.getvalue()).pixels.shape[:2] == report.size


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", KINDS)
def test_a_file_cut_short_is_refused_and_leaves_nothing(tmp_path, crop, rng, kind):
    data = sample(kind, crop)
    for length in rng.integers(0, data.find(b"<?xml") if kind == "ome" else len(data) - 20, 12):
        (tmp_path / "a").write_bytes(data[:length])
        with pytest.raises(InputError):
            psyco_numba.upscale_file(tmp_path / "a", model="bicubic")
        assert [path.name for path in tmp_path.iterdir()] == ["a"]


def claiming(kind, data, side):
    data = bytearray(data)
    if kind == "PNG":
        data[16:24] = struct.pack(">II", side, side)
        data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    elif kind == "JPEG":
        struct.pack_into(">HH", data, data.rindex(b"\xff\xc0") + 5, side, side)
    elif kind == "GIF":
        data[6:10] = struct.pack("<HH", side, side)
    elif kind == "BMP":
        data[18:26] = struct.pack("<II", side, side)
    else:
        file = io.BytesIO(data)
        with tifffile.TiffFile(file) as tiff:
            for code in (256, 257):
                tiff.pages.first.tags[code].overwrite(side)
        return file.getvalue()
    return bytes(data)


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "GIF", "BMP", "TIFF", "tiled"])
def test_a_header_that_claims_too_much_is_refused(crop, kind):
    with pytest.raises(InputError, match=r"60000x60000 pixels.*--max-pixels"):
        read_image(claiming(kind, sample(kind, crop), 60_000))
    if kind != "GIF":  # whose frames need not fill it
        with pytest.raises(InputError, match="damaged"):  # under the limit, but the data is not there
            read_image(claiming(kind, sample(kind, crop), 20_000))


@pytest.mark.parametrize("kind", KINDS[:7])
def test_the_limit_can_be_changed(crop, kind):
    with pytest.raises(InputError, match="limit of 383"):
        read_image(sample(kind, crop), max_pixels=16 * 24 - 1)
    assert read_image(sample(kind, crop), max_pixels=2 * 16 * 24).pixels.size == 16 * 24 * 3


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "BMP", "TIFF"])
def test_pillows_smaller_limit_does_not_apply(crop, monkeypatch, kind):
    data = sample(kind, crop)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    assert read_image(data).pixels.size == 16 * 24 * 3
