"""Opening a container so that FFmpeg reads that one file, and follows it to no other file or host."""

import re
from fractions import Fraction
from functools import cache
from typing import BinaryIO

import av
from av.container import InputContainer

from psyco_numba.errors import InputError
from psyco_numba.io.formats.table import OTHER_VIDEO, Format
from psyco_numba.io.limits import MAX_PIXELS
from psyco_numba.io.video.planes import fraction

_FFMPEG_NAMES = {"mkv": "matroska", "m2ts": "mpegts", "y4m": "yuv4mpegpipe"}
_GUESS = 25  # of 100: FFmpeg itself warns that a format with no higher score may be mistaken
_LISTS = r"concat|hls|dash|imf|sdp|rtp|rtsp|sap|vobsub|lavfi|avisynth|vapoursynth|webm_dash_manifest"
_PICTURES = (
    r".*_pipe|image2.*|apng|gif|ico|fits|.*_anim|alias_pix|brender_pix|msp|txd|iff|astc|ktx|jpeg_mpf|mjpeg"
)
_TEXT_AND_RAW = r"tty|x?bin|adf|idf|mlv|r3d"


def ffmpeg_name(format: Format) -> str:
    return _FFMPEG_NAMES.get(format.name, format.name)


@cache
def _self_contained_demuxers() -> str:
    barred = re.compile("|".join((_LISTS, _PICTURES, _TEXT_AND_RAW)))
    return ",".join(sorted(name for name in av.formats_available if not barred.fullmatch(name)))


def open_container(file: BinaryIO, format: Format, max_pixels: int) -> InputContainer:
    """Read `file` from its start. Raises what PyAV does."""
    file.seek(0)
    return av.open(
        file,
        "r",
        None if format is OTHER_VIDEO else ffmpeg_name(format),
        options={"max_pixels": str(min(max(max_pixels, 2**25), 2**31 - 1))},  # opening decodes a frame
        container_options={"protocol_whitelist": "none", "format_whitelist": _self_contained_demuxers()},
    )


def main_stream(container: InputContainer) -> av.VideoStream:
    """The first video stream that is not a cover picture."""
    for stream in container.streams.video:
        if not stream.disposition & av.stream.Disposition.attached_pic and stream.codec_context is not None:
            return stream
    raise InputError("it has no video stream that can be decoded")


def rate_of(stream: av.VideoStream) -> Fraction:
    return fraction(stream.guessed_rate or stream.average_rate) or Fraction(25)


def is_video(file: BinaryIO) -> bool:
    """Whether FFmpeg finds video in a file that has none of the signatures in our table."""
    try:
        with open_container(file, OTHER_VIDEO, MAX_PIXELS) as container:
            return container.probe_score > _GUESS and bool(main_stream(container).codec_context.width)
    except av.FFmpegError, InputError:
        return False
