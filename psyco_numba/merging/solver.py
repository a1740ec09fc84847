"""The correction to an estimate that best explains the frames: weighted least squares with a prior."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from psyco_numba.merging import kernels
from psyco_numba.merging.grid import Grid
from psyco_numba.merging.prior import Prior
from psyco_numba.runtime.driver import bind

_SOLVED = 1e-6  # in units of the noise's variance


class Evidence(NamedTuple):
    """One sample of each frame for each input pixel of a tile."""

    shifts: Sequence[np.ndarray]
    """`(2, h, w)`: where it lies, from the pixel's centre."""
    weights: Sequence[np.ndarray]
    """`(h, w)`: the inverse of its variance."""
    residuals: Sequence[np.ndarray]
    """`(h, w)`: what the present estimate leaves unexplained."""


def solve(grid: Grid, blur: np.ndarray, evidence: Evidence, prior: Prior, steps: int) -> np.ndarray:
    """The fine plane `c` that minimises `|A c - residuals|² + |D (departure + c)|²`, both weighted.

    `A` filters by `blur` and samples each frame. `D` takes steps between neighbours, which the prior's
    `stiffness` weights. Conjugate gradients take `steps` from zero.
    """
    search, products, length, keep = (
        kernels.Search(*grid.zeros(6)),
        np.empty(grid.bands),
        np.zeros(1),
        np.zeros(1),
    )
    pulls = grid.pack(evidence.shifts, [*map(np.multiply, evidence.weights, evidence.residuals)])
    grid.run(
        *grid.spreading(pulls, None, search.spread),
        *grid.filtering(search.spread, blur, search.residual),
        grid.smoothing(-prior.departure, prior.stiffness, search.residual, products),
    )
    del pulls
    density = sum(evidence.weights) / grid.scale**4  # about the diagonal of the frames' part
    grid.phases(search.preconditioner)[:] = 1 / (2 * grid.phases(prior.stiffness).sum(axis=0) + density)

    descend = bind(kernels.descend_band, grid.layout, search, length, products)
    respond = (
        bind(kernels.turn_band, grid.layout, search, keep),
        *grid.filtering(search.direction, blur, search.response),
        *grid.spreading(grid.pack(evidence.shifts, evidence.weights), search.response, search.spread),
        *grid.filtering(search.spread, blur, search.response),
        grid.smoothing(search.direction, prior.stiffness, search.response, products),
    )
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
