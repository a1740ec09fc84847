"""Compiling ahead of time, by doing a small example of every kind of work.

A model's kernels see only float32, so each model runs on one picture. The kernels that read, resize and write
samples have a version for each dtype, and writing has one for each count of channels times the scale. Those
run with the cheapest models.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import product

import numpy as np

from psyco_numba.imaging.damage import Damage
from psyco_numba.imaging.extremes import extremes
from psyco_numba.imaging.resample import enlarge, reduce
from psyco_numba.jobs import upscale_file
from psyco_numba.models import catalogue, load_model
from psyco_numba.pipeline import upscale
from psyco_numba.pipeline.merging import merge
from psyco_numba.pipeline.options import ModelChoice
from psyco_numba.pipeline.references import transfer

Example = Callable[..., object]
"""Takes `threads`."""

_DTYPES = (np.uint8, np.uint16, np.float32, np.int16, np.float64)
_LAYOUTS = {"rgb": 3, "bands": 1, "rgba": 4, "grey-alpha": 2}
_Y4M_LAYOUTS = {"uint8": "420", "uint16": "420p10"}
_RESTORING = catalogue.VIDEO_DEFAULT
_HARM = Damage(step=8, chroma_step=8, subsampled=True, noise=3, chroma_noise=3, table=(8.0,) * 64)


def warm(
    models: Iterable[ModelChoice] = (),
    *,
    threads: int | None = None,
    progress: Callable[[float], None] | None = None,
) -> None:
    """Compile every kernel that upscaling, references, merging and video can need, or load it from the cache.

    Afterwards no such call waits for the compiler, whatever its dtype, channels, scale or shipped model.

    Parameters
    ----------
    models
        Your own, which may need versions that the shipped ones do not.
    threads
        As for `upscale`. With 1, the thread pool is neither compiled nor started, so the process can fork.
    progress
        Called with the share done, from 0 to 1. It may raise to stop the work.
    """
    examples = list(_examples(list(models)))
    for done, example in enumerate(examples):
        if progress:
            progress(done / len(examples))
        example(threads=threads)
    if progress:
        progress(1)


def _examples(own: Sequence[ModelChoice]) -> Iterator[Example]:
    """The commonest first, since a server answers meanwhile."""
    yield partial(upscale, _picture(3, np.uint8, 128), damage=_HARM)
    shipped = [load_model(name, scale) for name in catalogue.NAMES for scale in _scales(name)]
    models = [*shipped, *map(load_model, own)]
    for model in models:
        if model.halo is not None:
            yield partial(upscale, _picture(3, np.uint8), model=model, damage=_HARM)
    for dtype in _DTYPES:
        yield from _sample_examples(dtype)
        yield from _video_examples(dtype)
    yield from (partial(_aligning, dtype) for dtype in _DTYPES)
    for model, apr in product(models, (False, True)):
        if model.halo is None:
            yield partial(upscale, _picture(1, np.uint8, 32), model=model, apr=apr)


def _scales(name: str) -> tuple[int, ...]:
    return () if name == catalogue.NEAREST else catalogue.scales_of(name)


def _sample_examples(dtype: type) -> Iterator[Example]:
    for channels, count in _LAYOUTS.items():
        run = partial(upscale, _picture(count, dtype), channels=channels, model="bicubic")
        yield partial(run, 1, model=_RESTORING, damage=_HARM)
        yield from (partial(run, scale, nodata=128) for scale in (*catalogue.SCALES, 1.5))
    wide_hole = np.pad(_picture(1, dtype), ((0, 0), (0, 48), (0, 0)))
    yield partial(upscale, wide_hole, model=catalogue.DEFAULT, damage=_HARM, nodata=0)
    if np.dtype(dtype).kind == "f":
        yield lambda threads: extremes(np.zeros((1024, 1024), dtype), threads)


def _video_examples(dtype: type) -> Iterator[Example]:
    """The frames differ by noise, which steadying has kernels of its own to put back."""
    if layout := _Y4M_LAYOUTS.get(np.dtype(dtype).name):
        frames: np.ndarray = np.random.default_rng(0).integers(126, 130, (2, 32 * 32 * 3 // 2)).astype(dtype)
        header = f"YUV4MPEG2 W32 H32 F25:1 Ip C{layout}\n".encode()
        clip = b"FRAME\n".join([header, *(frame.tobytes() for frame in frames)])
        yield partial(upscale_file, clip, scale=1, sharpen=1)
        for scale, model in product((*catalogue.SCALES, 1.5), (_RESTORING, "fast")):
            yield partial(upscale_file, clip, scale=scale, model=model)


def _aligning(dtype: type, threads: int | None) -> None:
    sharp = _picture(3, dtype, 192)
    frames: list[np.ndarray] = [
        reduce(sharp[shift:, shift:][:176, :176], 2, threads=1).astype(dtype) for shift in (0, 1)
    ]
    transfer(frames[0], [sharp], model="bicubic", threads=threads)
    merge(frames, model="bicubic", threads=threads)


@cache
def _texture() -> np.ndarray:
    """Detail of every size, in which features can be matched."""
    rng = np.random.default_rng(0)
    octaves = [enlarge(rng.normal(size=(192 // size,) * 2), size, threads=1) for size in (2, 4, 8)]
    return (128 + 24 * np.sum(octaves, axis=0)).clip(0, 255).round()


def _picture(channels: int, dtype: type, side: int = 16) -> np.ndarray:
    return np.dstack([_texture()[:side, :side]] * channels).astype(dtype)
