"""Measuring noise in the DCT of an image's quietest 8x8 blocks.

Texture taken for noise would be smoothed away, so power counts only as far as it does one of two things
that texture seldom does: it stays level up to the highest frequencies, as a sensor's own noise does, or it
is the same in the quietest blocks as in those next to them in rank, as noise still is after demosaicing.
Either way it must have no strong direction. Samples are in 8-bit levels. The constants were fitted on
training photographs with and without added noise; `python -m bench diagnosis` scores them on others.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from psyco_numba.imaging.damage import WHITE_CHROMA, WHITE_LUMA
from psyco_numba.imaging.quantisation import BLOCK

_FEWEST_BLOCKS, _MANY_BLOCKS = 24, 3000
_QUIETEST, _QUIET = 0.05, 0.2  # shares of the blocks
_FINEST_MIDDLE, _FINEST_TOP = 0.36, 0.15  # under these shares of their steps, JPEG leaves too little noise
_STRONGEST_SMOOTH_NOISE, _SMOOTH_SHARE = 12, 0.25
_HIGH_ISO = 800  # from here up a camera leaves noise of about one level, which grows as the speed's root
_LEAST_SEEN = 0.5  # levels
_KEPT_OF_CHROMA = 0.7  # of noise at the lowest frequencies, through subsampling and a usual table

_DOWN, _ACROSS = np.divmod(np.arange(BLOCK * BLOCK), BLOCK)
_RADIUS, _ANGLE = np.hypot(_DOWN, _ACROSS), np.arctan2(_DOWN, _ACROSS)  # radius 4 is a quarter of a cycle
_ODD = (_DOWN + _ACROSS) % 2 == 1
_RING, _SECTOR = np.digitize(_RADIUS, (1.3, 2.9, 5.05, 7)), np.digitize(_ANGLE, (0.45, 1.12))
_GROUPS = np.array(
    [ring == _RING for ring in (1, 2, 3, 4)] + [(_RING == 2) & (sector == _SECTOR) for sector in (0, 1, 2)]
)
_MEANS = _GROUPS / _GROUPS.sum(axis=1, keepdims=True)


class _Spectrum(NamedTuple):
    """Mean power in four rings of frequencies, and in the three sectors of the middle one."""

    low: float
    middle: float
    high: float
    top: float
    across: float
    diagonal: float
    down: float


def measure_noise(coefficients: np.ndarray, steps: np.ndarray | None = None, faintest: float = 0) -> float:
    """The sigma of the noise in `(N, 64)` DCT coefficients, as it was before any rounding to 64 `steps`.

    It is 0 if it is under `faintest`, or cannot be told from texture.
    """
    if len(coefficients) < _FEWEST_BLOCKS:
        return 0.0
    # Smooth noise that rivals the picture's own contrast is more likely a picture of sand or cloth.
    smooth = min(_SMOOTH_SHARE * float(coefficients[:, 0].std()) / BLOCK, _STRONGEST_SMOOTH_NOISE)
    sigma = _sigma(coefficients, steps, faintest, smooth)
    if sigma or len(coefficients) < _MANY_BLOCKS:
        return sigma
    # A camera's noise changes with brightness, and may be even only among blocks that are about as bright.
    thirds = np.array_split(np.argsort(coefficients[:, 0], kind="stable"), 3)
    return sorted(_sigma(coefficients[third], steps, faintest, smooth) for third in thirds)[1]


def faint_noise(coefficients: np.ndarray, steps: np.ndarray | None, iso: float) -> float:
    """What the quiet blocks hold, up to the noise that even a large sensor has at a high `iso`.

    A camera smooths its noise until `measure_noise` cannot tell it from texture, but it is still seen.
    """
    if iso < _HIGH_ISO or len(coefficients) < _FEWEST_BLOCKS:
        return 0.0
    quiet = _Spectrum(*_unrounded(_quiet_power(coefficients), steps)[1].tolist())
    sigma = math.sqrt(min(quiet.across, quiet.diagonal, quiet.down, iso / _HIGH_ISO))
    return sigma if sigma > _LEAST_SEEN else 0.0


def _sigma(coefficients: np.ndarray, steps: np.ndarray | None, faintest: float, smooth: float) -> float:
    """`smooth` is the most that noise with a falling spectrum may have."""
    quietest, quiet = (_Spectrum(*means) for means in _unrounded(_quiet_power(coefficients), steps).tolist())
    coarseness = _Spectrum(*(_MEANS @ (np.zeros(BLOCK * BLOCK) if steps is None else steps)).tolist())
    weakest = min(quietest.across, quietest.diagonal, quietest.down)
    if weakest < 0.4 * quietest.middle:
        return 0.0
    level, even = _level_power(quietest, quiet, coarseness), _even_power(quietest, quiet)
    if quietest.middle > smooth**2:  # texture fills the picture, unless most of this is the floor itself
        even = 0
        level = 0 if (smooth / 1.5) ** 2 < level < 0.35 * quietest.middle else level
    sigma = math.sqrt(min(max(level, even), quietest.middle, 1.1 * weakest))
    return sigma if sigma > math.hypot(faintest, _FINEST_MIDDLE * coarseness.middle) else 0.0


def _level_power(quietest: _Spectrum, quiet: _Spectrum, coarseness: _Spectrum) -> float:
    """The floor that the spectrum falls toward."""
    fall = max(quietest.middle - quietest.high, 0)
    if math.sqrt(quietest.high) > _FINEST_TOP * coarseness.top:
        texture = 0.05 * fall + 1.3 * max(quietest.high - quietest.top, 0)
    else:
        texture = 0.5 * fall
    floor = quietest.high - texture - 0.3 * max(quiet.high - quietest.high, 0)
    return floor if floor > 0.4 * quietest.high else 0


def _even_power(quietest: _Spectrum, quiet: _Spectrum) -> float:
    """The floor that the middle frequencies fall toward, from block to quieter block."""
    if min(quietest.across, quietest.down) < 0.55 * max(quietest.across, quietest.down):
        return 0
    texture = 1.4 * max(quiet.middle - quietest.middle, 0) + 0.5 * max(
        quietest.low - 3.6 * quietest.middle, 0
    )
    floor = quietest.middle - texture
    return floor if floor > 0.45 * quietest.middle else 0


def _quiet_power(coefficients: np.ndarray) -> np.ndarray:
    """The mean power of each group of frequencies in the quietest blocks and in the next quietest.

    Half the frequencies rank the blocks in which the other half are measured. Ranked by its own power,
    noise would measure low.
    """
    power, means = np.square(coefficients), np.empty((2, BLOCK * BLOCK))
    first = max(int(_QUIETEST * len(power)), _FEWEST_BLOCKS // 2)
    second = max(int(_QUIET * len(power)), 2 * first)
    for half in (_ODD, ~_ODD):
        ranks = np.argsort(power[:, ~half & (_RADIUS > 0)].sum(axis=1), kind="stable")
        for row, chosen in zip(means, (ranks[:first], ranks[first:second]), strict=True):
            row[half] = power[chosen].mean(axis=0)[half]
    return means @ _MEANS.T


@cache
def _rounding_curve() -> tuple[np.ndarray, np.ndarray]:
    """Sigmas of Gaussian noise, and what rounding to whole numbers adds to its power: from 0.7 up, 1/12."""
    sigmas = np.linspace(0.02, 0.7, 69)
    power = [
        sum((2 * k - 1) * math.erfc((k - 0.5) / (sigma * 2**0.5)) for k in range(1, 5)) for sigma in sigmas
    ]
    return sigmas, power - sigmas**2


def _unrounded(power: np.ndarray, steps: np.ndarray | None) -> np.ndarray:
    """For each group, the power of the white noise that rounding to `steps` would turn into `power`."""
    if steps is None:
        return power
    sigmas = np.geomspace(0.2, 100, 100)[:, None]
    rounded = (sigmas**2 + steps**2 * np.interp(sigmas / steps, *_rounding_curve())).clip(0) @ _MEANS.T
    curves = np.maximum.accumulate(rounded, axis=0).T + 1 / 12  # the pixels were rounded too
    found = [np.interp(each, curve, sigmas[:, 0]) for each, curve in zip(power.T, curves, strict=True)]
    return np.square(found).T


def coded_chroma_noise(luma: np.ndarray, differences: np.ndarray, luma_noise: float) -> float:
    """The noise in `(2, N, 64)` coefficients of R - G and B - G, of which a codec kept only the lowest.

    Those hold true colour as well, so it is held to what goes with `luma_noise` in a camera's R, G and B.
    """
    quiet = np.argsort(np.square(luma[:, 1:]).sum(axis=1), kind="stable")[: len(luma) // 3]
    sigma = np.median(np.abs(differences[:, quiet][..., [1, BLOCK]])) / 0.6745  # a Gaussian's median size
    return min(float(sigma) / _KEPT_OF_CHROMA, luma_noise * WHITE_CHROMA / WHITE_LUMA)
