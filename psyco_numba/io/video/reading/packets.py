"""The packets that an excerpt needs, on one clock."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain

import av
from av.container import InputContainer

from psyco_numba.io.video.clips import WHOLE, Excerpt
from psyco_numba.io.video.containers import main_stream, rate_of
from psyco_numba.io.video.reading import truncation
from psyco_numba.io.video.reading.clock import Clock, has_free_clock, length_of, start_of

_INTERLEAVING = 2.0  # seconds by which one stream's packets may trail another's
_PRIMING = 0.1  # seconds of sound that a decoder may need before the first that is heard
_MOST_HELD = 5000  # packets, while looking for the key frame before an excerpt
_LONGEST_FRAMING = 256  # bytes between two of Matroska's packets


class Packets:
    """The video's times count from the start of the whole clip, and other streams' from the excerpt's.

    With `keep_clock`, both start wherever the container's do.
    """

    def __init__(self, container: InputContainer, excerpt: Excerpt, keep_clock: bool) -> None:
        self._container, self._video, self._excerpt = container, main_stream(container), excerpt
        self._period, self._length = float(1 / rate_of(self._video)), length_of(container)
        self._free = has_free_clock(container)
        self.shift = 0 if keep_clock else -start_of(container)
        """The seconds that are added to the container's times."""
        self.start = start_of(container) + self.shift
        """The time at which the whole clip then starts."""
        self._clock = Clock(self.shift, self._free)
        self._first_byte = self._last_byte = 0
        self.skipped = 0
        """About how many frames lay in damaged stretches, which FFmpeg passes over in silence."""
        self._broken: Counter[int] = Counter()

    def __iter__(self) -> Iterator[av.Packet]:
        index = self._video.index
        return (each for each in self._from_key_frame() if each.stream_index == index or self._trim(each))

    @property
    def torn(self) -> bool:
        """Whether some packet lacked a part. MPEG-TS also says so where two whole recordings were joined."""
        return any(count > self._clock.joins for count in self._broken.values())

    def share_done(self, time: float) -> float:
        """At a frame of this time. It goes by bytes where the length is only a guess, as in joined files."""
        start, end = self._excerpt
        if end == WHOLE.end and (self._free or not self._length):
            return (self._last_byte - self._first_byte) / max(
                (self._container.size or 0) - self._first_byte, 1
            )
        return (time - self.start - start) / (self._excerpt.share_of(self._length or end) or end - start)

    def _demuxed(self) -> Iterator[av.Packet]:
        container, video, (start, end) = self._container, self._video, self._excerpt
        if start > _INTERLEAVING and len(video.index_entries) and not self._free:
            with suppress(av.FFmpegError):  # it is then read from its beginning
                container.seek(int((start - _INTERLEAVING - self.shift) * av.time_base))
        tick, matroska = float(video.time_base), container.format.name.startswith("matroska")
        for packet in filter(lambda each: each.size, container.demux()):
            reached, position = self._clock.end, packet.pos or 0
            self._clock.correct(packet)
            self._broken[packet.stream_index] += packet.is_corrupt and start <= reached < end
            if matroska and self._last_byte and position > self._last_byte + _LONGEST_FRAMING:
                gap = float((packet.pts or 0) * packet.time_base) - reached
                self.skipped += round(gap / self._period) if gap > self._period and packet.is_keyframe else 0
            self._last_byte = max(self._last_byte, position + packet.size)
            if packet.stream_index == video.index and (packet.dts or 0) * tick > end + _INTERLEAVING:
                return
            yield packet
        if self._clock.end < end - self._period / 2:
            truncation.check_end(container, video, self._clock.end - self.shift)

    def _from_key_frame(self) -> Iterator[av.Packet]:
        """The packets, less the video before the last key frame that precedes the excerpt."""
        packets, tick = self._demuxed(), float(self._video.time_base)
        held: list[av.Packet] = []
        for packet in packets if self._excerpt.start else ():
            if packet.stream_index != self._video.index:
                yield packet
                continue
            before = packet.pts is not None and packet.pts * tick <= self._excerpt.start
            held = [] if before and packet.is_keyframe else held
            held.append(packet)
            if not before or len(held) > _MOST_HELD:
                break
        self._first_byte = self._last_byte
        yield from chain(held, packets)

    def _trim(self, packet: av.Packet) -> bool:
        """Whether a packet of another stream is wanted. Its times then count from the excerpt's start."""
        time, tick = packet.dts if packet.pts is None else packet.pts, float(packet.time_base)
        if time is None:
            return self._excerpt.holds(self._clock.end, 0)
        if packet.is_discard and (time + (packet.duration or 0)) * tick < self.start - _PRIMING:
            return False  # an editor trimmed it off, and other containers would play it
        if self._excerpt.start:
            packet.pts = packet.dts = time - round(self._excerpt.start / tick)
        return self._excerpt.holds(time * tick, (packet.duration or 0) * tick)
