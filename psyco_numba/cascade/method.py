"""A trained cascade, as a local method."""

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from psyco_numba.cascade import bounds, chroma, colour_bounds
from psyco_numba.cascade.design import Design
from psyco_numba.cascade.filters import Rows
from psyco_numba.cascade.stage import ByteLayers, Layers, Memory
from psyco_numba.cascade.stages import Layout, forward_steps
from psyco_numba.engine.canvas import Canvas
from psyco_numba.engine.chroma import interpolate_chroma
from psyco_numba.engine.halving import PHASES, join, split
from psyco_numba.engine.method import LocalMethod, Planes
from psyco_numba.errors import InputError
from psyco_numba.fold.blocks import FRAME
from psyco_numba.imaging.damage import Damage
from psyco_numba.runtime.byte_vectors import BYTE_PRODUCTS, NARROW_SUMS
from psyco_numba.runtime.driver import Step
from psyco_numba.runtime.integers import round_up
from psyco_numba.runtime.products import BLOCK

_JPEG_BLOCK = 8
_WIDEST_NARROW = 80  # units; no wider layer is known to keep its sums of bytes within int16


class _Variant(NamedTuple):
    bounded: bool
    """Whether the result is held to the input's range and light."""
    skipping: bool = False
    in_bytes: bool = False


class Cascade(LocalMethod):
    """The local method that a cascade's arrays describe."""

    def __init__(self, arrays: Mapping[str, np.ndarray], scale: int, variant: _Variant | None = None) -> None:
        self._design = design = Design.of(arrays, scale)
        byte_shapes = {name: shape for stage in design.stages for name, shape in stage.byte_shapes.items()}
        self._calibrated = any(name.endswith("_0_bytes") for name in arrays)
        for name, shape in (design.shapes | (byte_shapes if self._calibrated else {})).items():
            if arrays[name].shape != shape:
                raise InputError(f"array {name!r} has shape {arrays[name].shape}, not {shape}")
            if name.endswith("_peaks") and arrays[name].min() <= 0:
                raise InputError(f"array {name!r} holds a peak that is not above zero")
        self._arrays, self._filters = arrays, design.coarse + design.fine
        self.scale, self.restores = scale, design.restores
        self._variant = variant or _Variant(bounded=design.restores and scale > 1)
        self._variants = {self._variant: self}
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
            design.halo(chroma.guide_reach(design) + bounds.REACH * self._variant.bounded),
            chroma.halo(design),
        )
        self.halo = round_up(cells * design.cell + grain - 1, grain)
        if design.cell == 1:
            self.planes, self.coarser, self.period = self._phases, coarser, grain
        else:
            self.planes, self.coarser, self.period = 1, (self._phases + 5 * PHASES, *coarser), _JPEG_BLOCK

    def suited_to(self, damage: Damage | None, eight_bit: bool) -> Cascade:
        bounded = self._variant.bounded and not (damage and damage.lossy)
        fits = not NARROW_SUMS or max(self._design.widths) <= _WIDEST_NARROW
        in_bytes = eight_bit and self._calibrated and BYTE_PRODUCTS and fits
        variant = _Variant(bounded, eight_bit and self._design.quiet > 0, in_bytes)
        if variant not in self._variants:
            self._variants[variant] = Cascade(self._arrays, self.scale, variant)
        return self._variants[variant]

    @cached_property
    def _layers(self) -> list[Layers | ByteLayers]:
        layers: list[Layers | ByteLayers] = []
        for stage in self._design.stages:
            matrices = [self._arrays[name] for name, _ in stage.matrices()]
            if self._variant.in_bytes:
                peaks, *rounded = (self._arrays[name] for name in stage.byte_shapes)
                layers.append(ByteLayers.of(matrices, peaks, rounded))
            else:
                layers.append(Layers.in_pairs(matrices))
        return layers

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
            *(
                colour_bounds.hold_chroma(canvas, *ends)
                for ends in zip(planes.chroma, planes.chroma_targets, strict=True)
            ),
        ]

    def _cell_steps(self, canvas: Canvas, planes: Planes) -> list[Step]:
        design, memories = self._design, [Memory()] * len(self._layers)
        reach = chroma.guide_reach(design) if planes.chroma else 0
        wider = reach + bounds.REACH * self._variant.bounded
        steps = forward_steps(
            design, self._layers, canvas, planes.target, canvas.span, memories, wider, self._variant.skipping
        )
        if self._variant.bounded:  # in the planes of the conditions, which are done with
            steps += bounds.bounding_steps(
                canvas, planes.target, self.scale**2, Layout.of(design).conditions, reach
            )
        if planes.chroma and design.restores:
            colour = chroma.ChromaPass(
                design, canvas, planes.chroma, planes.target, planes.chroma_targets, self._chroma_planes
            )
            steps += colour.steps(self._arrays, {})
            if self._variant.bounded:
                steps.append(colour_bounds.hold_channels(canvas, planes, self.scale**2))
            return steps
        return steps + interpolate_chroma(canvas, planes, self.scale)
