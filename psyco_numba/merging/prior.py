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

WINDOW = 0.75
"""In input pixels."""
DIAGONAL_SHARE = 0.25
NOISE_FLOOR, FLOOR = 0.1, 0.4
SIGNAL_SHARE = 0.025
STIFFNESS = 0.5
"""Less suits clean synthetic bursts no better, and lets a wrong guess at the blur ring."""


class Prior(NamedTuple):
    """A Gaussian prior on a fine plane."""

    stiffness: np.ndarray
    """For each of `DIRECTIONS`, the inverse variance of the steps in each input pixel."""
    departure: np.ndarray
    """How far the present picture is from the mean, as a fine plane."""


class Expectation:
    """The priors round a plane of the single-frame `estimate`, an ordinary array, in frames with `noise`."""

    def __init__(self, grid: Grid, estimate: np.ndarray, noise: float) -> None:
        self._grid, self._noise = grid, noise
        self.estimate, self._finest = grid.split(estimate), grid.split(high_pass(estimate, grid.scale))

    def prior(self, correction: np.ndarray, doubt: np.ndarray) -> Prior:
        """The prior, given the fine plane of the `correction` so far.

        Where contrast is small beside the noise, the estimate's finest detail is taken for noise and left
        out of the mean, as far as there is `doubt` of the base, from 0 to 1.
        """
        grid, noise, stiffness = self._grid, self._noise, self._grid.coarse_zeros(len(DIRECTIONS))
        energies = [
            local_mean(squares, WINDOW) * (grid.scale / hypot(*direction)) ** 2
            for direction, squares in zip(DIRECTIONS, grid.steps(self.estimate + correction), strict=True)
        ]
        for direction, energy, plane in zip(DIRECTIONS, energies, grid.phases(stiffness), strict=True):
            share = DIAGONAL_SHARE if all(direction) else 1
            plane[:] = STIFFNESS * share / (energy + (NOISE_FLOOR * noise + FLOOR))
        doubt = doubt * noise / (noise + SIGNAL_SHARE * (energies[0] + energies[1]) / 2)
        return Prior(stiffness, correction + grid.split(on_fine_grid(doubt, grid.scale)) * self._finest)
