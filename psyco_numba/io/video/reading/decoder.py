"""Decoding one video stream as a player would: past lost packets, with a count of the harm."""

from collections.abc import Iterator

import av

from psyco_numba.errors import InputError
from psyco_numba.io.video.reading.metering import EXPORT, DamageMeter

_WITH_ALPHA = {"vp8": "libvpx", "vp9": "libvpx-vp9"}  # FFmpeg's own decoders pass over WebM's alpha
_EXPORT_EARLY = ("h264", "mpeg4")  # with a thread for each frame, they copy quantisers that are not yet there


class Decoder:
    def __init__(self, stream: av.VideoStream, meter: DamageMeter, threads: int) -> None:
        self._context, self._meter = stream.codec_context, meter
        if any(key.lower() == "alpha_mode" and value == "1" for key, value in stream.metadata.items()):
            name = _WITH_ALPHA.get(self._context.codec.canonical_name)
            if name not in av.codecs_available:
                raise InputError(
                    "its transparency is stored beside the frames, in a way that is not supported"
                )
            self._context = av.CodecContext.create(name, "r")  # type: ignore[assignment]
        self._context.options = {**self._context.options, **EXPORT}
        racing = self._context.codec.canonical_name in _EXPORT_EARLY
        self._context.thread_type, self._context.thread_count = "SLICE" if racing else "AUTO", threads
        self.frames = self.lost = 0
        self.patched = False

    def __call__(self, packet: av.Packet | None) -> Iterator[av.VideoFrame]:
        """The frames that are ready once this packet is in. None ends the stream."""
        if packet is not None:
            self._meter.see_packet(packet)
        try:
            frames = self._context.decode(packet)
        except av.MemoryError:
            raise
        except av.FFmpegError:
            self.lost += self.frames > 0  # a recording may begin between two key frames
            return
        self.patched |= any(frame.is_corrupt or frame.decode_error_flags for frame in frames)
        for frame in frames:
            self.frames += 1
            self._meter.see_frame(frame)
            yield frame

    def restart(self) -> None:
        """Forget the frames before a seek."""
        self._context.flush_buffers()

    def harm(self, skipped: int, torn: bool) -> list[str]:
        """A note of what was wrong, given the frames `skipped` before they came here, and any packet `torn`.

        Raises `InputError` if a quarter are lost, which no player shows as whole.
        """
        lost = self.lost + skipped
        if lost >= max(3, self.frames / 3):
            raise InputError(f"it is damaged: {lost} of its {self.frames + lost} frames cannot be decoded")
        if lost or torn or self.patched:
            return ["it is damaged in places, which are patched or held, as a player would"]
        return []
