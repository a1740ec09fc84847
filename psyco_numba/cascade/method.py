"""A trained cascade, with its weights turned into int16 so that no input can overflow a sum."""

from collections.abc import Mapping, Sequence

import numpy as np

from psyco_numba.cascade.design import Design
from psyco_numba.cascade.stages import STATES, Layers, forward_steps, state_planes
from psyco_numba.engine.canvas import Canvas
from psyco_numba.errors import InputError
from psyco_numba.fold.blocks import FRAME
from psyco_numba.runtime.driver import Step
from psyco_numba.runtime.products import BLOCK, HIGH, quantise


def quantise_layers(matrices: Sequence[np.ndarray]) -> Layers:
    """A stage in pairs. Rectifiers commute with positive scales, so each hidden unit has its own."""
    parts, units = [], np.ones(matrices[0].shape[1])
    for layer, matrix in enumerate(matrices):
        pairs, steps = quantise(matrix * units, rectified=layer > 0, alike=layer == len(matrices) - 1)
        parts.append(pairs.ravel())
        units = steps * HIGH
    return Layers(np.concatenate(parts), float(steps[0]))


class Cascade:
    """The local method that a cascade's arrays describe."""

    def __init__(self, arrays: Mapping[str, np.ndarray], scale: int) -> None:
        self._design = design = Design.of(arrays, scale)
        for name, shape in design.shapes.items():
            if arrays[name].shape != shape:
                raise InputError(f"array {name!r} has shape {arrays[name].shape}, not {shape}")
        self._layers = [
            quantise_layers([arrays[name] for name, _ in stage.matrices()]) for stage in design.stages
        ]
        self.scale, self.halo = scale, design.halo
        self.planes = STATES + state_planes(design) * min(len(design.widths) - 1, 2)
        self.work = FRAME + BLOCK * max(sum(stage.sizes) for stage in design.stages)

    def steps(self, canvas: Canvas, target: int) -> list[Step]:
        return forward_steps(
            self._design, self._layers, canvas, target, canvas.span, [(0, 0)] * len(self._layers)
        )
