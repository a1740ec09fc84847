"""Where each frame lies over the base, found on small copies: a homography, a coarse flow and its tones."""

import hashlib
from math import ceil, sqrt
from typing import NamedTuple

import cv2
import numpy as np

from psyco_numba.align import flow as alignment
from psyco_numba.align.homography import jacobian, project, scaling, translation
from psyco_numba.align.photograph import Photograph
from psyco_numba.align.registration import Landmarks, register
from psyco_numba.align.statistics import TINY, block_mean, high_pass, local_mean
from psyco_numba.merging.exposure import ToneCurve, fit_tones

OVERVIEW_PIXELS = 600_000
LANDMARK_PIXELS = 160_000
SMALLEST_SIDE = 20
MOST_ZOOM = 1.3
LEAST_LIKENESS = 0.25
_TONE_SAMPLES = 8000

UNRELATED = "nothing in it matches the base frame"
OTHER_CHANNELS = "it has other channels than the base frame"
TOO_SMALL = f"frames need at least {SMALLEST_SIDE} pixels a side to be aligned"
ZOOMED = "it shows the scene at another size: a closer shot serves as a reference to upscale"


class Overview:
    """A frame, with a copy of its overall plane that is smaller by the whole `factor`."""

    def __init__(self, photograph: Photograph) -> None:
        self.photograph, (height, width) = photograph, photograph.shape
        self.factor = min(ceil(sqrt(height * width / OVERVIEW_PIXELS)), height, width)
        self._window = np.s_[: height - height % self.factor, : width - width % self.factor]
        plane = photograph.overall(self._window)
        self.plane = block_mean(plane, self.factor)
        self.valid = photograph.valid[self._window][:: self.factor, :: self.factor].astype(np.float32)
        self.digest = hashlib.sha256(np.ascontiguousarray(photograph.colours).data).digest()
        self.sharpness = _sharpness(plane, photograph.valid[self._window])
        self.landmarks = Landmarks(self.plane, min(sqrt(LANDMARK_PIXELS / self.plane.size), 1))
        self.features = self.landmarks.overview  # found here, so that each thread finds its own frame's

    def smooth_band(self, index: int) -> np.ndarray:
        """A band at the copy's size, blurred so that neither noise nor a slight shift alters its tones."""
        return local_mean(block_mean(self.photograph.band(index, self._window), self.factor), 2)


def _sharpness(plane: np.ndarray, valid: np.ndarray) -> float:
    """Fine contrast, short of the noisy finest, over coarser contrast. Exposure does not change it."""
    smooth = local_mean(plane, 0.8)
    smoother = local_mean(smooth, 1.3)
    inside = None if valid.all() else cv2.erode(valid.view(np.uint8), np.ones((15, 15), np.uint8))
    fine = cv2.norm(smooth, smoother, cv2.NORM_L2, inside)
    return fine / (cv2.norm(smoother, local_mean(smoother, 4), cv2.NORM_L2, inside) + TINY)


class Placement(NamedTuple):
    """Base pixel `p` shows what `photograph` has at `homography (p + flow(p))`."""

    photograph: Photograph
    homography: np.ndarray
    flow: np.ndarray
    """On the base's overview, but in whole pixels of the base."""
    factor: int
    """How much smaller that overview is."""
    tones: tuple[ToneCurve, ...]
    """For each band, the curve from the frame's levels to the base's."""


def _onto(base: Overview, plane: np.ndarray, homography: np.ndarray) -> np.ndarray:
    flags, size = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, base.plane.shape[::-1]
    return cv2.warpPerspective(plane, homography, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)


def _overlap(base: Overview, frame: Overview, homography: np.ndarray) -> np.ndarray:
    flags, size = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP, base.plane.shape[::-1]
    return base.valid * cv2.warpPerspective(frame.valid, homography, size, flags=flags)


def _likeness(first: np.ndarray, second: np.ndarray, inside: np.ndarray) -> float:
    """The correlation of two planes' textures where `inside` is 1, less what chance may give."""
    first, second = (local_mean(high_pass(plane, 4), 1) * inside for plane in (first, second))
    energies = [local_mean(plane * plane, 6) for plane in (first, second)]
    first, second = (
        plane / np.sqrt(energy + energy.mean() + TINY)
        for plane, energy in zip((first, second), energies, strict=True)
    )
    correlation = np.vdot(first, second) / (np.linalg.norm(first) * np.linalg.norm(second) + TINY)
    return float(correlation) - 12 / sqrt(float(inside.sum()) + 1)


def find_homography(base: Overview, frame: Overview) -> np.ndarray | str:
    """The map between two overviews that fits most of them, or why there is none.

    Features find any turn or shift. A repeated pattern or a dim scene has none to tell apart, so the shift
    that phase correlation finds is tried too, and no motion at all.
    """
    if (frame.photograph.count, frame.photograph.rgb) != (base.photograph.count, base.photograph.rgb):
        return OTHER_CHANNELS
    if min(*frame.plane.shape, *base.plane.shape) < SMALLEST_SIDE:
        return TOO_SMALL
    guesses = [scaling(base.factor / frame.factor, base.factor / frame.factor)]
    if base.plane.shape == frame.plane.shape:
        taper = cv2.createHanningWindow(base.plane.shape[::-1], cv2.CV_32F)
        shift, _ = cv2.phaseCorrelate(*(high_pass(each.plane, 4) * taper for each in (base, frame)))
        guesses.append(translation(*np.nan_to_num(shift)))
    if match := register(base.landmarks, frame.landmarks).match:
        guesses.append(match.homography)
    scores = [
        _likeness(base.plane, _onto(base, frame.plane, guess), _overlap(base, frame, guess))
        for guess in guesses
    ]
    if max(scores) < LEAST_LIKENESS and not match:
        return UNRELATED
    best = guesses[int(np.argmax(scores))] if max(scores) >= LEAST_LIKENESS else guesses[-1]
    middle = np.array(base.plane.shape[::-1]) / 2
    zoom = sqrt(abs(np.linalg.det(jacobian(best, middle)))) * frame.factor / base.factor
    return best if 1 / MOST_ZOOM < zoom < MOST_ZOOM else ZOOMED


def place(base: Overview, base_bands: list[np.ndarray], frame: Overview, homography: np.ndarray) -> Placement:
    """Follow what `homography` misses between two overviews. `base_bands` are the base's smooth bands."""
    inside = _overlap(base, frame, homography)
    flow = alignment.align(base.plane, _onto(base, frame.plane, homography), inside, 1, int(base.factor > 2))
    shared = np.flatnonzero(cv2.erode(inside, np.ones((7, 7), np.uint8)))
    shared = shared if len(shared) else np.arange(inside.size)
    shared = shared[:: len(shared) // _TONE_SAMPLES + 1]
    points = np.stack(np.unravel_index(shared, inside.shape)[::-1], axis=1) + flow.reshape(-1, 2)[shared]
    places = np.nan_to_num(project(homography, points)).astype(np.float32)[None]
    tones = []
    for index, wanted in enumerate(base_bands):
        # Any softer interpolation would lower the contrast of a fine pattern, and pass for less exposure.
        levels = cv2.remap(
            frame.smooth_band(index), places, None, cv2.INTER_LANCZOS4, None, cv2.BORDER_REFLECT
        )
        tones.append(fit_tones(levels[0], wanted.take(shared)))
    whole = scaling(frame.factor, frame.factor) @ homography @ scaling(1 / base.factor, 1 / base.factor)
    return Placement(frame.photograph, whole, flow * base.factor, base.factor, tuple(tones))
