"""SIFT features and the search among their descriptors (Eq. 10)."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

SEARCH_CELLS = 1 << 22


class Features(NamedTuple):
    """Keypoints `(N, 2)`, with their diameters, angles in radians and uint8 descriptors `(N, 128)`."""

    points: np.ndarray
    sizes: np.ndarray
    angles: np.ndarray
    descriptors: np.ndarray

    def take(self, which: np.ndarray) -> Features:
        """The features picked by a mask or by indices."""
        return Features(*(field[which] for field in self))


def join(parts: Sequence[Features]) -> Features:
    """One list of features from several."""
    return Features(*(np.concatenate(fields) for fields in zip(*parts, strict=True)))


def to_bytes(plane: np.ndarray) -> np.ndarray:
    """Stretch a plane in any units over uint8, which is all that OpenCV's SIFT and flow accept."""
    darkest, lightest = np.quantile(plane, [0.002, 0.998])
    if lightest <= darkest:
        darkest, lightest = plane.min(), plane.max()
    return np.rint(np.clip((plane - darkest) / ((lightest - darkest) or 1), 0, 1) * 255).astype(np.uint8)


def detect(
    grey: np.ndarray, most: int, *, keep_edges: bool = False, levels: int = 3, contrast: float = 0.02
) -> Features:
    """At most `most` features of a uint8 plane, large and strong ones first.

    `levels` is the number of scales in an octave. Lowe's detector drops responses along edges;
    the paper keeps them.
    """
    sift = cv2.SIFT.create(0, levels, contrast, 1e6 if keep_edges else 10, 1.6, enable_precise_upscale=True)
    keypoints, descriptors = sift.detectAndCompute(grey, None)
    table = np.array([(*key.pt, key.size, key.angle, key.response) for key in keypoints]).reshape(-1, 5)
    features = Features(
        table[:, :2],
        table[:, 2],
        np.radians(table[:, 3]),
        np.asarray(descriptors if keypoints else np.empty((0, 128)), np.uint8),
    )
    return features.take(np.argsort(-table[:, 2] * table[:, 4], kind="stable")[:most])


def _root(descriptors: np.ndarray) -> np.ndarray:
    """RootSIFT (Arandjelovic and Zisserman): unit vectors whose product is the Hellinger kernel."""
    values = descriptors.astype(np.float32)
    return np.sqrt(values / np.maximum(values.sum(axis=1, keepdims=True), 1))


def nearest(
    queries: Features, pool: Features, count: int, least_zoom: float = 0.0
) -> tuple[np.ndarray, np.ndarray]:
    """Indices into `pool` and descriptor distances, both `(len(queries), count)`, nearest first.

    Only features at least `least_zoom` times the query's size are considered. Where too few are
    left the distance is infinite.
    """
    indices = np.zeros((len(queries.sizes), count), np.intp)
    distances = np.full(indices.shape, np.inf, np.float32)
    if not len(pool.sizes):
        return indices, distances
    asked, offered = _root(queries.descriptors), _root(pool.descriptors)
    step = max(SEARCH_CELLS // len(offered), 1)
    for start in range(0, len(asked), step):
        part = slice(start, start + step)
        likeness = asked[part] @ offered.T
        if least_zoom:
            likeness[pool.sizes < least_zoom * queries.sizes[part, None]] = -np.inf
        rows = np.arange(len(likeness))
        for rank in range(count):
            indices[part, rank] = best = likeness.argmax(axis=1)
            distances[part, rank] = np.sqrt(np.maximum(2 - 2 * likeness[rows, best], 0))
            likeness[rows, best] = -np.inf
    return indices, distances
