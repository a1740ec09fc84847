"""Holding a result to what an input that no codec has touched says of it.

A network's small errors scale with the brightest thing in its reach, which matters where a star is a million
times its sky. So each output pixel is held within the range of the 3x3 input pixels round it, widened only
where the input has a valley or a ridge, whose true depth the reduction hid. Then whatever light the result
has gained or lost is given back, to the pixels nearby in proportion to their room within those bounds, which
conserves the total.
"""

from typing import NamedTuple

import numpy as np

from psyco_numba.engine.canvas import Canvas
from psyco_numba.engine.method import BLUR, NOISE
from psyco_numba.engine.mixing import interpolate
from psyco_numba.runtime.driver import Step, bind
from psyco_numba.runtime.jit import band_kernel, inline
from psyco_numba.runtime.products import own_scratch
from psyco_numba.runtime.vectors import LANES, Pointer, Vector, advance, larger, load, smaller, splat, store

REACH = 4
"""How much further than the held result the network's is needed."""
PLANES = 5

_DEPTH = 3.0  # a valley may be this many times deeper again than it looks
_NOISE_SLACK, _BLUR_SLACK = 3.0, 2.0
_FAINT = 40.0  # times the noise: below this range, light that the network removed was noise
_SPREAD = np.array([[1, 2, 2, 2, 1]]) / 8


class _Places(NamedTuple):
    input: int
    result: int
    low: int
    high: int
    room: int
    deficit: int
    phases: int
    plane_size: int
    stride: int


def bounding_steps(canvas: Canvas, result: int, phases: int, first: int, reach: int) -> list[Step]:
    """Hold the `phases` planes from `result` on to plane 0, up to `reach` beyond the tile.

    It overwrites `PLANES` planes from `first` on.
    """
    low, high, room, deficit, spread = range(first, first + PLANES)
    shape = phases, canvas.plane_size, canvas.stride
    places = _Places(*map(canvas.at, (0, result, low, high, room, deficit)), *shape)  # type: ignore[call-arg]
    own = canvas.at(canvas.spare), canvas.at(canvas.spare + 1)

    def over(margin: int) -> tuple[int, int]:
        start = canvas.span(reach + margin).first
        return start, canvas.area - start

    return [
        bind(_own_bounds, canvas.scratch, *over(REACH + 1), places, *own),
        bind(_clamp, canvas.scratch, *over(REACH), places, *own, canvas.told),
        interpolate(canvas, room, spread, _SPREAD, reach + 2),
        bind(_share, canvas.scratch, *over(2), places.deficit, canvas.at(spread)),
        interpolate(canvas, deficit, spread, _SPREAD, reach),
        bind(_give_back, canvas.scratch, *over(0), places, canvas.at(spread), canvas.told),
    ]


@inline
def _walls(pixel: Pointer, step: int) -> tuple[Vector, Vector]:
    """Along one line through a pixel: the lower of the highest on each side, and the higher of the lowest."""
    a, b, c, d = load(pixel, -2 * step), load(pixel, -step), load(pixel, step), load(pixel, 2 * step)
    return smaller(larger(a, b), larger(c, d)), larger(smaller(a, b), smaller(c, d))


@band_kernel
def _own_bounds(
    band: int, worker: int, scratch: np.ndarray, first: int, last: int, places: _Places, lows: int, highs: int
) -> None:
    base = own_scratch(scratch, worker)
    for at in range(first, last, LANES):
        pixel = advance(base, places.input + at)
        rim = foot = value = load(pixel, 0)
        for step in (1, places.stride - 1, places.stride, places.stride + 1):
            above, below = _walls(pixel, step)
            rim, foot = larger(rim, above), smaller(foot, below)
        store(base, lows + at, value - splat(_DEPTH) * (rim - value))
        store(base, highs + at, value + splat(_DEPTH) * (value - foot))


@band_kernel
def _clamp(
    band: int,
    worker: int,
    scratch: np.ndarray,
    first: int,
    last: int,
    places: _Places,
    lows: int,
    highs: int,
    told: int,
) -> None:
    """Fill the planes of bounds, clamp the result, and sum each cell's room and its deficit."""
    base = own_scratch(scratch, worker)
    noise, blur = splat(_NOISE_SLACK * base[told + NOISE]), splat(_BLUR_SLACK * base[told + BLUR])
    for at in range(first, last, LANES):
        low = high = value = load(base, places.input + at)
        for row in range(at - places.stride, at + places.stride + 1, places.stride):
            for near in range(row - 1, row + 2):
                low, high = smaller(low, load(base, lows + near)), larger(high, load(base, highs + near))
        slack = noise + blur * (high - low)
        low, high = low - slack, high + slack
        room = deficit = splat(0.0)
        for phase in range(
            places.result + at, places.result + places.phases * places.plane_size, places.plane_size
        ):
            held = smaller(larger(load(base, phase), low), high)
            store(base, phase, held)
            room, deficit = room + smaller(held - low, high - held), deficit + (value - held)
        store(base, places.low + at, low)
        store(base, places.high + at, high)
        store(base, places.room + at, room)
        store(base, places.deficit + at, deficit)


@band_kernel
def _share(
    band: int, worker: int, scratch: np.ndarray, first: int, last: int, deficits: int, rooms: int
) -> None:
    """Turn each deficit into a share of the room round it, kept finite."""
    base = own_scratch(scratch, worker)
    for at in range(first, last, LANES):
        deficit = load(base, deficits + at)
        store(
            base,
            deficits + at,
            deficit / (larger(load(base, rooms + at), abs(deficit) * splat(1e-3)) + splat(1e-30)),
        )


@band_kernel
def _give_back(
    band: int,
    worker: int,
    scratch: np.ndarray,
    first: int,
    last: int,
    places: _Places,
    shares: int,
    told: int,
) -> None:
    base, one = own_scratch(scratch, worker), splat(1.0)
    if base[told + BLUR]:  # sharpening moves light on purpose
        return
    faint = splat(_FAINT * base[told + NOISE])
    for at in range(first, last, LANES):
        low, high = load(base, places.low + at), load(base, places.high + at)
        share = smaller(larger(load(base, shares + at), splat(-1.0)), one)
        share = share * larger(one - faint / (high - low + splat(1e-30)), splat(0.0))
        for phase in range(
            places.result + at, places.result + places.phases * places.plane_size, places.plane_size
        ):
            held = load(base, phase)
            store(base, phase, smaller(larger(held + share * smaller(held - low, high - held), low), high))
