"""Telling a container that was cut short from a whole one. FFmpeg reads both without complaint."""

import os
from contextlib import suppress
from typing import BinaryIO

import av
from av.container import InputContainer

from psyco_numba.errors import InputError
from psyco_numba.io.formats.table import Format
from psyco_numba.io.video.clips import Excerpt
from psyco_numba.io.video.containers import main_stream, open_container, rate_of
from psyco_numba.io.video.reading.clock import Clock, has_free_clock, start_of

_SEGMENT, _ASF_PROPERTIES = b"\x18\x53\x80\x67", bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_HEAD = 1 << 16  # bytes, which also hold the longest page of Ogg


def check_length(file: BinaryIO, format: Format, max_pixels: int, excerpt: Excerpt) -> list[str]:
    """Refuse at once a file that lacks its end, unless the frames that are wanted are all there."""
    if not _lacks_bytes(file, format.name):
        return []
    with open_container(file, format, max_pixels) as container:
        video, clock, torn = main_stream(container), Clock(0, free=False), False
        with suppress(av.FFmpegError):
            for packet in container.demux():
                torn |= packet.is_corrupt
                if not packet.is_corrupt:
                    clock.correct(packet)
        declared, slack = _declared_end(container, video), 0.5 / rate_of(video)
        if declared and not torn and clock.end > declared - slack:
            return ["its end is missing, but no frame is"]
        if excerpt.end > clock.end - start_of(container) + slack:
            raise _cut_short(container, clock.end, declared)
    return []


def check_end(container: InputContainer, video: av.VideoStream, reached: float) -> None:
    """Refuse a container whose packets stopped well before its end. Headers can be a little out."""
    declared = _declared_end(container, video)
    if declared and reached < 0.9 * declared - 0.2:
        raise _cut_short(container, reached, declared)


def _lacks_bytes(file: BinaryIO, format: str) -> bool:
    """Whether the file is shorter than its header says. Streams, such as MPEG-TS, do not say."""
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    head = file.read(_HEAD)
    if format in ("mkv", "webm") and (at := head.find(_SEGMENT) + 4) >= 4 and head[at : at + 1] > b"\0":
        width = 9 - head[at].bit_length()  # EBML counts a number's bytes by its leading zeros
        unknown = (1 << 7 * width) - 1
        length = int.from_bytes(head[at : at + width]) & unknown
        return length != unknown and at + width + length > size
    if format == "asf" and (at := head.find(_ASF_PROPERTIES)) >= 0:
        broadcast = int.from_bytes(head[at + 88 : at + 92], "little") & 1  # its sizes mean nothing
        return not broadcast and int.from_bytes(head[at + 40 : at + 48], "little") > size
    if format == "ogg":
        file.seek(max(size - _HEAD, 0))
        return not _ends_ogg(file.read())
    return format in ("avi", "mp4", "mov") and _end_of_chunks(file, size, riff=format == "avi") > size


def _ends_ogg(tail: bytes) -> bool:
    """Whether the last page is all there. A recording of a stream may never mark one as its last."""
    page = tail[max(tail.rfind(b"OggS\0"), 0) :]
    return len(page) > 26 and 27 + page[26] + sum(page[27 : 27 + page[26]]) <= len(page)


def _end_of_chunks(file: BinaryIO, size: int, riff: bool) -> int:
    """Where the chain of top-level RIFF chunks, or of boxes, ends."""
    end = 0
    while end + 8 <= size:
        file.seek(end)
        header = file.read(16)
        if riff:
            length = int.from_bytes(header[4:8], "little") + 8 if header.startswith(b"RIFF") else 0
            length *= length < 2**32  # all ones: it was written to a pipe
        else:
            length = int.from_bytes(header[8:] if header[:4] == b"\0\0\0\1" else header[:4])
            length *= header[4:8].isalnum()  # phones append data that is not a box
        if length < 8:
            break
        end += length
    return end


def _declared_end(container: InputContainer, video: av.VideoStream) -> float | None:
    """The time at which the header says that the clip ends."""
    if container.format.name == "avi":  # FFmpeg shortens its duration to fit the file
        return float(video.frames * video.time_base) if 0 < video.frames < 2**30 else None
    if container.duration_estimation_method != "stream" or has_free_clock(container):
        return None
    return (container.duration or 0) / av.time_base or None


def _cut_short(container: InputContainer, end: float, declared: float | None) -> InputError:
    reached = max(end - start_of(container), 0)
    whole = f" of {declared:.2f}" if declared and declared > reached + 0.01 else ""
    advice = f": to upscale what is there, pass --duration {int(reached * 100) / 100:g}" * (reached >= 0.01)
    return InputError(f"it is cut short or damaged, after {reached:.2f}{whole} seconds{advice}")
