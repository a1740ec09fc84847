"""Luma and chroma. Luma is BT.601 at full range; chroma is red less green and blue less green.

Grey has zero chroma exactly, so it stays grey through any rounding.
"""

import numpy as np

RED, BLUE = 0.299, 0.114


def luma(rgb: np.ndarray) -> np.ndarray:
    """The float32 luma of `(H, W, 3)`, in the same units."""
    return rgb[..., :3].astype(np.float32) @ np.array([RED, 1 - RED - BLUE, BLUE], np.float32)
