"""Local statistics of planes, over Gaussian windows."""

import cv2
import numpy as np

from psyco_numba.runtime.integers import ceil_div

TINY = 1e-12


def local_mean(plane: np.ndarray, sigma: float) -> np.ndarray:
    """The mean over a Gaussian window. A wide one is found on a coarser grid, at a fraction of the cost."""
    step = int(sigma / 2)
    if step < 2:
        return cv2.GaussianBlur(
            plane, (2 * int(3 * sigma + 0.5) + 1,) * 2, sigma, borderType=cv2.BORDER_REFLECT
        )
    height, width = plane.shape[:2]
    coarse = cv2.resize(plane, (ceil_div(width, step), ceil_div(height, step)), interpolation=cv2.INTER_AREA)
    return cv2.resize(local_mean(coarse, sigma / step), (width, height))


def high_pass(plane: np.ndarray, sigma: float) -> np.ndarray:
    """What is left without the local mean."""
    return plane - local_mean(plane, sigma)


def local_gain(target: np.ndarray, guide: np.ndarray, weights: np.ndarray, sigma: float) -> np.ndarray:
    """The factor that best turns `guide` into `target` in each window, or overall where that is flat."""
    product, energy = weights * target * guide, weights * guide * guide
    prior = 0.02
    return (local_mean(product, sigma) + prior * product.mean()) / (
        local_mean(energy, sigma) + prior * energy.mean() + TINY
    )


def typical(plane: np.ndarray, inside: np.ndarray) -> float:
    """The median of a smooth plane where `inside` is not zero, from a sample if there are many pixels."""
    values = plane[inside > 0]
    return float(np.median(values[:: len(values) // 20000 + 1])) if len(values) else 0.0


def block_mean(plane: np.ndarray, scale: int) -> np.ndarray:
    """The mean of each `scale` by `scale` block."""
    return cv2.resize(plane, (plane.shape[1] // scale, plane.shape[0] // scale), interpolation=cv2.INTER_AREA)


def on_fine_grid(plane: np.ndarray, scale: int) -> np.ndarray:
    """A map of weights on the input's grid, interpolated linearly onto the result's."""
    return cv2.resize(plane, (plane.shape[1] * scale, plane.shape[0] * scale))
