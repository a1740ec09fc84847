"""The fold, its inverse and overlap-add, for one block of patches: PSyCo's kappa, in Eq. 9.

Lanes fold independently, by conditional swaps within each orbit of `windows`. A block's *frame* is a
small block of its own, with the rows below.
"""

from psyco_numba.imaging.canvas import RUN
from psyco_numba.imaging.symmetry import MIRROR_X, MIRROR_Y, NEGATE, TRANSPOSE
from psyco_numba.imaging.windows import Taps
from psyco_numba.runtime.jit import inline, routine
from psyco_numba.runtime.products import BLOCK, PEAK
from psyco_numba.runtime.vectors import (
    LANES,
    Pointer,
    Vector,
    advance,
    bit_as_sign,
    if_negative,
    larger,
    load,
    multiply_add,
    pair_rounded,
    pointer,
    smaller,
    splat,
    store,
)

# Three tests that fold, three that unfold, the level to subtract, and the signed gain of the result.
_FOLD, _UNFOLD, CENTRE, GAIN = 0, 3 * BLOCK, 6 * BLOCK, 7 * BLOCK
FRAME = 8 * BLOCK
_FAINTEST = 1e-30  # contrast below which a patch is scaled no further, so that the gain stays finite


@inline
def position(lane: int, jump: int) -> int:
    """How far a lane of a block lies from the block's first position."""
    return lane % RUN + lane // RUN * jump


@routine
def read_frame(folds: Pointer, centres: Pointer, jump: int, frame: Pointer) -> None:
    """Fill `frame` from a block's place in the planes of folds and of input pixels."""
    for lane in range(0, BLOCK, LANES):
        fold = load(folds, position(lane, jump))
        x, y, transpose = (
            bit_as_sign(fold, MIRROR_X),
            bit_as_sign(fold, MIRROR_Y),
            bit_as_sign(fold, TRANSPOSE),
        )
        # The inverse of a fold is a fold too: across a transposition, the two mirrors change places.
        tests = x, y, transpose, if_negative(transpose, y, x), if_negative(transpose, x, y), transpose
        for row in range(6):
            store(frame, row * BLOCK + lane, tests[row])
        store(frame, CENTRE + lane, load(centres, position(lane, jump)))
        store(frame, GAIN + lane, if_negative(bit_as_sign(fold, NEGATE), splat(-1.0), splat(1.0)))


@inline
def _swap(tests: Pointer, row: int, a: Vector, b: Vector) -> tuple[Vector, Vector]:
    test = load(tests, row * BLOCK)
    return if_negative(test, b, a), if_negative(test, a, b)


@inline
def _four(source: Pointer, offsets: Pointer) -> tuple[Vector, Vector, Vector, Vector]:
    return (
        load(source, offsets[0]),
        load(source, offsets[1]),
        load(source, offsets[2]),
        load(source, offsets[3]),
    )


@inline
def _mirrored(source: Pointer, offsets: Pointer, tests: Pointer) -> tuple[Vector, Vector, Vector, Vector]:
    a, b, c, d = _four(source, offsets)
    (a, b), (c, d) = _swap(tests, 0, a, b), _swap(tests, 0, c, d)
    (a, c), (b, d) = _swap(tests, 1, a, c), _swap(tests, 1, b, d)
    return a, b, c, d


@inline
def _put(target: Pointer, at: int, a: Vector, b: Vector, c: Vector, d: Vector) -> None:
    store(target, at, a)
    store(target, at + BLOCK, b)
    store(target, at + 2 * BLOCK, c)
    store(target, at + 3 * BLOCK, d)


@routine
def _permute(
    source: Pointer, offsets: Pointer, orbits: tuple[int, ...], jump: int, frame: Pointer, target: Pointer
) -> None:
    general, diagonal, axial, centres = orbits
    for lane in range(0, BLOCK, LANES):
        pixels, tests, taps, at = advance(source, position(lane, jump)), advance(frame, lane), offsets, lane
        for _ in range(general):
            a, b, c, d = _mirrored(pixels, taps, tests)
            e, f, g, h = _mirrored(pixels, advance(taps, 4), tests)
            (a, e), (b, g) = _swap(tests, 2, a, e), _swap(tests, 2, b, g)
            (c, f), (d, h) = _swap(tests, 2, c, f), _swap(tests, 2, d, h)
            _put(target, at, a, b, c, d)
            _put(target, at + 4 * BLOCK, e, f, g, h)
            taps, at = advance(taps, 8), at + 8 * BLOCK
        for _ in range(diagonal):
            a, b, c, d = _mirrored(pixels, taps, tests)
            b, c = _swap(tests, 2, b, c)
            _put(target, at, a, b, c, d)
            taps, at = advance(taps, 4), at + 4 * BLOCK
        for _ in range(axial):
            a, b, c, d = _four(pixels, taps)
            (a, b), (c, d) = _swap(tests, 0, a, b), _swap(tests, 1, c, d)
            (a, c), (b, d) = _swap(tests, 2, a, c), _swap(tests, 2, b, d)
            _put(target, at, a, b, c, d)
            taps, at = advance(taps, 4), at + 4 * BLOCK
        for centre in range(centres):
            store(target, at + centre * BLOCK, load(pixels, taps[centre]))


@inline
def fold_patches(origin: Pointer, taps: Taps, jump: int, frame: Pointer, patches: Pointer) -> None:
    """Gather a block's windows into `patches`, mirrored and transposed. `level` or `quantise` adds the sign."""
    _permute(origin, pointer(taps.offsets), taps.orbits, jump, advance(frame, _FOLD), patches)


@routine
def level(patches: Pointer, count: int, frame: Pointer) -> None:
    """Subtract each patch's centre and fold its sign, in place."""
    for lane in range(0, BLOCK, LANES):
        centre, sign = load(frame, CENTRE + lane), load(frame, GAIN + lane)
        for at in range(lane, count * BLOCK, BLOCK):
            store(patches, at, (load(patches, at) - centre) * sign)


@routine
def quantise(patches: Pointer, count: int, frame: Pointer, unit: float) -> None:
    """As `level`, into pairs that fill int16; the frame's gain becomes `unit` steps of that patch.

    Each patch has its own scale, so faint and 16-bit detail keeps its precision and nothing depends on
    how the image is cut. An odd `count` leaves rubbish in the last half pair, to meet a zero weight.
    """
    for lane in range(0, BLOCK, LANES):
        centre, sign = load(frame, CENTRE + lane), load(frame, GAIN + lane)
        low = high = centre
        for at in range(lane, count * BLOCK, BLOCK):
            low, high = smaller(low, load(patches, at)), larger(high, load(patches, at))
        contrast = larger(high - centre, centre - low) * splat(1 / PEAK)
        gain = sign / larger(contrast, splat(_FAINTEST))
        for pair in range((count + 1) // 2):
            first, second = (
                load(patches, 2 * pair * BLOCK + lane),
                load(patches, (2 * pair + 1) * BLOCK + lane),
            )
            store(patches, pair * BLOCK + lane, pair_rounded(first - centre, second - centre, gain))
        store(frame, GAIN + lane, sign * contrast * splat(unit))


@routine
def _overlap_add(
    patches: Pointer, offsets: Pointer, order: Pointer, count: int, gains: Pointer, jump: int, origin: Pointer
) -> None:
    # Farthest offset first: every pixel then sums its patches in raster order, wherever blocks begin.
    for rank in range(count):
        tap = order[rank]
        values, target = advance(patches, tap * BLOCK), advance(origin, offsets[tap])
        for lane in range(0, BLOCK, LANES):
            at = position(lane, jump)
            store(target, at, multiply_add(load(target, at), load(values, lane), load(gains, lane)))


@inline
def unfold_add(patches: Pointer, taps: Taps, jump: int, frame: Pointer, origin: Pointer) -> None:
    """Unfold `patches` in place, and add them times the frame's gain to their windows."""
    _permute(patches, pointer(taps.rows), taps.orbits, RUN, advance(frame, _UNFOLD), patches)
    _overlap_add(
        patches,
        pointer(taps.offsets),
        pointer(taps.order),
        len(taps.order),
        advance(frame, GAIN),
        jump,
        origin,
    )
