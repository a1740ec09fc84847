"""A cascade's forward pass on a canvas, which upscaling runs in int16 and training in float32."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from psyco_numba.cascade.design import STATE_SCALE, Design
from psyco_numba.engine.canvas import Canvas, Span
from psyco_numba.engine.mixing import copy, interpolate
from psyco_numba.fold.blocks import FRAME, fold_patches, read_frame, unfold_add
from psyco_numba.fold.symmetry import choose_folds, dct_tests
from psyco_numba.fold.windows import Taps, window
from psyco_numba.imaging.resample import phase_taps
from psyco_numba.runtime.driver import Step, bind
from psyco_numba.runtime.jit import band_kernel
from psyco_numba.runtime.products import BLOCK, FLOATS, RECTIFIED, RECTIFIED_PAIRS, multiply, own_scratch
from psyco_numba.runtime.vectors import advance, pointer

INPUT, FOLDS, STATES = 0, 1, 2
"""Planes of the canvas. Two copies of the state follow each other, and stages alternate between them."""

_TEST_WINDOW = window(1, 3, centre=False)
_TESTS = dct_tests(_TEST_WINDOW, sigma=0.5)  # folding by the middle of a patch beats folding by all of it


class Layers(NamedTuple):
    """A stage's matrices end to end, in float32, or in pairs whose result counts in `unit`s."""

    weights: np.ndarray
    unit: float = 0.0


class Wiring(NamedTuple):
    """Where a stage works. Its block `b` keeps its layers' values from `memory[0] + b * memory[1]` on."""

    span: Span
    folds: int
    centres: int
    reads: Taps
    writes: Taps
    sizes: np.ndarray
    memory: tuple[int, int]


def state_planes(design: Design) -> int:
    """The planes in one copy of the state."""
    return len(design.state.sides) * STATE_SCALE**2


def output_taps(design: Design) -> np.ndarray:
    """The filter from the state's grid to the output's, which at x2 is a copy."""
    return phase_taps(design.scale, 1, 0, STATE_SCALE)


def route(design: Design, index: int, states: int, output: int) -> tuple[int, int]:
    """The first planes that a stage reads and writes, given those of the two states and of the output."""
    last, size = len(design.widths) - 1, state_planes(design)
    source = states + (index - 1) % 2 * size if index else INPUT
    return source, states + index % 2 * size if index < last else output


def wire(
    design: Design, index: int, canvas: Canvas, span: Span, planes: tuple[int, int], memory: tuple[int, int]
) -> Wiring:
    """The wiring of stage `index` between `planes`."""
    stage = design.stages[index]
    reads, writes = stage.reads.taps(canvas, planes[0]), stage.writes.taps(canvas, planes[1])
    return Wiring(span, canvas.at(FOLDS), canvas.at(INPUT), reads, writes, np.array(stage.sizes), memory)


def forward_steps(
    design: Design,
    layers: Sequence[Layers],
    canvas: Canvas,
    output: int,
    span: Callable[[int], Span],
    memories: Sequence[tuple[int, int]],
) -> list[Step]:
    """The steps from the input plane to the phase planes at `output`. `span` covers a margin with blocks."""
    size, phases, last = state_planes(design), STATE_SCALE**2, len(design.widths) - 1
    offsets = _TEST_WINDOW.taps(canvas, INPUT).offsets
    steps = [
        choose_folds(canvas, span(design.margins[0]), offsets, _TESTS, INPUT, FOLDS),
        interpolate(canvas, INPUT, STATES, phase_taps(STATE_SCALE), canvas.halo - 2),
    ]
    if size > phases:  # features start as the estimate does, so one level serves them all
        steps.append(
            copy(canvas, [STATES + plane % phases for plane in range(phases, size)], STATES + phases)
        )
    for index, margin in enumerate(design.margins):
        source, target = planes = route(design, index, STATES, output)
        if index == last and design.scale != STATE_SCALE:
            steps.append(interpolate(canvas, source, target, output_taps(design), 0, STATE_SCALE))
        elif index:
            steps.append(copy(canvas, range(source, source + (size if index < last else phases)), target))
        wiring = wire(design, index, canvas, span(margin), planes, memories[index])
        steps.append(bind(_run_stage, canvas.scratch, wiring, layers[index]))
    return steps


@band_kernel
def _run_stage(band: int, worker: int, scratch: Any, wiring: Any, layers: Any) -> None:
    (first, blocks, jump), folds, centres, reads, writes, sizes, memory = wiring
    weights, unit = layers
    frame = base = own_scratch(scratch, worker)
    paired, depth = unit > 0, len(sizes) - 1
    for block in range(blocks):
        origin = advance(base, first + 2 * block * jump)
        values, matrix = advance(base, FRAME + memory[0] + block * memory[1]), pointer(weights)
        read_frame(advance(origin, folds), advance(origin, centres), jump, frame)
        fold_patches(origin, reads, jump, frame, values, unit)
        for layer in range(depth):
            rows = sizes[layer] // 2 if paired else sizes[layer]
            finish = FLOATS if layer == depth - 1 else RECTIFIED_PAIRS if paired else RECTIFIED
            result = advance(values, rows * BLOCK)
            multiply(matrix, sizes[layer + 1], rows, False, values, result, finish)
            values, matrix = result, advance(matrix, rows * sizes[layer + 1])
        unfold_add(values, writes, jump, frame, origin)
