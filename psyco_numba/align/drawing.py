"""A picture of a match."""

from math import ceil

import cv2
import numpy as np

from psyco_numba.align.features import to_bytes
from psyco_numba.align.homography import project, scaling
from psyco_numba.align.registration import Match
from psyco_numba.align.warp import warp
from psyco_numba.imaging.resample import resize

PANEL = 800
MOST_LINES = 60
_YELLOW = 255, 220, 0


def _panel(plane: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The plane in uint8 with its longer side at `PANEL`, and the map to there."""
    height, width = (ceil(side * PANEL / max(plane.shape)) for side in plane.shape)
    return to_bytes(resize(plane, (height, width))), scaling(width / plane.shape[1], height / plane.shape[0])


def draw_match(image: np.ndarray, reference: np.ndarray, match: Match) -> np.ndarray:
    """RGB uint8: two planes with lines between some of their inliers, and below them the overlay.

    The overlay has the image in magenta and the warped reference in green, so it is grey where they agree.
    """
    (left, to_left), (right, to_right) = _panel(image), _panel(reference)
    top, middle = max(len(left), len(right)), left.shape[1]
    sheet = np.zeros((top + len(left), middle + right.shape[1], 3), np.uint8)
    sheet[: len(left), :middle], sheet[: len(right), middle:] = left[..., None], right[..., None]

    to_reference = match.homography @ np.linalg.inv(to_left)
    grid = np.dstack(np.meshgrid(np.arange(middle), np.arange(len(left)))).astype(float)
    places = project(to_reference, grid)
    covered = ((places > -0.5) & (places < np.array(reference.shape[::-1]) - 0.5)).all(axis=2)
    overlay = sheet[top:, (sheet.shape[1] - middle) // 2 :][:, :middle]
    overlay[:] = left[..., None] // np.where(covered, 1, 3)[..., None]
    if covered.any():
        warped = warp(right, to_right @ to_reference, left.shape)[covered]
        levels = (warped - warped.mean()) * left[covered].std() / (warped.std() or 1) + left[covered].mean()
        overlay[covered, 1] = levels.clip(0, 255)

    some = slice(None, None, ceil(match.inliers / MOST_LINES))
    starts = project(to_left, match.points[some])
    ends = project(to_right, match.reference_points[some]) + np.array([middle, 0])
    for start, end in np.rint(np.stack([starts, ends], axis=1)).astype(int).tolist():
        cv2.line(sheet, start, end, _YELLOW, 1, cv2.LINE_AA)
        for point in (start, end):
            cv2.circle(sheet, point, 3, _YELLOW, 1, cv2.LINE_AA)
    return sheet
