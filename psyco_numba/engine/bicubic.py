"""The baseline, as a family with no weights."""

from collections.abc import Mapping

import numpy as np

from psyco_numba.engine.canvas import Canvas
from psyco_numba.engine.chroma import bicubic
from psyco_numba.runtime.driver import Step


class Bicubic:
    """MATLAB's bicubic enlargement."""

    halo, planes, work = 2, 1, 0

    def __init__(self, scale: int) -> None:
        self.scale = scale

    def steps(self, canvas: Canvas, target: int) -> list[Step]:
        return [bicubic(canvas, self.scale, target)]


def load(arrays: Mapping[str, np.ndarray], scale: int) -> Bicubic:
    """The method at `scale`."""
    return Bicubic(scale)
