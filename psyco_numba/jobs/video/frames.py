"""Upscaling the planes of video frames."""

from dataclasses import replace

import numpy as np

from psyco_numba.imaging.damage import Damage
from psyco_numba.io.video.clips import Raster
from psyco_numba.jobs.video.resampling import Line, Resampler, split_channels
from psyco_numba.jobs.video.steadying import Steadier
from psyco_numba.pipeline import Plan

_CHROMA = (1, 2)


def _lines(raster: Raster, plane: int) -> tuple[Line, Line]:
    if plane not in _CHROMA or raster.subsampling == (1, 1):
        return Line(raster.size[0]), Line(raster.size[1])
    down, across = map(Line, raster.size, raster.subsampling, raster.siting)
    return down, across


class FrameUpscaler:
    """Upscales the frames of one clip, in order, from the planes of `old` to those of `new`.

    A model that restores takes the three colour planes together. Any other takes each plane alone, but for
    chroma, which is interpolated.
    """

    def __init__(self, old: Raster, new: Raster, plan: Plan, *, steady: bool) -> None:
        self._old, self._plan, white = old, plan, 2**old.bits - 1
        self.restores = not plan.copies and plan.models[0].restores
        self._joint = old.planes >= 3 and self.restores
        enlarged = replace(old, size=(plan.down.enlarged, plan.across.enlarged))
        planes = range(old.planes)
        self._modelled = [each for each in planes if old.rgb or each not in _CHROMA]
        self._steadiers = {each: Steadier(white) for each in self._modelled if steady and not plan.copies}
        self._interpolators = [Resampler(_lines(old, each), _lines(new, each), white) for each in planes]
        self._to_luma_grid = Resampler(_lines(old, 1), _lines(old, 0), white)
        self._fitters = [
            Resampler(_lines(enlarged, 0), _lines(new, each), white, "lanczos") for each in planes
        ]
        self._untouched = plan.size == old.size

    def __call__(self, planes: list[np.ndarray], damage: Damage | None, threads: int) -> list[np.ndarray]:
        if self._plan.copies:
            return [
                _nearest(plane, each.shape) for plane, each in zip(planes, self._interpolators, strict=True)
            ]
        if self._untouched and not (damage and damage.harmful):
            return [each(plane, threads) for plane, each in zip(planes, self._interpolators, strict=True)]
        noises = [damage.noise if damage else 0] * 3 + [0]  # alpha has none
        parts = {
            index: each.split(planes[index], threads, noises[index])
            for index, each in self._steadiers.items()
        }
        planes = [parts[index].steady if index in parts else plane for index, plane in enumerate(planes)]
        results = self._together(planes[:3], damage, threads) if self._joint else []
        for index in range(len(results), len(planes)):
            if index in self._modelled:
                enlarged = self._models(planes[index][..., None], None if index else damage, threads)
                results.append(self._fitters[index](enlarged[..., 0], threads))
            else:
                results.append(self._interpolators[index](planes[index], threads))
        for index, (_, rest, rows) in parts.items():
            if rows.any() and not noises[index]:
                self._interpolators[index].add(rest, rows, results[index], threads)
        return results

    def _together(self, planes: list[np.ndarray], damage: Damage | None, threads: int) -> list[np.ndarray]:
        old = self._old
        order = (2, 0, 1) if old.rgb else (0, 1, 2)  # the planes of RGB video are green, blue and red
        stack = np.empty((3, *old.size), old.dtype)
        for channel, index in zip(stack, order, strict=True):
            if planes[index].shape == old.size:
                channel[:] = planes[index]
            else:
                self._to_luma_grid(planes[index], threads, channel)
        if old.subsampling != (1, 1):
            damage = (damage or Damage())._replace(subsampled=True)
        image = self._models(stack.transpose(1, 2, 0), damage, threads, rgb=old.rgb, ycbcr=not old.rgb)
        channels = split_channels(np.ascontiguousarray(image), threads)
        return [self._fitters[index](channels[order.index(index)], threads) for index in range(3)]

    def _models(self, image: np.ndarray, damage: Damage | None, threads: int, **layout: bool) -> np.ndarray:
        for model in self._plan.models:
            image = model.apply(image, apr=self._plan.options.apr, threads=threads, damage=damage, **layout)
            damage = damage and Damage()
        return image


def _nearest(plane: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    rows, columns = (
        (2 * np.arange(new) + 1) * old // (2 * new) for old, new in zip(plane.shape, shape, strict=True)
    )
    return plane.take(rows, axis=0).take(columns, axis=1)
