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
    grain: np.ndarray
    """What smooths it along edges and sharpens it across them."""
    chance: np.ndarray
    """How the model's finest guesses for the reference and the input differ, which is mostly by chance."""
    drawn: np.ndarray
    """Its finest guesses for the reference, which a soft reference would erase."""
    cleaning: np.ndarray | None
    """How its result changes once the reference has shown what the input's damage was."""


LIMITS = (0, 2), (0, 2), (-0.5, 2), (-0.1, 0.7), (0, 1), (-0.5, 0.5), (0, 1.5)
"""The least and the greatest weight of each term."""

# A column for each term.
WEIGHTS: Table = {
    "constant": (1.903, 1.034, 1.057, 1.217, 1.373, 0.965, 4.233),
    "agreement": (0.012, 0.018, 0.048, -0.003, 0.006, 0.038, 0.017),
    "confidence": (-2.675, -2.064, -1.373, -1.756, -0.238, -1.020, -3.579),
    "gain": (-0.660, -0.299, -0.553, -0.902, 0.019, 0.501, 1.176),
    "top octave's gain": (1.999, 1.819, 1.705, -0.015, 1.118, 1.134, 0.910),
    "top octave's gain around": (-0.451, 0.958, 1.104, -0.824, -0.520, 0.501, 1.367),
    "detail": (0.039, 0.014, 0.111, -0.066, 0.016, 0.036, -0.069),
    "detail over error": (0.006, -0.051, 0.007, -0.037, 0.046, -0.058, 0.015),
    "detail over drawn": (-0.062, -0.014, -0.007, 0.000, 0.076, -0.131, 0.114),
    "fine share": (0.641, -0.234, 0.356, 0.078, 0.314, -0.069, 0.039),
    "finest share": (-0.270, -0.391, -0.302, -0.273, -0.015, -0.173, -0.216),
    "coherence": (-0.175, -0.098, -0.485, 0.179, -0.223, -0.069, -0.067),
    "roughness": (-0.098, -0.227, -0.376, 0.349, -0.345, 0.092, -0.074),
    "typical finest": (-0.014, -0.049, 0.064, -0.002, -0.026, -0.043, -0.039),
    "typical error": (0.035, -0.045, -0.165, 0.024, -0.053, -0.097, 0.027),
    "typical detail": (0.074, -0.047, -0.077, 0.036, -0.027, 0.028, -0.041),
    "nearest detail": (-0.008, 0.005, 0.139, -0.078, 0.019, 0.046, 0.026),
    "scale": (-0.137, -0.496, -0.644, 0.566, 0.640, -0.184, 0.241),
    "stretch": (-0.488, 0.855, -4.416, 1.140, -1.857, 1.247, -1.409),
    "shrinkage": (0.545, 0.549, -2.593, -0.652, -0.808, -0.017, -0.791),
    "softness": (0.205, 1.549, -2.772, -0.991, -1.393, -0.135, -0.986),
    "damage": (-0.098, -0.008, 0.112, 0.018, 0.036, -0.109, 0.339),
}

# A column for each gate. Detail has to pass them all.
GATES: Table = {
    "constant": (0.655, 9.194, 0.810),
    "corner": (-1.502, -0.836, -0.427),
    "typical corner": (-0.246, 0.213, 0.488),
    "edge": (0.707, 0.418, -0.039),
    "fine detail": (-0.294, -0.001, 0.122),
    "skew": (0.511, 0.744, -0.016),
    "signal": (0.958, -0.273, 0.304),
    "nearest error": (-1.087, 0.356, -1.112),
    "error": (0.457, -0.140, -0.471),
    "error around": (0.428, 0.344, 1.027),
    "typical error": (0.007, -0.156, -0.159),
    "surprise": (-1.019, 0.471, -0.172),
    "surprise nearby": (0.021, -0.544, -0.141),
    "scale": (-0.668, -8.044, -4.292),
    "damage": (-1.889, -1.406, -0.344),
    "noise's share": (4.364, 1.818, 0.863),
}


def _logistic(statistics: Statistics, table: Table, shape: tuple[int, ...]) -> np.ndarray:
    sums = np.stack([np.full(shape, constant, np.float32) for constant in table["constant"]])
    for name, values in statistics:
        for total, coefficient in zip(sums, table[name], strict=True):
            total += coefficient * values
    return 0.5 + 0.5 * np.tanh(sums / 2)


def weights(evidence: Evidence) -> list[np.ndarray]:
    """A map for each of the `Terms`. With no damage, `cleaning` is only what the result lost to rounding."""
    shares = _logistic(evidence.quality(), WEIGHTS, evidence.aligned.inside.shape)
    found = [least + (most - least) * share for share, (least, most) in zip(shares, LIMITS, strict=True)]
    return found if evidence.damage.harmful else [*found[:-1], np.ones_like(found[-1])]


def checkable(evidence: Evidence) -> np.ndarray | float:
    """From 1 down to 0 where the input's damage could hide that the reference shows something else."""
    damaged = min(error_variance(evidence.damage) / FULLY_DAMAGED, 1)
    if not damaged:
        return 1.0
    return 1 - damaged * (1 - _logistic(evidence.risk(), GATES, evidence.aligned.inside.shape).prod(axis=0))
