"""PSyCo as published: fold each patch, find its nearest anchor, and apply that anchor's regressor."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from psyco_numba.anchored.method import Anchored
from psyco_numba.engine.learning import Run

load = Anchored


def train(
    images: Sequence[np.ndarray], scale: int, settings: Mapping[str, Any], run: Run
) -> dict[str, np.ndarray]:
    """The arrays of a model trained on luma planes in 0..255."""
    from psyco_numba.anchored.trainer import fit  # upscaling does not wait for SciPy

    return fit(images, scale, settings, run)
