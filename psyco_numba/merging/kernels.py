"""The solver's passes. `grid.Grid` describes the layout that they rely on.

A band is one row of input pixels, taken a vector at a time. Neighbours are found through tables of offsets,
so one version of each kernel serves every scale.
"""

from typing import NamedTuple

import numpy as np

from psyco_numba.runtime.jit import band_kernel, inline
from psyco_numba.runtime.products import own_scratch
from psyco_numba.runtime.vectors import (
    LANES,
    Pointer,
    Vector,
    advance,
    load,
    multiply_add,
    pointer,
    prefetch,
    splat,
    store,
    total_of,
)

TERMS, ROUGH_TERMS = 4, 3
"""Of a patch's polynomial each way, and of the rougher one that serves the solver's steps."""

_AHEAD = 1024  # numbers; the processor's own prefetching stops at the end of each page

Powers = tuple[Vector, Vector, Vector]


class Layout(NamedTuple):
    """Where the rows of a plane are."""

    guard: int
    """Zeros before the first."""
    width: int


class Filter(NamedTuple):
    """`target[outputs[g, j] + x]` becomes the sum over `t` of `taps[t, j] * source[inputs[g, t] + x]`.

    Either side is a row of some planes, or with `scratch` the worker's own row of its array.
    """

    source: np.ndarray
    source_scratch: bool
    inputs: np.ndarray
    taps: np.ndarray
    """`(T, 4)`, though there may be fewer outputs."""
    target: np.ndarray
    target_scratch: bool
    outputs: np.ndarray


@inline
def _row(planes: np.ndarray, layout: Layout, band: int) -> Pointer:
    return advance(pointer(planes), layout.guard + band * layout.width)


@inline
def _filter_row(source: Pointer, target: Pointer, width: int, job: Filter, count: int) -> None:
    for group in range(len(job.inputs)):
        inputs, outputs = pointer(job.inputs[group]), pointer(job.outputs[group])
        for x in range(0, width, LANES):
            a = b = c = d = splat(0.0)
            for tap in range(len(job.taps)):
                value, weights = load(advance(source, x), inputs[tap]), advance(pointer(job.taps), 4 * tap)
                a, b = multiply_add(a, value, splat(weights[0])), multiply_add(b, value, splat(weights[1]))
                c, d = multiply_add(c, value, splat(weights[2])), multiply_add(d, value, splat(weights[3]))
            store(target, outputs[0] + x, a)
            if count > 1:
                store(target, outputs[1] + x, b)
            if count > 2:
                store(target, outputs[2] + x, c)
            if count > 3:
                store(target, outputs[3] + x, d)


@band_kernel
def filter_band(band: int, worker: int, layout: Layout, job: Filter) -> None:
    """Apply `job` along a row. Each load serves up to four outputs."""
    source = own_scratch(job.source, worker) if job.source_scratch else _row(job.source, layout, band)
    target = own_scratch(job.target, worker) if job.target_scratch else _row(job.target, layout, band)
    count = job.outputs.shape[1]
    # With a constant count, the compiler drops the sums that are not stored.
    if count == 2:
        _filter_row(source, target, layout.width, job, 2)
    elif count == 3:
        _filter_row(source, target, layout.width, job, 3)
    else:
        _filter_row(source, target, layout.width, job, count)


@inline
def _quadratic(terms: Pointer, pitch: int, x: Vector) -> Vector:
    return multiply_add(load(terms, 0), x, multiply_add(load(terms, pitch), x, load(terms, 2 * pitch)))


@inline
def _add_powers(sums: Powers, amount: Vector, x: Vector, square: Vector) -> Powers:
    return sums[0] + amount, multiply_add(sums[1], amount, x), multiply_add(sums[2], amount, square)


@inline
def _store_powers(terms: Pointer, pitch: int, sums: Powers) -> None:
    store(terms, 0, sums[0])
    store(terms, pitch, sums[1])
    store(terms, 2 * pitch, sums[2])


@band_kernel
def sample_band(
    band: int, worker: int, layout: Layout, patches: np.ndarray, shifts: np.ndarray, result: np.ndarray
) -> None:
    """Overwrite `result[0]` with the patches at `shifts`; and, if it has three planes, add the gradient."""
    pitch = patches.shape[1]
    for at in range(0, layout.width, LANES):
        patch = advance(_row(patches, layout, band), at)
        x, y = load(pointer(shifts[0, band]), at), load(pointer(shifts[1, band]), at)
        value = across = down = splat(0.0)
        for power in range(TERMS - 1, -1, -1):
            terms = advance(patch, power * TERMS * pitch)
            slope = multiply_add(splat(2.0) * load(terms, 2 * pitch), splat(3.0) * x, load(terms, 3 * pitch))
            across = multiply_add(multiply_add(load(terms, pitch), x, slope), across, y)
            down = multiply_add(value, down, y)
            line = multiply_add(load(terms, 0), x, _quadratic(advance(terms, pitch), pitch, x))
            value = multiply_add(line, value, y)
        store(pointer(result[0, band]), at, value)
        if len(result) == 3:
            store(pointer(result[1, band]), at, across)
            store(pointer(result[2, band]), at, down)


@band_kernel
def pack_band(
    band: int, worker: int, samples: np.ndarray, frame: int, field: int, plane: np.ndarray, factor: np.ndarray
) -> None:
    """Overwrite one field of a frame's `samples` with the product of two planes."""
    for vector in range(samples.shape[1]):
        product = load(pointer(plane[band]), vector * LANES) * load(pointer(factor[band]), vector * LANES)
        store(pointer(samples[band, vector, frame]), field * LANES, product)


@band_kernel
def spread_band(
    band: int, worker: int, layout: Layout, samples: np.ndarray, resample: bool, scratch: np.ndarray
) -> None:
    """Overwrite the rough patches in the worker's `scratch` with the transpose of sampling, over all frames.

    `samples` comes from `Grid.pack`. Each spreads its amount, times the patch's value there if `resample`.
    """
    width, pitch, frames = layout.width, layout.width + LANES, samples.shape[2]
    for at in range(0, width, LANES):
        first = advance(own_scratch(scratch, worker), LANES + at)
        second, third = advance(first, ROUGH_TERMS * pitch), advance(first, 2 * ROUGH_TERMS * pitch)
        constant = linear = squared = splat(0.0), splat(0.0), splat(0.0)
        for frame in range(frames):
            sample = advance(pointer(samples), 3 * ((band * width + at) * frames + frame * LANES))
            x, y, amount = load(sample, 0), load(sample, LANES), load(sample, 2 * LANES)
            for row in range(3):
                prefetch(sample, _AHEAD + row * LANES)
            if resample:
                slope = multiply_add(_quadratic(second, pitch, x), y, _quadratic(third, pitch, x))
                amount = amount * multiply_add(_quadratic(first, pitch, x), y, slope)
            square = x * x
            constant = _add_powers(constant, amount, x, square)
            linear = _add_powers(linear, amount * y, x, square)
            squared = _add_powers(squared, amount * y * y, x, square)
        _store_powers(first, pitch, constant)
        _store_powers(second, pitch, linear)
        _store_powers(third, pitch, squared)


@band_kernel
def steps_band(
    band: int, worker: int, layout: Layout, source: np.ndarray, neighbours: np.ndarray, result: np.ndarray
) -> None:
    """Overwrite `result[d]` with each input pixel's sum of the squared steps to `neighbours[:, d]`."""
    for direction in range(len(result)):
        for at in range(0, layout.width, LANES):
            here, total = advance(_row(source, layout, band), at), splat(0.0)
            for phase in range(len(source)):
                for way in range(2):
                    step = load(here, phase * source.shape[1]) - load(here, neighbours[phase, direction, way])
                    total = multiply_add(total, step, step)
            store(pointer(result[direction, band]), at, total)


@band_kernel
def smoothness_band(
    band: int,
    worker: int,
    layout: Layout,
    source: np.ndarray,
    neighbours: np.ndarray,
    cells: np.ndarray,
    stiffness: np.ndarray,
    target: np.ndarray,
    products: np.ndarray,
) -> None:
    """Add a weighted graph Laplacian of `source` to `target`, and note the product of the two.

    An input pixel's `stiffness[d]` ties each of its fine pixels to the one at `neighbours[phase, d, 0]`.
    `[..., 1]` leads the other way, into the input pixel at `cells[phase, d]`.
    """
    start, product = layout.guard + band * layout.width, splat(0.0)
    for phase in range(len(target)):
        own, out = phase * target.shape[1], pointer(target[phase])
        for at in range(start, start + layout.width, LANES):
            here = advance(pointer(source), at)
            value, total = load(here, own), load(out, at)
            for direction in range(4):
                ties = advance(pointer(stiffness), direction * stiffness.shape[1] + at)
                ahead, behind = neighbours[phase, direction, 0], neighbours[phase, direction, 1]
                total = multiply_add(total, load(ties, 0), value - load(here, ahead))
                total = multiply_add(total, load(ties, cells[phase, direction]), value - load(here, behind))
            store(out, at, total)
            product = multiply_add(product, total, value)
    products[band] = total_of(product)


class Search(NamedTuple):
    """The fine planes of preconditioned conjugate gradients."""

    solution: np.ndarray
    residual: np.ndarray
    direction: np.ndarray
    response: np.ndarray
    """The system's matrix times `direction`, and between its uses the preconditioned residual."""
    preconditioner: np.ndarray
    """Its diagonal part: one phase, which serves them all."""


@band_kernel
def descend_band(
    band: int, worker: int, layout: Layout, search: Search, length: np.ndarray, products: np.ndarray
) -> None:
    """Move the solution and its residual by `length[0]`, and apply the preconditioner's diagonal to that.

    `products` gets the row's part of the product of the residual before and after.
    """
    step, product = length[0], splat(0.0)
    solution, residual, response = (
        pointer(search.solution),
        pointer(search.residual),
        pointer(search.response),
    )
    for phase in range(len(search.solution)):
        own = phase * search.solution.shape[1]
        start = own + layout.guard + band * layout.width
        for at in range(start, start + layout.width, LANES):
            moved = multiply_add(load(solution, at), splat(step), load(pointer(search.direction), at))
            left = multiply_add(load(residual, at), splat(-step), load(response, at))
            store(solution, at, moved)
            store(residual, at, left)
            scaled = left * load(pointer(search.preconditioner), at - own)
            store(response, at, scaled)
            product = multiply_add(product, left, scaled)
    products[band] = total_of(product)


@band_kernel
def turn_band(band: int, worker: int, layout: Layout, search: Search, keep: np.ndarray) -> None:
    """Make the direction the preconditioned residual, plus `keep[0]` times what it was."""
    direction = pointer(search.direction)
    for phase in range(len(search.solution)):
        own = phase * search.solution.shape[1]
        start = own + layout.guard + band * layout.width
        for at in range(start, start + layout.width, LANES):
            steepest = load(pointer(search.response), at)
            store(direction, at, multiply_add(steepest, splat(keep[0]), load(direction, at)))
