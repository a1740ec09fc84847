"""Choosing the models for a size, and upscaling any region of the result."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from numbers import Real
from os import PathLike

import numpy as np

from psyco_numba.errors import InputError
from psyco_numba.models import Model, catalogue, load_model
from psyco_numba.pipeline.checks import check_count, check_image, check_nodata, check_shape, resolve_channels
from psyco_numba.pipeline.geometry import Axis, Size
from psyco_numba.pipeline.regions import Settings, upscale_tiles
from psyco_numba.runtime.driver import worker_count
from psyco_numba.runtime.integers import ceil_div

ModelChoice = str | PathLike[str] | Model

MAX_SIDE = 2**31 - 1
MAX_RESULT_BYTES = 16 * 2**30


@dataclass(frozen=True)
class Plan:
    """How an image of one size becomes another: `models` in turn, then one resize if they overshoot."""

    models: tuple[Model, ...]
    down: Axis
    across: Axis

    @property
    def size(self) -> Size:
        """Height and width of the result."""
        return self.down.after, self.across.after

    @property
    def halo(self) -> int | None:
        """Input pixels beyond its own that an output pixel may depend on; None if on the whole image."""
        if self.down.whole:
            return None
        return max(axis.reach + axis.fill_radius for axis in (self.down, self.across))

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
        channels: str = "auto",
        nodata: float | None = None,
        apr: bool = False,
        threads: int | None = None,
    ) -> np.ndarray:
        """Return `upscale(image)[rows, cols]`, bit for bit, from a part of the image.

        `block` is `image[plan.window(rows, cols)]`, or any larger part whose first pixel is at `origin`.
        """
        pixels = check_image(block)
        layout = resolve_channels(channels, pixels)
        settings = Settings(
            self.models, layout, check_nodata(nodata, pixels.dtype), apr, worker_count(threads)
        )
        region = self._ranges(rows, cols)
        needed = len(region[0]) * len(region[1]) * pixels[0, :1].nbytes
        if needed > MAX_RESULT_BYTES:
            raise InputError(
                f"the result would take {needed / 2**30:,.0f} GiB, and the limit is {MAX_RESULT_BYTES >> 30} "
                "GiB for one array: use a smaller scale, a TIFF file, which is streamed, or psyco_numba.dask"
            )
        if pixels.shape[:2] != (self.down.before, self.across.before):
            origin = self._locate(pixels, self.window(rows, cols), origin)
        result = upscale_tiles(
            np.atleast_3d(pixels), origin or (0, 0), (self.down, self.across), region, settings
        )
        return result if pixels.ndim == 3 else result[..., 0]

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


def plan(
    shape: tuple[int, ...],
    scale: float | None = None,
    *,
    model: ModelChoice = catalogue.DEFAULT,
    size: tuple[int | None, int | None] | None = None,
) -> Plan:
    """Plan the enlargement of an image of `shape`, `(H, W)` or `(H, W, C)`.

    `scale`, `model` and `size` are those of `upscale`. Raises `InputError` if they do not make sense.
    """
    check_shape(shape)
    before = int(shape[0]), int(shape[1])
    if size is not None and scale is not None:
        raise InputError("give a scale or a size, not both")
    if size is None and scale is None:
        model = load_model(model)
        scale = model.scale
    after = _scaled(before, scale) if size is None else _sized(before, size)
    if max(after) > MAX_SIDE:
        raise InputError(f"a side of the result would exceed the limit of {MAX_SIDE:,} pixels")
    factor = max(2, ceil_div(after[0], before[0]), ceil_div(after[1], before[1]))
    if isinstance(model, str) and model in catalogue.NAMES:
        models = _shipped_chain(model, factor)
    else:
        only = load_model(model)
        models = (only,) * len(_chain((only.scale,), factor))
    steps = tuple((step.scale, step.halo) for step in models)
    return Plan(models, Axis(before[0], after[0], steps), Axis(before[1], after[1], steps))


def common_scale(models: Iterable[ModelChoice], scale: int | None) -> int:
    """The whole scale at which to compare `models`: `scale`, or else the largest of their own.

    Raises `InputError` if any of them cannot be loaded, so that none runs in vain.
    """
    check_count("the scale", scale)
    own = max([load_model(model).scale for model in models], default=2)
    return own if scale is None else int(scale)


def apr_for_each(models: Iterable[ModelChoice], apr: bool) -> list[bool]:
    """Which of several `models` get APR: those that can take it, of which there must be one."""
    takers = [apr and load_model(model).halo is None for model in models]
    if apr and not any(takers):
        raise InputError("APR works with es, nlm and sc: name one of them")
    return takers


def _scaled(before: Size, scale: object) -> Size:
    if not isinstance(scale, int | Real) or not 1 < float(scale) <= MAX_SIDE:
        raise InputError(f"the scale is {scale!r}: expected a number above 1 and at most {MAX_SIDE:,}")
    return _rounded(before, float(scale))


def _rounded(before: Size, scale: float | Fraction) -> Size:
    return int(before[0] * scale + 0.5), int(before[1] * scale + 0.5)


def _sized(before: Size, size: tuple[int | None, int | None]) -> Size:
    if not isinstance(size, tuple | list) or len(size) != 2 or all(side is None for side in size):
        raise InputError(f"the size is {size!r}: expected (height, width), one of which may be None")
    check_count("the height", size[0])
    check_count("the width", size[1])
    scale = max(
        Fraction(min(int(new), MAX_SIDE + 1), old) for new, old in zip(size, before, strict=True) if new
    )
    height, width = (int(new or kept) for new, kept in zip(size, _rounded(before, scale), strict=True))
    if scale <= 1 or height < before[0] or width < before[1]:
        raise InputError(
            f"{width}x{height} is not an enlargement of {before[1]}x{before[0]}: ask for a larger size"
        )
    return height, width


@lru_cache
def _shipped_chain(name: str, factor: int) -> tuple[Model, ...]:
    scales = catalogue.scales_of(name) or catalogue.SCALES  # with none, loading says what is wrong
    return tuple(load_model(name, scale) for scale in _chain(scales, factor))


@lru_cache
def _chain(scales: tuple[int, ...], factor: int) -> tuple[int, ...]:
    """The fewest `scales` whose product is the least to reach `factor`; small first, which is cheapest."""
    if factor <= 1:
        return ()
    chains = (tuple(sorted((step, *_chain(scales, ceil_div(factor, step))))) for step in scales)
    return min(chains, key=lambda chain: (math.prod(chain), len(chain)))
