"""One stage of a cascade over the blocks of a tile: fold, three layers, unfold and overlap-add."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from psyco_numba.cascade.conditions import FEATURES, LARGEST
from psyco_numba.cascade.quiet import busy_runs
from psyco_numba.engine.canvas import Canvas, Span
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
from psyco_numba.fold.windows import Taps
from psyco_numba.runtime.driver import Step, bind
from psyco_numba.runtime.jit import band_kernel, inline, routine
from psyco_numba.runtime.products import (
    BLOCK,
    HIGH,
    PEAK,
    RECTIFIED,
    RECTIFIED_PAIRS,
    byte_product_rows,
    bytes_to_bytes,
    multiply,
    own_scratch,
    pairs_to_bytes,
    product_rows,
    quantise,
)
from psyco_numba.runtime.vectors import LANES, Pointer, advance, load, pointer, store

BYTE_LEVELS, BYTE_WEIGHT = 255, 127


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


class ByteLayers(NamedTuple):
    """A stage's first matrix in pairs and the others in bytes, end to end, and a gain for each row."""

    weights: np.ndarray
    gains: np.ndarray

    @classmethod
    def of(
        cls, matrices: Sequence[np.ndarray], peaks: np.ndarray, rounded: Sequence[np.ndarray]
    ) -> ByteLayers:
        """`peaks` has a row for each hidden layer, and `rounded` the int8 weights of the layer after each."""
        pairs, steps = quantise(matrices[0])
        gains = [
            steps / PEAK * BYTE_LEVELS / peaks[0],
            byte_steps(matrices[1], peaks[0]) * BYTE_LEVELS / peaks[1],
            byte_steps(matrices[2], peaks[1]),
        ]
        weights = [pairs, *(matrix.astype(np.int8).view(np.int32) for matrix in rounded)]
        return cls(np.concatenate(weights, axis=None), np.concatenate(gains, dtype=np.float32))


class Memory(NamedTuple):
    """Block `b` keeps its layers' values from `start + b * step` on, after the frame."""

    start: int = 0
    step: int = 0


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
def _read_block(
    base: Pointer, wiring: Wiring, runs: Pointer, block: int, values: Pointer, unit: float
) -> tuple[Pointer, int]:
    """Fill the frame and the first layer's `values`. Return the block's first position and its jump."""
    frame, jump, step, pixels = base, wiring.span.jump, wiring.plane_size, len(wiring.reads.offsets)
    origin = advance(base, wiring.span.first + 2 * block * jump)
    if wiring.runs:
        origin, jump = advance(base, int(runs[2 * block])), int(runs[2 * block + 1] - runs[2 * block])
    conditions, count = advance(origin, wiring.conditions), wiring.sizes[0] - pixels
    read_frame(advance(origin, wiring.folds), advance(origin, wiring.levels), jump, frame)
    for lane in range(0, BLOCK if count else 0, LANES):
        store(frame, LEAST + lane, load(conditions, LARGEST * step + position(lane, jump)))
    fold_patches(origin, wiring.reads, jump, frame, values, unit)
    if count:
        rest = advance(values, (pixels // 2 if unit > 0 else pixels) * BLOCK)
        append_features(advance(conditions, FEATURES * step), step, count, jump, frame, rest, unit)
    if wiring.strengths:
        attenuate(advance(origin, wiring.strengths), jump, advance(frame, UNFOLD + GAIN))
    return origin, jump


@band_kernel
def _run_stage(band: int, worker: int, scratch: np.ndarray, wiring: Wiring, layers: Layers) -> None:
    frame = base = own_scratch(scratch, worker)
    sizes, paired, (runs, blocks) = wiring.sizes, layers.unit > 0, _blocks(base, wiring)
    for block in range(blocks):
        values = advance(base, FRAME + wiring.memory.start + block * wiring.memory.step)
        (origin, jump), matrix = (
            _read_block(base, wiring, runs, block, values, layers.unit),
            pointer(layers.weights),
        )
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


@band_kernel
def _run_byte_stage(band: int, worker: int, scratch: np.ndarray, wiring: Wiring, layers: ByteLayers) -> None:
    frame = base = own_scratch(scratch, worker)
    pairs, width, (runs, blocks) = wiring.sizes[0] // 2, wiring.sizes[1], _blocks(base, wiring)
    quads, gains, first = width // 4, pointer(layers.gains), pointer(layers.weights)
    second = advance(first, width * pairs)
    last = advance(second, width * quads), quads, advance(gains, 2 * width)
    inner = advance(base, FRAME)
    outer = advance(inner, quads * BLOCK)
    patches = advance(outer, quads * BLOCK)  # going in, and then coming out
    for block in range(blocks):
        origin, jump = _read_block(base, wiring, runs, block, patches, float(PEAK))
        pairs_to_bytes(first, width, pairs, gains, patches, inner)
        bytes_to_bytes(second, width, quads, advance(gains, width), inner, outer)
        unfold_product(byte_product_rows, last, outer, patches, wiring.writes, jump, frame, origin)
