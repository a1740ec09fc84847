"""The noise of the frames, and the blur between the result and their pixels."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from psyco_numba.align.statistics import TINY
from psyco_numba.imaging.damage import Damage
from psyco_numba.imaging.resample import KERNELS
from psyco_numba.merging.grid import reach
from psyco_numba.merging.kernels import ROUGH_TERMS, TERMS

SOFT_SIGMA = 0.7
_SHIFTS = np.linspace(-0.475, 0.475, 20)
_LOBES = 4  # of the Lanczos kernel that moves the blur between fine pixels


class Camera(NamedTuple):
    """How one plane was recorded. Without `aliasing` or `softness`, the blur is a bicubic reduction's."""

    noise: float
    """Its variance."""
    mottle: float
    """The variance of its local mean. Compression and demosaicing make that more than white noise's."""
    aliasing: float = 0.0
    """From 0 to 1: how much of the blur is only that of a square pixel, which lets far more alias."""
    softness: float = 0.0
    """From 0 to 1: how much of it is widened by a Gaussian of `SOFT_SIGMA`."""

    def blur(self, scale: int) -> np.ndarray:
        """Its `blur_taps`."""
        return blur_taps(scale, self.aliasing, self.softness)


def coding_error(damage: Damage, contrast: np.ndarray, *, chroma: bool) -> np.ndarray:
    """The variance to allow for a codec's error, given the mean square of the fine `contrast`.

    A codec drops faint detail and rounds strong detail, so its error grows with contrast up to a limit.
    All frames lose much the same detail, so the allowance is larger than the error; for chroma, far larger.
    """
    limit = (damage.chroma_step if chroma else damage.step) ** 2 + damage.deblocked_step**2
    dropped = 0.2 * contrast + 0.03 * limit
    return (8 if chroma else 1) * limit * dropped / (limit + dropped + TINY)


@lru_cache
def blur_taps(scale: int, aliasing: float = 0.0, softness: float = 0.0) -> np.ndarray:
    """What each fine pixel along a line gives to a frame's sample, as a cubic in the sample's shift.

    It is `(input pixels, scale, TERMS)`. The cubic is exact at no shift, and elsewhere misses about 2% of a
    wave at the frame's Nyquist frequency.
    """
    count = (2 * reach(scale) + 1) * scale
    places = np.arange(count) - (count - 1) / 2
    bicubic, box = (KERNELS[name][1](places / scale) for name in ("bicubic", "box"))
    apart = np.subtract.outer(places, places)
    soft = np.exp(-0.5 * (apart / (SOFT_SIGMA * scale)) ** 2) @ bicubic
    bicubic, box, soft = (each / each.sum() for each in (bicubic, box, soft))
    centred = bicubic + aliasing * (box - bicubic) + softness * (soft - bicubic)
    distances = apart - scale * _SHIFTS[:, None, None]
    shifted = (np.sinc(distances) * np.sinc(distances / _LOBES) * (np.abs(distances) < _LOBES)) @ centred
    shifted /= shifted.sum(axis=1, keepdims=True)
    terms = np.linalg.lstsq(_SHIFTS[:, None] ** np.arange(1, TERMS), shifted - centred)[0]
    return np.column_stack([centred, terms.T]).reshape(-1, scale, TERMS).astype(np.float32)


def roughly(blur: np.ndarray) -> np.ndarray:
    """The nearest quadratics. They halve the cost of a solver's step, and each round mends their error."""
    powers = _SHIFTS[:, None] ** np.arange(TERMS)
    return (blur @ np.linalg.lstsq(powers[:, :ROUGH_TERMS], powers)[0].T).astype(np.float32)
