"""Shapes, dtypes, strides and channels, and what is refused."""

import numpy as np
import pytest
from PIL import Image

import psyco_numba as psyco
from psyco_numba.pipeline import plan

DTYPES = ("uint8", "uint16", "int16", "float32", "float64")


@pytest.mark.parametrize("model", ["bicubic", "fast"])
@pytest.mark.parametrize("shape", [(1, 1), (1, 2), (2, 1), (1, 40), (33, 1), (3, 5, 1), (2, 2, 3), (1, 1, 4)])
def test_tiny_images_stay_flat(model, shape):
    result = psyco.upscale(np.full(shape, 77, np.uint8), model=model)
    assert result.shape == (2 * shape[0], 2 * shape[1], *shape[2:])
    assert (result == 77).all()


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_gives_the_float_result_rounded(photo, dtype):
    plane = photo[:40, :50, 1]
    # The cascades take short cuts for uint8.
    exact, result = (psyco.upscale(plane.astype(each), model="psyco-32") for each in (np.float32, dtype))
    assert result.dtype == dtype
    if result.dtype.kind != "f":
        exact = exact.clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    np.testing.assert_allclose(result, exact, atol=0.501 if result.dtype.kind != "f" else 1e-3)


def test_integers_are_clipped_and_floats_are_not():
    edge = np.repeat([[0, 255]], 6, axis=1).repeat(4, axis=0)
    floats = psyco.upscale(edge.astype(np.float32), model="bicubic")
    assert floats.min() < -5 and floats.max() > 260
    assert (np.diff(psyco.upscale(edge.astype(np.uint8), model="bicubic").astype(int)) >= 0).all()


@pytest.mark.parametrize("scale", [2, 1.5])
@pytest.mark.parametrize(
    "view",
    [
        lambda a: a[::-1, ::-1],
        lambda a: a[::2, 1::3],
        lambda a: a.transpose(1, 0, 2),
        lambda a: a[..., ::-1],
        lambda a: a[..., 1],
        np.asfortranarray,
        lambda a: np.broadcast_to(a[:1], a.shape),
    ],
)
def test_strides_do_not_matter(photo, view, scale):
    image = view(photo[:30, :41])
    expected = psyco.upscale(image.copy(order="C"), scale, model="fast")
    np.testing.assert_array_equal(psyco.upscale(image, scale, model="fast"), expected)


def test_byte_order_and_alignment_do_not_matter(rng):
    image = rng.integers(0, 65536, (9, 11), np.uint16)
    unaligned = np.frombuffer(b"\0" + image.tobytes(), np.uint16, offset=1).reshape(image.shape)
    for same in (image.astype(">u2"), unaligned):
        np.testing.assert_array_equal(psyco.upscale(same, model="fast"), psyco.upscale(image, model="fast"))


def test_a_pillow_image_is_its_array(photo):
    crop = photo[:20, :20]
    np.testing.assert_array_equal(psyco.upscale(Image.fromarray(crop)), psyco.upscale(crop))


@pytest.mark.parametrize("count", [2, 3, 5])
def test_bands_have_no_crosstalk(rng, count):
    image = rng.integers(0, 256, (12, 17, count), np.uint8)
    alone = [psyco.upscale(image[..., band], model="fast") for band in range(count)]
    np.testing.assert_array_equal(psyco.upscale(image, model="fast", channels="bands"), np.dstack(alone))


@pytest.mark.parametrize(
    ("dtype", "meaning", "other"), [("uint8", "rgb", "bands"), ("float32", "bands", "rgb")]
)
def test_auto_takes_only_uint8_as_colour(photo, dtype, meaning, other):
    image = photo[100:130, 100:130].astype(dtype)
    result = psyco.upscale(image)
    np.testing.assert_array_equal(result, psyco.upscale(image, channels=meaning))
    assert (result != psyco.upscale(image, channels=other)).any()


@pytest.mark.parametrize("scale", [2, 1.5])
def test_grey_stays_grey(photo, scale):
    grey = photo[:40, :40, 0]
    result = psyco.upscale(np.dstack([grey] * 3), scale)
    np.testing.assert_array_equal(result, np.dstack([psyco.upscale(grey, scale)] * 3))


@pytest.mark.parametrize("gain", [1e-6, 1, 1e6])
def test_floats_may_be_in_any_units(photo, gain):
    plane = photo[:40, :40, 1].astype(np.float64)
    result = (psyco.upscale(gain * plane + 1000) - 1000) / gain
    assert np.sqrt(np.mean((result - psyco.upscale(plane)) ** 2)) < 1e-3 * np.ptp(plane)


def test_each_float64_band_keeps_its_detail_at_any_level(photo):
    plane = photo[:40, :40, 1].astype(np.float64)
    for scale in (2, 1.5):
        result = psyco.upscale(np.dstack([plane + 1e9, plane]), scale, model="fast")
        np.testing.assert_allclose(result[..., 0] - 1e9, result[..., 1], atol=0.1)


@pytest.mark.parametrize("axis", [0, 1, -3, -1])
def test_channels_may_be_on_any_axis(photo, axis):
    image = photo[:20, :30]
    result = psyco.upscale(np.moveaxis(image, 2, axis), model="fast", channel_axis=axis)
    np.testing.assert_array_equal(np.moveaxis(result, axis, 2), psyco.upscale(image, model="fast"))


@pytest.mark.parametrize("shape", [(3, 20, 30), (1, 8, 8), (4, 64, 5), (13, 40, 40)])
def test_a_shape_that_looks_channel_first_needs_its_axis(shape):
    image = np.zeros(shape, np.uint16)
    for refused in (lambda: psyco.upscale(image), lambda: plan(shape)):
        with pytest.raises(psyco.InputError, match="looks like"):
            refused()
    assert psyco.upscale(image, model="bicubic", channel_axis=-1).shape == (
        2 * shape[0],
        2 * shape[1],
        shape[2],
    )


@pytest.mark.parametrize(("dtype", "opaque"), [("uint16", 65535), ("float32", 1), ("float64", 255)])
@pytest.mark.parametrize("edge", [0.01, 12])
def test_a_last_channel_like_alpha_needs_naming(photo, dtype, opaque, edge):
    alpha = ((13 - np.hypot(*np.ogrid[-15:16, -15:16])) / edge).clip(0, 1)
    image = (np.dstack([photo[:31, :31] / 255, alpha]) * opaque).astype(dtype)
    for pixels, name in ((image, "rgba"), (image[..., 2:], "grey-alpha")):
        with pytest.raises(psyco.InputError, match=f"channels='{name}'"):
            psyco.upscale(pixels)


def test_a_fourth_band_of_data_is_a_band(photo):
    bands = np.dstack([photo[:40, :40], photo[100:140, :40, 0]]).astype(np.uint16) * 257
    bands[:5], bands[20, 20] = 0, 65535  # a border with no data, and a glint
    expected = psyco.upscale(bands, model="fast", channels="bands")
    np.testing.assert_array_equal(psyco.upscale(bands, model="fast"), expected)


def test_bands_keep_the_colour_under_a_fourth_that_is_zero(photo):
    texture = np.dstack([photo[:20, :20], np.eye(20, dtype=np.uint8) * 255])
    result = psyco.upscale(texture, model="fast", channels="bands")
    np.testing.assert_array_equal(
        result[..., :3], psyco.upscale(texture[..., :3], model="fast", channels="bands")
    )


GREY = np.zeros((4, 4), np.uint8)


@pytest.mark.parametrize(
    ("image", "options", "cause"),
    [
        (np.zeros(5, np.uint8), {}, "shape"),
        (np.zeros((2, 2, 2, 2), np.uint8), {}, "shape"),
        (np.zeros((0, 3), np.uint8), {}, "shape"),
        (np.zeros((3, 3, 0), np.uint8), {}, "shape"),
        (GREY.astype(bool), {}, "bool"),
        (GREY.astype(np.int64), {}, "int64"),
        (GREY.astype(complex), {}, "complex"),
        ([[1, 2], [3]], {}, "not an array"),
        ("photo.jpg", {}, "upscale_file"),
        (np.ma.masked_equal(GREY, 0), {}, "masked"),
        (Image.new("P", (4, 4)), {}, "not grey or RGB"),
        (Image.new("CMYK", (4, 4)), {}, "not grey or RGB"),
        (Image.new("HSV", (4, 4)), {}, "not grey or RGB"),
        (GREY, {"scale": 0.5}, "scale"),
        (GREY, {"scale": float("nan")}, "scale"),
        (GREY, {"scale": "2"}, "scale"),
        (GREY, {"scale": 1e5}, "limit"),
        (GREY, {"scale": 1e9}, "limit"),
        (GREY, {"scale": 2, "size": (8, 8)}, "not both"),
        (GREY, {"size": (3, 8)}, "not an enlargement"),
        (GREY, {"size": (None, None)}, "size"),
        (GREY, {"size": (8.5, None)}, "height"),
        (GREY, {"model": "sharpest"}, "choose from"),
        (GREY, {"model": 3}, "a model is"),
        (GREY, {"channels": "rgb"}, "needs 3"),
        (GREY, {"channels": "cmy"}, "expected auto"),
        (GREY, {"channels": ["rgb"]}, "expected auto"),
        (GREY, {"nodata": 256}, "cannot hold"),
        (GREY, {"nodata": 0.5}, "cannot hold"),
        (GREY, {"nodata": "0"}, "one number"),
        (GREY, {"threads": 0}, "threads"),
        (GREY, {"channel_axis": 0}, "no such axis"),
        (GREY, {"apr": True}, "APR"),
    ],
)
def test_bad_input_gets_one_line(image, options, cause):
    with pytest.raises(psyco.PsycoError, match=cause) as caught:
        psyco.upscale(image, **options)
    assert isinstance(caught.value, ValueError)
    assert "\n" not in str(caught.value)
