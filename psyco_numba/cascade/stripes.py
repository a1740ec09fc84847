"""Fine stripes laid over photographs, like cloth or blinds.

Stripes just too fine for the input look like ones just coarse enough. Photographs hold mostly the
second kind, so a model that has seen only those sharpens the moire of the first.
"""

from collections.abc import Sequence

import numpy as np

from psyco_numba.imaging.resample import resize

_SIDE = 192


def _field(shape: tuple[int, int], knots: int, rng: np.random.Generator) -> np.ndarray:
    return resize(rng.normal(size=(knots, knots)), shape, threads=1)


def striped_pieces(
    images: Sequence[np.ndarray], count: int, scale: int, rng: np.random.Generator
) -> list[np.ndarray]:
    """`count` pieces of `images`, under wavy stripes whose period is just under two input pixels."""
    result = []
    for index in rng.integers(len(images), size=count):
        top, left = rng.integers(np.maximum(np.array(images[index].shape) - _SIDE, 0) + 1)
        piece = images[index][top:, left:][:_SIDE, :_SIDE]
        y, x = np.indices(piece.shape)
        distance = x + y * rng.uniform(-1, 1) + rng.uniform(0, 3) * _field(piece.shape, 7, rng)
        wave = np.sin(np.pi * distance / scale * rng.uniform(1.03, 1.4))
        depth = rng.uniform(8, 60) * (0.7 + _field(piece.shape, 6, rng)).clip(0, 1)
        result.append((0.7 * piece + 38 + depth * wave).clip(0, 255).astype(np.float32))
    return result
