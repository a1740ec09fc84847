"""The correction to an estimate that best explains the frames: weighted least squares with a prior."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from psyco_numba.merging import kernels
from psyco_numba.merging.camera import roughly
from psyco_numba.merging.grid import Grid, Pass
from psyco_numba.merging.prior import Prior
from psyco_numba.runtime.driver import bind

DENSITY_SHARE = 0.3
"""Of the frames' part of the diagonal, in the preconditioner. They hold the finest detail far less firmly."""
_SOLVED = 1e-6  # in units of the noise's variance


class Evidence(NamedTuple):
    """One sample of each frame for each input pixel of a tile."""

    samples: np.ndarray
    """Where they lie, from `Grid.pack`. The solver overwrites the amounts."""
    weights: Sequence[np.ndarray]
    """`(h, w)`: the inverse of its variance."""
    residuals: Sequence[np.ndarray]
    """`(h, w)`: what the present estimate leaves unexplained."""


def solve(grid: Grid, blur: np.ndarray, evidence: Evidence, prior: Prior, steps: int) -> np.ndarray:
    """The fine plane `c` that minimises `|A c - residuals|² + |D (departure + c)|²`, both weighted.

    `A` filters by `blur` and samples each frame. `D` takes steps between neighbours, which the prior's
    `stiffness` weights. Conjugate gradients take `steps` from zero.
    """
    search = kernels.Search(grid.zeros(), grid.zeros(), grid.zeros(), grid.zeros(), grid.coarse_zeros(1))
    products = np.empty(grid.shape[0])
    samples, length, keep = evidence.samples, np.zeros(1), np.zeros(1)

    def applying(fine: np.ndarray | None, smoothed: np.ndarray, total: np.ndarray) -> tuple[Pass, Pass]:
        spread, gather = grid.spreading(samples, roughly(blur), fine, total)
        return spread, (*gather, grid.smoothing(smoothed, prior.stiffness, total, products))

    grid.set_amounts(samples, map(np.multiply, evidence.weights, evidence.residuals))
    grid.run(*applying(None, -prior.departure, search.residual))
    grid.set_amounts(samples, evidence.weights)
    density = DENSITY_SHARE * sum(evidence.weights) / grid.scale**4
    grid.phases(search.preconditioner)[:] = 1 / (2 * grid.phases(prior.stiffness).sum(axis=0) + density)

    descend = (bind(kernels.descend_band, grid.layout, search, length, products),)
    turn = (bind(kernels.turn_band, grid.layout, search, keep),)
    respond = turn, *applying(search.direction, search.direction, search.response)
    grid.run(descend)
    before = np.inf
    for _ in range(steps):
        if (energy := products.sum()) < _SOLVED:
            break
        keep[0] = energy / before
        grid.run(*respond)
        length[0], before = energy / products.sum(), energy
        grid.run(descend)
    return search.solution
