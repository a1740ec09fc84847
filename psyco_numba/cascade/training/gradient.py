"""The loss of a batch of luma tiles and its gradient, on the kernels that upscale.

Folding and unfolding are permutations, so each is the other's adjoint: the backward pass folds what
the forward pass unfolded, and overlap-adds what it gathered.

A worker's room for blocks holds the frame, then one region for each stage, where every block keeps the
values before and after each layer, then one more region, for the gradients of the stage in hand.
"""

from itertools import accumulate

import numpy as np

from psyco_numba.cascade.design import STATE_SCALE, Design, shapes_of
from psyco_numba.cascade.stage import Layers, Memory, Wiring, attenuate
from psyco_numba.cascade.stages import (
    LEVELS,
    Layout,
    forward_steps,
    output_taps,
    route,
    state_planes,
    wire,
)
from psyco_numba.cascade.training.pool import Pool
from psyco_numba.cascade.training.tiles import Grid, Loss, TileGradient, loss_gradient
from psyco_numba.cascade.training.weights import count_of
from psyco_numba.engine.canvas import RUN, Canvas, Span
from psyco_numba.engine.mixing import copy, interpolate, interpolate_adjoint
from psyco_numba.fold.blocks import FOLD, FRAME, GAIN, LEVEL, fold_patches, pad_rows, read_frame, unfold_add
from psyco_numba.imaging.resample import axis_weights
from psyco_numba.runtime.driver import bind, worker_count
from psyco_numba.runtime.jit import band_kernel, routine
from psyco_numba.runtime.products import BLOCK, FLOATS, correlate, multiply, own_scratch
from psyco_numba.runtime.vectors import LANES, Pointer, advance, if_negative, load, pointer, splat, store

TILE = RUN
"""Cells along a tile's side. A block is two of its rows."""
MARGIN = 2
"""Cells at a tile's edge that lack neighbours' patches, and so are left out of the loss."""
_HALO = 3
_BLOCKS = TILE * TILE // BLOCK


def _lanczos_taps(scale: int) -> np.ndarray:
    first, weights = axis_weights((np.arange(scale) + 0.5) / scale - 0.5, scale, "lanczos")
    return np.array(
        [np.roll(np.append(row, 0), start + _HALO) for start, row in zip(first, weights, strict=True)]
    )


class Gradient(TileGradient):
    """`weights` holds the matrices of the design's stages end to end."""

    def __init__(
        self,
        design: Design,
        weights: np.ndarray,
        pool: Pool,
        batch: int,
        loss: Loss,
        threads: int | None,
        skipping: bool = False,
    ) -> None:
        size, phases, last = state_planes(design), design.zoom**2, len(design.widths) - 1
        layout = Layout.of(design)
        planes = accumulate([phases, phases, phases, phases, 2 * size, 1], initial=layout.end)
        output, truth, baseline, output_gradient, state_gradients, zero, end = planes
        block_step = (
            max(sum(stage.sizes) for stage in design.stages) | 1
        ) * BLOCK  # odd, to spread cache sets
        *memories, shared = (Memory(region * _BLOCKS * block_step, block_step) for region in range(last + 2))
        canvas = Canvas(
            TILE, TILE, _HALO, end, FRAME + shared.start + _BLOCKS * block_step, worker_count(threads)
        )
        super().__init__(canvas, pool, len(weights), batch, threads)
        self._design, self._memories = design, memories
        span = Span(_HALO * (canvas.stride + 1), _BLOCKS, canvas.stride)

        starts = list(accumulate((count_of(shapes_of([stage])) for stage in design.stages), initial=0))
        layers = [Layers(part) for part in np.split(weights, starts[1:-1])]
        self.steps += [self.read(layout.input, False, 0, design.cell), self.read(truth, True, 0, design.zoom)]
        if design.scale == 1:
            baseline = layout.input
        elif loss.caution:
            self.steps.append(interpolate(canvas, LEVELS, baseline, _lanczos_taps(design.scale), 0))
        scored = (canvas.at(plane) for plane in (output, truth, baseline, output_gradient))
        self.steps += [
            *forward_steps(design, layers, canvas, output, lambda margin: span, memories, 0, skipping),
            bind(_score, canvas.scratch, *scored, phases, self.grid, self.picks, loss, self.errors),
        ]
        for index in reversed(range(last + 1)):
            source, target = ends = route(design, index, state_gradients, output_gradient)
            if index == last:
                self.steps += [
                    copy(canvas, [zero] * size, source),
                    interpolate_adjoint(canvas, source, target, output_taps(design), STATE_SCALE, zero),
                ]
            elif index:
                self.steps.append(copy(canvas, range(target, target + size), source))
            wiring = wire(design, index, canvas, span, ends, memories[index], skipping)
            arguments = (
                wiring,
                shared.start,
                layers[index].weights,
                self.gradients,
                starts[index],
                int(index > 0),
            )
            self.steps.append(bind(_back_stage, canvas.scratch, *arguments))

    def patches(self, index: int) -> np.ndarray:
        """What stage `index` read in the first worker's last tile, as `(features, cells)`."""
        start, step = self._memories[index]
        blocks = self.canvas.scratch[0, FRAME + start :][: _BLOCKS * step].reshape(_BLOCKS, -1, BLOCK)
        return np.hstack(list(blocks[:, : self._design.stages[index].sizes[0]]))


@band_kernel
def _score(
    tile: int,
    worker: int,
    scratch: np.ndarray,
    output: int,
    truth: int,
    baseline: int,
    gradient: int,
    phases: int,
    grid: Grid,
    picks: np.ndarray,
    loss: Loss,
    errors: np.ndarray,
) -> None:
    """Fill `errors[tile]`, and the planes at `gradient` with the loss's gradient by those at `output`."""
    base, pick, count = own_scratch(scratch, worker), picks[tile], phases * grid.plane_size
    rows, columns = min(TILE - MARGIN, pick.height - pick.top), min(TILE - MARGIN, pick.width - pick.left)
    gradients, total, rival = advance(base, gradient), 0.0, 0.0
    for at in range(count):
        gradients[at] = 0
    for phase in range(phases):
        for y in range(MARGIN, rows):
            line = advance(base, phase * grid.plane_size + (y + grid.halo) * grid.side + grid.halo)
            ours = theirs = np.float32(0)
            for x in range(MARGIN, columns):
                error, other = line[output + x] - line[truth + x], line[baseline + x] - line[truth + x]
                line[gradient + x] = error
                ours, theirs = ours + error * error, theirs + other * other
            total, rival = total + ours, rival + theirs  # type: ignore[assignment]
    pixels = (TILE - 2 * MARGIN) ** 2 * phases
    errors[tile] = total / pixels
    gain = np.float32(2 * loss_gradient(loss, errors[tile]) * (1 + loss.caution * (total > rival)) / pixels)
    for at in range(count):
        gradients[at] *= gain


@routine
def through_rectifier(gradients: Pointer, values: Pointer, rows: int) -> None:
    """Zero the `gradients` of the rectified `values` that are zero."""
    zero = splat(0.0)
    for at in range(0, rows * BLOCK, LANES):
        store(gradients, at, if_negative(zero - load(values, at), load(gradients, at), zero))


@routine
def read_gradient_frame(folds: Pointer, jump: int, frame: Pointer) -> None:
    """Fill `frame` for folding gradients, which have no level."""
    read_frame(folds, folds, jump, frame)
    for lane in range(0, BLOCK, LANES):
        store(frame, FOLD + LEVEL + lane, splat(0.0))


@band_kernel
def _back_stage(
    tile: int,
    worker: int,
    scratch: np.ndarray,
    wiring: Wiring,
    shared: int,
    weights: np.ndarray,
    results: np.ndarray,
    offset: int,
    onward: int,
) -> None:
    """Add the stage's gradient to the tile's `results` from `offset` on, and if `onward`, to what it read."""
    frame = base = own_scratch(scratch, worker)
    sizes, jump, step = wiring.sizes, wiring.span.jump, wiring.memory.step
    depth, total, to_values = len(sizes) - 1, 0, wiring.memory.start - shared
    for size in sizes:
        total += size * BLOCK
    for block in range(wiring.span.blocks):
        origin = advance(base, wiring.span.first + 2 * block * jump)
        gradients = advance(base, FRAME + shared + block * step + total - sizes[depth] * BLOCK)
        matrix = advance(pointer(weights), len(weights))
        read_gradient_frame(advance(origin, wiring.folds), jump, frame)
        if wiring.strengths:
            attenuate(advance(origin, wiring.strengths), jump, advance(frame, FOLD + GAIN))
        fold_patches(origin, wiring.writes, jump, frame, gradients, 0.0)
        pad_rows(gradients, len(wiring.writes.offsets), sizes[depth])
        for layer in range(depth - 1, -1 if onward else 0, -1):
            earlier = advance(gradients, -sizes[layer] * BLOCK)
            matrix = advance(matrix, -sizes[layer] * sizes[layer + 1])
            multiply(matrix, sizes[layer], sizes[layer + 1], True, gradients, earlier, FLOATS)
            if layer:
                through_rectifier(earlier, advance(earlier, to_values), sizes[layer])
            gradients = earlier
        if onward:
            unfold_add(gradients, wiring.reads, jump, frame, origin)
    values, result = advance(base, FRAME + wiring.memory.start), advance(pointer(results[tile]), offset)
    for layer in range(depth):
        following = advance(values, sizes[layer] * BLOCK)
        correlate(
            advance(following, -to_values),
            sizes[layer + 1],
            values,
            sizes[layer],
            wiring.span.blocks,
            step,
            result,
        )
        values, result = following, advance(result, sizes[layer] * sizes[layer + 1])
