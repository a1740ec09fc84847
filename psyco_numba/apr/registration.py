"""Finding where one photograph lies in another: features, their matches and a homography."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from math import ceil, sqrt

import cv2
import numpy as np

from psyco_numba.apr.features import Features, detect, join, nearest, to_bytes
from psyco_numba.apr.homography import errors, fit_robustly, jacobian, project, scaling

# SIFT holds about 250 bytes a pixel, so it never sees more than one tile at once.
TILE = 1024
TILE_MARGIN = 32
FEATURES_PER_TILE = 5000
MOST_PAIRS = 2000
RATIO_TEST = 0.8
TOLERANCE = 1.5
FEWEST_INLIERS = 8
AMPLE_INLIERS = 40


@dataclass(frozen=True)
class Match:
    """Where an image lies in a reference.

    `homography` maps `(x, y, 1)` in the image to the reference. The feature pairs that agree with it
    are `points` and `reference_points`, both `(inliers, 2)`, and `error` is their root mean square
    miss in pixels of the image.
    """

    homography: np.ndarray
    points: np.ndarray
    reference_points: np.ndarray
    error: float

    @property
    def inliers(self) -> int:
        """How many feature pairs agree with the homography."""
        return len(self.points)


class Landmarks:
    """The features of a float32 plane, found when first asked for, at no more than `finest` of its size."""

    def __init__(self, plane: np.ndarray, finest: float = 1.0) -> None:
        self._plane = plane
        self.close_factor = finest
        self.overview_factor = min(finest, TILE / sqrt(plane.size))

    @cached_property
    def overview(self) -> Features:
        """Features of a copy with no more pixels than one tile."""
        return self._detect(self.overview_factor, max(self._plane.shape))

    @cached_property
    def close(self) -> Features:
        """Features at the finest size."""
        return self._detect(self.close_factor, TILE)

    def _detect(self, factor: float, tile: int) -> Features:
        height, width = (ceil(side * factor) for side in self._plane.shape)
        grey = to_bytes(cv2.resize(self._plane, (width, height), interpolation=cv2.INTER_AREA))
        parts = []
        for top in range(0, height, tile):
            for left in range(0, width, tile):
                x, y = max(left - TILE_MARGIN, 0), max(top - TILE_MARGIN, 0)
                found = detect(
                    grey[y : top + tile + TILE_MARGIN, x : left + tile + TILE_MARGIN], FEATURES_PER_TILE
                )
                found = found._replace(points=found.points + np.array([x, y]))
                parts.append(found.take((found.points // tile * tile == (left, top)).all(axis=1)))
        features = join(parts)
        back = scaling(self._plane.shape[1] / width, self._plane.shape[0] / height)
        return features._replace(points=project(back, features.points), sizes=features.sizes / factor)


def register(image: Landmarks, reference: Landmarks) -> Match | None:
    """The best-supported homography between two planes, or None if they share no scene.

    Overviews are tried first. A large plane is searched closely only if they give little, as when
    the other plane shows a small part of it.
    """
    best = None
    for match in _attempts(image, reference):
        if match and (best is None or match.inliers > best.inliers):
            best = match
        if best and best.inliers >= AMPLE_INLIERS:
            break
    return best


def _attempts(image: Landmarks, reference: Landmarks) -> Iterator[Match | None]:
    yield _match(image.overview, reference.overview, image.overview_factor, reference.overview_factor)
    if reference.close_factor > reference.overview_factor:
        yield _match(image.overview, reference.close, image.overview_factor, reference.close_factor)
    if image.close_factor > image.overview_factor:
        yield _match(image.close, reference.overview, image.close_factor, reference.overview_factor)


def _pairs(ours: Features, theirs: Features) -> tuple[Features, Features]:
    """Pairs that pass Lowe's ratio test, best first, with no place used twice."""
    indices, distances = nearest(ours, theirs, 2)
    kept = np.flatnonzero(distances[:, 0] < RATIO_TEST * distances[:, 1])
    kept = kept[np.argsort(distances[kept, 0] / distances[kept, 1], kind="stable")]
    for points in (ours.points, theirs.points[indices[:, 0]]):
        kept = kept[np.sort(np.unique(points[kept], axis=0, return_index=True)[1])]
    return ours.take(kept[:MOST_PAIRS]), theirs.take(indices[kept[:MOST_PAIRS], 0])


def _match(ours: Features, theirs: Features, our_factor: float, their_factor: float) -> Match | None:
    if min(len(ours.sizes), len(theirs.sizes)) < FEWEST_INLIERS:
        return None
    ours, theirs = _pairs(ours, theirs)
    if len(ours.sizes) < FEWEST_INLIERS:
        return None
    shrinkage = ours.sizes / theirs.sizes
    tolerance = TOLERANCE * max(1 / our_factor, float(np.median(shrinkage[:24])) / their_factor)
    to_image = fit_robustly(theirs.points, ours.points, tolerance)
    if to_image is None or np.linalg.det(to_image) <= 0:
        return None
    misses = errors(to_image, theirs.points, ours.points)
    inliers = np.flatnonzero(misses < tolerance)
    if len(inliers) < FEWEST_INLIERS:
        return None
    # Chance agreement in position does not also agree with the sizes of the features.
    stretches = np.linalg.svdvals(jacobian(to_image, theirs.points[inliers].mean(axis=0)))
    zoom_ratio = np.median(shrinkage[inliers]) / np.sqrt(stretches.prod())
    if not 0.6 < zoom_ratio < 1.6 or stretches[0] > 5 * stretches[1]:
        return None
    homography = np.linalg.inv(to_image)
    return Match(
        homography / (abs(homography[2, 2]) or 1),
        ours.points[inliers],
        theirs.points[inliers],
        float(np.sqrt(np.mean(misses[inliers] ** 2))),
    )
