"""A cascade's forward pass on luma, which upscaling runs in int16 and training in float32."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from psyco_numba.cascade.conditions import FEATURES, LARGEST, STRENGTH, condition_steps
from psyco_numba.cascade.design import STATE_SCALE, Design
from psyco_numba.engine.canvas import Canvas, Span
from psyco_numba.engine.halving import PHASES, cell_means
from psyco_numba.engine.mixing import copy, interpolate
from psyco_numba.fold.blocks import (
    FRAME,
    GAIN,
    LEAST,
    UNFOLD,
    append_features,
    fold_patches,
    position,
    read_frame,
    unfold_product,
)
from psyco_numba.fold.symmetry import choose_folds, dct_tests
from psyco_numba.fold.windows import Taps, window
from psyco_numba.imaging.resample import phase_taps
from psyco_numba.runtime.driver import Step, bind
from psyco_numba.runtime.jit import band_kernel, routine
from psyco_numba.runtime.products import BLOCK, RECTIFIED, RECTIFIED_PAIRS, multiply, own_scratch
from psyco_numba.runtime.vectors import LANES, Pointer, advance, load, pointer, store

LEVELS, FOLDS = 0, 1
"""Planes of the canvas of cells: each cell's mean, which is the input unless the scale is 1, and its fold."""

_TEST_WINDOW = window(1, 3, centre=False)
_TESTS = dct_tests(_TEST_WINDOW, sigma=0.5)  # folding by the middle of a patch beats folding by all of it


class Layout(NamedTuple):
    """The first of the other planes on the canvas of cells."""

    input: int
    conditions: int
    states: int
    """Two copies of the state follow each other, and stages alternate between them."""
    end: int

    @classmethod
    def of(cls, design: Design) -> "Layout":
        conditions = FOLDS + 1 + PHASES * (design.cell > 1)
        states = conditions + design.restores * (FEATURES + design.conditions)
        end = states + state_planes(design) * min(len(design.widths) - 1, 2)
        return cls(FOLDS + 1 if design.cell > 1 else LEVELS, conditions, states, end)


class Layers(NamedTuple):
    """A stage's matrices end to end, in float32, or in pairs whose result counts in `unit`s."""

    weights: np.ndarray
    unit: float = 0.0


class Memory(NamedTuple):
    """Block `b` keeps its layers' values from `start + b * step` on, after the frame."""

    start: int = 0
    step: int = 0


class Wiring(NamedTuple):
    """Where a stage works."""

    span: Span
    folds: int
    levels: int
    conditions: int
    plane_size: int
    reads: Taps
    writes: Taps
    sizes: np.ndarray
    memory: Memory


def state_planes(design: Design) -> int:
    """The planes in one copy of the state."""
    return len(design.state.sides) * STATE_SCALE**2


def output_taps(design: Design) -> np.ndarray:
    """The filter from the state's grid to the output's, which at x2 is a copy."""
    return phase_taps(design.zoom, 1, 0, STATE_SCALE)


def route(design: Design, index: int, states: int, output: int) -> tuple[int, int]:
    """The first planes that a stage reads and writes, given those of the two states and of the output."""
    last, size = len(design.widths) - 1, state_planes(design)
    source = states + (index - 1) % 2 * size if index else Layout.of(design).input
    return source, states + index % 2 * size if index < last else output


def wire(
    design: Design, index: int, canvas: Canvas, span: Span, planes: tuple[int, int], memory: Memory
) -> Wiring:
    """The wiring of stage `index` between `planes`."""
    stage = design.stages[index]
    reads, writes = stage.reads.taps(canvas, planes[0]), stage.writes.taps(canvas, planes[1])
    places = (canvas.at(plane) for plane in (FOLDS, LEVELS, Layout.of(design).conditions))
    return Wiring(span, *places, canvas.plane_size, reads, writes, np.array(stage.sizes), memory)  # type: ignore[call-arg]


def fold_step(canvas: Canvas, span: Span) -> Step:
    """Fill `FOLDS` from `LEVELS`."""
    return choose_folds(canvas, span, _TEST_WINDOW.taps(canvas, LEVELS).offsets, _TESTS, LEVELS, FOLDS)


def forward_steps(
    design: Design,
    layers: Sequence[Layers],
    canvas: Canvas,
    output: int,
    span: Callable[[int], Span],
    memories: Sequence[Memory],
    reach: int = 0,
) -> list[Step]:
    """The steps from the input to the phase planes at `output`, and `reach` cells beyond the tile.

    `canvas` is that of the cells, and `span` covers a margin of it with blocks.
    """
    size, last, layout, margins = (
        state_planes(design),
        len(design.widths) - 1,
        Layout.of(design),
        design.margins(reach),
    )
    if design.cell == 1:
        steps = [
            interpolate(
                canvas, LEVELS, layout.states, phase_taps(STATE_SCALE), min(margins[0], canvas.halo - 2)
            )
        ]
    else:
        phases = range(layout.input, layout.input + PHASES)
        steps = [cell_means(canvas, layout.input, LEVELS), copy(canvas, phases, layout.states)]
    steps.append(fold_step(canvas, span(margins[0])))
    if design.restores:
        offsets = design.stages[0].reads.taps(canvas, layout.input).offsets
        steps += condition_steps(
            canvas, span(margins[0]), offsets, LEVELS, FOLDS, layout.conditions, design.scale == 1
        )
    if size > PHASES:  # features start as the estimate does, so one level serves them all
        estimate = [layout.states + plane % PHASES for plane in range(PHASES, size)]
        steps.append(copy(canvas, estimate, layout.states + PHASES))
    for index, margin in enumerate(margins):
        source, target = planes = route(design, index, layout.states, output)
        if index == last and design.zoom != STATE_SCALE:
            steps.append(interpolate(canvas, source, target, output_taps(design), reach, STATE_SCALE))
        elif index:
            steps.append(copy(canvas, range(source, source + (size if index < last else PHASES)), target))
        wiring = wire(design, index, canvas, span(margin), planes, memories[index])
        steps.append(bind(_run_stage, canvas.scratch, wiring, layers[index]))
    return steps


@routine
def attenuate(strengths: Pointer, jump: int, gains: Pointer) -> None:
    """Multiply a frame's row of `gains` by the block's place in the plane of `strengths`."""
    for lane in range(0, BLOCK, LANES):
        store(gains, lane, load(gains, lane) * load(strengths, position(lane, jump)))


@band_kernel
def _run_stage(band: int, worker: int, scratch: np.ndarray, wiring: Wiring, layers: Layers) -> None:
    frame = base = own_scratch(scratch, worker)
    sizes, jump, step, unit = wiring.sizes, wiring.span.jump, wiring.plane_size, layers.unit
    paired, depth, pixels = unit > 0, len(sizes) - 1, len(wiring.reads.offsets)
    for block in range(wiring.span.blocks):
        origin = advance(base, wiring.span.first + 2 * block * jump)
        values = advance(base, FRAME + wiring.memory.start + block * wiring.memory.step)
        matrix, conditions = pointer(layers.weights), advance(origin, wiring.conditions)
        read_frame(advance(origin, wiring.folds), advance(origin, wiring.levels), jump, frame)
        if sizes[0] > pixels:
            for lane in range(0, BLOCK, LANES):
                store(frame, LEAST + lane, load(conditions, LARGEST * step + position(lane, jump)))
        fold_patches(origin, wiring.reads, jump, frame, values, unit)
        if sizes[0] > pixels:
            rest = advance(values, (pixels // 2 if paired else pixels) * BLOCK)
            append_features(
                advance(conditions, FEATURES * step), step, sizes[0] - pixels, jump, frame, rest, unit
            )
            attenuate(advance(conditions, STRENGTH * step), jump, advance(frame, UNFOLD + GAIN))
        for layer in range(depth):
            rows = sizes[layer] // 2 if paired else sizes[layer]
            result = advance(values, rows * BLOCK)
            if layer < depth - 1:
                multiply(
                    matrix,
                    sizes[layer + 1],
                    rows,
                    False,
                    values,
                    result,
                    RECTIFIED_PAIRS if paired else RECTIFIED,
                )
            else:
                unfold_product(matrix, rows, values, result, wiring.writes, jump, frame, origin)
            values, matrix = result, advance(matrix, rows * sizes[layer + 1])
