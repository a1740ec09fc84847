"""The RGB loss of a batch of tiles, and its gradient by the chroma filters.

Luma is already restored: the pool's `high` holds the true luma and chroma, then that guide. Each block keeps
its `Rows` of values, then the same rows of gradients.
"""

from itertools import accumulate

import numpy as np

from psyco_numba.cascade import chroma
from psyco_numba.cascade.chroma import Chain, ChromaPass, pair
from psyco_numba.cascade.design import CHROMA_FEATURES, Design, shapes_of
from psyco_numba.cascade.filters import SIZED_FEATURES, Matrices, Rows, Sites
from psyco_numba.cascade.stage import Memory
from psyco_numba.cascade.stages import FOLDS, LEVELS, fold_step
from psyco_numba.cascade.training.gradient import read_gradient_frame, through_rectifier
from psyco_numba.cascade.training.pool import Pool
from psyco_numba.cascade.training.tiles import Grid, Loss, TileGradient, loss_gradient
from psyco_numba.cascade.training.weights import count_of, split
from psyco_numba.engine import halving
from psyco_numba.engine.canvas import RUN, Canvas
from psyco_numba.engine.halving import PHASES, cell_means
from psyco_numba.engine.method import BLUE_SHARE, RED_SHARE
from psyco_numba.engine.mixing import interpolate_adjoint
from psyco_numba.fold.blocks import FRAME, fold_patches, pad_rows, unfold_add
from psyco_numba.imaging.resample import phase_taps
from psyco_numba.runtime.driver import Step, bind, worker_count
from psyco_numba.runtime.integers import round_up
from psyco_numba.runtime.jit import band_kernel, inline, routine
from psyco_numba.runtime.products import BLOCK, FLOATS, correlate, multiply, own_scratch
from psyco_numba.runtime.vectors import (
    LANES,
    Pointer,
    Vector,
    advance,
    if_negative,
    load,
    pointer,
    splat,
    store,
)

TILE = 40
"""Cells along a tile's side. It has its whole halo, so all of it counts."""
GUIDE = 3
"""The channel of `high` that holds the restored luma."""


class ChromaGradient(TileGradient):
    """`weights` holds the matrices of the design's filters end to end."""

    def __init__(
        self, design: Design, weights: np.ndarray, pool: Pool, batch: int, loss: Loss, threads: int | None
    ) -> None:
        inputs, phases, filters = design.cell**2, design.zoom**2, design.coarse + design.fine
        counts = inputs, 2 * inputs, 4 * phases, 2 * phases, chroma.own_planes(design), 4 * phases, 2, 1
        luma, sources, truth, targets, own, gradients, cleaned, zero, end = accumulate(
            counts, initial=FOLDS + 1
        )
        halo, coarser = round_up(chroma.halo(design), 2), (chroma.COARSE_PLANES + 4 * PHASES,)
        probe, memories, work = Canvas(TILE, TILE, halo, 0, 0, 1, (0,)), {}, 0
        for stage in filters:
            memories[stage.name] = Memory(work, 2 * Rows.of(stage).end + BLOCK)
            grid = probe if stage in design.fine else probe.half
            work += grid.span(grid.halo).blocks * memories[stage.name].step
        canvas = Canvas(TILE, TILE, halo, end, FRAME + work, worker_count(threads), coarser)
        super().__init__(canvas, pool, len(weights), batch, threads)
        self._arrays, self._memories = split(shapes_of(filters), weights), memories
        starts = accumulate((count_of(shapes_of([stage])) for stage in filters), initial=0)
        self._starts = {stage.name: start for stage, start in zip(filters, starts, strict=False)}

        colour = ChromaPass(
            design, canvas, pair(sources, inputs), truth + GUIDE * phases, pair(targets, phases), own
        )
        scored = (canvas.at(plane) for plane in (targets, truth, gradients))
        self.steps += [
            bind(_clear, canvas.scratch, canvas.at(0)),
            self.read(luma if design.cell > 1 else LEVELS, False, 0, design.cell),
            *(self.read(sources + k * inputs, False, 1 + k, design.cell) for k in range(2)),
            *(self.read(truth + k * phases, True, k, design.zoom) for k in range(GUIDE + 1)),
            *[cell_means(canvas, luma, LEVELS)] * (design.cell > 1),
            fold_step(canvas, canvas.span(chroma.guide_reach(design))),
            *colour.steps(self._arrays, memories),
            bind(
                _score, canvas.scratch, *scored, canvas.told, phases, self.grid, self.picks, loss, self.errors
            ),
        ]
        fine = colour.fine._replace(
            result=pair(gradients, phases), spare=pair(gradients + 2 * phases, phases)
        )
        self.steps += self._backward(fine)
        if design.coarse:
            first, reach = chroma.COARSE_PLANES, chroma.guide_reach(design) + 2
            coarse = colour.coarse._replace(
                result=pair(first, PHASES), spare=pair(first + 2 * PHASES, PHASES)
            )
            for whole, start, result in zip(pair(cleaned, 1), fine.state(0), coarse.result, strict=True):
                self.steps += [
                    interpolate_adjoint(canvas, whole, start, phase_taps(design.zoom), 1, zero, reach),
                    halving.split(canvas, whole, result),
                ]
            self.steps += self._backward(coarse)

    def _backward(self, chain: Chain) -> list[Step]:
        """The adjoint of a chain whose states are gradients."""
        steps = []
        for index, stage in reversed(list(enumerate(chain.filters))):
            sites, matrices = chain.sites(index, self._memories[stage.name]), Matrices.of(stage, self._arrays)
            arguments = sites, matrices, self.gradients, self._starts[stage.name]
            steps += [*chain.carry(index + 1, index), bind(_back_filter, self.canvas.scratch, *arguments)]
        return steps


@band_kernel
def _clear(tile: int, worker: int, scratch: np.ndarray, first: int) -> None:
    """Zero every plane: what blocks find beyond their margins must not reach a gradient."""
    scratch[worker, first:] = 0


@band_kernel
def _score(
    tile: int,
    worker: int,
    scratch: np.ndarray,
    output: int,
    truth: int,
    gradient: int,
    told: int,
    phases: int,
    grid: Grid,
    picks: np.ndarray,
    loss: Loss,
    errors: np.ndarray,
) -> None:
    """Fill `errors[tile]`, and the planes at `gradient` with the loss's gradient by those at `output`."""
    base, pick, channel, total = own_scratch(scratch, worker), picks[tile], phases * grid.plane_size, 0.0
    of_red, of_blue = base[told + RED_SHARE], base[told + BLUE_SHARE]
    for phase in range(phases):
        for y in range(min(TILE, pick.height - pick.top)):
            line = advance(base, phase * grid.plane_size + (y + grid.halo) * grid.side + grid.halo)
            for x in range(min(TILE, pick.width - pick.left)):
                true = advance(line, truth + x)
                first, second = (
                    line[output + x] - true[channel],
                    line[output + channel + x] - true[2 * channel],
                )
                green = true[GUIDE * channel] - true[0] - (of_red * first + of_blue * second)
                red, blue = green + first, green + second
                line[gradient + x] = red - of_red * (red + green + blue)
                line[gradient + channel + x] = blue - of_blue * (red + green + blue)
                total += red * red + green * green + blue * blue
    samples = 3 * TILE**2 * phases
    errors[tile] = total / samples
    gain, gradients = np.float32(2 * loss_gradient(loss, errors[tile]) / samples), advance(base, gradient)
    for at in range(2 * channel):
        gradients[at] *= gain


@inline
def _signed(test: Vector, value: Vector) -> Vector:
    return if_negative(test, splat(0.0) - value, value)


@routine
def _back_gates(values: Pointer, gradients: Pointer, rows: Rows, rank: int) -> None:
    """From the gradients of `mixed` to those of the gates and the slopes."""
    part = rank * BLOCK
    for lane in range(0, BLOCK, LANES):
        slope_a, slope_b = load(values, rows.slopes + lane), load(values, rows.slopes + BLOCK + lane)
        by_slope_a = by_slope_b = splat(0.0)
        for at in range(lane, part, BLOCK):
            by_a, by_b = load(gradients, rows.mixed + at), load(gradients, rows.mixed + part + at)
            a, b = load(values, rows.projections + part + at), load(values, rows.projections + 2 * part + at)
            luma = load(values, rows.features + at)
            guided = load(values, rows.gates + part + at) * luma
            store(gradients, rows.gates + at, by_a * a + by_b * b)
            store(gradients, rows.gates + part + at, luma * (by_a * slope_a + by_b * slope_b))
            by_slope_a, by_slope_b = by_slope_a + by_a * guided, by_slope_b + by_b * guided
        store(gradients, rows.slopes + lane, by_slope_a)
        store(gradients, rows.slopes + BLOCK + lane, by_slope_b)


@routine
def _back_features(values: Pointer, gradients: Pointer, rows: Rows, rank: int) -> None:
    """From the gradients of `mixed`, the slopes and the features to those of the projections."""
    part = rank * BLOCK
    for lane in range(0, BLOCK, LANES):
        slope_a, slope_b = load(values, rows.slopes + lane), load(values, rows.slopes + BLOCK + lane)
        energy, gain = load(values, rows.energy + lane), load(values, rows.gain + lane)
        by_sum_a = load(gradients, rows.slopes + lane) * energy
        by_sum_b = load(gradients, rows.slopes + BLOCK + lane) * energy
        by_energy = splat(-2.0) * (by_sum_a * slope_a + by_sum_b * slope_b)
        for at in range(lane, part, BLOCK):
            by_a, by_b = load(gradients, rows.mixed + at), load(gradients, rows.mixed + part + at)
            a, b = load(values, rows.projections + part + at), load(values, rows.projections + 2 * part + at)
            by_luma = load(values, rows.gates + part + at) * (by_a * slope_a + by_b * slope_b)
            by_luma = by_luma + by_sum_a * a + by_sum_b * b + by_energy * load(values, rows.features + at)
            store(gradients, rows.features + at, load(gradients, rows.features + at) + by_luma)
        by_norm = splat(0.0)
        for at in range(rows.features + lane, rows.features + 2 * part + SIZED_FEATURES * BLOCK, BLOCK):
            by_norm = by_norm + load(gradients, at) * load(values, at)
        by_norm = by_norm * splat(1 / rank)
        for at in range(lane, part, BLOCK):
            a, b = load(values, rows.projections + part + at), load(values, rows.projections + 2 * part + at)
            luma, own = load(values, rows.features + at), load(values, rows.gates + at)
            by_length = (load(gradients, rows.features + part + at) - by_norm) * gain * splat(0.5)
            by_a = own * load(gradients, rows.mixed + at) + by_sum_a * luma + _signed(a, by_length)
            by_b = own * load(gradients, rows.mixed + part + at) + by_sum_b * luma + _signed(b, by_length)
            by_luma = (load(gradients, rows.features + at) - _signed(luma, by_norm)) * gain
            store(gradients, rows.projections + at, by_luma)
            store(gradients, rows.projections + part + at, by_a + _signed(a - b, by_length))
            store(gradients, rows.projections + 2 * part + at, by_b - _signed(a - b, by_length))


@band_kernel
def _back_filter(
    tile: int,
    worker: int,
    scratch: np.ndarray,
    sites: Sites,
    matrices: Matrices,
    results: np.ndarray,
    offset: int,
) -> None:
    """Add the filter's gradient to the tile's `results` from `offset` on, and to the chroma that it read."""
    frame = base = own_scratch(scratch, worker)
    rows, (rank, size), width = sites.rows, matrices.project.shape, len(matrices.hidden)
    features, blocks, step = width + CHROMA_FEATURES, sites.span.blocks, sites.step
    for block in range(blocks):
        origin, values = (
            advance(base, sites.span.first + block * BLOCK),
            advance(base, FRAME + sites.start + block * step),
        )
        by = advance(values, rows.end)
        read_gradient_frame(advance(origin, sites.folds), RUN, frame)
        for plane in range(2):
            output, taps = advance(by, rows.outputs + plane * size * BLOCK), sites.writes[plane]
            fold_patches(origin, taps, RUN, frame, output, 0.0)
            pad_rows(output, len(taps.offsets), size)
            multiply(
                pointer(matrices.restore),
                rank,
                size,
                True,
                output,
                advance(by, rows.mixed + plane * rank * BLOCK),
                FLOATS,
            )
        _back_gates(values, by, rows, rank)
        hidden = advance(by, rows.hidden)
        multiply(pointer(matrices.gates), width, width, True, advance(by, rows.gates), hidden, FLOATS)
        through_rectifier(hidden, advance(values, rows.hidden), width)
        multiply(pointer(matrices.hidden), features, width, True, hidden, advance(by, rows.features), FLOATS)
        _back_features(values, by, rows, rank)
        for plane in range(1, 3):
            projections, window = (
                advance(by, rows.projections + plane * rank * BLOCK),
                advance(by, rows.windows),
            )
            multiply(pointer(matrices.project), size, rank, True, projections, window, FLOATS)
            unfold_add(window, sites.reads[plane], RUN, frame, origin)

    values, result = advance(base, FRAME + sites.start), advance(pointer(results[tile]), offset)
    by = advance(values, rows.end)
    for plane in range(3):
        projections = advance(by, rows.projections + plane * rank * BLOCK)
        correlate(
            projections,
            rank,
            advance(values, rows.windows + plane * size * BLOCK),
            size,
            blocks,
            step,
            result,
        )
    result = advance(result, matrices.project.size)
    correlate(advance(by, rows.hidden), width, advance(values, rows.features), features, blocks, step, result)
    result = advance(result, matrices.hidden.size)
    correlate(advance(by, rows.gates), width, advance(values, rows.hidden), width, blocks, step, result)
    result = advance(result, matrices.gates.size)
    for plane in range(2):
        output = advance(by, rows.outputs + plane * size * BLOCK)
        correlate(
            output, size, advance(values, rows.mixed + plane * rank * BLOCK), rank, blocks, step, result
        )
