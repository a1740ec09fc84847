"""Applying any method to an image of any supported dtype and channels."""

from functools import partial

import numpy as np

from psyco_numba.engine.bicubic import Bicubic
from psyco_numba.engine.method import Colour, Method, WholeImageMethod
from psyco_numba.engine.tiles import MOST_CHANNELS, run_tiles
from psyco_numba.imaging.colour import luma
from psyco_numba.imaging.damage import Damage
from psyco_numba.imaging.units import safe_units, to_dtype

_FINEST_STEP = 1.3  # below it a codec does less harm than rounding a correction to whole levels would


def apply_method(
    method: Method,
    scale: int,
    image: np.ndarray,
    colour: Colour,
    damage: Damage | None,
    apr: bool,
    threads: int | None,
) -> np.ndarray:
    """Enlarge finite `(H, W, C)` into the same dtype."""
    if scale == 1 and damage and image.dtype.kind != "f":
        steps = ("step", "chroma_step", "deblocked_step")
        damage = damage._replace(**{name: 0.0 for name in steps if getattr(damage, name) < _FINEST_STEP})  # type: ignore[arg-type]
    if scale == 1 and not (damage and damage.harmful):
        return image.copy()
    image = np.require(image, requirements="A")
    units = safe_units(image, threads)
    if damage and units.gain != 1:
        damage = damage.scaled(units.gain)
    return units.run(partial(_apply, method, scale, colour, damage, apr, threads), image)


def _apply(
    method: Method,
    scale: int,
    colour: Colour,
    damage: Damage | None,
    apr: bool,
    threads: int | None,
    image: np.ndarray,
) -> np.ndarray:
    height, width, channels = image.shape
    result = np.empty((height * scale, width * scale, channels), image.dtype)
    if method.halo is None:
        _apply_whole(method, scale, image, result, colour is Colour.RGB, apr, threads)
    elif channels <= MOST_CHANNELS:
        run_tiles(method.suited_to(damage, image.dtype == np.uint8), image, result, colour, damage, threads)
    else:
        for first in range(0, channels, MOST_CHANNELS):
            bands = np.s_[..., first : first + MOST_CHANNELS]
            result[bands] = _apply(method, scale, Colour.BANDS, damage, apr, threads, image[bands])
    return result


def _apply_whole(
    method: WholeImageMethod,
    scale: int,
    image: np.ndarray,
    result: np.ndarray,
    rgb: bool,
    apr: bool,
    threads: int | None,
) -> None:
    if rgb:
        plane = luma(image)
        differences = (image[..., :3] - plane[..., None]).astype(np.float32)
        chroma = _apply(Bicubic(scale), scale, Colour.BANDS, None, False, threads, differences)
        result[..., :3] = to_dtype(chroma + method(plane, apr=apr, threads=threads)[..., None], image.dtype)
    for band in range(3 * rgb, image.shape[2]):
        result[..., band] = to_dtype(
            method(image[..., band].astype(np.float32), apr=apr, threads=threads), image.dtype
        )
