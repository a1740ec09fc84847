"""Refusing bad arrays and options, so that the kernels can trust what they get."""

from numbers import Integral, Real
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from psyco_numba.errors import InputError

DTYPES = frozenset(map(np.dtype, ("uint8", "uint16", "int16", "float32", "float64")))


class Layout(NamedTuple):
    """What the channels of an image mean. Alpha, if any, is the last."""

    rgb: bool
    alpha: bool


_OTHER_PILLOW_MODES = ("P", "PA", "CMYK", "HSV", "LAB", "YCbCr", "RGBa")  # would pass for grey, RGB or RGBA
_BANDS = Layout(rgb=False, alpha=False)
_LAYOUTS = {
    "rgb": (3, Layout(rgb=True, alpha=False)),
    "rgba": (4, Layout(rgb=True, alpha=True)),
    "grey-alpha": (2, Layout(rgb=False, alpha=True)),
}


def check_image(image: ArrayLike) -> np.ndarray:
    """Return `image` as a non-empty `(H, W)` or `(H, W, C)` array of a supported dtype, in native order."""
    if hasattr(image, "filled") and np.ma.is_masked(image):
        raise InputError("the image is a masked array: pass image.filled(value) and nodata=value")
    if getattr(image, "mode", None) in _OTHER_PILLOW_MODES:
        raise InputError("this Pillow image is not grey or RGB: convert it, or use upscale_file")
    try:
        array = np.asarray(image)
    except ValueError as error:
        raise InputError(f"the image is not an array: {error}") from error
    if array.ndim == 0:
        raise InputError(
            f"expected an array of pixels, got a {type(image).__name__}; files go to upscale_file"
        )
    check_shape(array.shape)
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    if array.dtype not in DTYPES:
        raise InputError(
            f"the image is {array.dtype}: convert it to uint8, uint16, int16, float32 or float64"
        )
    return array if array.flags.aligned else array.copy()


def check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) not in (2, 3) or 0 in shape:
        raise InputError(f"the image has shape {shape}: expected (H, W) or (H, W, C) with at least one pixel")


def resolve_channels(channels: str, pixels: np.ndarray) -> Layout:
    """Say what the channels of `pixels` mean. "auto" takes uint8 with 3 or 4 as RGB or RGBA, else bands."""
    count = pixels.shape[2] if pixels.ndim == 3 else 1
    if channels == "auto":
        channels = {3: "rgb", 4: "rgba"}.get(count, "bands") if pixels.dtype == np.uint8 else "bands"
    if channels == "bands":
        return _BANDS
    if not isinstance(channels, str) or channels not in _LAYOUTS:
        raise InputError(f"channels is {channels!r}: expected auto, rgb, rgba, grey-alpha or bands")
    expected, layout = _LAYOUTS[channels]
    if count != expected:
        raise InputError(f"channels={channels!r} needs {expected} channels, and the image has {count}")
    return layout


def check_nodata(nodata: float | None, dtype: np.dtype) -> float | None:
    """Return the no-data value as `dtype` stores it, or None if there is none beyond NaN and infinity."""
    if nodata is None:
        return None
    if not isinstance(nodata, Real):
        raise InputError(f"nodata is {nodata!r}: expected one number")
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            stored = dtype.type(nodata)
        return float(stored) if np.isfinite(stored) else None
    limits = np.iinfo(dtype)
    if not limits.min <= nodata <= limits.max or nodata % 1:
        raise InputError(f"nodata is {nodata}, which {dtype} cannot hold")
    return float(nodata)


def check_count(name: str, value: int | None) -> None:
    """Refuse anything but None or a positive whole number."""
    if value is not None and not (isinstance(value, Integral) and value >= 1):
        raise InputError(f"{name} is {value!r}: expected a whole number from 1 up")
