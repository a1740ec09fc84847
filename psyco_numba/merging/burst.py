"""A set of frames, from the choice of their base to the result."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from psyco_numba.align.photograph import Photograph
from psyco_numba.imaging.damage import Damage
from psyco_numba.merging.calibration import Map
from psyco_numba.merging.placement import Overview, find_homography, place
from psyco_numba.merging.tile import Scene
from psyco_numba.merging.tiling import merge_tiles, workers
from psyco_numba.runtime.integers import ceil_div

FINEST_SCALE = 4
"""Frames hold nothing that a finer grid could show."""
LEAST_COVERAGE = 0.005
NEAR = 2
"""How many frames from a given moment the base may be."""
MOST_BASES_TRIED = 5

REPEATED = "it repeats another frame, so it holds nothing new"
DISAGREES = "it differs from the base frame everywhere: it is blurred, or the scene changed"

Progress = Callable[[float], None]
Enlarge = Callable[[int | None], np.ndarray]
"""The single-frame model: a new `(H, W, C)` of the base at a whole scale, or for None at the size wanted."""

_PLACED, _ENLARGED = 0.1, 0.25  # rough shares of the time


class Outcome(NamedTuple):
    """The picture; and for each frame the share of it that the frame served, or why it served none."""

    image: np.ndarray
    coverage: tuple[float, ...]
    reasons: tuple[str, ...]


class Burst:
    """Frames, each with its homography from the `base`.

    If none is named, the base is the sharpest frame of the scene that most of them show; or the sharpest
    within `NEAR` of frame `moment` that shows the same scene as that one.
    """

    def __init__(
        self,
        frames: Sequence[Photograph],
        base: int | None,
        threads: int | None,
        progress: Progress,
        moment: int | None = None,
    ) -> None:
        self._threads, self._overviews = threads, list[Overview]()
        with workers(threads) as each:
            for overview in each(Overview, frames):
                self._overviews.append(overview)
                progress(len(self._overviews) / len(frames) / 2)
            order = sorted(range(len(frames)), key=lambda index: -self._overviews[index].sharpness)
            if moment is not None:
                order = [index for index in order if abs(index - moment) <= NEAR]
            self.base, self._homographies = self._choose(order if base is None else [base], moment, each)
        self.digests = [overview.digest for overview in self._overviews]
        """A hash of each frame's colours."""
        seen = {self.digests[self.base]}
        for index, overview in enumerate(self._overviews):
            if index != self.base and overview.digest in seen:
                self._homographies[index] = REPEATED
            if not isinstance(self._homographies[index], str):
                seen.add(overview.digest)
        progress(1)

    def _choose(
        self, candidates: list[int], moment: int | None, each: Map
    ) -> tuple[int, list[np.ndarray | str]]:
        """The first of `candidates` may be a stray, so those that it does not match are tried in turn."""
        tried: list[tuple[tuple[bool, int, int], int, list[np.ndarray | str]]] = []
        while candidates and len(tried) < MOST_BASES_TRIED:
            found = self._register(self._overviews[candidates[0]], each)
            related = [index for index, homography in enumerate(found) if not isinstance(homography, str)]
            tried.append(((moment in related, len(related), -related[0]), candidates[0], found))
            candidates = [index for index in candidates if index not in related]
            if moment in related or (moment is None and len(candidates) < len(related)):
                break
        return max(tried, key=lambda attempt: attempt[0])[1:]

    def _register(self, base: Overview, each: Map) -> list[np.ndarray | str]:
        return list(
            each(lambda frame: np.eye(3) if frame is base else find_homography(base, frame), self._overviews)
        )

    def merge(self, enlarge: Enlarge, damage: Damage | None, progress: Progress) -> Outcome:
        """The base frame enlarged, with what the others add to it. `damage` is the base's."""
        main, count = self._overviews[self.base], len(self._overviews)
        base = main.photograph
        reasons = [found if isinstance(found, str) else "" for found in self._homographies]
        coverage = [float(index == self.base) for index in range(count)]
        used = [index for index in range(count) if not reasons[index] and index != self.base]
        if not used:
            return Outcome(enlarge(None), tuple(coverage), tuple(reasons))

        placements = []
        with workers(self._threads) as each:
            bands = list(each(main.smooth_band, range(base.count)))
            pairs = [(self._overviews[index], self._homographies[index]) for index in used]
            for placement in each(lambda pair: place(main, bands, *pair), pairs):
                placements.append(placement)
                progress(_PLACED * len(placements) / len(used))
        result = enlarge(None)
        progress(_ENLARGED)
        scale = min(max(map(ceil_div, result.shape, base.shape)), FINEST_SCALE)
        whole = result.shape[:2] == (scale * base.shape[0], scale * base.shape[1])
        estimate = base.holding(result.copy() if whole else enlarge(scale))
        coding = (damage or Damage()).scaled(1 / float(base.level_sizes[0]))
        scene = Scene(base, estimate, scale, placements, coding)
        served, copied = merge_tiles(
            scene, main, result, self._threads, lambda share: progress(_ENLARGED + (1 - _ENLARGED) * share)
        )
        for index, share, repeats in zip(used, served.tolist(), copied.tolist(), strict=True):
            if share >= LEAST_COVERAGE:
                coverage[index] = min(share, 1)
            else:
                reasons[index] = REPEATED if repeats > 0.5 else DISAGREES
        return Outcome(result, tuple(coverage), tuple(reasons))
