"""What the result is expected to be where the frames leave it open.

It should differ from the single-frame estimate smoothly, except across the edges and textures that it has
itself: each step between neighbours is penalised by the inverse of its local mean square. As the rounds
go by, that is reweighted least squares for a sparse prior on the steps.
"""

from math import hypot
from typing import NamedTuple

import numpy as np

from psyco_numba.align.statistics import high_pass, local_mean, on_fine_grid
from psyco_numba.merging.grid import DIRECTIONS, Grid

WINDOW = 0.7
"""In input pixels."""
DIAGONAL_SHARE = 0.25
NOISE_FLOOR, FLOOR = 0.1, 0.4
SIGNAL_SHARE = 0.025
STIFFNESS = 1.0


class Prior(NamedTuple):
    """A Gaussian prior on a fine plane."""

    stiffness: np.ndarray
    """For each of `DIRECTIONS`, a fine plane of the steps' inverse variances."""
    departure: np.ndarray
    """How far the present picture is from the mean, as a fine plane."""


def prior_for(
    grid: Grid, estimate: np.ndarray, correction: np.ndarray, noise: float, support: np.ndarray
) -> Prior:
    """The prior round `estimate`, an ordinary array, given the fine plane of its `correction` so far.

    Where contrast is small beside `noise`, the estimate's finest detail is taken for noise and left out of
    the mean, as far as other frames `support` the place.
    """
    picture, stiffness, contrast = estimate + grid.join(correction), grid.zeros(len(DIRECTIONS)), 0.0
    for (down, across), plane in zip(DIRECTIONS, stiffness, strict=True):
        steps = np.roll(picture, (-down, -across), (0, 1)) - picture
        energy = local_mean(steps * steps, WINDOW * grid.scale) * (grid.scale / hypot(down, across)) ** 2
        if not (down and across):
            contrast = contrast + energy / 2
        share = DIAGONAL_SHARE if down and across else 1
        grid.split(STIFFNESS * share / (energy + (NOISE_FLOOR * noise + FLOOR)), plane)
    doubt = on_fine_grid(support, grid.scale) * noise / (noise + SIGNAL_SHARE * contrast)
    return Prior(stiffness, correction + grid.split(doubt * high_pass(estimate, grid.scale)))
