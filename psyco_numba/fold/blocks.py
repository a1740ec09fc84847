"""The fold, its inverse and overlap-add, for one block of patches: PSyCo's kappa, in Eq. 9.

Lanes fold independently, by conditional swaps within each orbit of `windows`. A block's *frame* is a
small block of its own, with the rows below. These loops are bound by their stores, so each does all
that it can to a value before it stores it.
"""

from typing import Any

from psyco_numba.engine.canvas import RUN
from psyco_numba.fold.symmetry import MIRROR_X, MIRROR_Y, NEGATE, TRANSPOSE
from psyco_numba.fold.windows import ABSENT, Orbits, Taps
from psyco_numba.runtime.jit import Compiled, inline, routine
from psyco_numba.runtime.products import BLOCK, PEAK, Four
from psyco_numba.runtime.vectors import (
    LANES,
    Pointer,
    Vector,
    advance,
    bit_as_sign,
    if_negative,
    larger,
    load,
    moved_down,
    moved_up,
    pair_rounded,
    pointer,
    smaller,
    splat,
    store,
)

# Folding and unfolding each have three tests, then a level to subtract and a signed gain.
FOLD, UNFOLD, LEVEL, GAIN = 0, 5 * BLOCK, 3 * BLOCK, 4 * BLOCK
LEAST = 10 * BLOCK  # the size of the largest feature that will join the patch
FRAME = 11 * BLOCK
_FAINTEST = 1e-30  # contrast below which a patch is scaled no further, so that the gain stays finite


@inline
def position(lane: int, jump: int) -> int:
    """How far a lane of a block lies from the block's first position."""
    return lane % RUN + lane // RUN * jump


@routine
def read_frame(folds: Pointer, levels: Pointer, jump: int, frame: Pointer) -> None:
    """Fill `frame` from a block's place in the planes of folds and of levels."""
    for lane in range(0, BLOCK, LANES):
        fold, level = load(folds, position(lane, jump)), load(levels, position(lane, jump))
        x, y, turn = bit_as_sign(fold, MIRROR_X), bit_as_sign(fold, MIRROR_Y), bit_as_sign(fold, TRANSPOSE)
        # The inverse of a fold is a fold too: across a transposition, the two mirrors change places.
        tests = x, y, turn, if_negative(turn, y, x), if_negative(turn, x, y), turn
        for row in range(3):
            store(frame, FOLD + row * BLOCK + lane, tests[row])
            store(frame, UNFOLD + row * BLOCK + lane, tests[3 + row])
        sign = if_negative(bit_as_sign(fold, NEGATE), splat(-1.0), splat(1.0))
        store(frame, FOLD + LEVEL + lane, level)
        store(frame, FOLD + GAIN + lane, sign)
        store(frame, UNFOLD + LEVEL + lane, splat(0.0))
        store(frame, UNFOLD + GAIN + lane, sign)
        store(frame, LEAST + lane, splat(0.0))


@routine
def set_level(levels: Pointer, jump: int, frame: Pointer) -> None:
    """Take the next windows relative to another plane."""
    for lane in range(0, BLOCK, LANES):
        store(frame, FOLD + LEVEL + lane, load(levels, position(lane, jump)))


@routine
def fill_range(
    origin: Pointer, offsets: Pointer, count: int, jump: int, frame: Pointer, peak: int, unit: float
) -> None:
    """Scale the frame's gains: a patch's largest feature becomes `peak` steps, and unfolds by `unit`s."""
    for lane in range(0, BLOCK, LANES):
        pixels = advance(origin, position(lane, jump))
        level = load(frame, FOLD + LEVEL + lane)
        low = high = level
        for tap in range(0, count, 2):
            first, second = load(pixels, offsets[tap]), load(pixels, offsets[min(tap + 1, count - 1)])
            low, high = smaller(low, smaller(first, second)), larger(high, larger(first, second))
        contrast = larger(larger(high - level, level - low), load(frame, LEAST + lane)) * splat(1 / peak)
        inward, outward = advance(frame, FOLD + GAIN + lane), advance(frame, UNFOLD + GAIN + lane)
        store(inward, 0, load(inward, 0) / larger(contrast, splat(_FAINTEST)))
        store(outward, 0, load(outward, 0) * contrast * splat(unit))


@inline
def swap(test: Vector, a: Vector, b: Vector) -> tuple[Vector, Vector]:
    return if_negative(test, b, a), if_negative(test, a, b)


@inline
def gathered(pixels: Pointer, offsets: Pointer, first: int, step: int) -> Four:
    """Four features of a window, `step` apart from `first` on."""
    at = advance(offsets, first)
    return load(pixels, at[0]), load(pixels, at[step]), load(pixels, at[2 * step]), load(pixels, at[3 * step])


@inline
def _mirrored(values: Four, x: Vector, y: Vector) -> Four:
    a, b, c, d = values
    (a, b), (c, d) = swap(x, a, b), swap(x, c, d)
    (a, c), (b, d) = swap(y, a, c), swap(y, b, d)
    return a, b, c, d


@inline
def _put(target: Pointer, a: Vector, b: Vector, form: tuple[Vector, Vector, bool]) -> Pointer:
    level, gain, paired = form
    if paired:
        store(target, 0, pair_rounded(a - level, b - level, gain))
        return advance(target, BLOCK)
    store(target, 0, (a - level) * gain)
    store(target, BLOCK, (b - level) * gain)
    return advance(target, 2 * BLOCK)


@inline
def _permute(
    four: Compiled,
    source: Pointer,
    table: Any,
    orbits: Orbits,
    frame: Pointer,
    level: Vector,
    out: Pointer,
    paired: bool,
) -> None:
    """Fold one vector of each feature, which `four` takes from `source` and `table`, by `frame`."""
    x, y, turn = load(frame, 0), load(frame, BLOCK), load(frame, 2 * BLOCK)
    form, feature = (level, load(frame, GAIN), paired), 0
    for _ in range(orbits.general):
        a, b, c, d = _mirrored(four(source, table, feature, 1), x, y)
        e, f, g, h = _mirrored(four(source, table, feature + 4, 1), x, y)
        (a, e), (b, g), (c, f), (d, h) = (
            swap(turn, a, e),
            swap(turn, b, g),
            swap(turn, c, f),
            swap(turn, d, h),
        )
        out, feature = (
            _put(_put(_put(_put(out, a, b, form), c, d, form), e, f, form), g, h, form),
            feature + 8,
        )
    for _ in range(orbits.diagonal):
        a, b, c, d = _mirrored(four(source, table, feature, 1), x, y)
        b, c = swap(turn, b, c)
        out, feature = _put(_put(out, a, b, form), c, d, form), feature + 4
    for _ in range(orbits.axial):
        a, b, c, d = four(source, table, feature, 1)
        (a, b), (c, d) = swap(x, a, b), swap(y, c, d)
        (a, c), (b, d) = swap(turn, a, c), swap(turn, b, d)
        out, feature = _put(_put(out, a, b, form), c, d, form), feature + 4
    if orbits.centres:
        _put(out, four(source, table, feature, 0)[0], level, form)


@inline
def _permute_block(
    source: Pointer,
    offsets: Pointer,
    orbits: Orbits,
    jump: int,
    frame: Pointer,
    target: Pointer,
    paired: bool,
) -> None:
    for lane in range(0, BLOCK, LANES):
        pixels, level = advance(source, position(lane, jump)), load(frame, LEVEL + lane)
        _permute(
            gathered, pixels, offsets, orbits, advance(frame, lane), level, advance(target, lane), paired
        )


@routine
def _permute_floats(
    source: Pointer, offsets: Pointer, orbits: Orbits, jump: int, frame: Pointer, target: Pointer
) -> None:
    _permute_block(source, offsets, orbits, jump, frame, target, False)


@routine
def _permute_pairs(
    source: Pointer, offsets: Pointer, orbits: Orbits, jump: int, frame: Pointer, target: Pointer
) -> None:
    _permute_block(source, offsets, orbits, jump, frame, target, True)


@inline
def fold_patches(
    origin: Pointer, taps: Taps, jump: int, frame: Pointer, patches: Pointer, unit: float
) -> None:
    """Gather a block's windows into `patches`, each less its level and in canonical form.

    With a `unit` above 0, they are pairs that fill int16, and unfolding will multiply by `unit` steps of
    each patch. Each has its own scale, so faint and 16-bit detail keeps its precision and nothing depends
    on how the image is cut. An odd window is followed by a zero.
    """
    offsets = pointer(taps.offsets)
    if unit > 0:
        fill_range(origin, offsets, len(taps.offsets), jump, frame, PEAK, unit)
        _permute_pairs(origin, offsets, taps.orbits, jump, advance(frame, FOLD), patches)
    else:
        _permute_floats(origin, offsets, taps.orbits, jump, advance(frame, FOLD), patches)


@routine
def pad_rows(patches: Pointer, first: int, stop: int) -> None:
    """Zero the rows that round a window up to what a product takes."""
    for at in range(first * BLOCK, stop * BLOCK, LANES):
        store(patches, at, splat(0.0))


@routine
def append_features(
    planes: Pointer, step: int, count: int, jump: int, frame: Pointer, rows: Pointer, unit: float
) -> None:
    """Add an even `count` of planes, `step` apart, to folded patches: in their form, but never negated."""
    for lane in range(0, BLOCK, LANES):
        pixels, out = advance(planes, position(lane, jump)), advance(rows, lane)
        form = splat(0.0), abs(load(frame, FOLD + GAIN + lane)), unit > 0
        for plane in range(0, count * step, 2 * step):
            out = _put(out, load(pixels, plane), load(pixels, plane + step), form)


@routine
def _overlap_add(patches: Pointer, lines: Pointer, count: int, jump: int, origin: Pointer) -> None:
    # Every pixel sums its patches in raster order, wherever blocks and vectors begin.
    for lane in range(0, BLOCK, LANES):
        values, pixels = advance(patches, lane), advance(origin, position(lane, jump))
        for line in range(0, 4 * count, 4):
            target, left, middle, right = (
                advance(pixels, lines[line]),
                lines[line + 1],
                lines[line + 2],
                lines[line + 3],
            )
            total = load(target, 0)
            if right != ABSENT:
                total = total + moved_up(load(values, right))
                target[LANES] += values[right + LANES - 1]
            total = total + load(values, middle)
            if left != ABSENT:
                total = total + moved_down(load(values, left))
                target[-1] += values[left]
            store(target, 0, total)


@inline
def unfold_add(patches: Pointer, taps: Taps, jump: int, frame: Pointer, origin: Pointer) -> None:
    """Unfold `patches` in place, and add them to their windows, which reach one input pixel each way."""
    _permute_floats(patches, pointer(taps.rows), taps.orbits, RUN, advance(frame, UNFOLD), patches)
    _overlap_add(patches, pointer(taps.lines), len(taps.lines), jump, origin)


@inline
def unfold_product(
    rows: Compiled,
    matrix: Any,
    source: Pointer,
    patches: Pointer,
    taps: Taps,
    jump: int,
    frame: Pointer,
    origin: Pointer,
) -> None:
    """`unfold_add` of the product of `matrix` and the block `source`, by way of `patches`.

    `rows` is `product_rows` or `byte_product_rows`. The swaps run in the shadow of the products.
    """
    for lane in range(0, BLOCK, LANES):
        tests, out = advance(frame, UNFOLD + lane), advance(patches, lane)
        _permute(rows, advance(source, lane), matrix, taps.orbits, tests, splat(0.0), out, False)
    _overlap_add(patches, pointer(taps.lines), len(taps.lines), jump, origin)
