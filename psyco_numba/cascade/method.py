"""A trained cascade, with its weights turned into int16 so that no input can overflow a sum."""

from collections.abc import Mapping, Sequence

import numpy as np

from psyco_numba.cascade.design import Design
from psyco_numba.cascade.stages import STATES, Layers, forward_steps, state_planes
from psyco_numba.errors import InputError
from psyco_numba.imaging.canvas import Canvas
from psyco_numba.imaging.fold import FRAME
from psyco_numba.runtime.driver import Step
from psyco_numba.runtime.products import BLOCK, PEAK, as_pairs

_SUM_ROOM = 65536 - 512  # weights whose sizes add up to this, after rounding, keep int16 inputs inside int32


def quantise_layers(matrices: Sequence[np.ndarray]) -> Layers:
    """Scale each hidden unit to fill int32 in the worst case. Rectifiers commute with positive scales."""
    parts, units = [], np.ones(matrices[0].shape[1])
    for layer, matrix in enumerate(matrices):
        weights = matrix * units
        positive, negative = weights.clip(min=0).sum(axis=1), -weights.clip(max=0).sum(axis=1)
        reach = (
            np.maximum(positive, negative) if layer else positive + negative
        )  # rectified inputs have one sign
        step = np.maximum(reach / _SUM_ROOM, np.abs(weights).max(axis=1) / PEAK) + 1e-30
        if layer == len(matrices) - 1:
            step[:] = step.max()
        parts.append(as_pairs(weights / step[:, None]).ravel())
        units = step * 65536  # the next layer sees the top 16 bits
    return Layers(np.concatenate(parts), float(step[0]))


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
