"""`upscale_image`."""

import io

import numpy as np
import pytest
from PIL import Image, ImageOps
from PIL.ExifTags import IFD, Base

import psyco_numba
from psyco_numba import InputError, upscale_image


@pytest.fixture
def image(photo):
    return Image.fromarray(photo[60:100, 90:146])


def reopened(image, format, **options):
    image.save(file := io.BytesIO(), format, **options)
    return Image.open(file), file.getvalue()


@pytest.mark.parametrize(
    "mode",
    ["L", "LA", "La", "I", "F", "RGB", "RGBA", "RGBa", "RGBX", "CMYK", "YCbCr", "HSV"],
)
def test_a_mode_is_kept_and_the_picture_with_it(image, mode):
    source = image.convert({"La": "LA", "RGBa": "RGBA"}.get(mode, "RGB")).convert(mode)
    result = upscale_image(source, 2, model="bicubic")
    assert (result.mode, result.size) == (mode, (112, 80))
    seen = {"La": "LA", "RGBa": "RGBA", "HSV": "RGB"}.get(mode, mode)
    wanted = source.convert(seen).resize((112, 80), Image.Resampling.BICUBIC)
    assert np.abs(np.asarray(result.convert(seen), float) - np.asarray(wanted)).mean() < 1.5


@pytest.mark.parametrize(("mode", "dtype"), [("I;16", "<u2"), ("I;16B", ">u2")])
def test_16_bits_keep_their_values(rng, mode, dtype):
    pixels = rng.integers(0, 65536, (9, 11)).astype(dtype)
    result = upscale_image(Image.frombytes(mode, (11, 9), pixels.tobytes()), model="bicubic")
    assert result.mode == mode
    np.testing.assert_array_equal(result, psyco_numba.upscale(pixels, model="bicubic"))


def test_lab_does_not_wrap_round_at_grey():
    near_grey = Image.fromarray(np.tile(np.array([126, 126, 130, 130], np.uint8), (8, 2)))
    result = upscale_image(Image.merge("LAB", [near_grey] * 3), model="bicubic")
    assert result.mode == "LAB"
    assert all(124 <= low < high <= 132 for low, high in (band.getextrema() for band in result.split()))


@pytest.mark.parametrize(
    ("mode", "key", "wanted"), [("1", None, "L"), ("P", None, "RGB"), ("P", 3, "RGBA"), ("L", 9, "LA")]
)
def test_few_colours_gain_shades_unless_the_model_is_nearest(image, mode, key, wanted):
    source = image.quantize(8) if mode == "P" else image.convert(mode)
    if key is not None:
        source.info["transparency"] = key
    blended, copied = (upscale_image(source, 3, model=model) for model in ("bicubic", "nearest"))
    assert (blended.mode, "transparency" in blended.info) == (wanted, False)
    assert (copied.mode, copied.info) == (mode, source.info)
    nearest = source.resize(copied.size, Image.Resampling.NEAREST)
    np.testing.assert_array_equal(copied.convert("RGBA"), nearest.convert("RGBA"))


def test_a_jpeg_gives_what_its_file_gives(image):
    opened, data = reopened(image, "JPEG", quality=40)
    from_file = Image.open(io.BytesIO(psyco_numba.upscale_file(data, format="png", model="photo-fast").data))
    result = upscale_image(opened, model="photo-fast")
    np.testing.assert_array_equal(result, from_file)
    assert not np.array_equal(result, psyco_numba.upscale(np.asarray(opened), model="photo-fast"))


def test_info_is_kept_and_brought_up_to_date(image):
    exif = Image.Exif()
    exif.update({Base.Orientation: 6, Base.Artist: "someone"})
    exif.get_ifd(IFD.Exif)[Base.ExifImageWidth] = 56
    opened, _ = reopened(image, "JPEG", dpi=(100, 100), exif=exif, icc_profile=b"profile", comment=b"note")
    before = dict(opened.info)
    result = upscale_image(opened, 3, model="bicubic")
    assert [result.info[key] for key in ("dpi", "icc_profile", "comment")] == [
        (300, 300),
        b"profile",
        b"note",
    ]
    assert result.getexif()[Base.Artist] == "someone"
    assert result.getexif().get_ifd(IFD.Exif)[Base.ExifImageWidth] == 168
    assert ImageOps.exif_transpose(result).size == (120, 168)
    assert opened.info == before
    printed = upscale_image(image, print_size="1x2in", dpi=120, model="bicubic")
    assert (printed.size, printed.info["dpi"]) == ((168, 120), (120, 120))


def test_bad_input_is_named(image):
    with pytest.raises(InputError, match="arrays go to upscale"):
        upscale_image(np.zeros((4, 4)))
    with pytest.raises(InputError, match="not an enlargement"):
        upscale_image(image, fit="10x10")
    with pytest.raises(InputError, match="PNG data is damaged"):
        upscale_image(Image.open(io.BytesIO(reopened(image, "PNG")[1][:900])))
    with pytest.raises(InputError, match="at least one pixel"):
        upscale_image(Image.new("RGB", (0, 3)))


@pytest.mark.parametrize(
    ("format", "options"),
    [
        ("WEBP", {"quality": 40}),
        ("WEBP", {"lossless": True}),
        ("AVIF", {"quality": 40}),
        ("JPEG2000", {"quality_layers": [12], "irreversible": True}),
    ],
)
def test_an_image_gives_what_its_file_does_each_time(image, format, options):
    picture, data = reopened(image, format, **options)
    expected = Image.open(io.BytesIO(psyco_numba.upscale_file(data, format="png").data))
    assert [upscale_image(picture).tobytes() for _ in range(2)] == [expected.tobytes()] * 2


def test_a_webp_whose_file_is_closed_is_still_enlarged(image):
    picture, _ = reopened(image, "WEBP")
    picture.fp.close()
    assert upscale_image(picture, 2).width == 2 * image.width
