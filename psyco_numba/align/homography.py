"""Homographies: the normalised direct linear transform (Eqs. 5 to 7) and a robust fit over it."""

import numpy as np

BATCH = 250
MOST_BATCHES = 8


def scaling(factor_x: float, factor_y: float) -> np.ndarray:
    """The map from an image to its copy resized by these factors, outer edges kept together."""
    return np.array([[factor_x, 0, (factor_x - 1) / 2], [0, factor_y, (factor_y - 1) / 2], [0, 0, 1]])


def translation(x: float, y: float) -> np.ndarray:
    """The map that adds `(x, y)`."""
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]], np.float64)


def corners(shape: tuple[int, ...]) -> np.ndarray:
    """The outer corners of an image, clockwise from the top left."""
    return np.array([[0, 0], [shape[1], 0], [shape[1], shape[0]], [0, shape[0]]]) - 0.5


def project(homography: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Map points `(..., N, 2)` by homographies `(..., 3, 3)`. Points beyond the horizon become NaN."""
    mapped = points @ np.swapaxes(homography[..., :2], -1, -2) + homography[..., None, :, 2]
    return mapped[..., :2] / np.where(mapped[..., 2:] > 1e-12, mapped[..., 2:], np.nan)


def jacobian(homography: np.ndarray, point: np.ndarray) -> np.ndarray:
    """The linear map `(..., 2, 2)` that homographies apply to a small step from `point`."""
    mapped = homography @ np.append(point, 1.0)
    depth = mapped[..., 2, None, None]
    return (homography[..., :2, :2] - mapped[..., :2, None] / depth * homography[..., 2:, :2]) / depth


def _normalising(points: np.ndarray) -> np.ndarray:
    """Hartley's similarity, which centres points and gives them a mean square length of 2."""
    centre = points.mean(axis=-2)
    factor = 1 / np.maximum(np.sqrt(points.var(axis=-2).mean(axis=-1)), 1e-9)
    similarity = np.zeros((*points.shape[:-2], 3, 3))
    similarity[..., 0, 0] = similarity[..., 1, 1] = factor
    similarity[..., :2, 2] = -centre * factor[..., None]
    similarity[..., 2, 2] = 1
    return similarity


def fit(source: np.ndarray, target: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """The homographies `(..., 3, 3)` that best take `source` to `target`, both `(..., N, 2)`, N >= 4.

    Each is the smallest right singular vector of Eq. 6's matrix. Its sign puts the points in front
    of the horizon. `weights` `(..., N)` scale each pair's squared error.
    """
    from_source, from_target = _normalising(source), _normalising(target)
    start = np.concatenate([project(from_source, source), np.ones_like(source[..., :1])], axis=-1)
    end = project(from_target, target)
    if weights is not None:
        start = start * np.sqrt(weights)[..., None]
    zero = np.zeros_like(start)
    rows = [
        np.concatenate([start, zero, -end[..., :1] * start], axis=-1),
        np.concatenate([zero, start, -end[..., 1:] * start], axis=-1),
        # Four pairs give eight rows, whose reduced SVD would lack the ninth vector.
        np.zeros((*source.shape[:-2], 1, 9)),
    ]
    smallest = np.linalg.svd(np.concatenate(rows, axis=-2), full_matrices=False).Vh[..., -1, :]
    normalised = (smallest * np.copysign(1, smallest[..., 8:])).reshape(*source.shape[:-2], 3, 3)
    return np.linalg.inv(from_target) @ normalised @ from_source


def errors(homography: np.ndarray, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """How far each mapped source point lands from its target; infinite beyond the horizon."""
    miss = project(homography, source) - target
    return np.nan_to_num(np.hypot(miss[..., 0], miss[..., 1]), nan=np.inf, posinf=np.inf)


def polish(homography: np.ndarray, source: np.ndarray, target: np.ndarray, tolerance: float) -> np.ndarray:
    """Refit homographies with Tukey's weights, so that pairs beyond twice `tolerance` have no say."""
    for _ in range(4):
        weights = np.maximum(1 - (errors(homography, source, target) / (2 * tolerance)) ** 2, 0) ** 2
        homography = fit(source, target, weights)
    return homography


def fit_robustly(source: np.ndarray, target: np.ndarray, tolerance: float) -> np.ndarray | None:
    """RANSAC over `fit`, for pairs `(N, 2)` sorted most trusted first. None if all samples are mirrored.

    Early batches draw from the head of the list, which finds a plane that few of the pairs lie on.
    """
    random = np.random.default_rng(0)
    best, best_score = None, 0.0
    for batch in range(MOST_BATCHES):
        samples = random.integers(min(len(source), 24 << batch), size=(BATCH, 4))
        guesses = fit(source[samples], target[samples])
        guesses = guesses[np.linalg.det(guesses) > 0]
        scores = np.maximum(1 - (errors(guesses, source, target) / tolerance) ** 2, 0).sum(axis=-1)
        if len(scores) and scores.max() > best_score:
            best, best_score = guesses[scores.argmax()], scores.max()
        if batch and best_score > 0.4 * len(source):
            break
    return None if best is None else polish(best, source, target, tolerance)
