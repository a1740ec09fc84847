"""Putting the packets of all streams on one clock that runs forwards."""

import math

import av
from av.container import InputContainer

_BACK, _FORWARD = 0.1, 10.0  # a step beyond these, in seconds, is a new clock and not jitter or a lost packet
_REMEMBERED = 4


def has_free_clock(container: InputContainer) -> bool:
    """Whether its times may start anywhere and jump, as in broadcasts, DVDs and joined recordings."""
    return bool(container.format.flags & av.format.Flags.ts_discont.value)


def start_of(container: InputContainer) -> float:
    """In seconds. A free clock that is about to wrap starts below zero; others hide that part."""
    start = (container.start_time or 0) / av.time_base
    return start if has_free_clock(container) else max(start, 0)


def length_of(container: InputContainer) -> float:
    """In seconds, or 0 if it is not known."""
    length, start = (container.duration or 0) / av.time_base, start_of(container)
    return length - start if container.format.name.startswith("matroska") and length > start else length


class Clock:
    """Shifts packets by `offset` seconds and, if `free`, across each reset of the recording's clock.

    The streams meet a reset one after another. The first sets the new offset and the others take the same,
    so sound stays in step with the picture.
    """

    def __init__(self, offset: float, free: bool) -> None:
        self._offsets, self._free = [offset], free
        self._streams: dict[int, tuple[int, float]] = {}  # the number of each one's offset, and its last time
        self.end = -math.inf
        """The latest time that any packet has reached."""

    @property
    def joins(self) -> int:
        """How often the recording's clock has been reset."""
        return len(self._offsets) - 1

    def correct(self, packet: av.Packet) -> None:
        decoded = packet.pts if packet.dts is None else packet.dts
        if decoded is None or packet.stream is None:
            return
        tick = float(packet.time_base)
        time, shown = decoded * tick, (decoded if packet.pts is None else packet.pts) * tick
        continuous = packet.stream.type in ("video", "audio")
        number = self.joins
        if self._free and continuous:
            number, last = self._streams.get(packet.stream_index, (number, time + self._offsets[number]))
            if not -_BACK < time + self._offsets[number] - last < _FORWARD:
                number = self._after_jump(number, time, shown, last)
            self._streams[packet.stream_index] = number, time + self._offsets[number]
        if shift := round(self._offsets[number] / tick):
            packet.pts = None if packet.pts is None else packet.pts + shift
            packet.dts = None if packet.dts is None else packet.dts + shift
        if continuous or not self._free:
            self.end = max(self.end, shown + self._offsets[number] + (packet.duration or 0) * tick)

    def _after_jump(self, current: int, time: float, shown: float, last: float) -> int:
        for number in range(len(self._offsets))[: -_REMEMBERED - 1 : -1]:
            moved = time + self._offsets[number]
            if number > current and abs(moved - self.end) < _FORWARD:  # another stream has been here
                return number
            if number < current and -_BACK < moved - last < 1:  # the jump before was one damaged time
                return number
        if time + self._offsets[current] > last and abs(time + self._offsets[current] - self.end) < 1:
            return current  # only this stream had paused
        self._offsets.append(self.end - shown)
        return self.joins
