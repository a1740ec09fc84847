"""Upscaling one page, whole or a strip at a time."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from psyco_numba.io.document import Colour, Page, Rows
from psyco_numba.io.samples import narrowed, working_dtype
from psyco_numba.jobs.options import Options
from psyco_numba.jobs.pace import Pace
from psyco_numba.pipeline import Plan

Enlarge = Callable[[np.ndarray, str], np.ndarray]
"""Upscales `(H, W, C)` pixels, given what their channels mean."""

_STRIP_BYTES = 64 * 2**20


def channel_groups(page: Page, channels: str) -> list[tuple[list[int], str]]:
    """Which samples are upscaled together, and as what. Alpha goes with each group, to prevent fringes."""
    colours = [0, 1, 2] if page.colour is Colour.RGB and channels == "auto" else []
    bands = [index for index in range(len(colours), page.shape[2]) if index != page.alpha]
    if page.alpha is None:
        groups = [(colours, "rgb"), (bands, "bands")]
    else:
        groups = [(colours and [*colours, page.alpha], "rgba")]
        groups += [([band, page.alpha], "grey-alpha") for band in bands]
    return [group for group in groups if group[0]]


def enlarge_block(page: Page, block: np.ndarray, channels: str, enlarge: Enlarge) -> np.ndarray:
    """Apply `enlarge` to some rows of `page`, whatever its samples and their type."""
    block = block.astype(working_dtype(page.dtype), copy=False)
    (samples, meaning), *others = channel_groups(page, channels)
    if others:
        first = enlarge(block[..., samples], meaning)
        result = np.empty((*first.shape[:2], page.shape[2]), block.dtype)
        for other_samples, other_meaning in others:
            result[..., other_samples] = enlarge(block[..., other_samples], other_meaning)
        result[..., samples] = first
    else:
        result = enlarge(block, meaning)
    if result.dtype != page.dtype or page.packed_bits:
        return narrowed(result, page.dtype, page.white, page.nodata)
    return result


def resized(page: Page, plan: Plan, strips: Callable[[], Iterator[np.ndarray]]) -> Page:
    """The page at the size that `plan` gives, with `strips` as its pixels."""
    metadata = page.metadata.resized(page.shape, plan.size)
    return replace(page, shape=(*plan.size, page.shape[2]), strips=strips, metadata=metadata)


def upscaled(
    page: Page, plan: Plan, options: Options, pace: Pace, done: Callable[[float], None], *, may_stream: bool
) -> Page:
    """The upscaled page, computed when its pixels are read. `done` gets the share that has been."""
    height = step = plan.size[0]

    def enlarge(rows: slice, origin: int, pixels: np.ndarray, channels: str) -> np.ndarray:
        return plan.upscale_region(
            pixels,
            rows,
            origin=(origin, 0),
            channels=channels,
            nodata=page.nodata,
            apr=options.apr,
            threads=pace.threads,
        )

    def strips() -> Iterator[np.ndarray]:
        source = Rows(page)
        for top in range(0, height, step):
            rows = slice(top, min(top + step, height))
            window = slice(0, page.shape[0]) if step == height else plan.window(rows, slice(None))[0]
            block = source.take(window.start, window.stop)
            done(top / height)
            yield enlarge_block(page, block, options.channels, partial(enlarge, rows, window.start))

    result = resized(page, plan, strips)
    if may_stream and result.huge:
        plan.require_local("a TIFF so large that it is streamed")
        from psyco_numba.io.formats.tiff.writer import tile_side

        side, row_bytes = tile_side(result), plan.size[1] * page.shape[2] * working_dtype(page.dtype).itemsize
        step = side * max(_STRIP_BYTES // (side * row_bytes), 1)
    return result
