"""How much of each part of a reference's detail to take, and where the input's damage forbids taking any.

Both are logistic in the statistics of `evidence`. `python -m bench.reference_fit` prints the two tables.
"""

from typing import NamedTuple

import numpy as np

from psyco_numba.references.artefacts import error_variance
from psyco_numba.references.evidence import Evidence, Statistics

Table = dict[str, tuple[float, ...]]

FULLY_DAMAGED = 0.5  # a variance, in levels squared; below it the gates open as the damage vanishes


class Terms(NamedTuple):
    """Planes on the result's grid, whose weighted sum is the change."""

    coarse: np.ndarray
    fine: np.ndarray
    """The two bands of the detail. Misalignment and noise spoil the finer first."""
    chance: np.ndarray
    """How the model's finest guesses for the reference and the input differ, which is mostly by chance."""
    drawn: np.ndarray
    """Its finest guesses for the reference, which a soft reference would erase."""
    cleaning: np.ndarray | None
    """How its result changes once the reference has shown what the input's damage was."""


LIMITS = (0, 2), (0, 2), (0, 1), (-0.5, 0.5), (0, 1.5)
"""The least and the greatest weight of each term."""

# A column for each term.
WEIGHTS: Table = {
    "constant": (2.828, 0.824, 1.117, 1.189, 4.679),
    "agreement": (-0.049, 0.019, 0.041, 0.027, 0.023),
    "confidence": (-2.539, -1.710, 0.084, -1.606, -3.872),
    "gain": (-1.285, -3.054, -0.984, 0.256, 0.853),
    "top octave's gain": (2.352, 3.470, 0.112, 2.155, 0.554),
    "top octave's gain around": (-0.840, 2.742, 0.850, 0.196, 0.815),
    "detail": (0.091, -0.040, -0.035, 0.013, -0.069),
    "detail over error": (-0.045, 0.133, 0.106, -0.013, 0.033),
    "detail over drawn": (-0.143, 0.020, 0.032, -0.050, 0.059),
    "fine share": (0.212, -0.483, 0.650, -0.528, -0.095),
    "softness": (2.248, -2.087, -1.312, -0.050, -0.228),
    "damage": (-0.348, -0.045, 0.037, -0.127, 0.215),
}

# A column for each gate. Detail has to pass them all.
GATES: Table = {
    "constant": (17.665, 2.450, -3.080),
    "corner": (-1.097, -0.856, -1.703),
    "typical corner": (-2.596, 1.695, 1.581),
    "edge": (0.453, -0.506, 0.630),
    "fine detail": (-0.699, 0.391, 0.060),
    "skew": (2.372, 0.317, 0.471),
    "signal": (0.643, 0.753, 0.782),
    "nearest error": (0.124, 0.095, -2.241),
    "error": (-0.164, -0.658, -0.597),
    "error around": (0.972, 1.015, 1.457),
    "typical error": (0.480, -0.616, -0.131),
    "surprise": (-0.055, 0.762, -4.044),
    "surprise nearby": (-1.438, -0.588, 0.289),
    "scale": (2.827, -4.753, -7.328),
    "damage": (-5.745, -0.873, -0.231),
    "noise's share": (9.565, 7.864, 2.212),
}


def _logistic(statistics: Statistics, table: Table, shape: tuple[int, ...]) -> np.ndarray:
    sums = np.stack([np.full(shape, constant, np.float32) for constant in table["constant"]])
    for name, values in statistics:
        for total, coefficient in zip(sums, table[name], strict=True):
            total += coefficient * values
    return 0.5 + 0.5 * np.tanh(sums / 2)


def weights(evidence: Evidence) -> list[np.ndarray]:
    """A map for each of the `Terms`."""
    shares = _logistic(evidence.quality(), WEIGHTS, evidence.aligned.inside.shape)
    return [least + (most - least) * share for share, (least, most) in zip(shares, LIMITS, strict=True)]


def checkable(evidence: Evidence) -> np.ndarray | float:
    """From 1 down to 0 where the input's damage could hide that the reference shows something else."""
    damaged = min(error_variance(evidence.damage) / FULLY_DAMAGED, 1)
    if not damaged:
        return 1.0
    return 1 - damaged * (1 - _logistic(evidence.risk(), GATES, evidence.aligned.inside.shape).prod(axis=0))
