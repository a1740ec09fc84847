"""The trainer's kernels against the NumPy cascade, finite differences and plain NumPy steps."""

import numpy as np
import pytest

from psyco_numba.cascade.design import Design, shapes_of
from psyco_numba.cascade.training import optimiser
from psyco_numba.cascade.training.chroma_gradient import ChromaGradient
from psyco_numba.cascade.training.examples import planar
from psyco_numba.cascade.training.gradient import MARGIN, TILE, Gradient
from psyco_numba.cascade.training.pool import PICK, Pool
from psyco_numba.cascade.training.tiles import Loss
from psyco_numba.cascade.training.weights import count_of, initial_weights, split
from psyco_numba.engine.learning import Example
from psyco_numba.imaging.damage import Damage
from psyco_numba.imaging.resample import reduce
from tests import naive

DAMAGE = Damage(9, 14, 3, True, 2, 3, 0.5, (3, 6))


def random_weights(design, rng, spread=0.02):
    weights = initial_weights(design, {}, rng)
    return weights + rng.normal(0, spread, len(weights)).astype("f")


def example_of(photo, design, rng, colour):
    """40x40 cells."""
    high = photo[: 40 * design.zoom, 80 : 80 + 40 * design.zoom].astype("f")
    low = reduce(high, design.scale) + rng.normal(0, 3, (40 * design.cell,) * 2 + (3,)).astype("f")
    return next(planar([Example(low, high, DAMAGE)], design, colour))


def check_differences(gradient, batch, shapes, weights):
    found, start = split(shapes, gradient(batch)), weights.copy()
    for name, matrix in found.items():
        step, losses = 2e-3 * matrix / np.linalg.norm(matrix), []
        for sign in (1, -1):
            weights[:] = start
            split(shapes, weights)[name] += sign * step
            gradient(batch)
            losses.append(((gradient.errors + 2) ** 0.25).sum())
        # Some rectifiers switch within the step.
        assert (losses[0] - losses[1]) / 2 == pytest.approx((matrix * step).sum(), rel=0.05), name


@pytest.mark.parametrize(
    "design",
    [
        Design(2, (8, 8, 8), (5, 6, 6)),
        Design(3, (8, 8, 8), (3, 4, 2, 7), True),
        Design(4, (8, 8, 8), (5, 6, 8)),
        Design(1, (8, 8, 8), (6, 6, 4, 6), True),
    ],
)
def test_lumas_gradient_is_that_of_the_loss(photo, rng, design):
    weights, pool = (
        random_weights(design, rng),
        Pool([example_of(photo, design, rng, False)], design.cell, 28, 2),
    )
    batch = pool.batch(np.array([(0, 0, 0, 40, 40, 3, 5), (0, 0, 0, 40, 40, -MARGIN, 20)], PICK))
    check_differences(Gradient(design, weights, pool, 2, Loss(0.25), None), batch, design.shapes, weights)


@pytest.mark.parametrize(("scale", "side"), [(1, 6), (2, 4), (3, 5)])
def test_chromas_gradient_is_that_of_the_loss(photo, rng, scale, side):
    design = Design(scale, (4, 4), (4 + (scale > 1), 6, side), True, (8, 4), (4, 8), side)
    low, high, damage = example_of(photo, design, rng, True)
    pool = Pool([Example(low, np.concatenate([high, high[:1] + 1]), damage)], design.cell, 40, 0)
    shapes = shapes_of(design.coarse + design.fine)
    weights = random_weights(design, rng, 0.03)[-count_of(shapes) :]
    batch = pool.batch(np.array([(0, 0, 0, 40, 40, 0, 0), (0, 0, 0, 40, 40, 7, 12)], PICK))
    check_differences(ChromaGradient(design, weights, pool, 2, Loss(0.25), None), batch, shapes, weights)


def test_a_tile_that_scores_below_lanczos_counts_more(photo, rng):
    design = Design(2, (8, 8), (5, 6, 6), True)
    high = photo[40:120, 90:170, 1].astype("f")
    pool = Pool([Example(reduce(high, 2)[None], high[None], Damage())], 1, 28, 2)
    batch, weights = pool.draw(1, rng), initial_weights(design, {}, rng)  # which give bicubic
    plain, cautious = (Gradient(design, weights, pool, 1, Loss(0.25, 2.0, each), 1) for each in (0.0, 2.0))
    np.testing.assert_allclose(cautious(batch), 3 * plain(batch), rtol=1e-3, atol=1e-5)
    for _ in range(30):
        weights -= 0.03 * plain(batch)
    np.testing.assert_array_equal(cautious(batch), plain(batch))


def test_a_tiles_error_is_that_of_the_numpy_cascade(photo, rng):
    design = Design(2, (8, 8), (5, 6, 2))  # reaches no further than the margin
    weights, high = random_weights(design, rng, 0.05), photo[40:80, 90:130, 1].astype("f")
    low = reduce(high, 2)
    pool = Pool([Example(low[None], high[None])], 1, 28, MARGIN)
    gradient = Gradient(design, weights, pool, 1, Loss(0.25), 1)
    gradient(pool.draw(1, rng))
    arrays = {"widths": design.widths, "sides": np.array(design.sides), **split(design.shapes, weights)}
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
