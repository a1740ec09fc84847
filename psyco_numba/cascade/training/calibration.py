"""Fitting a trained cascade's hidden layers into bytes, for 8-bit input.

Each hidden unit's peak is measured on patches scaled as the kernels scale them. The weights that read the
units are then rounded one input at a time, and each rounding's error is made up for by the inputs not yet
rounded (GPTQ: Frantar et al., 2023). The units are so alike that this removes most of the error.
"""

from collections.abc import Mapping

import numpy as np

from psyco_numba.cascade.design import Design, shapes_of
from psyco_numba.cascade.stage import BYTE_LEVELS, BYTE_WEIGHT, byte_steps
from psyco_numba.cascade.training.gradient import Gradient
from psyco_numba.cascade.training.pool import Pool
from psyco_numba.cascade.training.tiles import Loss

_TILES = 200
_DAMPING = 1e-3  # of the mean variance, so that a unit that seldom fires takes up no large correction


def _rounded(matrix: np.ndarray, peaks: np.ndarray, units: np.ndarray) -> np.ndarray:
    """`matrix` in int8, for inputs up to `peaks` that are like the columns of `units`."""
    weights = matrix * (peaks / BYTE_LEVELS) / byte_steps(matrix, peaks)[:, None]
    scaled = units / peaks[:, None]
    moments = (scaled @ scaled.T).astype(np.float64)
    moments += np.eye(len(peaks)) * (_DAMPING * moments.diagonal().mean() + 1e-12)
    spread = np.linalg.cholesky(np.linalg.inv(moments)).T
    rounded = np.empty(matrix.shape, np.int8)
    for column in range(len(peaks)):
        rounded[:, column] = np.rint(weights[:, column]).clip(-BYTE_WEIGHT, BYTE_WEIGHT)
        weights -= np.outer(weights[:, column] - rounded[:, column], spread[column] / spread[column, column])
    return rounded


def calibrate(
    design: Design, arrays: Mapping[str, np.ndarray], pool: Pool, tiles: int = _TILES
) -> dict[str, np.ndarray]:
    """The arrays that each stage's `byte_shapes` names."""
    weights = np.concatenate([arrays[name] for name in shapes_of(design.stages)], axis=None)
    passes, rng = Gradient(design, weights, pool, 1, Loss(1.0), 1), np.random.default_rng(0)
    seen: list[list[np.ndarray]] = [[] for _ in design.stages]
    for _ in range(tiles):
        passes(pool.draw(1, rng))
        for index, patches in enumerate(seen):
            patches.append(passes.patches(index))
    found: dict[str, np.ndarray] = {}
    for stage, patches in zip(design.stages, seen, strict=True):
        first, *later = (arrays[name] for name, _ in stage.matrices())
        values = np.hstack(patches)
        contrast = np.abs(values).max(axis=0) + 1e-30
        inner = np.maximum(first @ (values / contrast), 0)
        hidden = inner, np.maximum(later[0] @ inner, 0)
        peaks = np.array([units.max(axis=1) for units in hidden])
        peaks = np.maximum(peaks, 0.02 * peaks.mean(axis=1, keepdims=True) + 1e-6)
        # Errors grow with a patch's contrast, but the loss counts busy tiles less.
        rounded = [_rounded(later[k], peaks[k], hidden[k] * np.sqrt(contrast)) for k in range(2)]
        found |= dict(zip(stage.byte_shapes, (peaks, *rounded), strict=True))
    return found
