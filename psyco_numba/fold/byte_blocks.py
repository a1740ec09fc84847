"""The fold into bytes. Four features of an orbit fill a lane, so one shuffle does all their swaps."""

from psyco_numba.fold.blocks import FOLD, GAIN, LEVEL, fill_range, gathered, position, swap
from psyco_numba.fold.windows import Taps
from psyco_numba.runtime.byte_vectors import IN_ORDER, join_bytes, rounded
from psyco_numba.runtime.jit import inline, routine
from psyco_numba.runtime.products import BLOCK, Four
from psyco_numba.runtime.vectors import (
    LANES,
    Pointer,
    Vector,
    advance,
    if_negative,
    load,
    multiply_add,
    pointer,
    splat,
    store,
)

BYTE_ZERO, BYTE_PEAK = 128, 127
"""A feature is stored as the first plus or minus up to the second."""


@inline
def _quad(values: Four, gain: Vector, start: Vector, order: Vector) -> Vector:
    a, b, c, d = values
    a, b = rounded(multiply_add(start, a, gain)), rounded(multiply_add(start, b, gain))
    c, d = rounded(multiply_add(start, c, gain)), rounded(multiply_add(start, d, gain))
    return join_bytes(a, b, c, d, order)


@inline
def _either(test: Vector, then: int, otherwise: int) -> Vector:
    return if_negative(test, splat(then), splat(otherwise))


@routine
def fold_bytes(origin: Pointer, taps: Taps, jump: int, frame: Pointer, patches: Pointer, unit: float) -> None:
    """As `fold_patches`, into quads, for a window with no centre."""
    offsets, orbits = pointer(taps.offsets), taps.orbits
    fill_range(origin, offsets, len(taps.offsets), jump, frame, BYTE_PEAK, unit)
    for lane in range(0, BLOCK, LANES):
        pixels, own = advance(origin, position(lane, jump)), advance(frame, FOLD + lane)
        x, y, turn, gain = load(own, 0), load(own, BLOCK), load(own, 2 * BLOCK), load(own, GAIN)
        start = splat(float(BYTE_ZERO)) - load(own, LEVEL) * gain
        # A mirror flips one bit of each source's number, and transposing exchanges the middle two.
        order = _either(turn, 0x0C040800, IN_ORDER) ^ _either(x, 0x04040404, 0) ^ _either(y, 0x08080808, 0)
        out, feature = advance(patches, lane), 0
        for _ in range(orbits.general):
            first = _quad(gathered(pixels, offsets, feature, 1), gain, start, order)
            first, second = swap(
                turn, first, _quad(gathered(pixels, offsets, feature + 4, 1), gain, start, order)
            )
            store(out, 0, first)
            store(out, BLOCK, second)
            out, feature = advance(out, 2 * BLOCK), feature + 8
        for index in range(orbits.diagonal + orbits.axial):
            if index == orbits.diagonal:  # on the axes, each mirror moves two, and transposing moves all four
                x, y = swap(turn, x, y)
                order = (
                    _either(turn, 0x04000C08, IN_ORDER) ^ _either(x, 0x0404, 0) ^ _either(y, 0x04040000, 0)
                )
            store(out, 0, _quad(gathered(pixels, offsets, feature, 1), gain, start, order))
            out, feature = advance(out, BLOCK), feature + 4


@routine
def append_bytes(planes: Pointer, step: int, count: int, jump: int, frame: Pointer, rows: Pointer) -> None:
    """As `append_features`, for a multiple of 4 planes."""
    for lane in range(0, BLOCK, LANES):
        gain, start = abs(load(frame, FOLD + GAIN + lane)), splat(float(BYTE_ZERO))
        for row in range(count // 4):
            at = advance(planes, 4 * row * step + position(lane, jump))
            values = load(at, 0), load(at, step), load(at, 2 * step), load(at, 3 * step)
            store(rows, row * BLOCK + lane, _quad(values, gain, start, splat(IN_ORDER)))
