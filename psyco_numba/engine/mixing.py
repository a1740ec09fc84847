"""Linear steps between the planes of a canvas: copying, combining, interpolating and its adjoint."""

from collections.abc import Iterable, Sequence
from itertools import product
from typing import Any

import numpy as np

from psyco_numba.engine.canvas import Canvas
from psyco_numba.runtime.driver import Step, bind
from psyco_numba.runtime.jit import band_kernel
from psyco_numba.runtime.products import own_scratch
from psyco_numba.runtime.vectors import LANES, advance, load, multiply_add, pointer, splat, store

_Sum = tuple[int, int, Sequence[tuple[int, float]]]
"""`(target, base, terms)`: the target is the base plus each term's weight times its distance from it."""


@band_kernel
def _mix(
    band: int,
    worker: int,
    scratch: np.ndarray,
    first: int,
    last: int,
    sums: np.ndarray,
    sources: np.ndarray,
    factors: np.ndarray,
) -> None:
    # Differences from the base keep a flat area exactly flat, whatever the rounding of the weights.
    pixels, offsets, weights = own_scratch(scratch, worker), pointer(sources), pointer(factors)
    for row in range(len(sums)):
        target, base, terms = sums[row, 0], sums[row, 1], sums[row, 2]
        for at in range(first, last, 2 * LANES):
            a, b = load(pixels, base + at), load(pixels, base + at + LANES)
            sum_a = sum_b = splat(0.0)
            for term in range(terms):
                weight, source = splat(weights[term]), advance(pixels, offsets[term] + at)
                sum_a = multiply_add(sum_a, weight, load(source, 0) - a)
                sum_b = multiply_add(sum_b, weight, load(source, LANES) - b)
            store(pixels, target + at, a + sum_a)
            store(pixels, target + at + LANES, b + sum_b)
        offsets, weights = advance(offsets, terms), advance(weights, terms)


def _step(canvas: Canvas, first: int, sums: Sequence[_Sum]) -> Step:
    terms = [term for _, _, own in sums for term in own]
    offsets, weights = (
        np.array([at for at, _ in terms], np.int64),
        np.array([w for _, w in terms], np.float32),
    )
    table = np.array([(target, base, len(own)) for target, base, own in sums], np.int64)
    return bind(_mix, canvas.scratch, first, canvas.area - first, table, offsets, weights)


def copy(canvas: Canvas, sources: Iterable[int], target: int) -> Step:
    """Copy the planes `sources` to those from `target` on."""
    return _step(
        canvas, 0, [(canvas.at(target + k), canvas.at(source), ()) for k, source in enumerate(sources)]
    )


def combine(canvas: Canvas, target: int, terms: Sequence[tuple[int, float]], count: int = 1) -> Step:
    """Fill `count` planes from `target` on with a sum of planes by weights that add up to 1."""
    (base, _), *others = terms
    sums = [
        (canvas.at(target + k), canvas.at(base + k), [(canvas.at(plane + k), w) for plane, w in others])
        for k in range(count)
    ]
    return _step(canvas, 0, sums)


def _line(taps: np.ndarray, before: int) -> list[tuple[int, int, float]]:
    """The shift, phase and weight of each tap that counts, the heaviest first."""
    radius = len(taps) // before // 2
    order = np.argsort(-taps, kind="stable").tolist()
    return [
        (tap // before - radius, tap % before, float(taps[tap])) for tap in order if abs(taps[tap]) > 1e-9
    ]


def interpolate(
    canvas: Canvas, source: int, target: int, taps: np.ndarray, margin: int, before: int = 1
) -> Step:
    """Fill the phase planes at `target` from those at `source`, of scale `before`, by `phase_taps`."""
    lines, sums = [_line(row, before) for row in taps], []

    def add(plane: int, terms: list[tuple[int, float]]) -> None:
        sums.append((canvas.at(plane), terms[0][0], terms[1:]))  # the weights add up to 1

    for down, vertical in enumerate(lines):
        for column in range(before):
            add(
                canvas.spare + column,
                [(canvas.at(source + p * before + column) + dy * canvas.stride, w) for dy, p, w in vertical],
            )
        for across, horizontal in enumerate(lines):
            add(
                target + down * len(lines) + across,
                [(canvas.at(canvas.spare + q) + dx, w) for dx, q, w in horizontal],
            )
    return _step(canvas, canvas.span(margin).first - taps.shape[1] // before // 2, sums)


def interpolate_adjoint(
    canvas: Canvas, source: int, target: int, taps: np.ndarray, before: int, zero: int, margin: int = 1
) -> Step:
    """Fill the planes at `source` from those at `target`, `margin` beyond the tile. Plane `zero` is 0."""
    sums: list[Any] = [(canvas.at(source + plane), canvas.at(zero), []) for plane in range(before**2)]
    for plane, (vertical, horizontal) in enumerate(product([_line(row, before) for row in taps], repeat=2)):
        for (dy, p, v), (dx, q, w) in product(vertical, horizontal):
            sums[p * before + q][2].append((canvas.at(target + plane) - dy * canvas.stride - dx, v * w))
    return _step(canvas, canvas.span(margin).first, sums)
