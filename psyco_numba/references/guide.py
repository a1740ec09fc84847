"""Gathering detail for one image from any number of references, one at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import NamedTuple

import cv2
import numpy as np

from psyco_numba.align.photograph import Photograph, Window
from psyco_numba.align.registration import Landmarks, Match, register
from psyco_numba.align.statistics import block_mean, local_mean, on_fine_grid
from psyco_numba.imaging.damage import Damage
from psyco_numba.imaging.resample import enlarge, reduce
from psyco_numba.references.artefacts import error_variance, with_table
from psyco_numba.references.detail import Detail, Extractor
from psyco_numba.references.optics import fit_tone, kept_contrasts
from psyco_numba.references.view import View, padded, zoom_of

SMALLEST_SIDE = 16
LEAST_ZOOM = 1.1
# Shares of a reference's finest contrast. An image that keeps less than the first is out of focus, and is
# compared on the finest grid on which it keeps the second.
IN_FOCUS, COMPARABLE = 0.75, 0.45
MOST_PLANES = 4
FEWEST_PIXELS = 64  # of the input; agreement over fewer may be chance
CONFIDENT = 0.5
# SIFT doubles what it is given, and features finer than the input's pixels would find no partner.
REFERENCE_DETAIL = 0.5

TOO_SMALL = f"it or the image is under {SMALLEST_SIDE} pixels on a side"
BLANK = "it is blank"
UNRELATED = "no part of it was found in the image"
NO_SHARPER = "it shows the scene no more sharply than the image does"
BETTER_FOCUSED = "it is in better focus than the image, but no closer: use refocus to take its sharpness"
UNCHECKABLE = "the image is too compressed or noisy to check its detail against"
DISAGREES = "it does not agree with the image closely enough"


class Service(NamedTuple):
    """The share of the image that a reference served, or the reason why it served none."""

    coverage: float
    reason: str


@dataclass(frozen=True)
class Base:
    """The model that references add to. Planes are float32, in the levels of a `Photograph`."""

    scale: int
    enlarge: Callable[[np.ndarray], np.ndarray]
    """Enlarges a plane that has no damage."""
    double: Callable[[np.ndarray], np.ndarray] | None
    """The same at x2, for references with few pixels."""
    restored: Callable[[Window], list[np.ndarray]] | None
    """The planes of the result for a window, unless `enlarge` and interpolated chroma give them."""


class Guide:
    """Sums up what references add to the `base` result for `image`, whose planes have `damages`."""

    def __init__(
        self, image: Photograph, base: Base, damages: list[Damage], refocus: bool, threads: int | None
    ) -> None:
        self._image, self._base = image, base
        self._damages = [with_table(damages[0], image.plane(0)), *damages[1:]]
        self._refocus, self._threads, scale = refocus, threads, base.scale
        self._landmarks = Landmarks(image.overall())
        self._merit = np.zeros(image.shape, np.float32)
        self.confidence = np.zeros(image.shape, np.float32)
        self.changes = np.zeros((image.count, image.shape[0] * scale, image.shape[1] * scale), np.float32)
        """What to add to each of the result's planes."""

    def consult(self, reference: Photograph) -> Service:
        """Take what `reference` offers: from its main plane, then from others that the scene has."""
        if min(*reference.shape, *self._image.shape) < SMALLEST_SIDE:
            return Service(0.0, TOO_SMALL)
        overall = reference.overall()
        if overall.min() == overall.max():
            return Service(0.0, BLANK)
        pairs = register(self._landmarks, Landmarks(overall, REFERENCE_DETAIL))
        del overall
        served = np.zeros(self._image.shape, bool)
        reasons: list[str] = []
        while pairs.match and len(reasons) < MOST_PLANES:
            reasons.append(self._take(reference, pairs.match, served))
            x, y = np.rint(pairs.ours.points).astype(int).T
            near_served = cv2.dilate(served.astype(np.uint8), np.ones((5, 5), np.uint8))
            tried = (pairs.ours.points[:, None] == pairs.match.points).all(axis=2).any(axis=1)
            pairs = pairs.take(
                ~tried & (near_served[y.clip(0, len(served) - 1), x.clip(0, served.shape[1] - 1)] == 0)
            )
        return Service(float(served.mean()), "" if served.any() else [*reasons, UNRELATED][0])

    def _take(self, reference: Photograph, match: Match, served: np.ndarray) -> str:
        """Add one plane's detail and mark it in `served`, or return the reason not to."""
        coarsening = 1
        if self._refocus or zoom_of(match) < LEAST_ZOOM:
            kept = self._kept_contrasts(reference, match)
            if not self._refocus:
                return BETTER_FOCUSED if kept.get(1, 1) < IN_FOCUS else NO_SHARPER
            coarsening = next((each for each in kept if kept[each] >= COMPARABLE), max(kept, default=1))
        scale, double = self._base.scale, self._base.double
        view = View(self._image, reference, match, scale, self._threads, coarsening=coarsening, double=double)
        if view.inside.sum() < FEWEST_PIXELS:
            return TOO_SMALL
        details = self._details(view, reference)
        first = next(details)
        fewest = max(FEWEST_PIXELS, 0.03 * view.inside.sum())
        if (first.agreement > CONFIDENT).sum() < fewest:
            return NO_SHARPER if first.sharpness[view.inside > 0].mean() < CONFIDENT else DISAGREES
        if (first.confidence > CONFIDENT).sum() < fewest:
            return UNCHECKABLE
        served[view.window] |= view.on_image_grid((first.confidence > CONFIDENT) | first.flat) > 0.5
        confidence = self.confidence[view.window]
        np.maximum(confidence, view.on_image_grid(first.confidence), out=confidence)

        # Where references overlap, the one with the most detail that can be believed prevails. Detail is
        # judged over a wide area, because at a single spot a soft reference may have more by chance.
        energy = local_mean(block_mean(first.change**2, view.scale), 10)
        merit = view.on_image_grid((local_mean(first.confidence, 1) ** 2 * energy) ** 4 + 1e-24 * view.inside)
        self._merit[view.window] += merit
        share = on_fine_grid(merit / np.maximum(self._merit[view.window], 1e-30), scale)
        rows, columns = (slice(span.start * scale, span.stop * scale) for span in view.window)
        changes = chain([first.change], (detail.change for detail in details))
        for total, whole in zip(self.changes[:, rows, columns], changes, strict=False):
            change = whole[: total.shape[0], : total.shape[1]]
            change -= total
            change *= share
            total += change
        return ""

    def _kept_contrasts(self, reference: Photograph, match: Match) -> dict[int, float]:
        view = View(self._image, reference, match, 1, self._threads)
        return kept_contrasts(self._image.overall(view.window), view.warp(None), view.inside)

    def _details(self, view: View, reference: Photograph) -> Iterator[Detail]:
        """The detail for each plane of the image in turn, as far as the reference has any for it."""
        image, window, threads, damages = self._image, view.window, self._threads, self._damages
        plain = Extractor(
            partial(enlarge, scale=view.scale, threads=threads), view.scale, self._refocus, threads
        )
        extractor = replace(plain, model=self._base.enlarge)
        if (
            view.coarsening > 1
        ):  # such a blur leaves a model nothing to draw, and little damage is that coarse
            extractor = plain
            damages = [Damage(noise=error_variance(each) ** 0.5 / view.coarsening) for each in damages]
        low = view.coarsen(image.overall(window))
        aligned = view.align(low)
        bases = self._bases(view)
        if image.rgb or image.count == 1:
            brightness = extractor.extract(low, next(bases), aligned, damages[0])
            yield brightness
            own = damages[0]
            for index in (1, 2) if image.rgb and reference.rgb else ():
                low, base = view.coarsen(image.plane(index, window)), next(bases)
                if base is not None and (own.chroma_step or own.chroma_noise or own.subsampled):
                    low = reduce(base, view.scale, threads=threads)
                aligned = aligned._replace(plane=view.warp(index))
                yield plain.extract(low, base, aligned, Damage(), most=brightness.confidence)
            return
        matching = reference.count == image.count and not reference.rgb
        for index in range(image.count):
            low = view.coarsen(image.plane(index, window))
            warped = view.warp(index) if matching else aligned.plane
            toned = fit_tone(low, warped, aligned.weights, threads)(warped)
            yield extractor.extract(low, next(bases), aligned._replace(plane=toned), damages[index])

    def _bases(self, view: View) -> Iterator[np.ndarray | None]:
        """Each plane of the base result under `view`, or None if its extractor would make the same."""
        image, base = self._image, self._base
        planes = base.restored(view.window) if base.restored else []
        for index in range(image.count):
            if planes:
                yield padded(planes.pop(0), view.scale)
            elif view.coarsening > 1:
                chroma = image.rgb and index > 0
                model = partial(enlarge, scale=base.scale, threads=self._threads) if chroma else base.enlarge
                yield padded(model(image.plane(index, view.window)), view.scale)
            else:
                yield None
