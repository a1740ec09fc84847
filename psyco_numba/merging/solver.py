"""The correction to an estimate that best explains the frames: weighted least squares with a prior."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from psyco_numba.merging import kernels
from psyco_numba.merging.camera import roughly
from psyco_numba.merging.grid import Grid, Pass
from psyco_numba.merging.prior import Prior
from psyco_numba.runtime.driver import bind

FINEST_SHARE = 0.2
"""How firmly the frames hold the finest detail, as a share of their weight in each fine pixel."""
_TIE = 0.7  # in the preconditioner, for each unit by which the finest detail is held less than the coarsest
_SOLVED = 1e-6  # in units of the noise's variance


class Evidence(NamedTuple):
    """One sample of each frame for each input pixel of a tile."""

    samples: np.ndarray
    """Where they lie, from `Grid.pack`. The solver overwrites the amounts."""
    weights: Sequence[np.ndarray]
    """`(h, w)`: the inverse of its variance."""
    residuals: Sequence[np.ndarray]
    """`(h, w)`: what the present estimate leaves unexplained."""


def _precondition(
    grid: Grid, evidence: Evidence, prior: Prior, search: kernels.Search, products: np.ndarray, detailed: bool
) -> list[Pass]:
    """Fill the preconditioner's diagonal, and return any pass that adds a graph Laplacian to it.

    Frames hold coarse detail far more firmly than fine. Where the prior is weak, as it is in a `detailed`
    plane, raising the fine detail to match saves a third of the steps at x2.
    """
    density, stiffness = sum(evidence.weights) / grid.scale**2, 2 * grid.phases(prior.stiffness).sum(axis=0)
    finest = 1 / (FINEST_SHARE / grid.scale**2 * density + stiffness)
    grid.phases(search.preconditioner)[:] = coarsest = 1 / (density + stiffness) if detailed else finest
    if not detailed:
        return []
    ties = grid.coarse_zeros(len(prior.stiffness))
    grid.phases(ties)[:] = _TIE * (finest - coarsest)
    return [(grid.smoothing(search.residual, ties, search.response, products),)]


def solve(
    grid: Grid, blur: np.ndarray, evidence: Evidence, prior: Prior, steps: int, *, detailed: bool
) -> np.ndarray:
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

    grid.set_amounts(samples, evidence.weights, evidence.residuals)
    grid.run(*applying(None, -prior.departure, search.residual))
    grid.set_amounts(samples, evidence.weights)
    sharpen = _precondition(grid, evidence, prior, search, products, detailed)

    descend = (bind(kernels.descend_band, grid.layout, search, length, products),)
    turn = (bind(kernels.turn_band, grid.layout, search, keep),)
    respond = turn, *applying(search.direction, search.direction, search.response)
    grid.run(descend, *sharpen)
    before = np.inf
    for _ in range(steps):
        if (energy := products.sum()) < _SOLVED:
            break
        keep[0] = energy / before
        grid.run(*respond)
        length[0], before = energy / products.sum(), energy
        grid.run(descend, *sharpen)
    return search.solution
