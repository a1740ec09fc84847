"""The trainer's kernels against the NumPy cascade, finite differences and plain NumPy steps."""

import numpy as np
import pytest

from psyco_numba.cascade.design import Design
from psyco_numba.cascade.training import optimiser
from psyco_numba.cascade.training.gradient import MARGIN, TILE, Gradient
from psyco_numba.cascade.training.weights import initial_weights, split
from psyco_numba.imaging.resample import reduce
from tests import naive


@pytest.mark.parametrize(("scale", "sides"), [(2, (5, 6, 6)), (3, (3, 4, 2, 7)), (4, (5, 6, 8))])
def test_the_gradient_is_the_slope_of_the_loss(photo, rng, scale, sides):
    design = Design(scale, (8, 8, 8), sides)
    weights = initial_weights(design, {}, rng)
    weights += rng.normal(0, 0.02, len(weights))
    high = np.ascontiguousarray(photo[: 40 * scale, 80 : 80 + 40 * scale, 1], "f")
    gradient = Gradient(design, weights, reduce(high, scale).ravel(), high.ravel(), 2, 0.25, None)
    picks = np.array([[0, 0, 40, 40, 3, 5], [0, 0, 40, 40, -MARGIN, 20]])
    slopes, start = split(design, gradient(picks)), weights.copy()
    for name, slope in slopes.items():
        step, losses = 2e-3 * slope / np.linalg.norm(slope), []
        for sign in (1, -1):
            weights[:] = start
            split(design, weights)[name] += sign * step
            gradient(picks)
            losses.append(((gradient.errors + 2) ** 0.25).sum())
        # Some rectifiers switch within the step.
        assert (losses[0] - losses[1]) / 2 == pytest.approx((slope * step).sum(), rel=0.05), name


def test_a_tiles_error_is_that_of_the_numpy_cascade(photo, rng):
    design = Design(2, (8, 8), (5, 6, 2))  # reaches no further than the margin
    weights = initial_weights(design, {}, rng)
    weights += rng.normal(0, 0.05, len(weights))
    high = np.ascontiguousarray(photo[40:80, 90:130, 1], "f")
    low = reduce(high, 2)
    gradient = Gradient(design, weights, low.ravel(), high.ravel(), 1, 0.25, 1)
    gradient(np.array([[0, 0, 20, 20, -MARGIN, -MARGIN]]))
    arrays = {"widths": design.widths, "sides": np.array(design.sides), **split(design, weights)}
    expected = np.sum((naive.cascade(arrays, 2, low) - high) ** 2) / (2 * (TILE - 2 * MARGIN)) ** 2
    assert gradient.errors[0] == pytest.approx(expected, rel=1e-4)


def test_an_optimiser_step_is_adam_in_the_stored_bases(rng):
    weights, slope, mean = rng.normal(size=(3, 8, 12)).astype("f")
    state = optimiser.fresh_state(8, 12)
    left, right = (np.linalg.qr(rng.normal(size=(side, side)))[0] for side in (8, 12))
    state[0][:], state[1][:], state[4][:], state[5][:] = mean, 1, left, right
    turned = left.T @ slope @ right
    adam = (
        (0.95 * mean + 0.05 * turned) / (1 - 0.95**41) / np.sqrt((0.99 + 0.01 * turned**2) / (1 - 0.99**41))
    )
    expected = weights * (1 - 0.1 * 0.2) - 0.1 * left @ adam @ right.T
    optimiser.update(weights, slope, state, 41, 0.1, 0.2)
    np.testing.assert_allclose(weights, expected, atol=1e-5)
    np.testing.assert_allclose(state[2], 0.01 * slope @ slope.T, atol=1e-5)
