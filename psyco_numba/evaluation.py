"""Scoring a model against sharp images, from their reductions or from real small images of the same views."""

import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from statistics import fmean
from typing import NamedTuple

import numpy as np

from psyco_numba.errors import InputError
from psyco_numba.imaging.metrics import SSIM_WINDOW, ifc, psnr, ssim
from psyco_numba.imaging.resample import crop_to_multiple, reduce
from psyco_numba.models import catalogue
from psyco_numba.pipeline import upscale
from psyco_numba.pipeline.image_sets import Source, list_sources, read_source
from psyco_numba.pipeline.pairs import Pair, match_pairs, read_pair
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
    scale: int
    measured_on: str
    """What they were measured on, since a model's rank depends on how its input was made."""


def evaluate(
    images: Source | Iterable[Source],
    scale: int | None = None,
    *,
    pairs: Source | Iterable[Source] | None = None,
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
        A whole number. None means that of the first pair, or the model's own if it has just one, or 2.
    pairs
        Real small images, to upscale in place of the reductions. Files match `images` by name, and are
        upscaled with the damage that they show. Arrays match by order. With them the scale may be 1.
    protocol
        "paper" keeps the reduced image in floating point, as the PSyCo paper's Table 1 does. "rounded"
        rounds it to the image's dtype, as a file would, which scores up to 0.1 dB lower.
    progress
        Called before each image with the share that is done and the image's name.

    Raises `InputError` if there are no images, or if one is unreadable, too small, has missing samples
    or does not fit its partner.
    """
    if protocol not in PROTOCOLS:
        raise InputError(f"the protocol is {protocol!r}: expected {' or '.join(PROTOCOLS)}")
    if pairs is None:
        scale = common_scale([model], scale)
        count, cases = _reductions(images, scale, protocol == "rounded", threads)
        origin = f"reduced x{scale} by MATLAB's bicubic, with no noise or compression"
    else:
        matches = match_pairs(pairs, images)
        scale = common_scale([], read_pair(*matches[0]).scale if scale is None else scale)
        count, cases = len(matches), (read_pair(*match, scale) for match in matches)
        origin = f"paired with real small ones, at x{scale}"
    scores, warm = [], set()
    for index, case in enumerate(cases):
        if progress:
            progress(index / count, case.name)
        _check_size(case.name, case.sharp, scale)
        channels = "rgb" if case.rgb else "bands"
        run = partial(upscale, scale=scale, model=model, channels=channels, apr=apr, threads=threads)
        if (kind := (case.small.dtype, case.small.shape[2], case.rgb)) not in warm:
            warm.add(kind)  # so that no time includes the loading of kernels
            run(case.small[:_WARM_UP_SIDE, :_WARM_UP_SIDE], damage=case.damage)
        start = time.perf_counter()
        result = run(case.small, damage=case.damage)
        seconds = time.perf_counter() - start
        scores.append(Score._make([case.name, *_measures(case, result, threads), seconds]))
    _, *columns = zip(*scores, strict=True)
    return Scores._make(
        [*map(fmean, columns), tuple(scores), scale, f"{count} sharp image{'s' * (count > 1)} {origin}"]
    )


def _reductions(
    images: Source | Iterable[Source], scale: int, rounded: bool, threads: int | None
) -> tuple[int, Iterator[Pair]]:
    """How many images there are, and the planes to score in each, paired with their reduction."""
    if scale == 1:
        raise InputError("an image reduced by 1 is the image itself: give a scale above 1, or real pairs")

    def pair(name: str, pixels: np.ndarray, rgb: bool) -> Pair:
        _check_size(name, pixels, scale)
        truth = crop_to_multiple(_planes(pixels, rgb), scale)
        return Pair(name, reduced(truth, scale, rounded=rounded, threads=threads), truth, scale, False, None)

    sources = list_sources(images)
    return len(sources), (pair(name, *read_source(name, source)) for name, source in sources)


def _check_size(name: str, sharp: np.ndarray, scale: int) -> None:
    least = (ceil_div(SSIM_WINDOW, scale) + 2) * scale
    if min(sharp.shape[:2]) < least:
        raise InputError(f"{name} is too small to score at x{scale}: each side needs {least} pixels")


def _planes(pixels: np.ndarray, rgb: bool) -> np.ndarray:
    return studio_luma(pixels)[..., None] if rgb else pixels


def _measures(case: Pair, result: np.ndarray, threads: int | None) -> Iterable[float]:
    """PSNR, SSIM and IFC, each averaged over the planes."""
    truth, result = (_planes(each, case.rgb) for each in (case.sharp, quantise(result, case.sharp.dtype)))
    if truth.dtype.kind == "f":
        peak = float(truth.max()) - float(truth.min()) or 1.0
    else:
        peak = float(2 ** (8 * truth.itemsize) - 1)
    bands = zip(
        *(np.moveaxis(without_border(each, case.scale), 2, 0) for each in (truth, result)), strict=True
    )
    by_band = [(psnr(a, b, peak), ssim(a, b, peak), ifc(a, b, peak, threads)) for a, b in bands]
    return map(fmean, zip(*by_band, strict=True))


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
