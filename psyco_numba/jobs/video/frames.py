"""Upscaling the planes of video frames: chroma by interpolation, and the rest by the model."""

from dataclasses import replace
from fractions import Fraction

import numpy as np

from psyco_numba.imaging.resample import axis_weights
from psyco_numba.imaging.separable import Table, apply_weights
from psyco_numba.imaging.units import to_dtype
from psyco_numba.io.video.clips import Frame, Raster
from psyco_numba.jobs.video.steadying import Steadier
from psyco_numba.pipeline import Plan
from psyco_numba.pipeline import plan as make_plan
from psyco_numba.runtime.integers import ceil_div


def resized_raster(raster: Raster, size: tuple[int, int]) -> Raster:
    """The raster at `size`, with pixels of whatever shape keeps that of the picture."""
    stretch = Fraction(size[0] * raster.size[1], size[1] * raster.size[0])
    rounding = abs(stretch - 1) <= Fraction(3, min(size))
    aspect = raster.aspect if rounding else ((raster.aspect or 1) * stretch).limit_denominator(1000)
    return replace(raster, size=size, aspect=aspect)


class FrameUpscaler:
    """Upscales the frames of one clip, in order."""

    def __init__(self, raster: Raster, plan: Plan, *, apr: bool, steady: bool) -> None:
        self._raster, self._plan, self._apr = raster, plan, apr
        self._white = 2**raster.bits - 1
        self._steadiers = [Steadier(self._white) for _ in range(raster.planes)] if steady else None
        self._interpolation = make_plan(raster.size, model="bicubic", size=plan.size)
        self._down, self._across = [
            _chroma_weights(*along)
            for along in zip(raster.size, plan.size, raster.subsampling, raster.siting, strict=True)
        ]

    def __call__(self, frame: Frame, threads: int) -> Frame:
        raster, planes = self._raster, []
        for index, plane in enumerate(frame.planes):
            if index in (1, 2) and not raster.rgb:
                plane = to_dtype(apply_weights(plane, self._down, self._across, threads), raster.dtype)
            else:
                plane = self._by_model(plane, self._steadiers[index] if self._steadiers else None, threads)
            planes.append(plane if raster.bits % 8 == 0 else np.minimum(plane, self._white, out=plane))
        return frame._replace(planes=planes)

    def _by_model(self, plane: np.ndarray, steadier: Steadier | None, threads: int) -> np.ndarray:
        steady, rest = steadier.split(plane, threads) if steadier else (plane, None)
        result = self._plan.upscale_region(steady, apr=self._apr, threads=threads)
        if steadier and rest is not None:
            steadier.join(result, self._interpolation.upscale_region(rest, threads=threads), threads)
        return result


def _chroma_weights(before: int, after: int, subsampling: int, siting: float) -> Table:
    """Along one axis. Most video has chroma off centre, which would drift if it were treated as an image."""
    offset = 0.5 + siting * (subsampling - 1)
    in_luma = (np.arange(ceil_div(after, subsampling)) * subsampling + offset) * before / after
    return axis_weights((in_luma - offset) / subsampling, after / before, "bicubic")
