"""The streams beside the picture. Each is copied, converted, or left out and named."""

import re
from collections.abc import Iterator
from fractions import Fraction
from io import BytesIO
from typing import Any, NamedTuple

import av
from av.container import OutputContainer

from psyco_numba.io.formats.table import Format
from psyco_numba.io.video.containers import ffmpeg_name
from psyco_numba.io.video.reading.reader import Origin

# The sound that players expect in each container. FFmpeg would write more, and some of it as mute data.
_BLU_RAY = r"e?ac3|dts|truehd|pcm_bluray"
_BROADCAST = r"aac|aac_latm|mp[23]|e?ac3|dts|truehd|opus"
_PLAIN_PCM = r"pcm_(u8|[sf](16|24|32)[lb]e)"
_SOUND = {
    "mp4": r"aac|mp3|e?ac3|alac|flac|opus",
    "mov": rf"aac|mp3|e?ac3|alac|{_PLAIN_PCM}",
    "mkv": rf"aac|mp[23]|e?ac3|dts|truehd|alac|flac|opus|vorbis|{_PLAIN_PCM}",
    "webm": r"opus|vorbis",
    "mpegts": _BROADCAST,
    "m2ts": f"{_BROADCAST}|{_BLU_RAY}",
    "avi": r"",  # it has no times, so sound stays in step only if its gaps are filled
}
_SUBTITLES = {
    "mp4": r"mov_text",
    "mov": r"mov_text|eia_608",
    "mkv": r".*",
    "webm": r"webvtt",
    "mpegts": r"dvb_.*",
    "m2ts": r"dvb_.*|hdmv_.*",
    "avi": r"xsub",
}
_BITS_FOR_EACH_CHANNEL = 96_000


class Track(NamedTuple):
    stream: Any
    encoder: str | None = None
    """What converts its sound. None copies it."""


def _codec_of(stream: Any) -> str:
    return (stream.codec_context.codec.canonical_name if stream.codec_context else stream.name) or "unknown"


def choose_tracks(origin: Origin, source: str, format: Format, strip: bool) -> tuple[list[Track], list[str]]:
    """The tracks to write, and a note for each that changes or is left out.

    `strip` keeps only sound: drones and dashcams record their position as subtitles or data.
    """
    tracks, notes = [], []
    for stream in origin.container.streams:
        if stream.index == origin.stream.index or _is_remade(stream, origin):
            continue
        kind = "cover picture" if stream.disposition & av.stream.Disposition.attached_pic else stream.type
        name = f"its {kind} track {stream.index} ({_codec_of(stream)})"
        if strip and kind != "audio":
            notes.append(f"{name} is stripped")
        elif _is_copied(stream, source, format):
            tracks.append(Track(stream))
        elif kind == "audio" and getattr(stream.codec_context, "sample_rate", None):
            tracks.append(Track(stream, encoder := _sound_encoder(stream, format)))
            notes.append(f"{name} is converted to {encoder.removeprefix('lib')}, for {format}")
        else:
            notes.append(f"{name} is left out: it cannot be copied into {format}")
    return tracks, notes


def _is_remade(stream: Any, origin: Origin) -> bool:
    """Timecodes and chapters are written anew, and a DVD's navigation means nothing elsewhere."""
    chapters = stream.name == "bin_data" and stream.metadata.get("handler_name") != "GoPro MET"
    remade = "timecode" in stream.metadata or (chapters and bool(origin.container.chapters()))
    return stream.type == "data" and (remade or stream.name == "dvd_nav_packet")


def _is_copied(stream: Any, source: str, format: Format) -> bool:
    if stream.type == "attachment":
        return format.name == "mkv"
    expected = {"audio": _SOUND, "subtitle": _SUBTITLES}.get(stream.type)
    codec = _codec_of(stream)
    at_home = source == format.name and not (source == "avi" and "adpcm" in codec)  # FFmpeg would mistime it
    if expected is None or not (at_home or re.fullmatch(expected[format.name], codec)):
        return False
    try:
        with av.open(BytesIO(), "w", ffmpeg_name(format)) as trial:
            trial.add_stream_from_template(stream, opaque=True)
            trial.start_encoding()
    except ValueError, av.FFmpegError:
        return False
    return True


def _sound_encoder(stream: Any, format: Format) -> str:
    context = stream.codec_context
    pcm = (
        "pcm_s24le" if context.format and context.format.bits > 16 and context.codec.lossless else "pcm_s16le"
    )
    exact = {"mkv": "flac", "mov": pcm, "m2ts": "pcm_bluray"} if context.codec.lossless else {}
    return (exact | {"webm": "libopus", "avi": pcm}).get(format.name, "aac")


def is_blu_ray(tracks: list[Track]) -> bool:
    """Whether all the sound is of kinds that FFmpeg can declare in the Blu-ray form of MPEG-TS."""
    sound = [track.encoder or _codec_of(track.stream) for track in tracks if track.stream.type == "audio"]
    return all(re.fullmatch(_BLU_RAY, name) for name in sound)


class Copier:
    """Passes a track's packets on. Muxers refuse one without a time, or that steps back after a join."""

    def __init__(self, container: OutputContainer, stream: Any) -> None:
        self.stream = container.add_stream_from_template(stream, opaque=True)
        self._last: int | None = None
        self._next, self._sound = 0, stream.type == "audio"

    def __call__(self, packet: av.Packet | None) -> Iterator[av.Packet]:
        if packet is None:
            return
        time = next(each for each in (packet.dts, packet.pts, self._next) if each is not None)
        if self._last is not None and time < self._last + self._sound:
            return
        self._last, self._next = time, time + (packet.duration or 1)
        packet.pts, packet.dts, packet.stream = time if packet.pts is None else packet.pts, time, self.stream
        yield packet


class Converter:
    """Encodes a track's sound anew. Gaps are filled with silence, so that it stays in step."""

    def __init__(self, container: OutputContainer, stream: Any, encoder: str, from_zero: bool) -> None:
        self._decoder, codec = stream.codec_context, av.Codec(encoder, "w")
        rate, channels = self._decoder.sample_rate, self._decoder.channels
        rates = (48_000, 96_000, 192_000) if encoder == "pcm_bluray" else codec.audio_rates or (rate,)
        self.stream: Any = container.add_stream(encoder, rate if rate in rates else 48_000)
        context: Any = self.stream.codec_context
        self._encoder = context
        context.layout = {1: "mono", 2: "stereo", 6: "5.1", 8: "7.1"}.get(
            channels, "5.1" if channels < 6 else "7.1"
        )
        if encoder == "pcm_bluray" and context.layout.name == "5.1":
            context.layout = "5.1(side)"
        wide = [each for each in codec.audio_formats or () if each.name == "s32"]
        if wide and self._decoder.format.bits > 16:
            context.format = wide[0]
        if not codec.lossless:
            context.bit_rate = min(_BITS_FOR_EACH_CHANNEL, 4 * rate) * context.channels
        context.time_base = Fraction(1, context.sample_rate)
        self._resampler: av.AudioResampler | None = None
        self._kind: object = None
        self._next: int | None = 0 if from_zero else None
        self.lost = 0

    def __call__(self, packet: av.Packet | None) -> Iterator[av.Packet]:
        try:
            frames = self._decoder.decode(packet)
        except av.FFmpegError:
            frames, self.lost = [], self.lost + (self._kind is not None)
        for frame in frames:
            if (kind := (frame.format.name, frame.layout.name, frame.sample_rate)) != self._kind:
                yield from self._encode(None)  # broadcasts change between stereo and surround
                self._kind, self._resampler = kind, self._new_resampler()
            yield from self._encode(frame)
        if packet is None:
            yield from self._encode(None)
            yield from self.stream.encode(None)

    def _new_resampler(self) -> av.AudioResampler:
        options = {"async": "1", "min_hard_comp": "0.02"}
        if self._next is not None:
            options["first_pts"] = str(self._next * self._decoder.sample_rate // self._encoder.sample_rate)
        encoder = self._encoder
        return av.AudioResampler(
            encoder.format, encoder.layout, encoder.sample_rate, options=options, threads=1
        )

    def _encode(self, frame: av.AudioFrame | None) -> Iterator[av.Packet]:
        for each in self._resampler.resample(frame) if self._resampler else ():
            if self._next is None:
                self._next = round((each.time or 0) * each.sample_rate)
            each.pts, each.time_base = self._next, self._encoder.time_base
            self._next += each.samples
            yield from self.stream.encode(each)
