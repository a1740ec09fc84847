"""One stage of a cascade over the blocks of a tile: fold, three layers, unfold and overlap-add."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from psyco_numba.cascade.conditions import FEATURES, LARGEST
from psyco_numba.cascade.quiet import busy_runs
from psyco_numba.engine.canvas import RUN, Canvas, Span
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
from psyco_numba.fold.byte_blocks import BYTE_PEAK, BYTE_ZERO, append_bytes, fold_bytes
from psyco_numba.fold.windows import Taps
from psyco_numba.runtime.byte_products import ByteMatrix, byte_product_rows, multiply_bytes
from psyco_numba.runtime.byte_vectors import halves_of
from psyco_numba.runtime.driver import Step, bind
from psyco_numba.runtime.jit import band_kernel, inline, routine
from psyco_numba.runtime.products import (
    BLOCK,
    HIGH,
    RECTIFIED,
    RECTIFIED_PAIRS,
    multiply,
    own_scratch,
    product_rows,
    quantise,
)
from psyco_numba.runtime.vectors import LANES, Pointer, advance, load, pointer, store

BYTE_LEVELS, BYTE_WEIGHT = 255, 127
# Two products fit int16. So does each half of a narrow sum, but for a step or two that rounding may add.
_FIRST_WEIGHT, _FIRST_TOTAL = 60, 250


class Layers(NamedTuple):
    """A stage's matrices end to end, in float32, or in pairs whose result counts in `unit`s."""

    weights: np.ndarray
    unit: float = 0.0

    @classmethod
    def in_pairs(cls, matrices: Sequence[np.ndarray]) -> Layers:
        """No input can overflow a sum. Rectifiers commute with positive scales, so each unit has its own."""
        parts, units = [], np.ones(matrices[0].shape[1])
        for layer, matrix in enumerate(matrices):
            pairs, steps = quantise(matrix * units, rectified=layer > 0, alike=layer == len(matrices) - 1)
            parts.append(pairs.ravel())
            units = steps * HIGH
        return cls(np.concatenate(parts), float(steps[0]))


def byte_steps(matrix: np.ndarray, peaks: np.ndarray) -> np.ndarray:
    """What one step of each output's sum is worth, if inputs up to `peaks` and the weights are bytes."""
    return np.abs(matrix * peaks).max(axis=1) / (BYTE_LEVELS * BYTE_WEIGHT) + 1e-30


def first_steps(matrix: np.ndarray) -> np.ndarray:
    """What one step of each row's weights is worth in a first layer, whose inputs may all peak at once."""
    sizes = np.abs(matrix)
    return np.maximum(sizes.max(axis=1) / _FIRST_WEIGHT, halves_of(sizes).max(axis=1) / _FIRST_TOTAL) + 1e-30


class ByteLayers(NamedTuple):
    """A stage's matrices in bytes. The result counts in `unit`s."""

    first: ByteMatrix
    second: ByteMatrix
    last: ByteMatrix
    unit: float

    @classmethod
    def of(
        cls, matrices: Sequence[np.ndarray], peaks: np.ndarray, rounded: Sequence[np.ndarray]
    ) -> ByteLayers:
        """`peaks` has a row for each hidden layer, and `rounded` the int8 weights of each matrix."""
        levels = BYTE_LEVELS / peaks
        first = ByteMatrix.to_bytes(rounded[0], first_steps(matrices[0]) / BYTE_PEAK * levels[0], BYTE_ZERO)
        second = ByteMatrix.to_bytes(rounded[1], byte_steps(matrices[1], peaks[0]) * levels[1])
        last, unit = ByteMatrix.to_floats(rounded[2], byte_steps(matrices[2], peaks[1]))
        return cls(first, second, last, unit * BYTE_PEAK)


class Memory(NamedTuple):
    """Block `b` keeps its layers' values from `start + b * step` on, after the frame."""

    start: int = 0
    step: int = 0


class Carry(NamedTuple):
    """Planes that a stage copies just ahead of its blocks, to add to them while they are in cache."""

    source: int = 0
    target: int = 0
    planes: int = 0
    area: int = 0
    lead: int = 0
    """From a position to the furthest that its patch is added to."""


class Wiring(NamedTuple):
    """Where a stage works."""

    span: Span
    folds: int
    levels: int
    conditions: int
    strengths: int
    """A plane that the corrections are multiplied by, or 0."""
    runs: int
    """A list of the runs that are not quiet, or 0 for all that `span` covers."""
    plane_size: int
    reads: Taps
    writes: Taps
    sizes: np.ndarray
    memory: Memory
    carry: Carry = Carry()


def stage_step(canvas: Canvas, wiring: Wiring, layers: Layers | ByteLayers) -> Step:
    return bind(_run_stage if isinstance(layers, Layers) else _run_byte_stage, canvas.scratch, wiring, layers)


@routine
def attenuate(strengths: Pointer, jump: int, gains: Pointer) -> None:
    """Multiply a frame's row of `gains` by the block's place in the plane of `strengths`."""
    for lane in range(0, BLOCK, LANES):
        store(gains, lane, load(gains, lane) * load(strengths, position(lane, jump)))


@inline
def _blocks(base: Pointer, wiring: Wiring) -> tuple[Pointer, int]:
    """Where the stage's listed runs start, and how many blocks it has."""
    return busy_runs(advance(base, wiring.runs), wiring.span) if wiring.runs else (base, wiring.span.blocks)


@routine
def _carry(base: Pointer, wiring: Wiring, done: int, needed: int) -> int:
    """Copy the positions from `done` up to at least `needed`, and return how far that went."""
    carry = wiring.carry
    stop = max(done, (min(needed, carry.area) + LANES - 1) // LANES * LANES)
    for plane in range(0, carry.planes * wiring.plane_size, wiring.plane_size):
        for at in range(plane + done, plane + stop, LANES):
            store(base, carry.target + at, load(base, carry.source + at))
    return stop


@routine
def _start_block(
    base: Pointer, wiring: Wiring, runs: Pointer, block: int, carried: int
) -> tuple[Pointer, int, int]:
    """Fill the frame. Return the block's first position, its jump, and how much is carried by now."""
    frame, first, jump = base, wiring.span.first + 2 * block * wiring.span.jump, wiring.span.jump
    if wiring.runs:
        first, jump = int(runs[2 * block]), int(runs[2 * block + 1] - runs[2 * block])
    origin = advance(base, first)
    read_frame(advance(origin, wiring.folds), advance(origin, wiring.levels), jump, frame)
    if wiring.sizes[0] > len(wiring.reads.offsets):
        largest = advance(origin, wiring.conditions + LARGEST * wiring.plane_size)
        for lane in range(0, BLOCK, LANES):
            store(frame, LEAST + lane, load(largest, position(lane, jump)))
    if wiring.strengths:
        attenuate(advance(origin, wiring.strengths), jump, advance(frame, UNFOLD + GAIN))
    return origin, jump, _carry(base, wiring, carried, first + jump + RUN + wiring.carry.lead)


@inline
def _conditions(origin: Pointer, wiring: Wiring) -> tuple[Pointer, int, int]:
    """The first plane of the features that follow the window's, the step to the next, and their number."""
    step = wiring.plane_size
    return (
        advance(origin, wiring.conditions + FEATURES * step),
        step,
        wiring.sizes[0] - len(wiring.reads.offsets),
    )


@band_kernel
def _run_stage(band: int, worker: int, scratch: np.ndarray, wiring: Wiring, layers: Layers) -> None:
    frame = base = own_scratch(scratch, worker)
    sizes, paired, (runs, blocks) = wiring.sizes, layers.unit > 0, _blocks(base, wiring)
    carried = 0
    for block in range(blocks):
        values = advance(base, FRAME + wiring.memory.start + block * wiring.memory.step)
        origin, jump, carried = _start_block(base, wiring, runs, block, carried)
        matrix = pointer(layers.weights)
        fold_patches(origin, wiring.reads, jump, frame, values, layers.unit)
        planes, step, count = _conditions(origin, wiring)
        rest = advance(values, len(wiring.reads.offsets) // (1 + paired) * BLOCK)
        append_features(planes, step, count, jump, frame, rest, layers.unit)
        for layer in range(3):
            rows = sizes[layer] // 2 if paired else sizes[layer]
            result = advance(values, rows * BLOCK)
            if layer < 2:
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
                unfold_product(
                    product_rows, (matrix, rows), values, result, wiring.writes, jump, frame, origin
                )
            values, matrix = result, advance(matrix, rows * sizes[layer + 1])
    _carry(base, wiring, carried, wiring.carry.area)


@band_kernel
def _run_byte_stage(band: int, worker: int, scratch: np.ndarray, wiring: Wiring, layers: ByteLayers) -> None:
    frame = base = own_scratch(scratch, worker)
    (runs, blocks), hidden = _blocks(base, wiring), wiring.sizes[1] // 4 * BLOCK
    inner, outer = advance(base, FRAME), advance(base, FRAME + hidden)
    patches = advance(outer, hidden)  # going in, and then coming out
    carried = 0
    for block in range(blocks):
        origin, jump, carried = _start_block(base, wiring, runs, block, carried)
        fold_bytes(origin, wiring.reads, jump, frame, patches, layers.unit)
        planes, step, count = _conditions(origin, wiring)
        append_bytes(
            planes, step, count, jump, frame, advance(patches, len(wiring.reads.offsets) // 4 * BLOCK)
        )
        multiply_bytes(layers.first, patches, inner)
        multiply_bytes(layers.second, inner, outer)
        unfold_product(byte_product_rows, layers.last, outer, patches, wiring.writes, jump, frame, origin)
    _carry(base, wiring, carried, wiring.carry.area)
