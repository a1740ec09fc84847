"""A cascade's pass over chroma, on the canvas of cells.

Coarse filters clean the cells' own chroma, on 2x2 cells at a time and steered by the input's luma, so they
do not widen the halo that luma needs. Their result is interpolated to the output's grid, where fine filters
line it up with the restored luma.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from psyco_numba.cascade.design import Design, Filter
from psyco_numba.cascade.filters import Matrices, Rows, Sites, run_filter
from psyco_numba.cascade.stage import Memory
from psyco_numba.cascade.stages import FOLDS, LEVELS, fold_step
from psyco_numba.engine.canvas import Canvas
from psyco_numba.engine.halving import PHASES, cell_means, join, split
from psyco_numba.engine.mixing import combine, copy, interpolate
from psyco_numba.imaging.resample import phase_taps
from psyco_numba.runtime.driver import Step, bind

Pair = tuple[int, ...]
"""The first plane of something, for each chroma channel."""


def pair(first: int, planes: int) -> Pair:
    """Two things of `planes` planes each, from plane `first` on."""
    return first, first + planes


class Chain(NamedTuple):
    """Filters that follow each other on one canvas. They alternate between `result` and `spare`."""

    filters: Sequence[Filter]
    canvas: Canvas
    guide: int
    levels: Pair
    result: Pair
    spare: Pair
    reach: int
    """How far beyond the tile the result is needed."""

    def state(self, index: int) -> Pair:
        """What filter `index` reads."""
        return self.spare if (len(self.filters) - index) % 2 else self.result

    def sites(self, index: int, memory: Memory) -> Sites:
        stage, canvas = self.filters[index], self.canvas
        guide, *planes = (
            stage.window.taps(canvas, at) for at in (self.guide, *self.state(index), *self.state(index + 1))
        )
        span = canvas.span(self.reach + 2 * (len(self.filters) - index) - 1)
        levels = canvas.at(LEVELS), canvas.at(self.levels[0]), canvas.at(self.levels[1])
        reads, writes = (guide, planes[0], planes[1]), (planes[2], planes[3])
        return Sites(span, canvas.told, canvas.at(FOLDS), levels, reads, writes, Rows.of(stage), *memory)

    def carry(self, source: int, target: int) -> list[Step]:
        """Copy one state to another, by their indices."""
        phases = self.filters[0].window.scale ** 2
        moves = zip(self.state(source), self.state(target), strict=True)
        return [copy(self.canvas, range(first, first + phases), to) for first, to in moves]

    def steps(self, arrays: Mapping[str, np.ndarray], memories: Mapping[str, Memory]) -> list[Step]:
        steps = []
        for index, stage in enumerate(self.filters):
            sites = self.sites(index, memories.get(stage.name, Memory()))
            steps += [
                *self.carry(index, index + 1),
                bind(run_filter, self.canvas.scratch, sites, Matrices.of(stage, arrays)),
            ]
        return steps


_GUIDE = FOLDS + 1
_COARSE_LEVELS = pair(_GUIDE + PHASES, 1)
_COARSE_RESULT = pair(_COARSE_LEVELS[0] + 2, PHASES)
_COARSE_SPARE = pair(_COARSE_RESULT[0] + 2 * PHASES, PHASES)
COARSE_PLANES = _COARSE_SPARE[0] + 2 * PHASES
"""What the pass needs on the half of the canvas of cells."""


def own_planes(design: Design) -> int:
    """What the pass needs on the canvas of cells: means, cleaned means and a spare state, each twice."""
    return 2 * (2 + design.zoom**2)


def guide_reach(design: Design) -> int:
    """How many cells beyond a tile the restored luma is read."""
    return 2 * len(design.fine)


def halo(design: Design) -> int:
    """The cells of input that the pass reads beyond a tile."""
    return guide_reach(design) + 2 + 4 * len(design.coarse)


class ChromaPass:
    """From the chroma at `sources` to the phase planes at `targets`, in planes from `first` on.

    `LEVELS` and `FOLDS` must be filled, and the restored luma be at `guide`.
    """

    def __init__(
        self, design: Design, canvas: Canvas, sources: Pair, guide: int, targets: Pair, first: int
    ) -> None:
        self.design, self.canvas, self._sources = design, canvas, sources
        self._means = sources if design.cell == 1 else pair(first, 1)
        self.cleaned = pair(first + 2, 1) if design.coarse else self._means
        self.fine = Chain(
            design.fine, canvas, guide, self._means, targets, pair(first + 4, design.zoom**2), 0
        )
        if design.coarse:
            reach = guide_reach(design) // 2 + 1
            self.coarse = Chain(
                design.coarse, canvas.half, _GUIDE, _COARSE_LEVELS, _COARSE_RESULT, _COARSE_SPARE, reach
            )

    def steps(self, arrays: Mapping[str, np.ndarray], memories: Mapping[str, Memory]) -> list[Step]:
        """A filter that `memories` does not name keeps nothing from block to block."""
        design, canvas, steps = self.design, self.canvas, []
        if design.cell > 1:
            steps += [cell_means(canvas, *planes) for planes in zip(self._sources, self._means, strict=True)]
        if design.coarse:
            coarse, half = self.coarse, canvas.half
            planes = zip(
                (LEVELS, *self._means), (_GUIDE, *coarse.state(0)), (LEVELS, *coarse.levels), strict=True
            )
            for whole, phases, means in planes:
                steps += [split(canvas, whole, phases), cell_means(half, phases, means)]
            steps += [fold_step(half, coarse.sites(0, Memory()).span), *coarse.steps(arrays, memories)]
            steps += [join(canvas, *planes) for planes in zip(coarse.result, self.cleaned, strict=True)]
        taps, reach = phase_taps(design.zoom), guide_reach(design)
        for channel, (start, spare) in enumerate(zip(self.fine.state(0), self.fine.state(1), strict=True)):
            steps.append(interpolate(canvas, self.cleaned[channel], start, taps, reach))
            if design.cell > 1:  # the input has detail that its means lack
                steps.append(interpolate(canvas, self._means[channel], spare, taps, reach))
                steps.append(
                    combine(canvas, start, [(self._sources[channel], 1), (start, 1), (spare, -1)], PHASES)
                )
        return steps + self.fine.steps(arrays, memories)
