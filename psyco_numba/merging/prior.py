"""What the result is expected to be where the frames leave it open.

It should differ from the single-frame estimate smoothly, so each step in the correction between neighbours
is penalised by the inverse of a local variance. At first that follows the estimate's own contrast. Later it
follows the correction so far: a model draws a hard edge well, and there the frames would only add noise,
but of a texture with the same contrast it misses much.
"""

from typing import NamedTuple

import numpy as np

from psyco_numba.align.statistics import on_fine_grid
from psyco_numba.merging.filters import smoothed
from psyco_numba.merging.grid import DIRECTIONS, Grid

WINDOW = 0.65
"""In input pixels."""
FIRST_SHARE, LATER_SHARE, CORRECTION_SHARE = 2.6, 0.2, 5.0
"""The variance, in mean squares of the estimate's steps at first and later, and of the correction's."""
NOISE_FLOOR, FLOOR = 0.3, 0.8
"""The variance of a flat place: this share of the noise's, plus this."""
DIAGONAL_SHARE = 0.25
SIGNAL_SHARE = 0.025
_SQUARED_LENGTHS = np.square(DIRECTIONS, dtype=np.float32).sum(axis=1)[:, None, None]
_SHARES = np.where(_SQUARED_LENGTHS > 1, DIAGONAL_SHARE, 1).astype(np.float32)


class Prior(NamedTuple):
    """A Gaussian prior on a fine plane."""

    stiffness: np.ndarray
    """For each of `DIRECTIONS`, the inverse variance of the steps in each input pixel."""
    departure: np.ndarray
    """How far the present picture is from the mean, as a fine plane."""


class Expectation:
    """The priors round a plane of the single-frame `estimate`, an ordinary array, in frames with `noise`."""

    def __init__(self, grid: Grid, estimate: np.ndarray, noise: float) -> None:
        self._grid, self._floor = grid, NOISE_FLOOR * noise + FLOOR
        self.estimate = grid.split(estimate)
        self._finest = self.estimate - grid.split(smoothed(estimate, grid.scale))
        self._contrasts = across, down, *_ = self._energies(self.estimate)
        self._faint = noise / (noise + SIGNAL_SHARE * (across + down) / 2)

    def _energies(self, fine: np.ndarray) -> np.ndarray:
        """For each of `DIRECTIONS`, the local mean square of the slope over an input pixel."""
        return smoothed(self._grid.steps(fine), WINDOW) * (self._grid.scale**2 / _SQUARED_LENGTHS)

    def prior(self, correction: np.ndarray, doubt: np.ndarray) -> Prior:
        """The prior, given the fine plane of the `correction` so far.

        Where contrast is small beside the noise, the estimate's finest detail is taken for noise and left
        out of the mean, as far as there is `doubt` of the base, from 0 to 1.
        """
        grid, stiffness = self._grid, self._grid.coarse_zeros(len(DIRECTIONS))
        if correction.any():
            variances = LATER_SHARE * self._contrasts + CORRECTION_SHARE * self._energies(correction)
        else:
            variances = FIRST_SHARE * self._contrasts
        np.divide(_SHARES, variances + self._floor, out=grid.phases(stiffness))
        noisy = grid.split(on_fine_grid(doubt * self._faint, grid.scale))
        return Prior(stiffness, correction + noisy * self._finest)
