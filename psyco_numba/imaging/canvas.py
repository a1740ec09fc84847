"""Each worker's scratch space: flat planes that hold one tile with its halo.

An image at scale `s` is kept as `s * s` *phase planes* on the input's grid: plane `p * s + q` holds
output pixel `(s * y + p, s * x + q)` at `(y, x)`. Neighbouring lanes are then neighbours in memory at
any scale. Kernels sweep a plane as one line, halo columns included; what they leave outside the margin
asked for is meaningless, and no lane that matters reads it.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from psyco_numba.runtime.driver import Step, bind
from psyco_numba.runtime.jit import inline, lean, routine
from psyco_numba.runtime.products import BLOCK, round_up
from psyco_numba.runtime.vectors import LANES, Pointer, advance, load, multiply_add, pointer, splat, store

RUN = BLOCK // 2

Span = tuple[int, int, int]
"""Blocks of positions in a plane: the first position, the count of blocks, and the jump from each run
of `RUN` positions to the next."""


class Canvas:
    """`planes` planes of `(height, width)` plus `halo` all round, after `work` numbers for blocks."""

    def __init__(self, height: int, width: int, halo: int, planes: int, work: int, workers: int) -> None:
        self.height, self.width, self.halo = height, width, halo
        self.stride = width + 2 * halo
        self.area = (height + 2 * halo) * self.stride
        # Room for the last block to overshoot, then an odd count of cache lines, so planes share no cache set.
        self.plane_size = round_up(self.area + 2 * BLOCK, 32) + 16
        self._work = round_up(work + BLOCK, 16)
        size = self._work + (planes + 1) * self.plane_size
        memory = np.zeros(workers * size + 16, np.float32)
        aligned = -memory.ctypes.data % 64 // 4
        self.scratch = memory[aligned : aligned + workers * size].reshape(workers, size)
        self._spare = planes

    def at(self, plane: Any) -> Any:
        """Where a plane, or each of an array of planes, starts in a worker's scratch."""
        return self._work + plane * self.plane_size

    def span(self, margin: int) -> Span:
        """The blocks that cover the tile and `margin` pixels of its halo."""
        first = (self.halo - margin) * (self.stride + 1)
        return first, -(-(self.area - 2 * first) // BLOCK), RUN

    def view(self, plane: int, count: int = 1, worker: int = 0) -> np.ndarray:
        """`count` planes as a `(count, rows, columns)` array, halo included."""
        planes = self.scratch[worker, self.at(plane) : self.at(plane + count)].reshape(count, -1)
        return planes[:, : self.area].reshape(count, -1, self.stride)

    def copy(self, sources: Sequence[int], target: int) -> Step:
        """Copy the planes `sources` to those from `target` on."""
        return bind(_copy, self.scratch, self.at(np.array(sources)), self.at(target), self.plane_size)

    def interpolate(self, source: int, target: int, taps: np.ndarray, margin: int) -> Step:
        """Fill the phase planes from `target` on with `source` enlarged by `resample.phase_taps`."""
        first = self.span(margin)[0]
        starts = (self.at(plane) + first for plane in (source, self._spare, target))
        return bind(
            _interpolate, self.scratch, *starts, self.area - 2 * first, self.stride, self.plane_size, taps
        )


@inline
def own_scratch(scratch: np.ndarray, worker: int) -> Pointer:
    """The start of this worker's scratch."""
    return advance(pointer(scratch), worker * scratch.shape[1])


@lean
def _copy(job: Any, band: int, worker: int) -> None:
    scratch, sources, target, plane_size = job[0]
    base = own_scratch(scratch, worker)
    for plane in range(len(sources)):
        source = sources[plane]
        for at in range(0, plane_size - LANES, LANES):
            store(base, target + plane * plane_size + at, load(base, source + at))


@routine
def _filter(source: Pointer, step: int, taps: Pointer, radius: int, target: Pointer, count: int) -> None:
    # Differences from the centre keep a flat area exactly flat, whatever the rounding of the taps.
    for at in range(0, count, LANES):
        centre = load(source, at)
        before = after = splat(0.0)
        for tap in range(1, radius + 1):
            before = multiply_add(before, splat(taps[radius - tap]), load(source, at - tap * step) - centre)
            after = multiply_add(after, splat(taps[radius + tap]), load(source, at + tap * step) - centre)
        store(target, at, centre + (before + after))


@lean
def _interpolate(job: Any, band: int, worker: int) -> None:
    scratch, source, spare, target, count, stride, plane_size, taps = job[0]
    base, scale, length = own_scratch(scratch, worker), len(taps), taps.shape[1]
    radius = length // 2
    for down in range(scale):
        weights = advance(pointer(taps), down * length)
        _filter(
            advance(base, source - radius),
            stride,
            weights,
            radius,
            advance(base, spare - radius),
            count + length,
        )
        for across in range(scale):
            plane = advance(base, target + (down * scale + across) * plane_size)
            _filter(advance(base, spare), 1, advance(pointer(taps), across * length), radius, plane, count)
