"""A trained PSyCo model, in int16, and its pass over a canvas: the paper's Eq. 9."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from psyco_numba.anchored.coarse import COARSE, FOLDS, HALO, INPUT, coarse_steps, patch_window
from psyco_numba.anchored.lookup import (
    OUTPUT_GROUP,
    SCORE_ROWS,
    SHORTLIST,
    nearest,
    refine,
    regress,
    tabulate,
)
from psyco_numba.engine.canvas import RUN, Canvas, Span
from psyco_numba.engine.chroma import interpolate_chroma
from psyco_numba.engine.method import LocalMethod, Planes
from psyco_numba.engine.mixing import copy
from psyco_numba.errors import InputError
from psyco_numba.fold.blocks import FRAME, fold_patches, read_frame, unfold_add
from psyco_numba.fold.symmetry import AXES
from psyco_numba.fold.windows import Taps
from psyco_numba.runtime.driver import Step, bind
from psyco_numba.runtime.integers import round_up
from psyco_numba.runtime.jit import band_kernel
from psyco_numba.runtime.products import BLOCK, HIGH, PAIRS, multiply, own_scratch, quantise
from psyco_numba.runtime.vectors import advance, pointer, retype

_OVERLAP = 9  # patches that cover each pixel, and are averaged
_SCRATCH_ROWS = SCORE_ROWS + 8  # enough too for half a vector of the longest patches


class _Tables(NamedTuple):
    """A model's arrays as pairs of int16, laid out for `lookup`."""

    basis: np.ndarray
    cells: np.ndarray
    shortlists: np.ndarray
    members: np.ndarray
    """The number of each anchor on each shortlist. It is empty if the cells are the anchors."""
    regressors: np.ndarray
    outputs: int
    antipodal: int
    """1 if an anchor also stands for its negative."""
    unit: float
    """What one step of a regressor's sum is worth, in steps of its patch."""


def _check(arrays: Mapping[str, np.ndarray], size: int) -> None:
    atoms, rank = arrays["anchors"].shape
    shapes = {"symmetries": (len(AXES),), "basis": (rank, size), "regressors": (atoms, size, rank)}
    if "cells" in arrays:
        shapes |= {"cells": (len(arrays["cells"]), rank), "shortlists": (len(arrays["cells"]), SHORTLIST)}
    for name, shape in shapes.items():
        if arrays[name].shape != shape or 0 in shape:
            raise InputError(f"array {name!r} has shape {arrays[name].shape}, not {shape}")
    if rank % 4 or rank > size:
        raise InputError(f"its basis has {rank} rows, not a multiple of 4 up to {size}")
    if "cells" in arrays and not np.isin(arrays["shortlists"], np.arange(atoms)).all():
        raise InputError("its shortlists name anchors that it does not have")


class Anchored(LocalMethod):
    """The local method that a model's arrays describe. Without `cells`, the search is exhaustive."""

    halo = HALO

    def __init__(self, arrays: Mapping[str, np.ndarray], scale: int) -> None:
        size = patch_window(scale).size
        _check(arrays, size)
        self._axes = [axis for axis, folded in zip(AXES, arrays["symmetries"], strict=True) if folded]
        basis, steps = quantise(np.pad(arrays["basis"].astype(np.float32), ((0, 0), (0, size % 2))))
        units, outputs = steps * HIGH, round_up(size, OUTPUT_GROUP)
        cells = arrays.get("cells", arrays["anchors"])
        cells = np.pad(cells, ((0, -len(cells) % 4), (0, 0)), "edge")  # a tie goes to the first
        members = arrays.get("shortlists", np.zeros((0, SHORTLIST))).astype(np.int32)
        regressors, steps = quantise(arrays["regressors"] * units, alike=True)
        self._tables = _Tables(
            basis,
            quantise(cells * units, alike=True)[0],
            tabulate(quantise(arrays["anchors"] * units, alike=True)[0][members]),
            members,
            tabulate(np.pad(regressors, ((0, 0), (0, outputs - size), (0, 0)))),
            outputs,
            int("sign" in self._axes),
            float(steps.flat[0]) / _OVERLAP,
        )
        self.scale, self.planes = scale, COARSE + scale**2
        self.work = FRAME + BLOCK * (1 + len(basis) // 2 + _SCRATCH_ROWS + outputs)

    def steps(self, canvas: Canvas, planes: Planes) -> list[Step]:
        patch, target = patch_window(self.scale), planes.target
        reads, writes = patch.taps(canvas, COARSE), patch.taps(canvas, target)
        folds, levels = canvas.at(FOLDS), canvas.at(INPUT)
        return [
            *coarse_steps(canvas, self.scale, self._axes),
            copy(canvas, range(COARSE, self.planes), target),
            bind(_add_detail, canvas.scratch, canvas.span(1), folds, levels, reads, writes, self._tables),
            *interpolate_chroma(canvas, planes, self.scale),
        ]


@band_kernel
def _add_detail(
    band: int,
    worker: int,
    scratch: np.ndarray,
    span: Span,
    folds: int,
    levels: int,
    reads: Taps,
    writes: Taps,
    tables: _Tables,
) -> None:
    """Add the detail of each patch at `reads` to the planes at `writes`, using the room for blocks."""
    basis, cells, members, antipodal = tables.basis, tables.cells, tables.members, tables.antipodal
    frame = base = own_scratch(scratch, worker)
    pairs = len(basis) // 2
    chosen, codes = retype(advance(base, FRAME), pointer(members)), advance(base, FRAME + BLOCK)
    spare = advance(codes, pairs * BLOCK)
    patches = advance(spare, _SCRATCH_ROWS * BLOCK)
    for block in range(span.blocks):
        origin = advance(base, span.first + block * BLOCK)
        read_frame(advance(origin, folds), advance(origin, levels), RUN, frame)
        fold_patches(origin, reads, RUN, frame, patches, tables.unit)
        multiply(pointer(basis), len(basis), basis.shape[1], False, patches, codes, PAIRS)
        nearest(pointer(cells), len(cells), codes, pairs, antipodal, spare, chosen)
        if len(members):
            refine(pointer(tables.shortlists), pointer(members), codes, pairs, antipodal, spare, chosen)
        regress(pointer(tables.regressors), tables.outputs, codes, pairs, chosen, spare, patches)
        unfold_add(patches, writes, RUN, frame, origin)
