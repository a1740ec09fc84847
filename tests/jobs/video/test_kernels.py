"""The kernels round the model, beside plain twins."""

import numpy as np
import pytest

from psyco_numba.jobs.video.resampling import Line, Resampler, split_channels
from psyco_numba.jobs.video.steadying import Steadier


def steady_part(plane, before, white):
    """The plain twin of the kernel in `Steadier.split`."""
    now = plane.astype(float)
    padded, change, result = np.pad(now, 1, "edge"), now - before, now.copy()
    gradients = padded[2:, 1:-1] - padded[:-2, 1:-1], padded[1:-1, 2:] - padded[1:-1, :-2], np.ones_like(now)
    for top in range(0, len(now), 8):
        for left in range(0, now.shape[1], 16):
            block = np.s_[top : top + 8, left : left + 16]
            inner = np.s_[top : top + 8, max(left, 1) : min(left + 16, now.shape[1] - 1)]
            energy = (change[inner] ** 2).sum()
            explained = sum(
                (change * gradient)[inner].sum() ** 2 / max((gradient[inner] ** 2).sum(), 1)
                for gradient in gradients
            )
            if energy < change[inner].size * (7 / 255 * white) ** 2 and explained < 0.1 * energy:
                result[block] -= np.rint(0.6 * change[block])
    return result


@pytest.mark.parametrize("shape", [(1, 1), (9, 17), (70, 64)])
def test_the_split_matches_its_twin_and_loses_nothing(photo, rng, shape):
    before = photo[: shape[0], 100 : 100 + shape[1], 1].copy()
    plane = np.clip(before + rng.integers(-4, 5, shape), 0, 255).astype(np.uint8)
    plane[40:] = np.roll(before, 1, axis=1)[40:]
    steadier = Steadier(255)
    np.testing.assert_array_equal(steadier.split(before, 2).steady, before)
    steady, rest, rows = steadier.split(plane, 2)
    np.testing.assert_array_equal(steady, steady_part(plane, before, 255))
    np.testing.assert_array_equal(steady + rest, plane)
    assert rows.any() == (shape != (1, 1))
    assert not rest[~rows].any()


def cubic(old, new):
    """Keys' interpolation as a matrix, from where each sample lies in the picture."""
    inputs = np.arange(-8, old.samples + 8)
    outputs = (np.arange(new.samples) * new.subsampling + new.first) / new.pixels * old.pixels
    x = np.abs(outputs[:, None] - (inputs * old.subsampling + old.first)) / old.subsampling
    weights = np.select([x <= 1, x < 2], [1.5 * x**3 - 2.5 * x**2 + 1, -0.5 * x**3 + 2.5 * x**2 - 4 * x + 2])
    return weights @ np.pad(np.eye(old.samples), ((8, 8), (0, 0)), "symmetric")


@pytest.mark.parametrize(("width", "scale", "siting"), [(1, 2, 0), (63, 2, 0), (66, 2, 0.5), (40, 1.5, 0)])
def test_resampling_matches_its_twin_and_stays_inside_its_result(rng, width, scale, siting):
    old = Line(38, 2), Line(width, 2, siting)
    new = Line(int(38 * scale), 2), Line(int(width * scale), 2, siting)
    resampler, (down, across) = Resampler(old, new, 255), map(cubic, old, new)
    plane = rng.choice(np.uint8([0, 255, 90]), (old[0].samples, old[1].samples))
    guarded = np.full((new[0].samples + 2, new[1].samples), 77, np.uint8)
    result = resampler(plane, 2, guarded[1:-1])
    np.testing.assert_allclose(result, (down @ plane @ across.T).clip(0, 255), atol=0.501)
    rest, rows = rng.integers(-9, 10, plane.shape, np.int16), np.arange(len(plane)) < 8
    rest[~rows] = 0
    wanted = (result + down @ rest @ across.T).clip(0, 255)
    resampler.add(rest, rows, result, 2)
    np.testing.assert_allclose(result, wanted, atol=0.501)
    assert (guarded[[0, -1]] == 77).all()


def test_channels_are_split(rng):
    image = rng.integers(0, 256, (37, 35, 3), np.uint8)
    np.testing.assert_array_equal(split_channels(image, 2), image.transpose(2, 0, 1))
