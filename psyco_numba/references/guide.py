"""Gathering detail for one image from any number of references, one at a time."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import NamedTuple

import cv2
import numpy as np

from psyco_numba.align.photograph import Photograph
from psyco_numba.align.registration import Landmarks, Match, register
from psyco_numba.align.statistics import block_mean, local_mean, on_fine_grid
from psyco_numba.imaging.resample import enlarge
from psyco_numba.references.detail import Detail, Enlarger, Extractor
from psyco_numba.references.optics import fit_tone
from psyco_numba.references.quantisation import estimate_steps
from psyco_numba.references.view import Aligned, View, zoom_of

SMALLEST_SIDE = 16
LEAST_ZOOM = 1.1
MOST_PLANES = 4
FEWEST_PIXELS = 64  # of the input; agreement over fewer may be chance
CONFIDENT = 0.5
# SIFT doubles what it is given, and features finer than the input's pixels would find no partner.
REFERENCE_DETAIL = 0.5

TOO_SMALL = f"it or the image is under {SMALLEST_SIDE} pixels on a side"
BLANK = "it is blank"
UNRELATED = "no part of it was found in the image"
NO_SHARPER = "it shows the scene no more sharply than the image does"
DISAGREES = "it does not agree with the image closely enough"


class Service(NamedTuple):
    """The share of the image that a reference served, or the reason why it served none."""

    coverage: float
    reason: str


class Guide:
    """Sums up what references add to `model`'s enlargement of `image` by `scale`."""

    def __init__(
        self, image: Photograph, scale: int, model: Enlarger, refocus: bool, threads: int | None
    ) -> None:
        self._image, self._scale, self._threads = image, scale, threads
        self._extractor = Extractor(model, scale, refocus, threads)
        self._chroma_extractor = replace(
            self._extractor, model=partial(enlarge, scale=scale, threads=threads)
        )
        overall = image.overall()
        self._landmarks = Landmarks(overall)
        # JPEG rounds luma, so its steps show only in 8-bit colour or grey.
        from_jpeg = image.colours.dtype == np.uint8 and (image.rgb or image.count == 1)
        self._steps = estimate_steps(overall) if from_jpeg else None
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
        if zoom_of(match) < LEAST_ZOOM:
            return NO_SHARPER
        view = View(self._image, reference, match, self._scale, self._threads)
        if view.inside.sum() < FEWEST_PIXELS:
            return TOO_SMALL
        details = self._details(view, reference)
        first = next(details)
        confident = first.confidence > CONFIDENT
        if confident.sum() < max(FEWEST_PIXELS, 0.03 * view.inside.sum()):
            return NO_SHARPER if first.sharpness[view.inside > 0].mean() < CONFIDENT else DISAGREES
        served[view.window] |= confident | first.flat
        np.maximum(self.confidence[view.window], first.confidence, out=self.confidence[view.window])

        # Where references overlap, the one with the most detail that can be believed prevails. Detail is
        # judged over a wide area, because at a single spot a soft reference may have more by chance.
        energy = local_mean(block_mean(first.change**2, self._scale), 10)
        merit = (local_mean(first.confidence, 1) ** 2 * energy) ** 4 + 1e-24 * view.inside
        self._merit[view.window] += merit
        share = on_fine_grid(merit / np.maximum(self._merit[view.window], 1e-30), self._scale)
        rows, columns = (slice(span.start * self._scale, span.stop * self._scale) for span in view.window)
        changes = chain([first.change], (detail.change for detail in details))
        for total, change in zip(self.changes[:, rows, columns], changes, strict=False):
            change -= total
            change *= share
            total += change
        return ""

    def _details(self, view: View, reference: Photograph) -> Iterator[Detail]:
        """The detail for each plane of the image in turn, as far as the reference has any for it."""
        image, window = self._image, view.window
        low = image.overall(window)
        aligned = view.align(low)
        if image.rgb or image.count == 1:
            brightness = self._extractor.extract(low, aligned, self._steps)
            yield brightness
            for index in (1, 2) if image.rgb and reference.rgb else ():
                aligned = aligned._replace(plane=view.warp(index))
                yield self._chroma_extractor.extract(
                    image.plane(index, window), aligned, most=brightness.confidence
                )
            return
        matching = reference.count == image.count and not reference.rgb
        for index in range(image.count):
            low = image.plane(index, window)
            warped = view.warp(index) if matching else aligned.plane
            toned = fit_tone(low, warped, aligned.weights, self._threads)(warped)
            yield self._extractor.extract(low, Aligned(toned, *aligned[1:]))
