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
    "constant": (2.986, 2.032, 1.418, 1.254, 4.455),
    "agreement": (-0.060, 0.052, 0.025, 0.055, 0.027),
    "confidence": (-2.593, -3.053, -0.324, -1.626, -3.753),
    "gain": (-0.741, -2.627, -0.755, 0.301, 1.228),
    "top octave's gain": (2.111, 3.980, 0.168, 2.524, 0.822),
    "top octave's gain around": (-0.828, 1.148, 0.969, 0.766, 0.605),
    "detail": (0.057, -0.046, 0.001, 0.016, -0.095),
    "detail over error": (-0.052, 0.144, 0.073, -0.023, 0.045),
    "detail over drawn": (-0.129, -0.006, 0.062, -0.106, 0.098),
    "fine share": (0.156, -0.531, 0.392, -0.485, -0.228),
    "softness": (2.736, -2.625, -1.616, -0.113, -0.681),
    "damage": (-0.269, -0.370, 0.018, 0.035, 0.234),
}

# A column for each gate. Detail has to pass them all.
GATES: Table = {
    "constant": (7.915, 5.758, -0.492),
    "corner": (-1.572, -0.582, -1.327),
    "typical corner": (-0.165, 0.589, 0.303),
    "edge": (0.503, 0.048, 0.529),
    "fine detail": (-0.443, 0.269, -0.107),
    "skew": (0.326, 1.393, 0.376),
    "signal": (0.430, -0.099, 0.656),
    "nearest error": (0.208, -0.030, -1.672),
    "error": (0.396, 0.117, 0.377),
    "error around": (0.136, 0.197, 0.893),
    "typical error": (-0.443, -0.424, -0.275),
    "surprise": (-0.316, -0.217, -0.987),
    "surprise nearby": (-0.335, 0.051, -0.101),
    "scale": (1.419, -6.191, -1.430),
    "damage": (-2.378, -1.327, -1.359),
    "noise's share": (4.530, 3.973, 3.457),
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
