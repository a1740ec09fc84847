"""Between our planes and PyAV's frames."""

from fractions import Fraction
from typing import Any

import av
import numpy as np
from av.video.reformatter import Interpolation

from psyco_numba.errors import InputError
from psyco_numba.io.video.clips import CENTRED, LEFT, TOP_LEFT, Raster

SITINGS = {1: LEFT, 2: CENTRED, 3: TOP_LEFT}
FULL_RANGES = {1: False, 2: True}
ACCURATE = Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
_SAMPLINGS = {(2, 2): "420", (1, 2): "422", (1, 1): "444", (2, 1): "440", (1, 4): "411", (4, 4): "410"}


def fraction(ratio: Any) -> Fraction:
    """One of PyAV's ratios, which may be 0/0 or missing."""
    return Fraction(ratio.numerator, ratio.denominator) if ratio else Fraction(0)


def pixel_format(raster: Raster) -> str:
    """FFmpeg's name for these planes."""
    alpha, depth = "a" * (raster.planes == 4), f"{raster.bits}le" * (raster.bits > 8)
    if raster.planes == 1:
        return f"gray{depth}"
    return f"gbr{alpha}p{depth}" if raster.rgb else f"yuv{alpha}{_SAMPLINGS[raster.subsampling]}p{depth}"


def raster_of(frame: av.VideoFrame, aspect: Fraction) -> Raster:
    format = frame.format
    rgb, bits = format.is_rgb or format.has_palette, max(8, *(each.bits for each in format.components))
    planes = 3 if format.has_palette else {2: 4}.get(len(format.components), len(format.components))
    if bits > 16:
        raise InputError(f"its pixel format, {format.name}, is not supported")
    subsampling = (1, 1) if rgb else (64 // format.chroma_height(64), 64 // format.chroma_width(64))
    siting, full_range = SITINGS.get(frame.chroma_location, LEFT), FULL_RANGES.get(frame.color_range)
    return Raster((frame.height, frame.width), planes, subsampling, siting, bits, rgb, full_range, aspect)


def planes_of(frame: av.VideoFrame, raster: Raster) -> list[np.ndarray]:
    """Views of a frame's planes, converted first if it does not have those of `raster`."""
    if frame.format.name.replace("yuvj", "yuv") != (name := pixel_format(raster)):
        frame = frame.reformat(format=name, threads=1)
    size = raster.dtype.itemsize
    return [
        np.ndarray((plane.height, plane.width), raster.dtype, plane, strides=(plane.line_size, size))  # type: ignore[arg-type]
        for plane in frame.planes
    ]


def frame_of(planes: list[np.ndarray], raster: Raster) -> av.VideoFrame:
    frame = av.VideoFrame(raster.size[1], raster.size[0], pixel_format(raster))
    for target, values in zip(planes_of(frame, raster), planes, strict=True):
        target[:] = values
    frame.color_range, frame.chroma_location = range_tag(raster), siting_tag(raster)
    return frame


def range_tag(raster: Raster) -> int:
    return next((tag for tag, full in FULL_RANGES.items() if full == raster.full_range), 0)


def siting_tag(raster: Raster) -> int:
    return next(tag for tag, siting in SITINGS.items() if siting == raster.siting)
