"""Scoring a model: reduce sharp images, enlarge them again, and compare."""

import time
from collections.abc import Callable, Iterable
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np

from psyco_numba.errors import InputError
from psyco_numba.imaging.metrics import SSIM_WINDOW, ifc, psnr, ssim
from psyco_numba.imaging.resample import crop_to_multiple, reduce
from psyco_numba.models import catalogue
from psyco_numba.pipeline import upscale
from psyco_numba.pipeline.image_sets import Source, list_sources, read_source
from psyco_numba.pipeline.planning import ModelChoice, common_scale
from psyco_numba.runtime.integers import ceil_div

PROTOCOLS = ("paper", "rounded")

_STUDIO_WEIGHTS = np.array([65.481, 128.553, 24.966]) / 255
_STUDIO_BLACK = 16 / 255
_WARM_UP_SIDE = 64


class Score(NamedTuple):
    """PSNR in dB, SSIM, IFC in bits a pixel, and the seconds that upscaling took."""

    name: str
    psnr: float
    ssim: float
    ifc: float
    seconds: float


class Scores(NamedTuple):
    """The means over a set of images, and each image's own score."""

    psnr: float
    ssim: float
    ifc: float
    seconds: float
    images: tuple[Score, ...]


def evaluate(
    images: Source | Iterable[Source],
    scale: int | None = None,
    *,
    model: ModelChoice = catalogue.DEFAULT,
    protocol: str = "paper",
    apr: bool = False,
    threads: int | None = None,
    progress: Callable[[float, str], None] | None = None,
) -> Scores:
    """Reduce each image by MATLAB's bicubic, upscale it, and score the result against the original.

    Colour is scored on MATLAB's luma, a grey image is its own luma, and other bands are scored alone
    and averaged. Alpha and a border of `scale` pixels are left out. The peak is the full range of an
    integer dtype, or a float image's own range.

    Parameters
    ----------
    images
        Folders, files or arrays.
    scale
        A whole number from 2 up. None means the model's own scale if it has just one, else 2.
    protocol
        "paper" keeps the reduced image in floating point, as the PSyCo paper's Table 1 does. "rounded"
        rounds it to the image's dtype, as a file would, which scores up to 0.1 dB lower.
    progress
        Called before each image with the share that is done and the image's name.

    Raises `InputError` if there are no images, or if one is unreadable, too small or has missing samples.
    """
    if protocol not in PROTOCOLS:
        raise InputError(f"the protocol is {protocol!r}: expected {' or '.join(PROTOCOLS)}")
    scale = common_scale([model], scale)
    sources, scores, warm = list_sources(images), [], set()
    for index, (name, source) in enumerate(sources):
        if progress:
            progress(index / len(sources), name)
        truth, peak = _read_truth(name, source, scale)
        low = reduced(truth, scale, rounded=protocol == "rounded", threads=threads)
        if low.dtype not in warm:  # so that no time includes the loading of kernels
            warm.add(low.dtype)
            corner = low[:_WARM_UP_SIDE, :_WARM_UP_SIDE]
            upscale(corner, scale, model=model, channels="bands", apr=apr, threads=threads)
        start = time.perf_counter()
        result = upscale(low, scale, model=model, channels="bands", apr=apr, threads=threads)
        seconds = time.perf_counter() - start
        truth, result = (without_border(each, scale) for each in (truth, quantise(result, truth.dtype)))
        by_band = [
            (psnr(*pair, peak), ssim(*pair, peak), ifc(*pair, peak, threads))
            for pair in zip(np.moveaxis(truth, 2, 0), np.moveaxis(result, 2, 0), strict=True)
        ]
        scores.append(Score._make([name, *map(fmean, zip(*by_band, strict=True)), seconds]))
    _, *columns = zip(*scores, strict=True)
    return Scores._make([*map(fmean, columns), tuple(scores)])


def studio_luma(rgb: np.ndarray) -> np.ndarray:
    """The Y of MATLAB's `rgb2ycbcr` (16..235 for uint8), in the same dtype."""
    black = _STUDIO_BLACK * np.iinfo(rgb.dtype).max if rgb.dtype.kind != "f" else 0
    luma = np.empty(rgb.shape[:2], rgb.dtype)
    for y in range(0, len(rgb), 64):  # a whole photograph in float64 would take eight times its own memory
        luma[y : y + 64] = quantise(rgb[y : y + 64, :, :3] @ _STUDIO_WEIGHTS + black, rgb.dtype)
    return luma


def reduced(truth: np.ndarray, scale: int, *, rounded: bool, threads: int | None = None) -> np.ndarray:
    """The input that either protocol gives a model."""
    low = reduce(truth, scale, threads=threads)
    return quantise(low, truth.dtype) if rounded else low


def quantise(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """`values` in `dtype`. Halves round up, as they do in MATLAB."""
    if dtype.kind != "f" and values.dtype.kind == "f":
        values = np.floor(values + 0.5).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    return values.astype(dtype, copy=False)


def without_border(pixels: np.ndarray, scale: int) -> np.ndarray:
    """The part of an image that is scored."""
    return pixels[scale:-scale, scale:-scale]


def _read_truth(name: str, source: Path | np.ndarray, scale: int) -> tuple[np.ndarray, float]:
    """The `(H, W, C)` planes to score, cropped to a multiple of `scale`, and their peak."""
    pixels, rgb = read_source(name, source)
    planes = studio_luma(pixels)[..., None] if rgb else pixels
    least = (ceil_div(SSIM_WINDOW, scale) + 2) * scale
    if min(planes.shape[:2]) < least:
        raise InputError(f"{name} is too small to score at x{scale}: each side needs {least} pixels")
    if planes.dtype.kind == "f":
        peak = float(planes.max()) - float(planes.min()) or 1.0
    else:
        peak = float(2 ** (8 * planes.itemsize) - 1)
    return crop_to_multiple(planes, scale), peak
