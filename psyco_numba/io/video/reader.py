"""Reading MP4, QuickTime, Matroska, AVI and MPEG-TS through PyAV."""

from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from itertools import chain
from typing import Any, BinaryIO, NamedTuple

import av
import numpy as np

from psyco_numba.errors import InputError
from psyco_numba.io.document import decoding
from psyco_numba.io.formats.table import Format
from psyco_numba.io.limits import check_pixels
from psyco_numba.io.video.clips import CENTRED, LEFT, TOP_LEFT, Clip, Frame, Raster, refuse_interlaced

SITINGS = {1: LEFT, 2: CENTRED, 3: TOP_LEFT}
FULL_RANGES = {1: False, 2: True}
_SAMPLINGS = {(2, 2): "420", (1, 2): "422", (1, 1): "444", (2, 1): "440", (1, 4): "411", (4, 4): "410"}
_DEMUXERS = {"mp4": "mov", "mkv": "matroska", "webm": "matroska", "m2ts": "mpegts"}


class Origin(NamedTuple):
    """An open container, the stream to upscale, its first frame, and the streams that can be copied."""

    container: Any
    stream: Any
    first: Any
    others: list[Any]


def pixel_format(raster: Raster) -> str:
    """FFmpeg's name for these planes."""
    alpha, depth = "a" * (raster.planes == 4), f"{raster.bits}le" * (raster.bits > 8)
    if raster.planes == 1:
        return f"gray{depth}"
    return f"gbr{alpha}p{depth}" if raster.rgb else f"yuv{alpha}{_SAMPLINGS[raster.subsampling]}p{depth}"


def plane_array(plane: Any, dtype: np.dtype) -> np.ndarray:
    """A view of one plane of a PyAV frame."""
    return np.ndarray((plane.height, plane.width), dtype, plane, strides=(plane.line_size, dtype.itemsize))


@contextmanager
def read(file: BinaryIO, format: Format, max_pixels: int) -> Iterator[Clip]:
    # Naming the demuxer keeps FFmpeg from following a playlist to other files or hosts.
    with decoding(str(format)):
        container = av.open(file, "r", _DEMUXERS.get(format.name, format.name))
    with container:
        with decoding(str(format)):
            clip = _clip(container, format, max_pixels)
        yield clip


def _clip(container: Any, format: Format, max_pixels: int) -> Clip:
    moving = [
        each for each in container.streams.video if not each.disposition & av.stream.Disposition.attached_pic
    ]
    if not moving or moving[0].codec_context is None:
        raise InputError("it has no video stream that can be decoded")
    stream, decoder = moving[0], moving[0].codec_context
    if any(key.lower() == "alpha_mode" and value == "1" for key, value in stream.metadata.items()):
        raise InputError("its transparency is stored beside the frames, which is not supported")
    check_pixels(decoder.height or 1, decoder.width or 1, max_pixels)
    decoder.thread_type = "AUTO"
    others = [each for each in container.streams if each.type in ("audio", "subtitle", "attachment")]
    items, early = _decoded(container, stream, others), []
    for item in items:
        early.append(item)
        if isinstance(item, av.VideoFrame):
            break
    else:
        raise InputError("it has no frames")
    if item.interlaced_frame:
        refuse_interlaced()
    check_pixels(item.height, item.width, max_pixels)
    rate, raster = (
        _fraction(stream.guessed_rate or stream.average_rate) or Fraction(25),
        _raster(item, stream),
    )
    return Clip(
        format.name,
        raster,
        rate,
        _fraction(stream.time_base),
        _planar(chain(early, items), raster, format),
        stream.frames or round((container.duration or 0) / av.time_base * rate) or None,
        lossless=decoder.codec.lossless and not decoder.codec.lossy,
        origin=Origin(container, stream, item, others),
    )


def _fraction(ratio: Any) -> Fraction:
    return Fraction(ratio.numerator, ratio.denominator) if ratio else Fraction(0)


def _decoded(container: Any, stream: Any, others: list[Any]) -> Iterator[Any]:
    for packet in container.demux(stream, *(each for each in others if each.type != "attachment")):
        if packet.stream.index != stream.index:
            if packet.size:
                yield packet
        elif packet.is_corrupt:
            raise EOFError
        else:
            yield from packet.decode()


def _raster(frame: Any, stream: Any) -> Raster:
    format = frame.format
    rgb, bits = format.is_rgb or format.has_palette, max(8, *(each.bits for each in format.components))
    planes = 3 if format.has_palette else {2: 4}.get(len(format.components), len(format.components))
    if bits > 16:
        raise InputError(f"its pixel format, {format.name}, is not supported")
    subsampling = (1, 1) if rgb else (64 // format.chroma_height(64), 64 // format.chroma_width(64))
    return Raster(
        (frame.height, frame.width),
        planes,
        subsampling,
        SITINGS.get(frame.chroma_location, LEFT),
        bits,
        rgb,
        FULL_RANGES.get(frame.color_range),
        _fraction(stream.sample_aspect_ratio),
    )


def _planar(items: Iterator[Any], raster: Raster, format: Format) -> Iterator[Any]:
    name, earliest = pixel_format(raster), None
    with decoding(str(format)):
        for item in items:
            if not isinstance(item, av.VideoFrame):
                yield item
                continue
            if (item.height, item.width) != raster.size:
                raise InputError(f"its frames change size, to {item.width}x{item.height}: split it there")
            time = next((each for each in (item.best_effort_timestamp, earliest) if each is not None), 0)
            time = time if earliest is None else max(time, earliest)  # encoders need times that rise
            earliest, duration = time + 1, item.duration
            if item.format.name.replace("yuvj", "yuv") != name:
                item = item.reformat(format=name)
            yield Frame([plane_array(plane, raster.dtype) for plane in item.planes], time, duration)
