"""Compiling ahead of time, by doing a small example of every kind of work."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import product

import numpy as np

from psyco_numba.imaging.damage import Damage
from psyco_numba.imaging.resample import enlarge
from psyco_numba.models import catalogue
from psyco_numba.pipeline import upscale
from psyco_numba.pipeline.options import ModelChoice

Example = Callable[[], object]

_DTYPES = (np.uint8, np.uint16, np.float32, np.int16, np.float64)
_LAYOUTS = {"rgb": 3, "bands": 1, "rgba": 4, "grey-alpha": 2}
_HARM = Damage(step=8, chroma_step=8, subsampled=True, noise=3, chroma_noise=3, table=(8.0,) * 64)


def warm(
    models: Iterable[ModelChoice] = (),
    *,
    threads: int | None = None,
    progress: Callable[[float], None] | None = None,
) -> None:
    """Compile, or load from the cache, the kernels that upscaling needs."""
    examples = list(_examples(list(models), threads))
    for done, example in enumerate(examples):
        if progress:
            progress(done / len(examples))
        example()
    if progress:
        progress(1)


def _scene(side: int) -> np.ndarray:
    """An RGB texture with detail at every size, in which features can be matched."""
    rng = np.random.default_rng(0)
    octaves = sum(enlarge(rng.normal(size=(side // size, side // size, 1)), size) for size in (2, 4, 8))
    return (128 + octaves * (24, 20, 16)).clip(1, 255).astype(np.uint8)


def _examples(models: Sequence[ModelChoice], threads: int | None) -> Iterator[Example]:
    small = _scene(32)
    run = partial(upscale, threads=threads)
    for name in catalogue.NAMES:
        for scale in catalogue.scales_of(name):
            yield partial(run, small, scale, model=name, damage=_HARM)
    for dtype, (channels, count) in product(_DTYPES, _LAYOUTS.items()):
        image = np.dstack([small, small])[..., :count].astype(dtype)
        for scale in (1, 2, 3, 4, 1.5):
            yield partial(run, image, scale, model="photo-fast", channels=channels, damage=_HARM)
            yield partial(run, image, scale, model="photo-fast", channels=channels, damage=_HARM, nodata=128)
