"""Choosing the models for a size, and upscaling any region of the result."""

import math
import operator
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from psyco_numba.errors import InputError, LimitError
from psyco_numba.imaging.damage import Damage
from psyco_numba.models import Model, catalogue, load_model
from psyco_numba.pipeline.checks import (
    check_count,
    check_damage,
    check_image,
    check_nodata,
    check_shape,
    looks_channel_first,
    resolve_channels,
)
from psyco_numba.pipeline.geometry import Axis, Step
from psyco_numba.pipeline.options import ModelChoice, Options
from psyco_numba.pipeline.regions import Progress, Settings, copy_nearest, upscale_tiles
from psyco_numba.pipeline.sizes import MAX_SIDE, AlreadyLargeEnough, Size
from psyco_numba.runtime.driver import worker_count
from psyco_numba.runtime.integers import ceil_div

MAX_RESULT_BYTES = 16 * 2**30


@dataclass(frozen=True)
class Plan:
    """How an image of one size becomes another: `models` in turn, then one resize if they overshoot."""

    models: tuple[Model, ...]
    down: Axis
    across: Axis
    options: Options

    @property
    def copies(self) -> bool:
        """Whether each pixel is a copy of the nearest, as labels need. There are then no `models`."""
        return not self.models

    @property
    def size(self) -> Size:
        """Height and width of the result."""
        return self.down.after, self.across.after

    @property
    def halo(self) -> int | None:
        """Input pixels beyond its own that an output pixel may depend on; None if on the whole image."""
        if self.down.whole:
            return None
        return max(self.down.margin, self.across.margin)

    def require_local(self, purpose: str) -> None:
        """Refuse a method that reads the whole image, for a `purpose` that hands it pieces."""
        if self.halo is None:
            raise InputError(
                f"{self.models[0].name} searches the whole image, so it cannot be used for {purpose}: "
                "choose another model"
            )

    def window(self, rows: slice, cols: slice) -> tuple[slice, slice]:
        """The input rows and columns that the output `rows` and `cols` depend on."""
        down, across = self._ranges(rows, cols)
        down, across = self.down.spans(down, holes=True)[0], self.across.spans(across, holes=True)[0]
        return slice(down.start, down.stop), slice(across.start, across.stop)

    def upscale_region(
        self,
        block: np.ndarray,
        rows: slice = slice(None),
        cols: slice = slice(None),
        *,
        origin: tuple[int, int] | None = None,
        damage: Damage | None = None,
        progress: Progress | None = None,
        **changes: Any,
    ) -> np.ndarray:
        """Return `upscale(image)[rows, cols]`, bit for bit, from a part of the image.

        `block` is `image[plan.window(rows, cols)]`, or any larger part whose first pixel is at `origin`.
        `damage` is that of the whole image. `progress` is called between the tiles of a large region, and
        may raise to cancel it. `changes` replace the plan's `channels`, `nodata`, `apr` or `threads`.
        """
        options = self._options(changes)
        pixels, region = check_image(block, labels=self.copies), self._ranges(rows, cols)
        needed = len(region[0]) * len(region[1]) * pixels[0, :1].nbytes
        if needed > MAX_RESULT_BYTES:
            raise LimitError(
                f"the result would take {needed / 2**30:,.0f} GiB, and the limit is {MAX_RESULT_BYTES >> 30} "
                "GiB for one array: use a smaller scale, a TIFF file, which is streamed, or psyco_numba.dask"
            )
        if pixels.shape[:2] != (self.down.before, self.across.before):
            origin = self._locate(pixels, self.window(rows, cols), origin)
        place = origin or (0, 0), (self.down, self.across), region
        if self.copies:
            return copy_nearest(pixels, *place)
        layout, nodata = (
            resolve_channels(options.channels, pixels),
            check_nodata(options.nodata, pixels.dtype),
        )
        if damage is None and options.denoise == "auto":
            raise InputError(
                "a region cannot measure the image's noise: pass damage=psyco.measure_damage(image)"
            )
        told = options.told(check_damage(damage), rgb=layout.rgb)
        if (
            self.size == (self.down.enlarged, self.across.enlarged)
            and self.models[0].scale == 1
            and not (told and told.harmful)
        ):
            return copy_nearest(pixels, *place)  # which keeps even the colours that alpha hides
        settings = Settings(
            self.models, layout, nodata, options.apr, worker_count(options.threads), told, progress
        )
        result = upscale_tiles(np.atleast_3d(pixels), *place, settings)
        return result if pixels.ndim == 3 else result[..., 0]

    def _options(self, changes: dict[str, Any]) -> Options:
        kept = {name: getattr(self.options, name) for name in ("channels", "nodata", "apr", "threads")}
        if unknown := changes.keys() - kept:
            raise TypeError(f"upscale_region() got an unexpected keyword argument {min(unknown)!r}")
        return Options(denoise=self.options.denoise, sharpen=self.options.sharpen, **kept | changes)

    def _ranges(self, rows: slice, cols: slice) -> tuple[range, range]:
        down, across = range(self.down.after)[rows], range(self.across.after)[cols]
        if not (down and across and down.step == across.step == 1):
            raise InputError(f"{rows} and {cols} do not name a rectangle in a result of size {self.size}")
        return down, across

    @staticmethod
    def _locate(block: np.ndarray, window: tuple[slice, slice], origin: Size | None) -> Size:
        origin = origin or (window[0].start, window[1].start)
        for span, start, length in zip(window, origin, block.shape, strict=False):
            if not start <= span.start < span.stop <= start + length:
                raise InputError(f"a block of shape {block.shape} at {origin} does not cover {window}")
        return origin


def plan(shape: tuple[int, ...], scale: float | None = None, **options: Any) -> Plan:
    """Plan the enlargement of an image of `shape`, `(H, W)` or `(H, W, C)`.

    `scale` and `options` are those of `upscale`, but for `references`, `channel_axis` and `damage`.
    Raises `InputError` if they do not make sense.
    """
    if looks_channel_first(shape):
        raise InputError(
            f"the shape {shape} looks like (C, H, W): give (H, W), and blocks with channels last"
        )
    return plan_for(shape, Options(scale=scale, **options))


def plan_for(shape: tuple[int, ...], options: Options, size: Size | None = None) -> Plan:
    """`plan`, from a record of options. `size` overrules theirs, and need not be an enlargement.

    Raises `AlreadyLargeEnough`, an `InputError`, if a size, a box or a print size asks for no more pixels.
    """
    check_shape(shape)
    before = int(shape[0]), int(shape[1])
    after = size or _enlargement(before, options)
    if max(after) > MAX_SIDE:
        raise LimitError(f"a side of the result would exceed the limit of {MAX_SIDE:,} pixels")
    # A scale just above 1 may round to the same size, and any model can give that.
    least = 2 if (options.factor or 1) > 1 else 1
    models = _models(options, max(least, ceil_div(after[0], before[0]), ceil_div(after[1], before[1])))
    steps = tuple(Step(model.scale, model.halo, model.period) for model in models)
    return Plan(models, Axis(before[0], after[0], steps), Axis(before[1], after[1], steps), options)


def check_model(options: Options) -> None:
    """Refuse a model that cannot do what `options` ask, before there is an image to plan for."""
    _models(options, math.ceil(options.factor or 2))


def restores(options: Options) -> bool:
    """Whether the model that `options` choose listens to damage."""
    models = _models(options, math.ceil(options.factor or 2))
    return bool(models) and models[0].restores


def common_scale(models: Iterable[ModelChoice], scale: int | None) -> int:
    """The whole scale at which to compare `models`: `scale`, or else the largest of their own.

    Raises `InputError` if any of them cannot be loaded, so that none runs in vain.
    """
    check_count("the scale", scale)
    own = max([load_model(model).scale for model in models if model != catalogue.NEAREST], default=2)
    return own if scale is None else int(scale)


def apr_for_each(models: Iterable[ModelChoice], apr: bool) -> list[bool]:
    """Which of several `models` get APR: those that can take it, of which there must be one."""
    takers = [apr and model != catalogue.NEAREST and load_model(model).halo is None for model in models]
    if apr and not any(takers):
        raise InputError("APR works with es, nlm and sc: name one of them")
    return takers


def _enlargement(before: Size, options: Options) -> Size:
    after = options.result_size(before)
    if options.factor or (after == before and options.asks_to_restore):
        return after
    larger, smaller = (any(map(compare, after, before)) for compare in (operator.gt, operator.lt))
    if smaller or not larger:
        raise (InputError if larger else AlreadyLargeEnough)(
            f"{after[1]}x{after[0]} is not an enlargement of {before[1]}x{before[0]}: ask for a larger size"
        )
    return after


def _models(options: Options, factor: int) -> tuple[Model, ...]:
    """The models that enlarge by at least `factor`, if they can do all else that `options` ask."""
    choice = options.chosen_model
    if isinstance(choice, str):
        name, models = choice, () if choice == catalogue.NEAREST else _shipped_chain(choice, factor)
    elif (choice.scale == 1) != (factor == 1):
        raise InputError(f"model {choice.name} is for x{choice.scale}, not x{factor}")
    else:
        name, models = choice.name, (choice,) * max(len(_chain((choice.scale,), factor)), 1)
    if options.apr and not (models and models[0].halo is None):
        raise InputError(f"APR works with es, nlm and sc, not with {name}")
    if options.asks_to_restore and not (models and models[0].restores):
        asked = "denoise" if options.denoise else "sharpen"
        raise InputError(f"{name} cannot {asked}: choose the model photo or photo-fast")
    return models


@lru_cache
def _shipped_chain(name: str, factor: int) -> tuple[Model, ...]:
    scales = catalogue.scales_of(name) or catalogue.SCALES  # with none, loading says what is wrong
    if factor > 1:
        return tuple(load_model(name, step) for step in _chain(tuple(set(scales) - {1}), factor))
    if 1 not in scales:
        raise InputError(f"{name} only enlarges: for a scale of 1, choose the model photo or photo-fast")
    return (load_model(name, 1),)


@lru_cache
def _chain(scales: tuple[int, ...], factor: int) -> tuple[int, ...]:
    """The fewest `scales` whose product is the least to reach `factor`; small first, which is cheapest."""
    if factor <= 1:
        return ()
    chains = (tuple(sorted((step, *_chain(scales, ceil_div(factor, step))))) for step in scales)
    return min(chains, key=lambda chain: (math.prod(chain), len(chain)))
