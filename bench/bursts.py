"""Synthetic bursts with a known truth, for the merging benchmark and tests."""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from psyco_numba.imaging.resample import reduce
from psyco_numba.imaging.units import to_dtype

BORDER = 8
"""Input pixels of the scene that lie outside the first frame, on each side."""
Edit = Callable[[np.ndarray, int], np.ndarray]
"""Changes the float32 scene for the frame with this index."""


class Shots(NamedTuple):
    frames: list[np.ndarray]
    truth: np.ndarray
    """What the first frame shows, at the scene's resolution."""


def hand_held(
    scene: np.ndarray,
    scale: int = 2,
    count: int = 8,
    noise: float = 2,
    *,
    edit: Edit | None = None,
    kernel: str = "bicubic",
    interpolation: int = cv2.INTER_LANCZOS4,
    seed: int = 0,
) -> Shots:
    """uint8 frames of `scene`. All but the first move by about 2 pixels and turn by about 0.3 degrees."""
    random, border = np.random.default_rng(seed), BORDER * scale
    height, width = (side // scale * scale - 2 * border for side in scene.shape[:2])
    frames, truth, scene = [], None, scene.astype(np.float32)
    for index in range(count):
        turn, shift = (random.normal(0, 0.3), random.normal(0, 2 * scale, 2)) if index else (0, 0)
        motion = cv2.getRotationMatrix2D((width / 2, height / 2), turn, 1)
        motion[:, 2] += border + shift
        view = cv2.warpAffine(
            edit(scene, index) if edit else scene,
            motion,
            (width, height),
            flags=interpolation | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REFLECT,
        )
        truth = view if truth is None else truth
        small = reduce(view, scale, kernel)
        frames.append(
            to_dtype(small + noise * random.standard_normal(small.shape, np.float32), np.dtype("u1"))
        )
    return Shots(frames, truth)


def passing(subject: np.ndarray, corner: tuple[int, int], step: tuple[int, int]) -> Edit:
    """A `subject` that covers the scene from `corner` on, and moves by `step` each frame until it is gone."""

    def edit(scene: np.ndarray, index: int) -> np.ndarray:
        scene = scene.copy()
        top, left = (start + index * move for start, move in zip(corner, step, strict=True))
        place = scene[top : top + len(subject), left : left + subject.shape[1]]
        place[:] = subject[: len(place), : place.shape[1]]
        return scene

    return edit


def lattice(shape: tuple[int, int], period: float) -> np.ndarray:
    """Grey windows on a wall, every `period` pixels, of which a few are dark."""
    y, x = np.mgrid[: shape[0], : shape[1]] / period
    dark = np.random.default_rng(0).random((int(y.max()) + 1, int(x.max()) + 1)) < 0.03
    panes = np.clip(2 * np.minimum(-np.cos(2 * np.pi * x), -np.cos(2 * np.pi * y)) + 0.8, 0, 1)
    return (90 + np.where(dark[y.astype(int), x.astype(int)], -60, 110) * panes).astype(np.float32)


def psnr(image: np.ndarray, truth: np.ndarray) -> float:
    return float(10 * np.log10(255**2 / np.mean(np.square(image - truth.astype(float)))))
