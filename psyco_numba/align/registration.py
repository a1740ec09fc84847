"""Finding where one photograph lies in another: features, their matches and a homography."""

from dataclasses import dataclass
from functools import cached_property
from math import ceil, sqrt

import cv2
import numpy as np

from psyco_numba.align.features import Features, detect, join, nearest, to_bytes
from psyco_numba.align.homography import errors, fit_robustly, jacobian, project, scaling

# SIFT holds about 250 bytes a pixel, so it never sees more than one tile at once.
TILE = 1024
TILE_MARGIN = 32
SMALL = 256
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
    """The features of a float32 plane, found when first asked for, at no more than `finest` of its size.

    A small plane is looked at more closely, even enlarged, since SIFT finds nothing near a border.
    """

    def __init__(self, plane: np.ndarray, finest: float = 1.0) -> None:
        self._plane = plane
        self.close_factor = finest = max(finest, min(SMALL / sqrt(plane.size), 2))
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
        interpolation = cv2.INTER_AREA if factor < 1 else cv2.INTER_LANCZOS4
        grey = to_bytes(cv2.resize(self._plane, (width, height), interpolation=interpolation))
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


@dataclass(frozen=True)
class Pairs:
    """Features of an image and their likeliest partners in a reference, best first.

    `precisions` are the factors by which the two were reduced when their features were found.
    """

    ours: Features
    theirs: Features
    precisions: tuple[float, float]

    def take(self, which: np.ndarray) -> Pairs:
        """The pairs picked by a mask or by indices."""
        return Pairs(self.ours.take(which), self.theirs.take(which), self.precisions)

    @cached_property
    def match(self) -> Match | None:
        """The plane that most of the pairs lie on, if any is beyond chance."""
        ours, theirs = self.ours.points, self.theirs.points
        if len(ours) < FEWEST_INLIERS:
            return None
        shrinkage = self.ours.sizes / self.theirs.sizes
        coarseness = 1 / self.precisions[0], float(np.median(shrinkage[:24])) / self.precisions[1]
        tolerance = TOLERANCE * max(coarseness)
        to_image = fit_robustly(theirs, ours, tolerance)
        if to_image is None or np.linalg.det(to_image) <= 0:
            return None
        misses = errors(to_image, theirs, ours)
        inliers = np.flatnonzero(misses < tolerance)
        if len(inliers) < FEWEST_INLIERS:
            return None
        # Chance agreement in position does not also agree with the sizes of the features.
        stretches = np.linalg.svdvals(jacobian(to_image, theirs[inliers].mean(axis=0)))
        zoom_ratio = np.median(shrinkage[inliers]) / np.sqrt(stretches.prod())
        if not 0.6 < zoom_ratio < 1.6 or stretches[0] > 5 * stretches[1]:
            return None
        homography = np.linalg.inv(to_image)
        return Match(
            homography / (abs(homography[2, 2]) or 1),
            ours[inliers],
            theirs[inliers],
            float(np.sqrt(np.mean(misses[inliers] ** 2))),
        )

    @property
    def support(self) -> int:
        """How many pairs agree with `match`."""
        return self.match.inliers if self.match else 0


def register(image: Landmarks, reference: Landmarks) -> Pairs:
    """The feature pairs that best support a homography between two planes.

    Overviews are tried first. A large plane is searched closely only if they give little, as when
    the other plane shows a small part of it.
    """
    best = _pair(image.overview, reference.overview, image.overview_factor, reference.overview_factor)
    if best.support < AMPLE_INLIERS and reference.close_factor > reference.overview_factor:
        closer = _pair(image.overview, reference.close, image.overview_factor, reference.close_factor)
        best = max(best, closer, key=lambda pairs: pairs.support)
    if best.support < AMPLE_INLIERS and image.close_factor > image.overview_factor:
        closer = _pair(image.close, reference.overview, image.close_factor, reference.overview_factor)
        best = max(best, closer, key=lambda pairs: pairs.support)
    return best


def _pair(ours: Features, theirs: Features, our_factor: float, their_factor: float) -> Pairs:
    """Pairs that pass Lowe's ratio test, with no place used twice."""
    indices, distances = nearest(ours, theirs, 2)
    kept = np.flatnonzero(distances[:, 0] < RATIO_TEST * distances[:, 1])
    kept = kept[np.argsort(distances[kept, 0] / distances[kept, 1], kind="stable")]
    partners = theirs.take(indices[kept, 0])
    pairs = Pairs(ours.take(kept), partners, (our_factor, their_factor))
    pairs = pairs.take(_first_at_each(pairs.ours.points))
    return pairs.take(_first_at_each(pairs.theirs.points)[:MOST_PAIRS])


def _first_at_each(points: np.ndarray) -> np.ndarray:
    return np.sort(np.unique(points, axis=0, return_index=True)[1])
