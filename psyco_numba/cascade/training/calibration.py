"""Fitting a trained cascade's layers into bytes, for 8-bit input.

Each hidden unit's peak is measured on patches scaled as the kernels scale them. Each matrix is then
rounded one input at a time, and each rounding's error is made up for by the inputs not yet rounded
(GPTQ: Frantar et al., 2023). The inputs are so alike that this removes most of the error.
"""

from collections.abc import Mapping

import numpy as np

from psyco_numba.cascade.design import Design, shapes_of
from psyco_numba.cascade.stage import BYTE_LEVELS, BYTE_WEIGHT, byte_steps, first_steps
from psyco_numba.cascade.training.gradient import Gradient
from psyco_numba.cascade.training.pool import Pool
from psyco_numba.cascade.training.tiles import Loss

_TILES = 400
_DAMPING = 1e-4  # of the mean variance, so that an input that seldom varies takes up no large correction


def _rounded(weights: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """`weights` in int8, for inputs that are like the columns of `inputs`."""
    inputs = inputs.astype(np.float64)
    moments = inputs @ inputs.T
    moments += np.eye(len(inputs)) * (_DAMPING * moments.diagonal().mean() + 1e-12)
    order = np.argsort(-moments.diagonal())  # the weakest come last, when nothing can make up for them
    spread = np.linalg.cholesky(np.linalg.inv(moments[np.ix_(order, order)])).T
    weights, rounded = weights[:, order].astype(np.float64), np.empty(weights.shape, np.int8)
    for place, column in enumerate(order):
        rounded[:, column] = np.rint(weights[:, place]).clip(-BYTE_WEIGHT, BYTE_WEIGHT)
        weights -= np.outer(weights[:, place] - rounded[:, column], spread[place] / spread[place, place])
    return rounded


def calibrate(
    design: Design, arrays: Mapping[str, np.ndarray], pool: Pool, tiles: int = _TILES
) -> dict[str, np.ndarray]:
    """The arrays that each stage's `byte_shapes` names."""
    weights = np.concatenate([arrays[name] for name in shapes_of(design.stages)], axis=None)
    passes, rng = Gradient(design, weights, pool, 1, Loss(1.0), 1), np.random.default_rng(0)
    seen: list[list[np.ndarray]] = [[] for _ in design.stages]
    errors = []
    for _ in range(tiles):
        passes(pool.draw(1, rng))
        errors.append(passes.errors[0])
        for index, patches in enumerate(seen):
            patches.append(passes.patches(index))
    found: dict[str, np.ndarray] = {}
    for stage, patches in zip(design.stages, seen, strict=True):
        first, *later = (arrays[name] for name, _ in stage.matrices())
        values = np.hstack(patches)
        contrast = np.abs(values).max(axis=0) + 1e-30
        values /= contrast
        inner = np.maximum(first @ values, 0)
        hidden = inner, np.maximum(later[0] @ inner, 0)
        peaks = np.array([units.max(axis=1) for units in hidden])
        peaks = np.maximum(peaks, 0.02 * peaks.mean(axis=1, keepdims=True) + 1e-6)
        # Rounding errs by a share of a patch's contrast, and shows as far as the tile has no other error.
        harm = contrast / np.sqrt(np.repeat(errors, patches[0].shape[1]) + 1)
        rounded = [_rounded(first / first_steps(first)[:, None], values * harm)]
        for matrix, units, peak in zip(later, hidden, peaks, strict=True):
            steps = byte_steps(matrix, peak)[:, None] * BYTE_LEVELS / peak
            rounded.append(_rounded(matrix / steps, units / peak[:, None] * harm))
        found |= dict(zip(stage.byte_shapes, (peaks, *rounded), strict=True))
    return found
