"""Reading any container through PyAV, as progressive frames on one clock."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from typing import Any, BinaryIO, NamedTuple

import av
import numpy as np
from av.container import InputContainer

from psyco_numba.errors import InputError
from psyco_numba.imaging.damage import Damage
from psyco_numba.io.document import decoding
from psyco_numba.io.formats.table import Format
from psyco_numba.io.limits import check_pixels
from psyco_numba.io.video.clips import WHOLE, Clip, Colour, Excerpt, Frame, Raster, no_frames
from psyco_numba.io.video.containers import main_stream, open_container, rate_of
from psyco_numba.io.video.planes import fraction, planes_of, raster_of
from psyco_numba.io.video.reading import truncation
from psyco_numba.io.video.reading.clock import length_of
from psyco_numba.io.video.reading.decoder import Decoder
from psyco_numba.io.video.reading.deinterlacing import FLAGGED, deinterlaced
from psyco_numba.io.video.reading.metering import DamageMeter
from psyco_numba.io.video.reading.packets import Packets
from psyco_numba.io.video.reading.survey import Survey, survey

_FIELD_RATE = 45  # above this, the rate that FFmpeg gives for an interlaced stream is that of its fields


class Origin(NamedTuple):
    """An open container, the stream to upscale and its first frame."""

    container: InputContainer
    stream: av.VideoStream
    first: av.VideoFrame
    excerpt: Excerpt
    shift: float
    """The seconds that were added to the container's times."""


@contextmanager
def read(
    file: BinaryIO,
    format: Format,
    max_pixels: int,
    excerpt: Excerpt = WHOLE,
    *,
    keep_clock: bool = False,
    threads: int = 1,
    admit: Callable[[tuple[int, int]], None] = lambda size: None,
) -> Iterator[Clip]:
    """The clip in `file`. Its times count from the excerpt's start, unless `keep_clock` and it is whole.

    `admit` gets the size that the header gives to frames, and may refuse it before they are decoded.
    """
    with decoding(str(format)):
        notes = truncation.check_length(file, format, max_pixels, excerpt)
        with open_container(file, format, max_pixels) as container:
            stream = main_stream(container)
            size = stream.codec_context.height or 1, stream.codec_context.width or 1
            check_pixels(*size, max_pixels)
            admit(size)
            meter = DamageMeter(stream.codec_context.codec)
            seen = survey(container, stream, meter, threads)
        container = open_container(file, format, max_pixels)
    with container:
        with decoding(str(format)):
            reading = _Reading(container, excerpt, keep_clock and excerpt == WHOLE, meter, notes)
            clip = reading.clip(format, seen, threads)
        check_pixels(*clip.raster.size, max_pixels)
        yield clip


class _Reading:
    """The steps from packets to frames. Until the last, times count from the start of the whole clip."""

    def __init__(
        self,
        container: InputContainer,
        excerpt: Excerpt,
        keep_clock: bool,
        meter: DamageMeter,
        notes: list[str],
    ) -> None:
        self._container, self._excerpt, self._meter, self._notes = container, excerpt, meter, notes
        self._stream = main_stream(container)
        self._tick, self._rate = fraction(self._stream.time_base), rate_of(self._stream)
        self._packets = Packets(container, excerpt, keep_clock)
        self._side_data = self._stream.codec_context.coded_side_data

    def clip(self, format: Format, seen: Survey, threads: int) -> Clip:
        stream, excerpt = self._stream, self._excerpt
        lossless = seen.lossless
        items, early = self._decoded(Decoder(stream, self._meter, threads)), []
        for first in items:
            early.append(first)
            if isinstance(first, av.VideoFrame):
                break
        else:
            raise no_frames(excerpt)
        parity = seen.parity or (FLAGGED if first.interlaced_frame else None)
        coded = raster_of(first, fraction(stream.sample_aspect_ratio))
        raster = self._cropped_raster(coded)
        matrix = first.side_data.get("DISPLAYMATRIX") or self._side_data.get("display_matrix")
        samples = [each for each in seen.frames if (each.height, each.width) == coded.size] or [first]
        step = 2 if parity else 1
        fields = [[plane[::step] for plane in self._planes(each, raster)] for each in samples]
        progressive = deinterlaced(chain(early, items), parity or FLAGGED)
        return Clip(
            format.name,
            raster,
            self._rate * (step if self._rate < _FIELD_RATE else 1),
            self._tick / step,
            self._finished(progressive, raster, step, lossless, str(format)),
            excerpt.share_of(length_of(self._container)) or None,
            tuple(Frame(planes, 0, 1, Damage() if lossless else self._meter.damage) for planes in fields),
            lossless,
            bool(parity),
            Colour(first.color_primaries, first.color_trc, first.colorspace),
            tuple(np.frombuffer(bytes(matrix), np.int32).tolist()) if matrix else None,
            Origin(self._container, stream, first, excerpt, self._packets.shift - excerpt.start),
            notes=self._notes,
        )

    def _decoded(self, decoder: Decoder) -> Iterator[Any]:
        """The excerpt's frames, with times that rise, and the packets of the other streams."""
        period, last, size = max(round(1 / self._rate / self._tick), 1), None, None
        tick, expected = float(self._tick), 0
        for packet in chain(self._packets, [None]):
            if packet is not None and packet.stream_index != self._stream.index:
                yield packet
                continue
            for frame in decoder(packet):
                time = expected if frame.best_effort_timestamp is None else frame.best_effort_timestamp
                frame.pts = last = time if last is None or time > last else last + max(period // 2, 1)
                frame.duration = frame.duration or period
                expected = last + frame.duration
                if self._excerpt.holds(last * tick, frame.duration * tick):
                    if size is None:
                        size = frame.width, frame.height
                        if self._excerpt.start:  # what led up to it may lack its references
                            decoder.patched = False
                    if (frame.width, frame.height) != size:
                        at = last * tick - self._packets.start
                        raise InputError(
                            f"its frames change size, to {frame.width}x{frame.height}, at {at:.3f} "
                            "seconds: upscale each part, with --start and --duration"
                        )
                    yield frame
        self._notes += decoder.harm(self._packets.skipped, self._packets.torn)

    def _crop(self) -> list[int]:
        """The rows and columns that the container hides: top, bottom, left and right."""
        return np.frombuffer(self._side_data.get("frame_cropping", bytes(16)), "<u4", 4).tolist()

    def _cropped_raster(self, coded: Raster) -> Raster:
        top, bottom, left, right = self._crop()
        return replace(coded, size=(coded.size[0] - top - bottom, coded.size[1] - left - right))

    def _planes(self, frame: av.VideoFrame, raster: Raster) -> list[np.ndarray]:
        planes, (top, _, left, _) = planes_of(frame, raster), self._crop()
        steps = [(1, 1), raster.subsampling, raster.subsampling, (1, 1)]
        return [
            plane[top // down :, left // across :][:rows, :columns]
            for plane, (down, across), (rows, columns) in zip(planes, steps, raster.shapes, strict=False)
        ]

    def _finished(
        self, items: Iterable[Any], raster: Raster, step: int, lossless: bool, what: str
    ) -> Iterator[Any]:
        """`Frame`s from frames timed in half ticks, in a clip whose ticks are `step` to one of the stream."""
        start, last = round(self._excerpt.start / self._tick * step), None
        with decoding(what):
            for item in items:
                if not isinstance(item, av.VideoFrame):
                    yield item
                    continue
                time = (item.pts or 0) * step // 2 - start
                time = max(time, 0) if start else time
                if last is not None and time <= last:
                    if step == 1:  # a field, in a clip whose ticks are whole frames
                        continue
                    time = last + max(item.duration, 1)
                last, damage = time, Damage() if lossless else self._meter.damage
                done = self._packets.share_done((item.pts or 0) * float(self._tick) / 2)
                yield Frame(self._planes(item, raster), time, max(item.duration * step // 2, 1), damage, done)
