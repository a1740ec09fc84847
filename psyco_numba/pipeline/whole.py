"""Upscaling an array that is in memory."""

import warnings
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from psyco_numba.models import catalogue
from psyco_numba.pipeline.checks import check_image
from psyco_numba.pipeline.planning import ModelChoice, plan


def upscale(
    image: ArrayLike,
    scale: float | None = None,
    *,
    model: ModelChoice = catalogue.DEFAULT,
    channels: str = "auto",
    nodata: float | None = None,
    references: Iterable[np.ndarray] = (),
    apr: bool = False,
    threads: int | None = None,
    size: tuple[int | None, int | None] | None = None,
) -> np.ndarray:
    """Enlarge an image.

    Parameters
    ----------
    image
        `(H, W)` or `(H, W, C)`, in uint8, uint16, int16, float32 or float64, with any strides.
    scale
        Any number above 1. None means the model's own scale if it has just one, else 2.
    model
        A name (`psyco models` lists them), the path of a model file, or a `Model`.
    channels
        "rgb" (the model runs on luma), "rgba", "grey-alpha" (both with straight alpha) or "bands" (each
        alone). "auto" takes uint8 with 3 or 4 channels as RGB or RGBA, and all else as bands.
    nodata
        A value that marks missing samples, as NaN and infinity always do. They stay missing, do not spread,
        and no other sample gets this value.
    references
        Sharper photographs of the same scene, to take true detail from. See `transfer`. One that
        is of no use gives a warning.
    apr
        Give `es`, `nlm` or `sc` affine-transformed patches (APR) as well as their own.
    threads
        At most this many; by default all the cores that the process may use. The result is the same.
    size
        `(height, width)` of the result, in place of `scale`. A side given as None keeps the aspect ratio.

    Returns
    -------
    A new array with the same dtype and channels. Integers are rounded and clipped; floats are not clipped,
    and may be in any units.

    Raises
    ------
    InputError
        If the image, the model or an option is not usable, or the result would exceed 16 GiB.
    """
    pixels = check_image(image)
    if not isinstance(references, tuple | list) or references:
        from psyco_numba.pipeline.references import transfer

        guided = transfer(
            pixels,
            references,
            scale,
            model=model,
            channels=channels,
            nodata=nodata,
            apr=apr,
            threads=threads,
            size=size,
        )
        for note in filter(None, guided.notes):
            warnings.warn(note, stacklevel=2)
        return guided.image
    steps = plan(pixels.shape, scale, model=model, size=size)
    return steps.upscale_region(pixels, channels=channels, nodata=nodata, apr=apr, threads=threads)
