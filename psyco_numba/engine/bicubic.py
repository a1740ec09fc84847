"""The baseline, as a family with no weights."""

from collections.abc import Mapping

import numpy as np

from psyco_numba.engine.canvas import Canvas
from psyco_numba.engine.chroma import interpolate_chroma
from psyco_numba.engine.method import LocalMethod, Planes
from psyco_numba.engine.mixing import interpolate
from psyco_numba.imaging.resample import phase_taps
from psyco_numba.runtime.driver import Step


class Bicubic(LocalMethod):
    """MATLAB's bicubic enlargement."""

    halo, planes = 2, 1

    def __init__(self, scale: int) -> None:
        self.scale = scale

    def steps(self, canvas: Canvas, planes: Planes) -> list[Step]:
        luma = interpolate(canvas, 0, planes.target, phase_taps(self.scale), 0)
        return [luma, *interpolate_chroma(canvas, planes, self.scale)]


def load(arrays: Mapping[str, np.ndarray], scale: int) -> Bicubic:
    """The method at `scale`."""
    return Bicubic(scale)
