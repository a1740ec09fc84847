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
    finest: np.ndarray
    """The three bands of the detail. Misalignment and noise spoil the finer first."""
    chance: np.ndarray
    """How the model's finest guesses for the reference and the input differ, which is mostly by chance."""
    drawn: np.ndarray
    """Its finest guesses for the reference, which a soft reference would erase."""
    cleaning: np.ndarray | None
    """How its result changes once the reference has shown what the input's damage was."""


LIMITS = (0, 2), (0, 2), (-0.5, 2), (0, 1), (-0.5, 0.5), (0, 1.5)
"""The least and the greatest weight of each term."""

# A column for each term.
WEIGHTS: Table = {
    "constant": (1.524, 0.022, 0.735, 1.123, 0.638, 4.387),
    "agreement": (-0.005, -0.002, 0.078, 0.018, 0.054, 0.011),
    "confidence": (-1.844, -1.237, -0.854, 0.317, -1.052, -3.507),
    "gain": (-1.080, -1.205, -0.905, -0.394, 0.335, 0.458),
    "top octave's gain": (1.977, 1.614, 1.949, 0.789, 1.075, 0.544),
    "top octave's gain around": (-0.667, 2.251, 1.075, -0.408, -0.496, 0.852),
    "detail": (0.079, 0.004, 0.074, -0.025, 0.040, -0.064),
    "detail over error": (0.006, -0.001, 0.189, 0.100, -0.015, 0.004),
    "detail over drawn": (-0.099, 0.005, 0.031, 0.074, -0.063, 0.059),
    "fine share": (0.690, -0.261, 0.337, 0.294, -0.019, -0.076),
    "finest share": (-0.245, -0.458, 0.079, 0.038, -0.116, -0.069),
    "scale": (-0.376, -0.286, -0.684, 0.440, -0.152, 0.141),
    "stretch": (-0.329, 0.870, -3.142, -2.545, 0.948, -1.487),
    "shrinkage": (1.063, -0.140, -3.195, -1.278, -0.362, -0.721),
    "softness": (0.458, 0.211, -1.290, -1.087, -0.145, -0.170),
    "damage": (-0.312, 0.080, 0.079, 0.094, -0.339, 0.374),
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
