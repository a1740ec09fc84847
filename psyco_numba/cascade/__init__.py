"""Folded cascades: PSyCo's fold and overlap-add round a soft anchor lookup, several times over."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from psyco_numba.cascade.method import Cascade
from psyco_numba.engine.learning import Run

load = Cascade


def train(
    images: Sequence[np.ndarray], scale: int, settings: Mapping[str, Any], run: Run
) -> dict[str, np.ndarray]:
    """The arrays of a cascade trained on planes in 0..255: luma, or RGB too if it restores."""
    from psyco_numba.cascade.training.trainer import fit  # upscaling does not wait for SciPy and Pillow

    return fit(images, scale, settings, run)
