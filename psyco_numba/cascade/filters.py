"""A stage for chroma: a linear filter whose shape luma steers.

Both chroma windows are folded as luma is, and all three go through the same projections. Two layers turn
luma's projections, the lengths of chroma's and the damage, all over their joint norm, into gates. Half the
gates scale chroma's own projections. The others scale luma's, times the window's slope of chroma on luma,
which puts a colour edge where the luma edge is. The result is linear in chroma and alike for both planes, so
grey stays grey and no hue is favoured.
"""

from collections.abc import Mapping
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from psyco_numba.cascade.conditions import STEP_AS_NOISE
from psyco_numba.cascade.design import CHROMA_FEATURES, Filter
from psyco_numba.engine.canvas import RUN, Span
from psyco_numba.engine.method import (
    BLUR,
    CHROMA_GAIN,
    CHROMA_NOISE,
    CHROMA_STEP,
    DEBLOCKED_STEP,
    NOISE,
    SUBSAMPLED,
    UNTOLD,
)
from psyco_numba.fold.blocks import FRAME, fold_patches, pad_rows, read_frame, set_level, unfold_product
from psyco_numba.fold.windows import Taps
from psyco_numba.runtime.integers import round_up
from psyco_numba.runtime.jit import band_kernel, routine
from psyco_numba.runtime.products import BLOCK, FLOATS, RECTIFIED, multiply, own_scratch, product_rows
from psyco_numba.runtime.vectors import LANES, Pointer, advance, load, multiply_add, pointer, splat, store

SIZED_FEATURES = 4  # of `CHROMA_FEATURES`, those in the image's units; the rest are plain numbers
_FLAT_LUMA = 0.05  # added to luma's energy, so that the slope fades where luma is flat beside chroma


class Matrices(NamedTuple):
    project: np.ndarray
    hidden: np.ndarray
    gates: np.ndarray
    restore: np.ndarray

    @classmethod
    def of(cls, stage: Filter, arrays: Mapping[str, np.ndarray]) -> Matrices:
        return cls(*(np.require(arrays[name], np.float32, ["C", "W"]) for name, _ in stage.matrices()))


class Rows(NamedTuple):
    """Where each of a block's values starts."""

    windows: int
    """Luma's, then the two of chroma."""
    projections: int
    """The same."""
    features: int
    hidden: int
    gates: int
    mixed: int
    """For each chroma plane."""
    outputs: int
    slopes: int
    """Of each chroma plane on luma."""
    gain: int
    """From projections to features."""
    energy: int
    """One over that of luma's features."""
    end: int

    @classmethod
    def of(cls, stage: Filter) -> Rows:
        size, rank = round_up(stage.window.size), stage.rank
        counts = (
            3 * size,
            3 * rank,
            2 * rank + CHROMA_FEATURES,
            2 * rank,
            2 * rank,
            2 * rank,
            2 * size,
            2,
            1,
            1,
        )
        return cls(*(start * BLOCK for start in accumulate(counts, initial=0)))


class Sites(NamedTuple):
    """Where a filter works."""

    span: Span
    told: int
    folds: int
    levels: tuple[int, int, int]
    reads: tuple[Taps, Taps, Taps]
    """Luma, then the two of chroma, like `levels`."""
    writes: tuple[Taps, Taps]
    rows: Rows
    start: int
    step: int
    """Block `b` keeps its values from `start + b * step` on, after the frame."""


@routine
def _normalise(values: Pointer, rows: Rows, rank: int, told: Pointer) -> None:
    """Fill the features, and the slopes, gain and energy that follow from them."""
    part, half_gain = rank * BLOCK, splat(told[CHROMA_GAIN] / 2)
    steps = told[CHROMA_STEP] * STEP_AS_NOISE, told[DEBLOCKED_STEP] * STEP_AS_NOISE
    sized = np.float32(steps[0]), np.float32(steps[1]), told[CHROMA_NOISE], told[NOISE]
    plain = np.float32(1), told[SUBSAMPLED], told[UNTOLD], told[BLUR]
    for lane in range(0, BLOCK, LANES):
        projections, features = (
            advance(values, rows.projections + lane),
            advance(values, rows.features + lane),
        )
        norm = splat(sized[0] + sized[1] + sized[2] + sized[3] + 1e-30)
        for at in range(0, part, BLOCK):
            first, second = load(projections, part + at), load(projections, 2 * part + at)
            length = (abs(first) + abs(second) + abs(first - second)) * half_gain  # RGB's range
            store(features, part + at, length)
            norm = norm + (abs(load(projections, at)) + length)
        gain, energy = splat(np.float32(rank)) / norm, splat(_FLAT_LUMA)
        first = second = splat(0.0)
        for at in range(0, part, BLOCK):
            luma = load(projections, at) * gain
            store(features, at, luma)
            store(features, part + at, load(features, part + at) * gain)
            energy = multiply_add(energy, luma, luma)
            first = multiply_add(first, luma, load(projections, part + at))
            second = multiply_add(second, luma, load(projections, 2 * part + at))
        for index in range(SIZED_FEATURES):
            store(features, 2 * part + index * BLOCK, splat(sized[index]) * gain)
            store(features, 2 * part + (SIZED_FEATURES + index) * BLOCK, splat(plain[index]))
        energy = splat(1.0) / energy
        store(values, rows.slopes + lane, first * energy)
        store(values, rows.slopes + BLOCK + lane, second * energy)
        store(values, rows.gain + lane, gain)
        store(values, rows.energy + lane, energy)


@routine
def _gate(values: Pointer, rows: Rows, rank: int) -> None:
    part = rank * BLOCK
    for lane in range(0, BLOCK, LANES):
        first, second = load(values, rows.slopes + lane), load(values, rows.slopes + BLOCK + lane)
        for at in range(lane, part, BLOCK):
            own, chroma = load(values, rows.gates + at), advance(values, rows.projections + part + at)
            guided = load(values, rows.gates + part + at) * load(values, rows.features + at)
            store(values, rows.mixed + at, multiply_add(guided * first, own, load(chroma, 0)))
            store(values, rows.mixed + part + at, multiply_add(guided * second, own, load(chroma, part)))


@band_kernel
def run_filter(band: int, worker: int, scratch: np.ndarray, sites: Sites, matrices: Matrices) -> None:
    """Add the filter's correction of the chroma at `sites.reads` to that at `sites.writes`."""
    frame = base = own_scratch(scratch, worker)
    rows, (rank, size), (width, features) = sites.rows, matrices.project.shape, matrices.hidden.shape
    for block in range(sites.span.blocks):
        origin = advance(base, sites.span.first + block * BLOCK)
        values = advance(base, FRAME + sites.start + block * sites.step)
        read_frame(advance(origin, sites.folds), advance(origin, sites.levels[0]), RUN, frame)
        for plane in range(3):
            window, taps = advance(values, rows.windows + plane * size * BLOCK), sites.reads[plane]
            if plane:
                set_level(advance(origin, sites.levels[plane]), RUN, frame)
            fold_patches(origin, taps, RUN, frame, window, 0.0)
            pad_rows(window, len(taps.offsets), size)
            projections = advance(values, rows.projections + plane * rank * BLOCK)
            multiply(pointer(matrices.project), rank, size, False, window, projections, FLOATS)
        _normalise(values, rows, rank, advance(base, sites.told))
        hidden, gates = advance(values, rows.hidden), advance(values, rows.gates)
        multiply(
            pointer(matrices.hidden),
            width,
            features,
            False,
            advance(values, rows.features),
            hidden,
            RECTIFIED,
        )
        multiply(pointer(matrices.gates), width, width, False, hidden, gates, FLOATS)
        _gate(values, rows, rank)
        for plane in range(2):
            mixed, output = advance(values, rows.mixed + plane * rank * BLOCK), advance(values, rows.outputs)
            unfold_product(
                product_rows,
                (pointer(matrices.restore), rank),
                mixed,
                output,
                sites.writes[plane],
                RUN,
                frame,
                origin,
            )
