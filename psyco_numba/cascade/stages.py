"""A cascade's forward pass on luma, which upscaling runs in integers and training in float32."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from psyco_numba.cascade.conditions import FEATURES, LARGEST, STRENGTH, condition_steps
from psyco_numba.cascade.design import STATE_SCALE, Design
from psyco_numba.cascade.quiet import find_busy
from psyco_numba.cascade.stage import ByteLayers, Carry, Layers, Memory, Wiring, stage_step
from psyco_numba.engine.canvas import RUN, Canvas, Span
from psyco_numba.engine.halving import PHASES, cell_means
from psyco_numba.engine.mixing import copy, interpolate
from psyco_numba.fold.symmetry import choose_folds, dct_tests
from psyco_numba.fold.windows import window
from psyco_numba.imaging.resample import phase_taps
from psyco_numba.runtime.driver import Step

LEVELS, FOLDS = 0, 1
"""Planes of the canvas of cells: each cell's mean, which is the input unless the scale is 1, and its fold."""

_RUNS = LARGEST
_TEST_WINDOW = window(1, 3, centre=False)
_TESTS = dct_tests(_TEST_WINDOW, sigma=0.5)  # folding by the middle of a patch beats folding by all of it


class Layout(NamedTuple):
    """The first of the other planes on the canvas of cells."""

    input: int
    conditions: int
    """A cascade that skips quiet pixels has just two: its list of runs, and the strengths."""
    states: int
    """Two copies of the state follow each other, and stages alternate between them."""
    end: int

    @classmethod
    def of(cls, design: Design) -> Layout:
        conditions = FOLDS + 1 + PHASES * (design.cell > 1)
        states = conditions + (FEATURES + design.conditions if design.restores else 2 * bool(design.quiet))
        end = states + state_planes(design) * min(len(design.widths) - 1, 2)
        return cls(FOLDS + 1 if design.cell > 1 else LEVELS, conditions, states, end)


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
    design: Design,
    index: int,
    canvas: Canvas,
    span: Span,
    planes: tuple[int, int],
    memory: Memory,
    skipping: bool = False,
) -> Wiring:
    """The wiring of stage `index` between `planes`."""
    stage = design.stages[index]
    reads, writes = stage.reads.taps(canvas, planes[0]), stage.writes.taps(canvas, planes[1])
    first = Layout.of(design).conditions
    folds, levels, conditions = (canvas.at(plane) for plane in (FOLDS, LEVELS, first))
    strengths = canvas.at(first + STRENGTH) if skipping or design.scale == 1 else 0
    # Training's blocks are rows of a tile, and so take their quiet pixels along.
    runs, sizes = canvas.at(first + _RUNS) if skipping and span.jump == RUN else 0, np.array(stage.sizes)
    return Wiring(
        span, folds, levels, conditions, strengths, runs, canvas.plane_size, reads, writes, sizes, memory
    )


def fold_step(canvas: Canvas, span: Span) -> Step:
    """Fill `FOLDS` from `LEVELS`."""
    return choose_folds(canvas, span, _TEST_WINDOW.taps(canvas, LEVELS).offsets, _TESTS, LEVELS, FOLDS)


def forward_steps(
    design: Design,
    layers: Sequence[Layers | ByteLayers],
    canvas: Canvas,
    output: int,
    span: Callable[[int], Span],
    memories: Sequence[Memory],
    reach: int = 0,
    skipping: bool = False,
) -> list[Step]:
    """The steps from the input to the phase planes at `output`, and `reach` cells beyond the tile.

    `canvas` is that of the cells, and `span` covers a margin of it with blocks.
    """
    size, last = state_planes(design), len(design.widths) - 1
    layout, margins = Layout.of(design), design.margins(reach)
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
    if skipping:
        strengths, runs = layout.conditions + STRENGTH, layout.conditions + _RUNS
        steps.append(
            find_busy(canvas, canvas.span(min(margins[0], canvas.halo - 2)), design.quiet, strengths, runs)
        )
    if size > PHASES:  # features start as the estimate does, so one level serves them all
        estimate = [layout.states + plane % PHASES for plane in range(PHASES, size)]
        steps.append(copy(canvas, estimate, layout.states + PHASES))
    for index, margin in enumerate(margins):
        source, target = planes = route(design, index, layout.states, output)
        wiring = wire(design, index, canvas, span(margin), planes, memories[index], skipping)
        if index == last and design.zoom != STATE_SCALE:
            steps.append(interpolate(canvas, source, target, output_taps(design), reach, STATE_SCALE))
        elif index:
            count = size if index < last else PHASES
            carry = Carry(canvas.at(source), canvas.at(target), count, canvas.area, canvas.stride + 1)
            wiring = wiring._replace(carry=carry)
        steps.append(stage_step(canvas, wiring, layers[index]))
    return steps
