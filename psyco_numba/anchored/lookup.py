"""Finding each patch's anchor and applying its regressor, for one block of codes.

A *code* is a folded patch in the model's basis, as pairs. A search of all cells is the same product for
every pixel, so pixels fill the lanes. A shortlist or a regressor differs from pixel to pixel, so its
outputs fill the lanes, and `tabulate` lays it out for that.
"""

import numpy as np

from psyco_numba.runtime.jit import inline, routine
from psyco_numba.runtime.products import BLOCK, FLOATS, aligned_zeros, multiply
from psyco_numba.runtime.vectors import (
    HALF,
    LANES,
    Pointer,
    advance,
    if_negative,
    labelled,
    larger,
    largest_of,
    load,
    load_half,
    multiply_add,
    retype,
    splat,
    splat_half,
    store,
    transpose_to_floats,
    zeros_like,
)

OUTPUT_GROUP = 48
"""A table's outputs are a multiple of this: three registers on AVX-512, and twice three on AVX2."""
SHORTLIST = 96
"""Anchors that a cell offers: whole vectors and whole groups."""
SCORE_ROWS = 32


def tabulate(pairs: np.ndarray) -> np.ndarray:
    """`(tables, outputs, pairs)` in the order that `_apply` reads it, aligned to cache lines."""
    tables, outputs, count = pairs.shape
    aligned = aligned_zeros(pairs.size, dtype=np.int32)
    grouped = pairs.reshape(tables, outputs // (3 * HALF), 3 * HALF, count).swapaxes(2, 3)
    aligned.reshape(grouped.shape)[:] = grouped
    return aligned


@inline
def _apply(table: Pointer, outputs: int, code: Pointer, pairs: int, result: Pointer) -> None:
    for group in range(0, outputs, 3 * HALF):
        a = b = c = zeros_like(load_half(table, 0))
        for pair in range(pairs):
            value = splat_half(code, pair * BLOCK)
            a = multiply_add(a, value, load_half(table, 0))
            b = multiply_add(b, value, load_half(table, HALF))
            c = multiply_add(c, value, load_half(table, 2 * HALF))
            table = advance(table, 3 * HALF)
        store(result, group, a)
        store(result, group + HALF, b)
        store(result, group + 2 * HALF, c)


@routine
def nearest(
    atoms: Pointer, count: int, codes: Pointer, pairs: int, antipodal: int, scores: Pointer, chosen: Pointer
) -> None:
    """Write the number of each code's most similar atom, of a multiple of 4. `scores` is scratch."""
    best = advance(scores, SCORE_ROWS * BLOCK)
    for first in range(0, count, SCORE_ROWS):
        rows = min(SCORE_ROWS, count - first)
        multiply(advance(atoms, first * pairs), rows, pairs, False, codes, scores, FLOATS)
        for lane in range(0, BLOCK, LANES):
            top, index = (load(best, lane), load(chosen, lane)) if first else (splat(-np.inf), splat(0))
            for row in range(rows):
                score = load(scores, row * BLOCK + lane)
                score = abs(score) if antipodal else score
                top, index = larger(top, score), if_negative(top - score, splat(first + row), index)
            store(best, lane, top)
            store(chosen, lane, index)


@routine
def refine(
    tables: Pointer,
    members: Pointer,
    codes: Pointer,
    pairs: int,
    antipodal: int,
    scores: Pointer,
    chosen: Pointer,
) -> None:
    """Replace each chosen cell with the most similar anchor on its shortlist."""
    codes, sums = retype(codes, tables), retype(scores, tables)
    for pixel in range(BLOCK):
        first = chosen[pixel] * SHORTLIST
        _apply(advance(tables, first * pairs), SHORTLIST, advance(codes, pixel), pairs, sums)
        top = splat(-(2**31))
        for at in range(0, SHORTLIST, LANES):
            score = load(sums, at)
            top = larger(top, labelled(abs(score) if antipodal else score, at))
        chosen[pixel] = members[first + (largest_of(top) & 255)]


@routine
def regress(
    tables: Pointer,
    outputs: int,
    codes: Pointer,
    pairs: int,
    chosen: Pointer,
    scratch: Pointer,
    patches: Pointer,
) -> None:
    """Fill the block `patches` with each code times its chosen regressor."""
    codes, sums = retype(codes, tables), retype(scratch, tables)
    for first in range(0, BLOCK, HALF):
        for pixel in range(HALF):
            table = advance(tables, chosen[first + pixel] * outputs * pairs)
            _apply(table, outputs, advance(codes, first + pixel), pairs, advance(sums, pixel * outputs))
        for output in range(0, outputs, HALF):
            transpose_to_floats(
                advance(sums, output), outputs, advance(patches, output * BLOCK + first), BLOCK
            )
