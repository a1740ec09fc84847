"""The correction to an estimate that best explains the frames: weighted least squares with a prior."""

from typing import NamedTuple

import numpy as np

from psyco_numba.merging import kernels
from psyco_numba.merging.grid import Grid
from psyco_numba.merging.prior import Prior
from psyco_numba.runtime.driver import bind


class Evidence(NamedTuple):
    """One sample of each frame for each input pixel of a tile."""

    shifts: np.ndarray
    """`(frames, 2, h, w)`: where it lies, from the pixel's centre."""
    weights: np.ndarray
    """`(frames, h, w)`: the inverse of its variance."""
    residuals: np.ndarray
    """`(frames, h, w)`: what the present estimate leaves unexplained."""


def solve(grid: Grid, blur: np.ndarray, evidence: Evidence, prior: Prior, steps: int) -> np.ndarray:
    """The fine plane `c` that minimises `|A c - residuals|² + |D (departure + c)|²`, both weighted.

    `A` filters by `blur` and samples each frame. `D` takes steps between neighbours, which the prior's
    `stiffness` weights. Conjugate gradients take `steps` from zero.
    """
    stiffness, departure = prior
    search = kernels.Search(*grid.zeros(5))
    grid.filter(grid.spread(evidence.shifts, evidence.weights * evidence.residuals), blur, search.residual)
    grid.add_smoothness(-departure, stiffness, search.residual)
    density = evidence.weights.sum(axis=0) / grid.scale**4  # about the diagonal of the frames' part
    grid.phases(search.preconditioner)[:] = 1 / (2 * grid.phases(stiffness).sum(axis=0) + density + 1e-12)

    products, step, before = np.empty(grid.bands), 0.0, np.inf
    for remaining in range(steps, -1, -1):
        grid.run(bind(kernels.descend_band, grid.layout, search, step, products))
        energy = float(products.sum())
        if not remaining or energy < 1e-12:
            break
        grid.run(bind(kernels.turn_band, grid.layout, search, energy / before))
        spline = grid.filter(search.direction, blur, search.response)
        grid.filter(grid.spread(evidence.shifts, evidence.weights, spline), blur, search.response)
        curvature = grid.add_smoothness(search.direction, stiffness, search.response)
        if curvature <= 0:
            break
        step, before = energy / curvature, energy
    return search.solution
