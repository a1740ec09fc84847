"""The library's time and memory for each model, scale, kind of image and size."""

from collections.abc import Iterator
from functools import cache, partial
from itertools import product
from typing import NamedTuple

import numpy as np

import psyco_numba as psyco
from bench.arithmetic import multiply_adds, peak
from bench.images import SHARED, mosaic, read, variant
from bench.report import heading, milliseconds, table, wants_full
from bench.timing import THREADS, least_time, peak_megabytes
from psyco_numba.models.catalogue import SCALES, scales_of

MODELS = ("bicubic", "psyco-32", "psyco-1024", "fast", "balanced", "best", "photo-fast", "photo")
SEARCHES = ("es", "nlm", "sc")
CHANNELS, DTYPES = ("grey", "rgb", "rgba"), ("uint8", "uint16", "float32")
SMALL, SEARCHED, MEDIUM, LARGE = (64, 64), (170, 170), (1080, 1920), (5774, 8660)

_MOST_BYTES = 4e9


class Case(NamedTuple):
    model: str
    scale: float
    channels: str = "grey"
    dtype: str = "uint8"
    size: tuple[int, int] = MEDIUM


def cases(full: bool) -> Iterator[Case]:
    """Every combination whose result fits `_MOST_BYTES`, or a few slices through them."""
    if full:
        for size, *rest in product((SMALL, MEDIUM, LARGE), MODELS, SCALES, CHANNELS, DTYPES):
            case = Case(*rest, size)
            depth = np.dtype(case.dtype).itemsize * {"grey": 1, "rgb": 3, "rgba": 4}[case.channels]
            if size[0] * size[1] * case.scale**2 * depth <= _MOST_BYTES:
                yield case
    else:
        yield from (Case(model, 2, size=SMALL) for model in MODELS)
        yield from (Case(model, scale) for model in MODELS for scale in SCALES)
        yield from (Case("photo", 2, *kind) for kind in list(product(CHANNELS, DTYPES))[1:])
        yield from (
            Case("photo", 2, channels, size=size) for size in (SMALL, LARGE) for channels in CHANNELS[1:]
        )
        yield from (Case("fast", 2, "grey", dtype, LARGE) for dtype in DTYPES)
    yield from (Case("photo", scale, "rgb") for scale in (1.5, 2.5, 6))
    yield from (Case(model, 1, "rgb") for model in MODELS[-2:])
    yield from (Case(model, 3, size=SEARCHED) for model in SEARCHES if 3 in scales_of(model))


@cache
def _photograph(size: tuple[int, int]) -> np.ndarray:
    scenes = [read(SHARED / "datasets/pairs" / scene / "img1.png") for scene in ("graf", "leuven", "bikes")]
    return mosaic(*size, scenes)


def row(case: Case, peak_rate: float) -> list[str]:
    image = variant(_photograph(case.size), case.channels, case.dtype)
    channels = "bands" if case.channels == "grey" else case.channels
    call = partial(psyco.upscale, image, case.scale, model=case.model, channels=channels, threads=THREADS)
    if case.scale == 1:  # which has nothing to do unless it is told of damage
        call = partial(call, denoise=10)
    result_bytes = call().nbytes
    seconds, pixels = least_time(call, rounds=1 if case.size == LARGE else 3), case.size[0] * case.size[1]
    share = ""
    if case.model in MODELS[1:] and case.scale in SCALES:
        planes = 1 + (case.channels == "rgba")
        work = multiply_adds(psyco.load_model(case.model, int(case.scale))) * planes
        share = f"{work * pixels / seconds / peak_rate:.0%} ({work / 1000:.1f}k)"
    return [
        f"`{case.model}` x{case.scale}",
        f"{case.size[1]}x{case.size[0]} {case.channels} {case.dtype}",
        milliseconds(seconds),
        f"{seconds / pixels * 1e9:.1f}",
        f"{peak_megabytes(call) - result_bytes / 1e6:.0f} MB",
        share,
    ]


def main() -> None:
    full = wants_full("time every combination, which takes about an hour")
    pairs, floats = peak(np.int32), peak(np.float32)
    heading(
        "The library",
        f"On {THREADS} threads, whose measured peak is {pairs / 1e9:.0f} billion multiply-adds a second in "
        f"int16, which the models use, and {floats / 1e9:.0f} in float32. The share is of the int16 peak, "
        "over the whole call, with the multiply-adds an input pixel in brackets. Memory is beyond the "
        "input and the result. "
        "The images are mosaics of the Oxford photographs, on which no model was trained or tuned.",
    )
    header = ["Model", "Image", "Time", "ns an input pixel", "Memory", "Share of peak"]
    table(header, (row(case, pairs) for case in cases(full)))


if __name__ == "__main__":
    main()
