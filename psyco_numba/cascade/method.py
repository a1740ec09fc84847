"""A trained cascade, with its weights turned into int16 so that no input can overflow a sum."""

from collections.abc import Mapping, Sequence

import numpy as np

from psyco_numba.cascade import bounds, chroma
from psyco_numba.cascade.design import Design
from psyco_numba.cascade.filters import Rows
from psyco_numba.cascade.stages import Layers, Layout, Memory, forward_steps
from psyco_numba.engine.canvas import Canvas
from psyco_numba.engine.chroma import interpolate_chroma
from psyco_numba.engine.halving import PHASES, join, split
from psyco_numba.engine.method import LocalMethod, Planes
from psyco_numba.errors import InputError
from psyco_numba.fold.blocks import FRAME
from psyco_numba.imaging.damage import Damage
from psyco_numba.runtime.driver import Step
from psyco_numba.runtime.integers import round_up
from psyco_numba.runtime.products import BLOCK, HIGH, quantise


def quantise_layers(matrices: Sequence[np.ndarray]) -> Layers:
    """A stage in pairs. Rectifiers commute with positive scales, so each hidden unit has its own."""
    parts, units = [], np.ones(matrices[0].shape[1])
    for layer, matrix in enumerate(matrices):
        pairs, steps = quantise(matrix * units, rectified=layer > 0, alike=layer == len(matrices) - 1)
        parts.append(pairs.ravel())
        units = steps * HIGH
    return Layers(np.concatenate(parts), float(steps[0]))


_JPEG_BLOCK = 8


class Cascade(LocalMethod):
    """The local method that a cascade's arrays describe."""

    def __init__(self, arrays: Mapping[str, np.ndarray], scale: int, bounded: bool = True) -> None:
        self._design = design = Design.of(arrays, scale)
        for name, shape in design.shapes.items():
            if arrays[name].shape != shape:
                raise InputError(f"array {name!r} has shape {arrays[name].shape}, not {shape}")
        self._arrays, self._filters = arrays, design.coarse + design.fine
        self._layers = [
            quantise_layers([arrays[name] for name, _ in stage.matrices()]) for stage in design.stages
        ]
        self.scale, self.restores = scale, design.restores
        self._bounded = bounded and design.restores and scale > 1
        self._for_codecs = Cascade(arrays, scale, bounded=False) if self._bounded else self
        rows = [BLOCK * sum(stage.sizes) for stage in design.stages] + [
            Rows.of(each).end for each in self._filters
        ]
        self.work = FRAME + max(rows)

        # On the canvas of cells: luma's planes, chroma's, and at scale 1 the phases that come and go.
        self._chroma_planes = Layout.of(design).end
        self._phases = self._chroma_planes + chroma.own_planes(design) * design.restores
        coarser = (chroma.COARSE_PLANES,) * bool(design.coarse)
        grain = design.cell * 2 ** len(coarser)
        cells = max(
            design.halo(chroma.guide_reach(design) + bounds.REACH * self._bounded), chroma.halo(design)
        )
        self.halo = round_up(cells * design.cell + grain - 1, grain)
        if design.cell == 1:
            self.planes, self.coarser, self.period = self._phases, coarser, grain
        else:
            self.planes, self.coarser, self.period = 1, (self._phases + 5 * PHASES, *coarser), _JPEG_BLOCK

    def suited_to(self, damage: Damage | None) -> "Cascade":
        return self._for_codecs if damage and damage.lossy else self

    def steps(self, canvas: Canvas, planes: Planes) -> list[Step]:
        if self._design.cell == 1:
            return self._cell_steps(canvas, planes)
        count = len(planes.chroma)
        sources, targets = (chroma.pair(self._phases + first * PHASES, PHASES)[:count] for first in (1, 3))
        inward = zip((0, *planes.chroma), (Layout.of(self._design).input, *sources), strict=True)
        outward = zip((self._phases, *targets), (planes.target, *planes.chroma_targets), strict=True)
        return [
            *(split(canvas, whole, phases) for whole, phases in inward),
            *self._cell_steps(canvas.half, Planes(self._phases, sources, targets)),
            *(join(canvas, phases, whole) for phases, whole in outward),
        ]

    def _cell_steps(self, canvas: Canvas, planes: Planes) -> list[Step]:
        design, memories = self._design, [Memory()] * len(self._layers)
        reach = chroma.guide_reach(design) if planes.chroma else 0
        wider = reach + bounds.REACH * self._bounded
        steps = forward_steps(design, self._layers, canvas, planes.target, canvas.span, memories, wider)
        if self._bounded:  # in the planes of the conditions, which are done with
            steps += bounds.bounding_steps(
                canvas, planes.target, self.scale**2, Layout.of(design).conditions, reach
            )
        if planes.chroma and design.restores:
            colour = chroma.ChromaPass(
                design, canvas, planes.chroma, planes.target, planes.chroma_targets, self._chroma_planes
            )
            return steps + colour.steps(self._arrays, {})
        return steps + interpolate_chroma(canvas, planes, self.scale)
