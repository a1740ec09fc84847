"""Bringing a frame's tones to those of the base."""

from typing import NamedTuple

import numpy as np

_KNOTS = 0.15, 0.4, 0.65, 0.9
_CLIPPED = 2, 250
_CLEARLY_BETTER = 0.8
"""A gain, and then bends, are taken only if they leave under this share of the error."""


class ToneCurve(NamedTuple):
    """A line that bends at `knots`. `terms` are its offset, its gain and the gain added at each knot."""

    knots: tuple[float, ...]
    terms: tuple[float, ...]

    def __call__(self, levels: np.ndarray) -> np.ndarray:
        result = levels * self.terms[1] + self.terms[0]
        for knot, bend in zip(self.knots, self.terms[2:], strict=True):
            result += bend * np.maximum(levels - knot, 0)
        return result


def fit_tones(levels: np.ndarray, wanted: np.ndarray) -> ToneCurve:
    """The curve that takes `levels` to `wanted`, two lists of which up to half may be unrelated."""
    unclipped = (np.maximum(levels, wanted) < _CLIPPED[1]) & (np.minimum(levels, wanted) > _CLIPPED[0])
    if unclipped.sum() > max(len(levels) / 20, 20):
        levels, wanted = levels[unclipped], wanted[unclipped]
    darkest, lightest = np.quantile(levels, [0.01, 0.99])
    knots = tuple(float(darkest + at * (lightest - darkest)) for at in _KNOTS)
    offset = float(np.median(wanted - levels))
    best, least = ToneCurve((), (offset, 1.0)), float(np.median(np.abs(wanted - levels - offset)))
    for curve, error in _fit(levels, wanted, ()), _fit(levels, wanted, knots):
        if error < _CLEARLY_BETTER * least:
            best, least = curve, error
    return best


def _fit(levels: np.ndarray, wanted: np.ndarray, knots: tuple[float, ...]) -> tuple[ToneCurve, float]:
    """Least squares with Cauchy's weights, drawn slightly towards no change; and the median error."""
    terms = np.stack([np.ones(len(levels)), levels, *(np.maximum(levels - knot, 0) for knot in knots)])
    ridge = np.diag([1e-9] + [1e-3] * (len(terms) - 1))
    change = wanted - levels
    misses = change - np.median(change)
    for _ in range(8):
        weights = 1 / (1 + (misses / (2 * np.median(np.abs(misses)) + 1e-3)) ** 2)
        weighted = terms * (weights / weights.sum())
        answer = np.linalg.solve(weighted @ terms.T + ridge, weighted @ change)
        misses = change - answer @ terms
    answer[1] += 1
    return ToneCurve(knots, tuple(answer.tolist())), float(np.median(np.abs(misses)))
