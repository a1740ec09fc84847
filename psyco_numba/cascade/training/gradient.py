"""The loss of a batch of tiles and its gradient, on the kernels that upscale.

Folding and unfolding are permutations, so each is the other's adjoint: the backward pass folds what
the forward pass unfolded, and overlap-adds what it gathered.
"""

from typing import Any

import numpy as np

from psyco_numba.cascade.design import STATE_SCALE, Design
from psyco_numba.cascade.stages import (
    INPUT,
    STATES,
    Layers,
    forward_steps,
    output_taps,
    route,
    state_planes,
    wire,
)
from psyco_numba.engine.canvas import RUN, Canvas
from psyco_numba.engine.mixing import copy, interpolate_adjoint
from psyco_numba.fold.blocks import FOLD, FRAME, LEVEL, fold_patches, read_frame, unfold_add
from psyco_numba.imaging.separable import mirror
from psyco_numba.runtime.driver import bind, run_bands, worker_count
from psyco_numba.runtime.jit import band_kernel
from psyco_numba.runtime.products import BLOCK, FLOATS, correlate, multiply, own_scratch
from psyco_numba.runtime.vectors import LANES, advance, if_negative, load, pointer, splat, store

TILE = RUN
"""Input pixels along a tile's side. A block is two of its rows."""
MARGIN = 2
"""Pixels at a tile's edge that lack neighbours' patches, and so are left out of the loss."""
_HALO = 3
_BLOCKS = TILE * TILE // BLOCK
_ERROR_FLOOR = (
    2.0  # grey levels squared: below it a tile's error counts linearly, so flat tiles cannot dominate
)


class Gradient:
    """Call with rows of `(low offset, high offset, height, width, top, left)`, one for each tile.

    The loss is the sum over tiles of `(mean squared error + 2) ** power`. `weights` is read at each call.
    """

    def __init__(
        self,
        design: Design,
        weights: np.ndarray,
        low: np.ndarray,
        high: np.ndarray,
        batch: int,
        power: float,
        threads: int | None,
    ) -> None:
        self._threads, self._picks = threads, np.zeros((batch, 6), np.int64)
        self._gradients, self.errors = np.zeros((batch, len(weights)), np.float32), np.zeros(batch)

        # Each block keeps its layers' values, then their gradients. An odd count of rows spreads cache sets.
        strides = [(2 * sum(stage.sizes) + 1) * BLOCK for stage in design.stages]
        starts = np.cumsum([0, *strides]) * _BLOCKS
        memories = [(int(start), stride) for start, stride in zip(starts, strides, strict=False)]
        size, phases, last = state_planes(design), design.scale**2, len(design.widths) - 1
        output = STATES + 2 * size
        slopes, output_slope = output + phases, output + phases + 2 * size
        zero = output_slope + phases
        canvas = Canvas(TILE, TILE, _HALO, zero + 1, FRAME + int(starts[-1]), worker_count(threads))
        span = _HALO * (canvas.stride + 1), _BLOCKS, canvas.stride

        counts = np.cumsum(
            [0] + [sum(rows * columns for _, (rows, columns) in stage.matrices()) for stage in design.stages]
        )
        layers = [Layers(weights[counts[k] : counts[k + 1]]) for k in range(len(design.stages))]
        targets = canvas.at(output), canvas.at(output_slope), canvas.plane_size
        self._steps = [
            bind(_read_tile, canvas.scratch, canvas.at(INPUT), self._picks, low),
            *forward_steps(design, layers, canvas, output, lambda margin: span, memories),
            bind(_score_tile, canvas.scratch, targets, self._picks, high, design.scale, power, self.errors),
        ]
        for index in reversed(range(len(design.stages))):
            source, target = planes = route(design, index, slopes, output_slope)
            if index == last:
                self._steps += [
                    copy(canvas, [zero] * size, source),
                    interpolate_adjoint(canvas, source, target, output_taps(design), STATE_SCALE, zero),
                ]
            elif index:
                self._steps.append(copy(canvas, range(target, target + size), source))
            wiring = wire(design, index, canvas, span, planes, memories[index])
            arguments = wiring, layers[index].weights, self._gradients, int(counts[index]), int(index > 0)
            self._steps.append(bind(_back_stage, canvas.scratch, *arguments))

    def __call__(self, picks: np.ndarray) -> np.ndarray:
        self._picks[:] = picks
        run_bands(len(picks), *self._steps, threads=self._threads)
        return self._gradients.sum(axis=0)  # in tile order, so the thread count changes nothing


@band_kernel
def _read_tile(tile: int, worker: int, scratch: Any, plane: Any, picks: Any, low: Any) -> None:
    start, _, height, width, top, left = picks[tile]
    side, pixels = TILE + 2 * _HALO, advance(own_scratch(scratch, worker), plane)
    for y in range(side):
        row = advance(pointer(low), start + mirror(top - _HALO + y, height) * width)
        for x in range(side):
            pixels[y * side + x] = row[mirror(left - _HALO + x, width)]


@band_kernel
def _score_tile(
    tile: int,
    worker: int,
    scratch: Any,
    planes: Any,
    picks: Any,
    high: Any,
    scale: Any,
    power: Any,
    errors: Any,
) -> None:
    output, slope, plane_size = planes
    _, start, height, width, top, left = picks[tile]
    base, side, count = own_scratch(scratch, worker), TILE + 2 * _HALO, scale * scale * plane_size
    rows, columns = min(TILE - MARGIN, height - top), min(TILE - MARGIN, width - left)
    estimates, slopes, total = advance(base, output), advance(base, slope), 0.0
    for at in range(count):
        slopes[at] = 0
    for y in range(MARGIN * scale, rows * scale):
        truth = advance(pointer(high), start + ((top * scale + y) * width + left) * scale)
        for phase in range(scale):
            line, squares = (
                (y % scale * scale + phase) * plane_size + (y // scale + _HALO) * side + _HALO,
                np.float32(0),
            )
            for x in range(MARGIN, columns):
                error = estimates[line + x] - truth[x * scale + phase]
                slopes[line + x] = error
                squares += error * error
            total += float(squares)
    pixels = ((TILE - 2 * MARGIN) * scale) ** 2
    errors[tile] = total / pixels
    gain = np.float32(2 * power * (errors[tile] + _ERROR_FLOOR) ** (power - 1) / pixels)
    for at in range(count):
        slopes[at] *= gain


@band_kernel
def _back_stage(
    tile: int, worker: int, scratch: Any, wiring: Any, weights: Any, gradients: Any, offset: Any, onward: Any
) -> None:
    (first, blocks, jump), folds, centres, reads, writes, sizes, (memory, step) = wiring
    frame = base = own_scratch(scratch, worker)
    depth, zero, total = len(sizes) - 1, splat(0.0), 0
    for size in sizes:
        total += size * BLOCK
    for block in range(blocks):
        origin = advance(base, first + 2 * block * jump)
        slopes = advance(base, FRAME + memory + block * step + 2 * total - sizes[depth] * BLOCK)
        matrix = advance(pointer(weights), len(weights))
        read_frame(advance(origin, folds), advance(origin, centres), jump, frame)
        for lane in range(0, BLOCK, LANES):
            store(frame, FOLD + LEVEL + lane, zero)
        fold_patches(origin, writes, jump, frame, slopes, 0.0)
        for layer in range(depth - 1, -1 if onward else 0, -1):
            earlier, matrix = (
                advance(slopes, -sizes[layer] * BLOCK),
                advance(matrix, -sizes[layer] * sizes[layer + 1]),
            )
            multiply(matrix, sizes[layer], sizes[layer + 1], True, slopes, earlier, FLOATS)
            if layer:
                for at in range(0, sizes[layer] * BLOCK, LANES):
                    store(earlier, at, if_negative(zero - load(earlier, at - total), load(earlier, at), zero))
            slopes = earlier
        if onward:
            unfold_add(slopes, reads, jump, frame, origin)
    values, result = (
        advance(base, FRAME + memory),
        advance(pointer(gradients), tile * gradients.shape[1] + offset),
    )
    for layer in range(depth):
        following = advance(values, sizes[layer] * BLOCK)
        correlate(advance(following, total), sizes[layer + 1], values, sizes[layer], blocks, step, result)
        values, result = following, advance(result, sizes[layer] * sizes[layer + 1])
