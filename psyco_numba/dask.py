"""Upscaling chunked arrays with Dask, and so Zarr. Needs the `dask` extra."""

from dataclasses import replace
from functools import partial
from itertools import pairwise, product
from typing import Any

import numpy as np

from psyco_numba.errors import InputError, require_extra
from psyco_numba.imaging.damage import Damage
from psyco_numba.imaging.examination import examine, lattice
from psyco_numba.pipeline.checks import (
    channel_axis_of,
    check_damage,
    check_image,
    check_nodata,
    check_shape,
    layout_of,
)
from psyco_numba.pipeline.options import Options
from psyco_numba.pipeline.planning import Plan, plan_for

require_extra("dask", "dask", "psyco_numba.dask")

import dask.array as da  # noqa: E402
from dask.base import tokenize  # noqa: E402
from dask.highlevelgraph import HighLevelGraph  # noqa: E402

_SMALLEST_CHUNK = 64  # input pixels; below this the context round a chunk is most of the work


def upscale(
    image: Any,
    scale: float | None = None,
    *,
    threads: int = 1,
    channel_axis: int | None = None,
    damage: Damage | None = None,
    **options: Any,
) -> da.Array:
    """Enlarge a chunked `(H, W)` or `(H, W, C)` array lazily. Whatever its chunks, the result equals that of
    `psyco_numba.upscale`, which describes the options. It takes them all but `references`.

    `image` is a Dask array, or anything that Dask can wrap, such as a Zarr array. The result has regular
    chunks, each the enlargement of about one input chunk, with all its channels. `threads` is for each
    task. `denoise="auto"` reads a sample of the array at once. Raises `InputError` for a method that reads
    the whole image: `es`, `nlm`, `sc` and APR.
    """
    array: Any = (
        image
        if isinstance(image, da.Array)
        else da.asarray(image, chunks=getattr(image, "chunks", None) or "auto")
    )
    if np.isnan(array.shape).any():
        raise InputError("the array's chunks are of unknown size: call compute_chunk_sizes() first")
    asked = Options(scale=scale, threads=threads, **options)
    if asked.apr:
        raise InputError("APR searches the whole image, so it cannot be used for a chunked array")
    check_shape(array.shape)
    axis = channel_axis_of(array.shape, channel_axis)
    array = da.moveaxis(array, axis, -1)
    steps = plan_for(array.shape, asked)
    steps.require_local("a chunked array")
    dtype = check_image(np.zeros((1, 1), array.dtype), labels=steps.copies).dtype
    if not steps.copies:
        rgb, alpha = layout_of(asked.channels, array.shape, dtype)
        nodata, damage = check_nodata(asked.nodata, dtype), check_damage(damage)
        if asked.denoise == "auto":
            rows, cols = lattice(array.shape)
            sample = check_image(array[rows][:, cols].compute())
            damage = examine(sample, damage, rgb=rgb, alpha=alpha, nodata=nodata)
    return da.moveaxis(_upscaled(array, dtype, steps, damage), -1, axis)


def _upscaled(array: Any, dtype: np.dtype, steps: Plan, damage: Damage | None) -> da.Array:
    """A graph with a task for each chunk of the result, and one for each piece of its window."""
    digests, settings = [each.digest for each in steps.models], repr(replace(steps.options, model=None))
    name = "upscale-" + tokenize(array.name, steps.size, digests, settings, repr(damage))
    edges = [np.cumsum([0, *lengths]) for lengths in array.chunks]
    down, across = (_cut(max(array.chunks[axis]), array.shape[axis], steps.size[axis]) for axis in (0, 1))
    row_pieces = [_pieces(edges[0], steps.window(rows, slice(None))[0]) for rows in down]
    col_pieces = [_pieces(edges[1], steps.window(slice(None), cols)[1]) for cols in across]
    bands = [(index,) for index in range(array.numblocks[2])] if array.ndim == 3 else [()]
    graph: dict[Any, Any] = {f"plan-{name}": steps}
    for (y, rows), (x, cols) in product(enumerate(down), enumerate(across)):
        # Each piece is cut where its chunk lies, so that only margins travel between workers.
        keys = []
        for (row, part_rows), (col, part_cols), band in product(row_pieces[y], col_pieces[x], bands):
            keys.append((f"piece-{name}", y, x, row, col, *band))
            graph[keys[-1]] = (partial(_copy_part, (part_rows, part_cols)), (array.name, row, col, *band))
        grid = (len(row_pieces[y]), len(col_pieces[x]), len(bands))[: array.ndim]
        compute = partial(_chunk, grid, rows, cols, damage)
        graph[(name, y, x, 0)[: 1 + array.ndim]] = (compute, f"plan-{name}", *keys)
    chunks = [tuple(span.stop - span.start for span in spans) for spans in (down, across)]
    layers = HighLevelGraph.from_collections(name, graph, dependencies=[array])
    return da.Array(layers, name, (*chunks, *((count,) for count in array.shape[2:])), dtype)


def _cut(chunk: int, before: int, after: int) -> list[slice]:
    step = round(max(chunk, _SMALLEST_CHUNK) * after / before)
    return [slice(start, min(start + step, after)) for start in range(0, after, step)]


def _pieces(edges: np.ndarray, window: slice) -> list[tuple[int, slice]]:
    """The chunks that `window` touches along one axis, and the part of each."""
    first, last = np.searchsorted(edges, [window.start, window.stop - 1], "right") - 1
    return [
        (index, slice(max(window.start - start, 0), min(window.stop, stop) - start))
        for index, (start, stop) in enumerate(pairwise(edges[first : last + 2].tolist()), int(first))
    ]


def _copy_part(part: tuple[slice, slice], chunk: np.ndarray) -> np.ndarray:
    """A copy, since a view of a margin would keep its whole chunk in memory."""
    return check_image(chunk, labels=True)[part].copy() if chunk.size else chunk[part]


def _chunk(
    grid: tuple[int, ...], rows: slice, cols: slice, damage: Damage | None, steps: Plan, *pieces: np.ndarray
) -> np.ndarray:
    nested = np.fromiter(pieces, object).reshape(grid).tolist()
    return steps.upscale_region(np.block(nested), rows, cols, damage=damage)
