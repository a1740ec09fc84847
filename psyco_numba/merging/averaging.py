"""Chroma that a codec has halved. It has no detail left to resolve, so the frames are averaged, on cells."""

from collections.abc import Sequence

import numpy as np

from psyco_numba.align.statistics import block_mean, local_mean, on_fine_grid
from psyco_numba.merging.agreement import Misfit
from psyco_numba.merging.cells import on_cells

UNREMOVED = 0.8
"""The share of the base's own errors that the estimate is taken to have kept."""
SMOOTHING = 0.4  # cells


def averaged(
    base: np.ndarray,
    estimate: np.ndarray,
    differences: Sequence[Misfit],
    trusts: np.ndarray,
    noisy: np.ndarray,
) -> np.ndarray:
    """The correction to a plane of the `estimate`, given the frames' `differences` from the `base`.

    The frames are as soft as the base, so these hold its errors and none of the sharpness that the model
    added. As far as the errors are `noisy` rather than the codec's, the frames replace the model's cleaning.
    """
    pairs = list(zip(trusts, differences, strict=True))
    others = sum(trust * each.present for trust, each in pairs)
    zoom = len(estimate) // len(noisy)
    removed = on_cells(base) - block_mean(estimate, zoom)
    total = UNREMOVED * sum(trust * each.mean for trust, each in pairs) + others * noisy * removed
    return on_fine_grid(local_mean(total / (1 + others), SMOOTHING), zoom)
