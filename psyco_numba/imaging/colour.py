"""Luma and chroma. Luma is BT.601 at full range; chroma is red less green and blue less green.

Grey has zero chroma exactly, so it stays grey through any rounding.
"""

import numpy as np

Shares = tuple[float, float]
"""Of red and of blue in luma. Green has the rest."""

BT601 = RED, BLUE = 0.299, 0.114
EVEN = 1 / 3, 1 / 3


def luma(rgb: np.ndarray, shares: Shares = BT601) -> np.ndarray:
    """The float32 luma of `(H, W, 3)`, in the same units."""
    red, blue = shares
    return rgb[..., :3].astype(np.float32) @ np.array([red, 1 - red - blue, blue], np.float32)
