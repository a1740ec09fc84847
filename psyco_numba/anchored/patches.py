"""The training pool: folded coarse patches, and the detail that each one lacks."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from psyco_numba.anchored.coarse import COARSE, FOLDS, HALO, INPUT, coarse_steps, patch_window
from psyco_numba.engine.canvas import RUN, Canvas, Span
from psyco_numba.engine.learning import pieces
from psyco_numba.fold.blocks import FRAME, fold_patches, read_frame
from psyco_numba.fold.windows import Taps
from psyco_numba.imaging.resample import crop_to_multiple, reduce, resize
from psyco_numba.runtime.driver import bind, run_bands
from psyco_numba.runtime.jit import band_kernel
from psyco_numba.runtime.products import BLOCK, own_scratch
from psyco_numba.runtime.vectors import advance, pointer

_FAINTEST = 3.0  # RMS contrast, of 255: fainter patches are mostly noise, and unit norm would magnify it
_PIECE = 600


@band_kernel
def _gather(
    band: int,
    worker: int,
    scratch: np.ndarray,
    span: Span,
    folds: int,
    levels: int,
    taps: Taps,
    result: np.ndarray,
) -> None:
    """Write the folded patches of each block to a row of `result`."""
    frame = base = own_scratch(scratch, worker)
    for block in range(span.blocks):
        origin = advance(base, span.first + block * BLOCK)
        read_frame(advance(origin, folds), advance(origin, levels), RUN, frame)
        fold_patches(origin, taps, RUN, frame, advance(pointer(result), block * result[0].size), 0.0)


def folded_patches(high: np.ndarray, scale: int, axes: Collection[str]) -> tuple[np.ndarray, np.ndarray]:
    """The mean-free coarse patches that lie inside `high`, and their residuals, folded and one to a row."""
    low, patch, phases = reduce(high, scale, threads=1), patch_window(scale), scale**2
    height, width = low.shape
    canvas = Canvas(height, width, HALO, COARSE + 2 * phases, FRAME, 1)
    canvas.view(INPUT)[0] = np.pad(low, HALO, "symmetric")
    split = crop_to_multiple(high, scale).reshape(height, scale, width, scale).transpose(1, 3, 0, 2)
    canvas.view(COARSE + phases, phases)[:, HALO:-HALO, HALO:-HALO] = split.reshape(phases, height, width)
    span = canvas.span(0)
    blocks = np.empty((2, span.blocks, patch.size + 1, BLOCK), np.float32)
    planes = canvas.at(FOLDS), canvas.at(INPUT)
    gathers = [
        bind(
            _gather, canvas.scratch, span, *planes, patch.taps(canvas, COARSE + image * phases), blocks[image]
        )
        for image in range(2)
    ]
    run_bands(1, *coarse_steps(canvas, scale, axes), *gathers, threads=1)
    inside = (np.arange(1, height - 1)[:, None] * canvas.stride + np.arange(1, width - 1)).ravel()
    coarse, truth = (image[inside // BLOCK, : patch.size, inside % BLOCK] for image in blocks)
    return coarse - coarse.mean(axis=1, keepdims=True), truth - coarse


def unit_patches(
    images: Sequence[np.ndarray],
    scale: int,
    sizes: Sequence[float],
    axes: Collection[str],
    rng: np.random.Generator,
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """`folded_patches` over the norm of the coarse one, from every size and grid offset, in random order."""
    parts = [(piece, size) for image in images for piece in pieces(image, _PIECE) for size in sizes]
    for offset in range(scale**2):
        top, left = offset % scale, (offset + offset // scale) % scale  # the diagonal first
        for index in rng.permutation(len(parts)):
            piece, size = parts[index]
            shape = round(piece.shape[0] * size), round(piece.shape[1] * size)
            if min(shape) >= 4 * scale:
                high = resize(piece, shape, "lanczos", 1) if size != 1 else piece
                coarse, residual = folded_patches(high[top:, left:], scale, axes)
                norms = np.sqrt(np.einsum("ij,ij->i", coarse, coarse))[:, None]
                keep = norms[:, 0] >= _FAINTEST * 3 * scale
                yield coarse[keep] / norms[keep], residual[keep] / norms[keep]
