"""Refusing bad arrays and options, so that the kernels can trust what they get."""

from numbers import Integral, Real
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from psyco_numba.errors import InputError
from psyco_numba.imaging.damage import Damage

DTYPES = frozenset(map(np.dtype, ("uint8", "uint16", "int16", "float32", "float64")))


class Layout(NamedTuple):
    """What the channels of an image mean. Alpha, if any, is the last."""

    rgb: bool
    alpha: bool


_OTHER_PILLOW_MODES = ("P", "PA", "CMYK", "HSV", "LAB", "YCbCr", "RGBa")  # would pass for grey, RGB or RGBA
_ALPHA_SAMPLE = 256  # the most rows and columns that are looked at
_BANDS = Layout(rgb=False, alpha=False)
_LAYOUTS = {
    "rgb": (3, Layout(rgb=True, alpha=False)),
    "rgba": (4, Layout(rgb=True, alpha=True)),
    "grey-alpha": (2, Layout(rgb=False, alpha=True)),
}


def check_image(image: ArrayLike, *, labels: bool = False) -> np.ndarray:
    """Return `image` as a non-empty `(H, W)` or `(H, W, C)` array of a supported dtype, in native order.

    `labels`, which are only copied, may have any dtype of numbers.
    """
    if hasattr(image, "filled") and np.ma.is_masked(image):
        raise InputError("the image is a masked array: pass image.filled(value) and nodata=value")
    if getattr(image, "mode", None) in _OTHER_PILLOW_MODES and not labels:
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
    if array.dtype not in DTYPES and not (labels and array.dtype.kind in "biufc"):
        advice = ", or use the model nearest if it holds labels" if array.dtype.kind in "biu" else ""
        raise InputError(
            f"the image is {array.dtype}: convert it to uint8, uint16, int16, float32 or float64{advice}"
        )
    return array if array.flags.aligned else array.copy()


def check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) not in (2, 3) or 0 in shape:
        raise InputError(f"the image has shape {shape}: expected (H, W) or (H, W, C) with at least one pixel")


def channel_axis_of(shape: tuple[int, ...], channel_axis: int | None) -> int:
    """Which axis of a caller's array holds its channels: the last, unless it is named or has to be."""
    if channel_axis is None:
        if looks_channel_first(shape):
            raise InputError(
                f"the image has shape {shape}, which looks like (C, H, W): pass channel_axis=0, "
                f"or channel_axis=-1 if it does have {shape[2]} channels"
            )
        return -1
    if len(shape) != 3 or not isinstance(channel_axis, Integral) or not -3 <= channel_axis < 3:
        raise InputError(f"channel_axis is {channel_axis!r}, and an image of shape {shape} has no such axis")
    return int(channel_axis)


def looks_channel_first(shape: tuple[int, ...]) -> bool:
    """Whether `shape` is far more likely to be `(C, H, W)` than a few rows of very many bands."""
    if len(shape) != 3:
        return False
    first, shorter, last = shape[0], min(shape[1:]), shape[2]
    return first <= 4 < shorter or (2 * first <= shorter and last > 16)


def check_channels(channels: str) -> None:
    if not isinstance(channels, str) or channels not in ("auto", "bands", *_LAYOUTS):
        raise InputError(f"channels is {channels!r}: expected auto, rgb, rgba, grey-alpha or bands")


def layout_of(channels: str, shape: tuple[int, ...], dtype: np.dtype) -> Layout:
    """Say what the channels of an image mean. "auto" takes uint8 with 3 or 4 as RGB or RGBA, else bands."""
    check_channels(channels)
    count = shape[2] if len(shape) == 3 else 1
    if channels == "auto":
        channels = {3: "rgb", 4: "rgba"}.get(count, "bands") if dtype == np.uint8 else "bands"
    if channels == "bands":
        return _BANDS
    expected, layout = _LAYOUTS[channels]
    if count != expected:
        raise InputError(f"channels={channels!r} needs {expected} channels, and the image has {count}")
    return layout


def resolve_channels(channels: str, pixels: np.ndarray) -> Layout:
    """`layout_of` for pixels at hand, which also refuses to guess that a channel like alpha is a band."""
    layout = layout_of(channels, pixels.shape, pixels.dtype)
    if (
        channels == "auto"
        and pixels.shape[2:] in ((2,), (4,))
        and not layout.alpha
        and _ends_in_alpha(pixels)
    ):
        raise InputError(
            f"the last of the image's {pixels.shape[2]} channels looks like alpha: pass channels="
            f"{'rgba' if pixels.shape[2] == 4 else 'grey-alpha'!r}, or channels='bands' if it holds data"
        )
    return layout


def _ends_in_alpha(pixels: np.ndarray) -> bool:
    """Whether the last channel hides some pixels, and is level at its top or reaches an opaque value."""
    sample = pixels[:: len(pixels) // _ALPHA_SAMPLE + 1, :: pixels.shape[1] // _ALPHA_SAMPLE + 1]
    last = sample[..., -1]
    top, hidden = float(last.max()), last == 0
    opaque = (1, 255) if pixels.dtype.kind == "f" else (255, np.iinfo(pixels.dtype).max)
    if last.min() != 0 or not opaque[0] / 4 <= top <= opaque[1]:
        return False
    if np.mean(last[~hidden] == top) >= 0.25:
        return True
    coloured = hidden & (sample[..., :-1] != 0).any(axis=2)
    return bool(coloured.mean() >= 0.05) and any(0.98 * each <= top <= each for each in opaque)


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
    if nodata != nodata:  # NaN, which is always missing
        return None
    limits = np.iinfo(dtype)
    if not limits.min <= nodata <= limits.max or nodata % 1:
        raise InputError(f"nodata is {nodata}, which {dtype} samples cannot hold")
    return float(nodata)


def check_damage(damage: Damage | None) -> Damage | None:
    """Return `damage` if it is None, or a `Damage` whose numbers make sense."""
    if damage is None:
        return None
    if not isinstance(damage, Damage):
        raise InputError(f"damage is a {type(damage).__name__}: expected a psyco.Damage")
    amounts = damage._asdict()
    grid, table = amounts.pop("grid"), amounts.pop("table")
    if np.shape(grid) != (2,) or not all(isinstance(each, Integral) and 0 <= int(each) < 8 for each in grid):
        raise InputError(f"the damage's grid is {grid!r}: expected a row and a column from 0 to 7")
    if np.shape(table) not in ((0,), (64,)):
        raise InputError("the damage's table is not a list of 64 steps")
    for name, amount in [*amounts.items(), *(("table", step) for step in table)]:
        if not (isinstance(amount, Real | np.bool_) and 0 <= float(amount) < np.inf):
            raise InputError(f"the damage's {name} holds {amount!r}: expected a number from 0 up")
    return damage._replace(grid=tuple(grid), table=tuple(table))


def check_count(name: str, value: object, most: int | None = None) -> None:
    """Refuse anything but None or a positive whole number, up to `most`."""
    if value is not None and not (isinstance(value, Integral) and 1 <= int(value) <= (most or int(value))):
        raise InputError(
            f"{name} is {value!r}: expected a whole number from 1 {f'to {most}' if most else 'up'}"
        )
