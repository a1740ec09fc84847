"""Upscaling an array that is in memory."""

import warnings
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from psyco_numba.imaging.damage import Damage
from psyco_numba.models import catalogue
from psyco_numba.pipeline import diagnosis
from psyco_numba.pipeline.checks import channel_axis_of, check_image
from psyco_numba.pipeline.options import ModelChoice, Options
from psyco_numba.pipeline.preparation import prepare
from psyco_numba.pipeline.sizes import Sides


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
    size: Sides | None = None,
    fit: Sides | str | None = None,
    print_size: str | None = None,
    dpi: float | None = None,
    denoise: float | str | None = None,
    sharpen: float = 0,
    channel_axis: int | None = None,
    damage: Damage | None = None,
) -> np.ndarray:
    """Enlarge an image.

    Parameters
    ----------
    image
        `(H, W)` or `(H, W, C)`, in uint8, uint16, int16, float32 or float64, with any strides.
        The model "nearest" takes any dtype of numbers, and bool.
    scale
        From 1, which only restores, up. None means the model's own scale if it has just one, else 2.
    model
        A name (`psyco models` lists them), the path of a model file, or a `Model`.
    channels
        "rgb", "rgba", "grey-alpha" (both with straight alpha) or "bands" (each
        alone). "auto" takes uint8 with 3 or 4 channels as RGB or RGBA, and all else as bands, but refuses
        a last channel that looks like alpha.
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
    fit
        A box that the result just fits inside, in place of `scale`: "1920x1080", or `(height, width)`.
    print_size, dpi
        Paper that the result just fits on, either way up, at `dpi` (300) pixels to an inch: "8x10in",
        "10x15cm" or "210x297mm".
    denoise
        The sigma of the noise in each channel, in the image's own units, or "auto" to measure it.
    sharpen
        The sigma, in input pixels, of a Gaussian blur to undo.
    channel_axis
        The axis that holds the channels, in the image and in the result. By default it is the last, and a
        shape that looks like `(C, H, W)` is refused.
    damage
        What is known of the image's compression, noise and blur. By default the model is told nothing.

    Returns
    -------
    A new array with the same dtype and channels. Integers are rounded and clipped; floats are not clipped,
    and may be in any units.

    Raises
    ------
    InputError
        If the image, the model or an option is not usable, or the result would exceed 16 GiB.
    """
    options = Options(
        scale=scale,
        size=size,
        fit=fit,
        print_size=print_size,
        dpi=dpi,
        model=model,
        channels=channels,
        nodata=nodata,
        apr=apr,
        threads=threads,
        denoise=denoise,
        sharpen=sharpen,
    )
    prepared = prepare(image, options, channel_axis, damage)
    if isinstance(references, tuple | list) and not references:
        result = prepared.plan.upscale_region(prepared.pixels, damage=prepared.damage)
        return np.moveaxis(result, -1, prepared.axis)

    from psyco_numba.pipeline.references import add_references

    guided = add_references(prepared, references)
    for note in filter(None, guided.notes):
        warnings.warn(note, stacklevel=2)
    return guided.image


def measure_damage(
    image: ArrayLike, *, channels: str = "auto", nodata: float | None = None, channel_axis: int | None = None
) -> Damage:
    """Measure an image's noise, and any JPEG coding that its pixels show, as `denoise="auto"` does.

    The arguments are those of `upscale`, and the result is for its `damage`, or that of a plan's regions.
    """
    pixels = check_image(image)
    pixels = np.moveaxis(pixels, channel_axis_of(pixels.shape, channel_axis), -1)
    return diagnosis.measure(
        [pixels], pixels.shape, None, dtype=pixels.dtype, channels=channels, nodata=nodata
    )
