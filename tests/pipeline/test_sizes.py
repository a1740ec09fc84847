"""Any scale or size, and regions of the result."""

import numpy as np
import pytest

import psyco_numba as psyco
from psyco_numba.imaging.resample import resize
from psyco_numba.pipeline import plan, regions


@pytest.mark.parametrize(
    ("options", "size", "scales"),
    [
        ({}, (40, 60), [2]),
        ({"scale": 1.01}, (20, 30), [2]),
        ({"scale": 1.5}, (30, 45), [2]),
        ({"scale": np.float32(2.5)}, (50, 75), [3]),
        ({"scale": np.int64(4)}, (80, 120), [4]),
        ({"scale": 5}, (100, 150), [2, 3]),
        ({"scale": 8}, (160, 240), [2, 4]),
        ({"size": (None, 100)}, (67, 100), [4]),
        ({"size": (41, None)}, (41, 62), [3]),
        ({"size": (20, 60)}, (20, 60), [2]),
    ],
)
def test_plans(options, size, scales):
    steps = plan((20, 30), **options)
    assert (steps.size, [model.scale for model in steps.models]) == (size, scales)


def test_a_single_model_sets_the_scale_and_repeats_for_more():
    model = psyco.load_model("bicubic", 3)
    assert plan((5, 7), model=model).size == (15, 21)
    assert plan((5, 7), 7, model=model).models == (model, model)


@pytest.mark.parametrize("scale", [1.3, 2.5, 5, 8])
def test_pixel_centres_stay_aligned(scale):
    ramp = np.add.outer(3 * (np.arange(30) + 0.5), np.arange(40) + 0.5).astype(np.float32)
    result = psyco.upscale(ramp, scale, model="bicubic")
    down, across = (
        (np.arange(new) + 0.5) * old / new for new, old in zip(result.shape, ramp.shape, strict=True)
    )
    inner = np.s_[int(6 * scale) : -int(6 * scale), int(6 * scale) : -int(6 * scale)]
    # Lanczos reproduces a ramp to about a hundredth of a pixel; half a pixel off would show as 0.5 or more.
    np.testing.assert_allclose(result[inner], np.add.outer(3 * down, across)[inner], atol=0.05)


def test_another_size_is_the_next_model_and_one_resize(photo):
    plane = photo[:30, :40, 1].astype(np.float32)
    expected = resize(psyco.upscale(plane, 2, model="fast"), (45, 60), "lanczos")
    np.testing.assert_allclose(psyco.upscale(plane, 1.5, model="fast"), expected, atol=1e-3)


def with_holes(photo, kind):
    rgb = photo[60:130, 70:150]
    if kind == "rgba":
        return np.dstack([rgb, np.where(rgb[..., 0] > 150, 255, np.where(rgb[..., 1] > 60, rgb[..., 2], 0))])
    return np.where(rgb[..., 0] > 150, np.nan, rgb[..., 1].astype(np.float32)) if kind == "nan" else rgb


@pytest.mark.parametrize("kind", ["rgb", "rgba", "nan"])
@pytest.mark.parametrize(("model", "scale"), [("fast", 2), ("fast", 1.7), ("bicubic", 5), ("bicubic", 6)])
def test_regions_and_tiles_equal_the_whole(photo, rng, monkeypatch, kind, model, scale):
    image = with_holes(photo, kind)
    whole, steps = psyco.upscale(image, scale, model=model), plan(image.shape, scale, model=model)
    for _ in range(6):
        rows, cols = (slice(*sorted(rng.choice(side + 1, 2, replace=False))) for side in steps.size)
        np.testing.assert_array_equal(
            steps.upscale_region(image[steps.window(rows, cols)], rows, cols), whole[rows, cols]
        )
        np.testing.assert_array_equal(steps.upscale_region(image, rows, cols), whole[rows, cols])
    monkeypatch.setattr(regions, "_TILE_BYTES", 1)
    np.testing.assert_array_equal(psyco.upscale(image, scale, model=model), whole)


def test_progress_comes_between_tiles_and_can_cancel(photo, monkeypatch):
    monkeypatch.setattr(regions, "_TILE_BYTES", photo.nbytes)
    steps, shares = plan(photo.shape, 2, model="bicubic"), []
    np.testing.assert_array_equal(
        steps.upscale_region(photo, progress=shares.append), steps.upscale_region(photo)
    )
    assert len(shares) >= 3 and shares == sorted(shares) and 0 < shares[0] < shares[-1] < 1
    with pytest.raises(ZeroDivisionError):
        steps.upscale_region(photo, progress=lambda share: share / 0)


def test_the_halo_covers_every_window():
    steps = plan((300, 300), 2)
    rows, cols = steps.window(slice(300, 302), slice(300, 302))
    assert rows == cols
    assert 150 - steps.halo <= rows.start < 150 < rows.stop <= 151 + steps.halo


def test_a_block_that_misses_the_window_is_refused(photo):
    steps = plan(photo.shape, 2)
    with pytest.raises(psyco.InputError, match="does not cover"):
        steps.upscale_region(photo[:10, :10], slice(100, 200), slice(100, 200))
    with pytest.raises(psyco.InputError, match="rectangle"):
        steps.window(slice(5, 5), slice(None))
