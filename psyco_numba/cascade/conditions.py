"""The features that tell each stage of the damage, made once for each cell.

All of them scale with the image, so a cascade still works in any units, and all vanish with the cell's
contrast, so a flat area stays flat. The planes, in order:

| Plane | Holds |
| --- | --- |
| `LARGEST` | The size of the largest feature |
| `STRENGTH` | What the stages' corrections are multiplied by. At scale 1 it vanishes with the damage |
| `FEATURES` on | JPEG's step; noise; a deblocked codec's step; blur, or below zero if nothing was told |
| then, at scale 1 | JPEG's step times the cosine and sine of the cell's place in its block, across and down |
"""

import numpy as np

from psyco_numba.engine.canvas import RUN, Canvas, Span
from psyco_numba.engine.method import BLUR, DEBLOCKED_STEP, GRID_COLUMN, GRID_ROW, NOISE, STEP, UNTOLD
from psyco_numba.fold.symmetry import MIRROR_X, MIRROR_Y, TRANSPOSE
from psyco_numba.runtime.driver import Step, bind
from psyco_numba.runtime.jit import band_kernel
from psyco_numba.runtime.products import own_scratch
from psyco_numba.runtime.vectors import (
    LANES,
    advance,
    bit_as_sign,
    if_negative,
    larger,
    load,
    pointer,
    smaller,
    splat,
    store,
)

LARGEST, STRENGTH, FEATURES = range(3)
STEP_AS_NOISE = 0.25  # a quantiser's error is about this share of its step
_GRID = FEATURES + 4
_CEILING = 2.5  # damage beyond this many times the contrast explains all of it alike
_HALF_STRENGTH = 0.1  # of the contrast: the damage at which scale 1 corrects by half
_ANGLES = (np.arange(8) + 1) * np.pi / 4  # of a cell's centre, by its first pixel's place in the block
_WAVES = np.array([np.cos(_ANGLES), np.sin(_ANGLES)], np.float32)


def condition_steps(
    canvas: Canvas, span: Span, offsets: np.ndarray, levels: int, folds: int, target: int, cleaning: bool
) -> list[Step]:
    """Fill the planes from `target` on. Contrast is how far the pixels at `offsets` lie from `levels`."""
    scratch, planes, step = canvas.scratch, canvas.at(target), canvas.plane_size
    steps = [
        bind(_describe, scratch, canvas.told, span, offsets, canvas.at(levels), planes, step, int(cleaning))
    ]
    if cleaning:
        size = canvas.area // canvas.stride, canvas.stride
        steps += [
            bind(_locate, scratch, canvas.told, _WAVES, canvas.at(target + _GRID), step, *size, canvas.halo),
            bind(_fold_grid, scratch, span, canvas.at(folds), planes, step),
        ]
    return steps


@band_kernel
def _describe(
    band: int,
    worker: int,
    scratch: np.ndarray,
    told: int,
    span: Span,
    offsets: np.ndarray,
    levels: int,
    planes: int,
    step: int,
    cleaning: int,
) -> None:
    base = own_scratch(scratch, worker)
    numbers = advance(base, told)
    blocks, deblocked = splat(numbers[STEP] * STEP_AS_NOISE), splat(numbers[DEBLOCKED_STEP] * STEP_AS_NOISE)
    noise, softness = splat(numbers[NOISE]), splat(numbers[BLUR] - numbers[UNTOLD])
    for run in range(2 * span.blocks):
        for at in range(span.first + run * span.jump, span.first + run * span.jump + RUN, LANES):
            level, total = load(base, levels + at), splat(0.0)
            for tap in range(len(offsets)):
                total = total + abs(load(base, offsets[tap] + at) - level)
            contrast, out = total * splat(1 / len(offsets)), advance(base, planes + at)
            ceiling, blur = contrast * splat(_CEILING), contrast * softness
            store(out, FEATURES * step, smaller(blocks, ceiling))
            store(out, (FEATURES + 1) * step, smaller(noise, ceiling))
            store(out, (FEATURES + 2) * step, smaller(deblocked, ceiling))
            store(out, (FEATURES + 3) * step, blur)
            largest = larger(smaller(larger(larger(blocks, noise), deblocked), ceiling), abs(blur))
            store(out, LARGEST * step, largest)
            strength = splat(1.0)
            if cleaning:
                strength = largest / (largest + contrast * splat(_HALF_STRENGTH) + splat(1e-30))
            store(out, STRENGTH * step, strength)


@band_kernel
def _locate(
    band: int,
    worker: int,
    scratch: np.ndarray,
    told: int,
    waves: np.ndarray,
    planes: int,
    step: int,
    rows: int,
    columns: int,
    halo: int,
) -> None:
    """Fill four planes with each cell's cosine and sine across, then down."""
    base = own_scratch(scratch, worker)
    top, left = int(base[told + GRID_ROW]) + 2 * halo, int(base[told + GRID_COLUMN]) + 2 * halo
    for kind in range(2):
        wave, across = pointer(waves[kind]), advance(base, planes + kind * step)
        for x in range(columns):
            across[x] = wave[(2 * x - left) & 7]
        for y in range(rows):
            line, down = advance(across, y * columns), wave[(2 * y - top) & 7]
            for x in range(columns):
                line[x], line[2 * step + x] = across[x], down


@band_kernel
def _fold_grid(
    band: int, worker: int, scratch: np.ndarray, span: Span, folds: int, planes: int, step: int
) -> None:
    """Turn what `_locate` left into each cell's canonical frame, times JPEG's step."""
    base, zero = own_scratch(scratch, worker), splat(0.0)
    for run in range(2 * span.blocks):
        for at in range(span.first + run * span.jump, span.first + run * span.jump + RUN, LANES):
            fold, size = load(base, folds + at), load(base, planes + FEATURES * step + at)
            grid = advance(base, planes + _GRID * step + at)
            cos_x, sin_x = size * load(grid, 0), size * load(grid, step)
            cos_y, sin_y = size * load(grid, 2 * step), size * load(grid, 3 * step)
            sin_x = if_negative(bit_as_sign(fold, MIRROR_X), zero - sin_x, sin_x)
            sin_y = if_negative(bit_as_sign(fold, MIRROR_Y), zero - sin_y, sin_y)
            turn = bit_as_sign(fold, TRANSPOSE)
            store(grid, 0, if_negative(turn, cos_y, cos_x))
            store(grid, step, if_negative(turn, sin_y, sin_x))
            store(grid, 2 * step, if_negative(turn, cos_x, cos_y))
            store(grid, 3 * step, if_negative(turn, sin_x, sin_y))
