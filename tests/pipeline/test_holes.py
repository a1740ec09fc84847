"""Alpha and no-data."""

import numpy as np
import pytest
from scipy.ndimage import correlate

import psyco_numba as psyco
from psyco_numba.pipeline.holes import fill_holes

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

LOWEST = np.finfo(np.float32).min
DISC = np.hypot(*np.ogrid[-15:16, -15:16]) < 9


def doubled(pixels):
    return pixels.repeat(2, 0).repeat(2, 1)


def plain_fill(colours, weights, radius):
    """What `fill_holes` does, for pixels that have some weight within `radius`."""
    taps = 3.0 ** -np.abs(np.arange(-radius, radius + 1))
    kernel = np.outer(taps, taps) / taps.sum() ** 2
    around = correlate(weights, kernel, mode="constant")
    mean = correlate(colours * weights, kernel, mode="constant") / around
    return mean + np.minimum(weights / (0.98 * around), 1) ** 4 * (colours - mean)


def test_the_fill_matches_its_plain_twin(rng):
    image = rng.random((37, 45, 2), np.float32)
    image[..., 1] = (3 * image[..., 1] - 1).clip(0, 1)
    filled = fill_holes(image, (4, 4), alpha=True, missing=False, nodata=None, threads=2)
    np.testing.assert_allclose(
        filled[..., 0], plain_fill(*np.moveaxis(image, 2, 0).astype(float), 4), atol=1e-5
    )
    np.testing.assert_array_equal(filled[..., 1], image[..., 1])


def test_a_colour_is_carried_as_far_as_the_radii_and_no_further():
    image = np.full((130, 120, 2), (9, 0), np.uint8)
    image[60, 50] = 200, 255
    expected = np.zeros((130, 120), np.uint8)
    expected[60 - 49 : 60 + 50, 50 - 30 : 50 + 31] = 200
    filled = fill_holes(image, (49, 30), alpha=True, missing=False, nodata=None, threads=2)
    np.testing.assert_array_equal(filled, np.dstack([expected, image[..., 1]]))


@pytest.mark.parametrize("scale", [2, 1.5])
def test_transparent_colours_leave_no_fringe(rng, scale):
    image = rng.integers(0, 256, (*DISC.shape, 4), np.uint8)
    image[DISC], image[~DISC, 3] = (250, 200, 20, 255), 0
    result = psyco.upscale(image, scale)
    assert (result[result[..., 3] > 0, :3] == (250, 200, 20)).all()
    assert 0 < np.mean((result[..., 3] > 0) & (result[..., 3] < 255)) < 0.15


@pytest.mark.parametrize("alpha", [255, 100])
def test_even_alpha_changes_no_colour(photo, alpha):
    rgb = photo[:30, :30]
    result = psyco.upscale(np.dstack([rgb, np.full((30, 30), alpha, np.uint8)]))
    np.testing.assert_array_equal(result[..., :3], psyco.upscale(rgb))
    assert (result[..., 3] == alpha).all()
    pair = psyco.upscale(np.dstack([rgb[..., 0], result[:30, :30, 3]]), channels="grey-alpha")
    np.testing.assert_array_equal(pair, np.dstack([psyco.upscale(rgb[..., 0]), result[..., 3]]))


def test_alpha_does_not_ring():
    image = np.dstack([np.full(DISC.shape, 0.5), DISC]).astype(np.float32)
    alpha = psyco.upscale(image, channels="grey-alpha")[..., 1]
    distance = np.hypot(*np.ogrid[-30.5:31, -30.5:31]) / 2
    assert (alpha[distance < 7.5] == 1).all() and (alpha[distance > 10.5] == 0).all()
    assert (alpha.min(), alpha.max()) == (0, 1)


@pytest.mark.parametrize(
    ("dtype", "nodata", "marker"),
    [("float32", None, np.nan), ("float32", None, -np.inf), ("float32", LOWEST, LOWEST), ("uint8", 0, 0)],
)
def test_missing_samples_neither_spread_nor_pull(dtype, nodata, marker):
    image = np.where(DISC, marker, 200).astype(dtype)
    np.testing.assert_array_equal(psyco.upscale(image, nodata=nodata), doubled(image))


def test_each_band_has_its_own_holes(photo):
    image = photo[:31, :31].astype(np.float32)
    image[DISC, 0] = np.nan
    result = psyco.upscale(image)
    np.testing.assert_array_equal(np.isnan(result), doubled(np.isnan(image)))
    np.testing.assert_array_equal(result[..., 1], psyco.upscale(image[..., 1]))


@pytest.mark.parametrize("nodata", [0, 128, 255])
def test_no_valid_sample_lands_on_nodata(rng, nodata):
    image = rng.choice(np.array([1, 127, 129, 254], np.uint8), DISC.shape)
    assert (psyco.upscale(image) == nodata).any()
    image[DISC] = nodata
    np.testing.assert_array_equal(psyco.upscale(image, nodata=nodata) == nodata, doubled(DISC))


def test_an_image_with_nothing_valid_stays_so():
    assert np.isnan(psyco.upscale(np.full((3, 4), np.nan, np.float32), 1.5)).all()


def test_the_input_is_left_alone():
    image = np.where(DISC, np.nan, 1).astype(np.float32)
    psyco.upscale(image)
    np.testing.assert_array_equal(np.isnan(image), DISC)
