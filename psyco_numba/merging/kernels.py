"""The solver's passes. `grid.Grid` describes the layout that they rely on.

Each works on whole vectors of consecutive input pixels, and finds neighbours through tables of offsets.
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
    if_negative,
    larger,
    load,
    multiply_add,
    pointer,
    splat,
    store,
    total_of,
)

GROUP = 4
"""Frames whose shares are summed in registers before they are added to memory."""


class Layout(NamedTuple):
    """How fine planes are stored, and cut into bands."""

    side: tuple[int, ...]
    """`scale + 4` zeros. A tuple's length is part of its type, so loops over a window unroll."""
    guard: int
    """Zeros before the first pixel of each phase."""
    band_pixels: int
    window: np.ndarray
    """Where the `scale + 4` by `scale + 4` fine pixels round an input pixel are, from its own index."""


@band_kernel
def filter_band(
    band: int,
    worker: int,
    layout: Layout,
    source: np.ndarray,
    offsets: np.ndarray,
    taps: np.ndarray,
    target: np.ndarray,
) -> None:
    """Overwrite `target` with `source` filtered by symmetric `taps`, found at `offsets[phase]`."""
    start, radius = layout.guard + band * layout.band_pixels, len(taps) // 2
    for phase in range(len(target)):
        places, out = pointer(offsets[phase]), pointer(target[phase])
        for at in range(start, start + layout.band_pixels, LANES):
            here = advance(pointer(source), at)
            total = splat(taps[radius]) * load(here, places[radius])
            for tap in range(radius):
                pair = load(here, places[tap]) + load(here, places[2 * radius - tap])
                total = multiply_add(total, splat(taps[tap]), pair)
            store(out, at, total)


@inline
def _spline_parts(distance: Vector) -> tuple[Vector, Vector]:
    outer = larger(splat(2.0) - abs(distance), splat(0.0))
    return outer, larger(outer - splat(1.0), splat(0.0))


@inline
def _first_distance(shift: Vector, scale: int) -> Vector:
    """From the first fine pixel of a window to a sample that lies `shift` input pixels off its centre."""
    return multiply_add(splat((scale + 3) / 2), shift, splat(float(scale)))


@inline
def _spline_weights(shift: Vector, side: int, weights: Pointer) -> None:
    """The cubic B-spline at each fine pixel along a window."""
    scale = side - 4
    distance = _first_distance(shift, scale)
    for tap in range(side):
        outer, inner = _spline_parts(distance)
        cubes = outer * outer * (outer * splat(1 / 6))
        store(weights, tap * LANES, multiply_add(cubes, inner * inner, inner * splat(-4 / 6)))
        distance = distance - splat(1.0)


@inline
def _spline_derivatives(shift: Vector, side: int, weights: Pointer) -> None:
    """The derivatives of `_spline_weights` by the shift."""
    scale = side - 4
    distance = _first_distance(shift, scale)
    for tap in range(side):
        outer, inner = _spline_parts(distance)
        rise = outer * outer * splat(scale / 2) - inner * inner * splat(2.0 * scale)
        store(weights, tap * LANES, if_negative(distance, rise, splat(0.0) - rise))
        distance = distance - splat(1.0)


@inline
def _gather(fine: Pointer, offsets: np.ndarray, side: int, window: Pointer) -> None:
    for index in range(side * side):
        store(window, index * LANES, load(fine, offsets[index]))


@inline
def _interpolate(window: Pointer, side: int, across: Pointer, down: Pointer) -> Vector:
    total = splat(0.0)
    for row in range(side):
        line, part = advance(window, row * side * LANES), splat(0.0)
        for at in range(0, side * LANES, LANES):
            part = multiply_add(part, load(across, at), load(line, at))
        total = multiply_add(total, load(down, row * LANES), part)
    return total


@band_kernel
def sample_band(
    band: int,
    worker: int,
    layout: Layout,
    spline: np.ndarray,
    shifts: np.ndarray,
    scratch: np.ndarray,
    result: np.ndarray,
) -> None:
    """Overwrite `result[0]` with the spline at `shifts`; and, if it has three rows, add the gradient."""
    side = len(layout.side)
    across = own_scratch(scratch, worker)
    down, derivatives = advance(across, side * LANES), advance(across, 2 * side * LANES)
    window = advance(across, 3 * side * LANES)
    for at in range(band * layout.band_pixels, (band + 1) * layout.band_pixels, LANES):
        _gather(advance(pointer(spline), layout.guard + at), layout.window, side, window)
        shift_x, shift_y = load(pointer(shifts[0]), at), load(pointer(shifts[1]), at)
        _spline_weights(shift_x, side, across)
        _spline_weights(shift_y, side, down)
        store(pointer(result[0]), at, _interpolate(window, side, across, down))
        if len(result) == 3:
            _spline_derivatives(shift_x, side, derivatives)
            store(pointer(result[1]), at, _interpolate(window, side, derivatives, down))
            _spline_derivatives(shift_y, side, derivatives)
            store(pointer(result[2]), at, _interpolate(window, side, across, derivatives))


@band_kernel
def spread_band(
    band: int,
    worker: int,
    parity: int,
    layout: Layout,
    spline: np.ndarray,
    samples: np.ndarray,
    scratch: np.ndarray,
    target: np.ndarray,
) -> None:
    """Add the transpose of sampling, over all frames, to `target`.

    `samples` comes from `Grid.pack`. Each spreads its amount, times the value of `spline` there unless that
    is empty. A band also writes to its neighbours, so even and odd bands take turns.
    """
    if band % 2 != parity:
        return
    side = len(layout.side)
    window = own_scratch(scratch, worker)
    weights, pitch = advance(window, side * side * LANES), 2 * side * LANES
    for at in range(band * layout.band_pixels, (band + 1) * layout.band_pixels, LANES):
        if len(spline):
            _gather(advance(pointer(spline), layout.guard + at), layout.window, side, window)
        for first in range(0, samples.shape[1], GROUP):
            for member in range(GROUP):
                sample = pointer(samples[at // LANES, first + member])
                across = advance(weights, member * pitch)
                down = advance(across, side * LANES)
                amount = load(sample, 2 * LANES)
                _spline_weights(load(sample, 0), side, across)
                _spline_weights(load(sample, LANES), side, down)
                if len(spline):
                    amount = amount * _interpolate(window, side, across, down)
                for row in range(side):
                    store(down, row * LANES, amount * load(down, row * LANES))
            here = advance(pointer(target), layout.guard + at)
            for row in range(side):
                down = advance(weights, (side + row) * LANES)
                a, b, c, d = load(down, 0), load(down, pitch), load(down, 2 * pitch), load(down, 3 * pitch)
                for tap in range(side):
                    across, place = advance(weights, tap * LANES), layout.window[row * side + tap]
                    one = multiply_add(a * load(across, 0), b, load(across, pitch))
                    other = multiply_add(load(here, place), c, load(across, 2 * pitch))
                    store(here, place, one + multiply_add(other, d, load(across, 3 * pitch)))


@band_kernel
def smoothness_band(
    band: int,
    worker: int,
    layout: Layout,
    source: np.ndarray,
    neighbours: np.ndarray,
    stiffness: np.ndarray,
    target: np.ndarray,
    products: np.ndarray,
) -> None:
    """Add a weighted graph Laplacian of `source` to `target`, and note the product of the two.

    `stiffness[d]` ties each pixel to the one at `neighbours[phase, d, 0]`; `[..., 1]` leads the other way.
    """
    start, product = layout.guard + band * layout.band_pixels, splat(0.0)
    for phase in range(len(target)):
        own, out = phase * target.shape[1], pointer(target[phase])
        for at in range(start, start + layout.band_pixels, LANES):
            here = advance(pointer(source), at)
            value, total = load(here, own), load(out, at)
            for direction in range(4):
                ties = advance(pointer(stiffness[direction]), at)
                ahead, behind = neighbours[phase, direction, 0], neighbours[phase, direction, 1]
                total = multiply_add(total, load(ties, own), value - load(here, ahead))
                total = multiply_add(total, load(ties, behind), value - load(here, behind))
            store(out, at, total)
            product = multiply_add(product, total, value)
    products[band] = total_of(product)


class Search(NamedTuple):
    """The fine planes of preconditioned conjugate gradients."""

    solution: np.ndarray
    residual: np.ndarray
    direction: np.ndarray
    response: np.ndarray
    """The system's matrix times `direction`."""
    preconditioner: np.ndarray
    spread: np.ndarray
    """Scratch, which `turn_band` clears."""


@band_kernel
def descend_band(
    band: int, worker: int, layout: Layout, search: Search, length: np.ndarray, products: np.ndarray
) -> None:
    """Move the solution and its residual by `length[0]`, and note the residual's preconditioned square."""
    step = length[0]
    solution, residual, product = pointer(search.solution), pointer(search.residual), splat(0.0)
    for phase in range(len(search.solution)):
        start = phase * search.solution.shape[1] + layout.guard + band * layout.band_pixels
        for at in range(start, start + layout.band_pixels, LANES):
            moved = multiply_add(load(solution, at), splat(step), load(pointer(search.direction), at))
            left = multiply_add(load(residual, at), splat(-step), load(pointer(search.response), at))
            store(solution, at, moved)
            store(residual, at, left)
            product = multiply_add(product, left * left, load(pointer(search.preconditioner), at))
    products[band] = total_of(product)


@band_kernel
def turn_band(band: int, worker: int, layout: Layout, search: Search, keep: np.ndarray) -> None:
    """Make the direction the preconditioned residual, plus `keep[0]` times what it was."""
    direction = pointer(search.direction)
    for phase in range(len(search.solution)):
        start = phase * search.solution.shape[1] + layout.guard + band * layout.band_pixels
        for at in range(start, start + layout.band_pixels, LANES):
            steepest = load(pointer(search.residual), at) * load(pointer(search.preconditioner), at)
            store(direction, at, multiply_add(steepest, splat(keep[0]), load(direction, at)))
            store(pointer(search.spread), at, splat(0.0))
