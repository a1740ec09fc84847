"""How two photographs of one scene differ in tone and sharpness, measured where they are aligned.

A *spread* is the 2x2 covariance, in output pixels squared, of the Gaussian that blurs the reference to
match the input. Along a direction in which the reference is the softer of the two it is negative.
"""

from typing import NamedTuple

import cv2
import numpy as np

from psyco_numba.align.statistics import TINY, block_mean, high_pass, local_gain
from psyco_numba.imaging.resample import reduce

NOISE = 0.06  # of a soft reference, as a share of its signal
NATURAL_BLUR = 0.2  # a variance too small to sharpen a reference for: it is as often misalignment
SPREAD_STEPS = 3
# Nothing in a blurred input tells a soft lens from a subject that is meant to be out of focus. Blur of
# a variance up to the first of these is undone, and from the second on it is kept.
FOCUS_LIMITS = 1.55, 1.75
COARSENINGS = 1, 2, 3, 4, 6, 8, 12, 16
FEWEST_COARSE_PIXELS = 600

_SAME = np.ones(1, np.float32)
_DERIVATIVE = np.array([1, -8, 0, 8, -1], np.float32) / 12
_CURVATURE = np.array([-1, 16, -30, 16, -1], np.float32) / 12


def _regress(target: np.ndarray, columns: list[np.ndarray], weights: np.ndarray, ridge: float) -> np.ndarray:
    """Weighted least squares over planes. `einsum` sums in one order, whatever threads BLAS has."""
    design = np.stack([plane.ravel() for plane in (*columns, target)])
    sums = np.einsum("in,jn->ij", design[:-1] * weights.ravel(), design).astype(np.float64)
    return np.linalg.solve(sums[:, :-1] + np.diag(ridge * sums.diagonal() + TINY), sums[:, -1])


class Tone(NamedTuple):
    """A tone curve: a cubic in `(value - middle) / reach`, which goes on straight beyond -1 and 1."""

    middle: float
    reach: float
    coefficients: tuple[float, ...]

    def __call__(self, plane: np.ndarray) -> np.ndarray:
        linear, square, cube = self.coefficients
        result = np.empty_like(plane)
        for top in range(0, len(plane), 64):  # in strips, which stay in the cache
            value = (plane[top : top + 64] - self.middle) / self.reach
            held = value.clip(-1, 1)
            bend = square * (2 * value - held) + cube * held * (3 * value - 2 * held)
            result[top : top + 64] = linear * value + held * bend
        return result


def fit_tone(low: np.ndarray, warped: np.ndarray, weights: np.ndarray, threads: int | None) -> Tone:
    """The curve that gives `warped` the local contrast of `low`, at every brightness."""
    scale = len(warped) // len(low)
    levels = reduce(warped, scale, threads=threads)[weights >= min(weights.max(), TINY)]
    darkest, lightest = np.quantile(levels, [0.005, 0.995]).tolist()
    tone = Tone((darkest + lightest) / 2, max((lightest - darkest) / 2, 1e-3), ())
    terms = (tone._replace(coefficients=only) for only in ((1, 0, 0), (0, 1, 0), (0, 0, 1)))
    columns = [high_pass(reduce(term(warped), scale, threads=threads), 3) for term in terms]
    return tone._replace(coefficients=tuple(_regress(high_pass(low, 3), columns, weights, 1e-3).tolist()))


def respread(plane: np.ndarray, spread: np.ndarray, scale: int) -> np.ndarray:
    """Blur by `spread`. Where that is negative, sharpen as far as noise allows (Wiener's filter)."""
    variances, axes = np.linalg.eigh(spread)
    radius = int(np.ceil(max(3 * np.sqrt(max(variances[1], 0)), 6 * np.sqrt(max(-variances[0], 0))))) + 2
    frequencies = 2 * np.pi * np.fft.fftfreq(2 * radius + 1)
    along = (np.dstack(np.meshgrid(frequencies, frequencies)) @ axes) ** 2 / 2
    blur, softness = np.exp(-along @ variances.clip(0)), np.exp(along @ variances.clip(None, 0))
    response = blur * softness * (1 + NOISE) / (softness**2 + NOISE)
    taps = np.fft.fftshift(np.fft.ifft2(response).real).astype(np.float32)
    return cv2.filter2D(plane, -1, taps, borderType=cv2.BORDER_REFLECT)


def fit_spread(low: np.ndarray, warped: np.ndarray, weights: np.ndarray, threads: int | None) -> np.ndarray:
    """The spread under which `warped` reduces to `low`.

    By the heat equation, a little more blur adds half its covariance times the second derivatives.
    """
    scale = len(warped) // len(low)
    spread, target = np.zeros((2, 2)), high_pass(low, 2)
    stencils = (_CURVATURE, _SAME), (_DERIVATIVE, _DERIVATIVE), (_SAME, _CURVATURE)
    for step in range(SPREAD_STEPS):
        seen = high_pass(
            reduce(respread(warped, spread, scale) if step else warped, scale, threads=threads), 2
        )
        gain = local_gain(target, seen, weights, 8)
        columns = [gain * seen, *(gain * cv2.sepFilter2D(seen, -1, *taps) for taps in stencils)]
        level, xx, xy, yy = _regress(target, columns, weights, 1e-6)
        change = np.array([[2 * xx, xy], [xy, 2 * yy]]) * scale**2 / max(level, 0.5)
        variances, axes = np.linalg.eigh(spread + change)
        spread = axes * variances.clip(-(scale**2) / 2, 2 * scale**2) @ axes.T
        if np.abs(change).max() < 0.1:
            break
    return spread


def kept_contrasts(low: np.ndarray, seen: np.ndarray, inside: np.ndarray) -> dict[int, float]:
    """The share of a reference's finest contrast that `low` has, when both are reduced by each factor.

    `seen` is the reference on the same grid. Only energies are compared, so it need not be aligned closely.
    """
    weights = inside / (inside.sum() + TINY)
    ours, theirs = (float((weights * (each - (weights * each).sum()) ** 2).sum()) for each in (low, seen))
    exposure, shares = theirs / (ours + TINY), {}
    for factor in COARSENINGS:
        if (factor > 1 and inside.sum() < FEWEST_COARSE_PIXELS * factor**2) or min(low.shape) < 8 * factor:
            break
        mask = cv2.erode(block_mean(inside, factor), np.ones((5, 5), np.uint8))
        ours, theirs = (
            float((mask * high_pass(reduce(each, factor, threads=1), 1) ** 2).sum()) for each in (low, seen)
        )
        shares[factor] = float(np.sqrt(exposure * ours / (theirs + TINY)))
    return shares


def spread_to_undo(spread: np.ndarray, scale: int, refocus: bool) -> np.ndarray:
    """The part of the input's blur that the result should not have; all of it with `refocus`."""
    variances, axes = np.linalg.eigh(spread)
    limits = np.multiply(FOCUS_LIMITS, max(scale / 4, 1) ** 2)
    share = 1 if refocus else np.interp(variances[0], limits, (1, 0))
    undone = share * (variances - NATURAL_BLUR).clip(0) + variances.clip(-NATURAL_BLUR, 0)
    return axes * undone @ axes.T
