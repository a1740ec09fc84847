"""The DCT tests that choose, for each pixel, which of its patch's 16 symmetries is the canonical one.

The choice is PSyCo's phi: negate, then mirror left-right, then top-bottom, then transpose. Each test
falls to a second invariant when its first is within a tolerance of zero, as it is on the straight edges
of screenshots and text, so that rounding never picks the fold.
"""

from collections.abc import Collection

import numpy as np

from psyco_numba.engine.canvas import RUN, Canvas, Span
from psyco_numba.fold.windows import Window
from psyco_numba.runtime.driver import Step, bind
from psyco_numba.runtime.jit import band_kernel, inline
from psyco_numba.runtime.products import own_scratch
from psyco_numba.runtime.vectors import LANES, Vector, if_negative, load, multiply_add, smaller, splat, store

AXES = ("sign", "horizontal", "vertical", "transpose")
NEGATE, MIRROR_X, MIRROR_Y, TRANSPOSE = range(4)
"""Bit numbers in a plane of folds."""

_HARMONICS = ((2, 2), (1, 0), (0, 1), (1, 1), (2, 0), (0, 2))
_TIE = 1e-3  # of the sum of the coefficients' sizes
_WHOLE = 2.0**23  # a float32 this large keeps small whole numbers in its low bits


def dct_tests(window: Window, sigma: float = np.inf) -> np.ndarray:
    """The `(size, 6)` unit weights of b(2,2), b(1,0), b(0,1), b(1,1), b(2,0) and b(0,2): PSyCo's Eq. 5.

    They lie under a Gaussian of `sigma` pixels. The paper's sign test b(3,3) counts from one: counted
    from zero it would change sign under a mirror.
    """
    side, places = window.sides[0], window.pixels[:, 1:] + 0.5
    rows, columns = np.pi * places.T / side
    tests = np.stack([np.cos(k * rows) * np.cos(m * columns) for k, m in _HARMONICS], axis=1)
    tests *= np.exp(-((places - side / 2) ** 2).sum(axis=1, keepdims=True) / (2 * sigma**2))
    return (tests / np.linalg.norm(tests, axis=0)).astype(np.float32)


def choose_folds(
    canvas: Canvas,
    span: Span,
    offsets: np.ndarray,
    tests: np.ndarray,
    centre: int,
    folds: int,
    axes: Collection[str] = AXES,
) -> Step:
    """Fill plane `folds` from the `tests` of the pixels at `offsets`, each less that in plane `centre`."""
    bits = tuple(float((axis in axes) << bit) for bit, axis in enumerate(AXES))
    return bind(_choose, canvas.scratch, span, offsets, tests, canvas.at(centre), canvas.at(folds), bits)


@inline
def _decide(test: Vector, second: Vector, tie: Vector) -> Vector:
    return if_negative(tie - abs(test), test, second + tie)


@band_kernel
def _choose(
    band: int,
    worker: int,
    scratch: np.ndarray,
    span: Span,
    offsets: np.ndarray,
    tests: np.ndarray,
    centres: int,
    folds: int,
    bits: tuple[float, ...],
) -> None:
    base, zero, one = own_scratch(scratch, worker), splat(0.0), splat(1.0)
    for run in range(2 * span.blocks):
        for at in range(span.first + run * span.jump, span.first + run * span.jump + RUN, LANES):
            centre = load(base, centres + at)
            b22 = b10 = b01 = b11 = b20 = b02 = zero
            for tap in range(len(offsets)):
                value = load(base, offsets[tap] + at) - centre
                b22 = multiply_add(b22, splat(tests[tap, 0]), value)
                b10 = multiply_add(b10, splat(tests[tap, 1]), value)
                b01 = multiply_add(b01, splat(tests[tap, 2]), value)
                b11 = multiply_add(b11, splat(tests[tap, 3]), value)
                b20 = multiply_add(b20, splat(tests[tap, 4]), value)
                b02 = multiply_add(b02, splat(tests[tap, 5]), value)
            tie = splat(_TIE) * (abs(b22) + abs(b11) + (abs(b10) + abs(b01)) + (abs(b20) + abs(b02)))
            # The product of these three, like b(2,2), changes sign under negation alone.
            corner = if_negative(b10, zero - b11, b11)
            corner = if_negative(b01, zero - corner, corner)
            corner = if_negative(smaller(abs(b10), abs(b01)) - tie, zero, corner)
            even = if_negative(tie - abs(b20 + b02), b20 + b02, corner)
            negate = if_negative(_decide(b22, even, tie), splat(bits[NEGATE]), zero)
            sign = one - negate - negate
            b10, b01, b11 = sign * b10, sign * b01, sign * b11
            # b(1,1) changes sign under either mirror, so it settles whichever the first harmonics leave open.
            mirror_x = _decide(b01, if_negative(b10 + tie, zero - b11, b11), tie)
            mirror_y = _decide(b10, if_negative(mirror_x, zero - b11, b11), tie)
            transpose = _decide(abs(b10) - abs(b01), sign * (b20 - b02), tie)
            fold = splat(_WHOLE) + negate + if_negative(mirror_x, splat(bits[MIRROR_X]), zero)
            fold = fold + if_negative(mirror_y, splat(bits[MIRROR_Y]), zero)
            store(base, folds + at, fold + if_negative(transpose, splat(bits[TRANSPOSE]), zero))
