"""Moving sample values between types and depths."""

import numpy as np


def storable(value: float, dtype: np.dtype) -> float | None:
    """`value` as `dtype` stores it, or None if that is not a finite number."""
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            stored = dtype.type(value)
        return float(stored) if np.isfinite(stored) else None
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return value if low <= value <= high and value % 1 == 0 else None


def rescaled(values: np.ndarray, white: int, bits: int) -> np.ndarray:
    """Unsigned `values` that reach `white`, spread over `bits`."""
    levels = np.rint(np.arange(white + 1) * ((2**bits - 1) / white))
    return levels.astype(np.uint8 if bits <= 8 else np.uint16).take(values, mode="clip")


def narrowed(values: np.ndarray, dtype: np.dtype, white: int, nodata: float | None) -> np.ndarray:
    """`values` rounded and clipped into `dtype`, integers up to `white`, with none landing on `nodata`."""
    if dtype.kind == "f":
        high = float(np.finfo(dtype).max)
        low, result = -high, np.where(np.isfinite(values), values.clip(-high, high), values).astype(dtype)
    else:
        low, high = np.iinfo(dtype).min, white
        result = (np.rint(values) if values.dtype.kind == "f" else values).clip(low, high).astype(dtype)
    if nodata is not None:
        landed = (result == nodata) & (values != nodata)
        upward = ((values[landed] > nodata) | (nodata == low)) & (nodata != high)
        if dtype.kind == "f":
            result[landed] = np.nextafter(dtype.type(nodata), np.where(upward, high, low).astype(dtype))
        else:
            result[landed] = np.where(upward, nodata + 1, nodata - 1)
    return result


def premultiplied(pixels: np.ndarray, alpha: int, white: int) -> np.ndarray:
    """A copy in which the samples before number `alpha` are multiplied by it."""
    colours = pixels[..., :alpha] * (pixels[..., alpha, None] / np.float32(white))
    result = pixels.copy()
    result[..., :alpha] = colours if pixels.dtype.kind == "f" else np.rint(colours)
    return result


def straightened(pixels: np.ndarray, alpha: int, white: int, ground: np.ndarray | int = 0) -> np.ndarray:
    """A copy with the colours that gave these when they were laid over `ground`."""
    cover = pixels[..., alpha, None] / np.float32(white)
    colours = (pixels[..., :alpha] - np.float32(ground)) / np.where(cover > 0, cover, 1) + np.float32(ground)
    result = pixels.copy()
    result[..., :alpha] = colours if pixels.dtype.kind == "f" else np.rint(colours).clip(0, white)
    return result


def flip_lab_signs(pixels: np.ndarray) -> np.ndarray:
    """Lab with a and b moved from two's complement to an offset from the middle, or back. Floats stay."""
    if pixels.dtype.kind == "f":
        return pixels
    signs = np.zeros(pixels.shape[2], pixels.dtype)
    signs[1:3] = 2 ** (8 * pixels.itemsize - 1)
    return pixels ^ signs


def working_dtype(dtype: np.dtype) -> np.dtype:
    """The smallest dtype that the models take and that holds every value of `dtype`."""
    wider = {"int8": "int16", "float16": "float32", "int32": "float64", "uint32": "float64"}
    return np.dtype(wider.get(dtype.name, dtype))
