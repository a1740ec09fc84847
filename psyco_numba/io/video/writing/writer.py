"""Encoding a clip through PyAV, with the streams and tags of the container that it came from."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, BinaryIO

import av
from av.container import OutputContainer

from psyco_numba.errors import PsycoError
from psyco_numba.io.document import Encoding
from psyco_numba.io.formats.boxes import box
from psyco_numba.io.formats.table import Format
from psyco_numba.io.limits import MAX_PIXELS
from psyco_numba.io.video.clips import BT709, Clip, Colour, Frame, is_high_definition
from psyco_numba.io.video.containers import ffmpeg_name, open_container
from psyco_numba.io.video.planes import ACCURATE, frame_of, pixel_format, range_tag, siting_tag
from psyco_numba.io.video.writing import carrying
from psyco_numba.io.video.writing.encoders import Choice
from psyco_numba.io.video.writing.tracks import Converter, Copier, Track, choose_tracks, is_blu_ray

_BOXED, _MATROSKAS = ("mp4", "mov"), ("mkv", "webm")


class Writer:
    """Writes results of `source`. Making it settles what they will hold, and lists in `notes` what not."""

    def __init__(
        self, source: Clip, size: tuple[int, int], format: Format, choice: Choice, strip: bool
    ) -> None:
        self._format, self._choice, self._strip = format, choice, strip
        self._colour = _colour(source, size, choice)
        self.raster = replace(source.raster, size=size)
        """The planes to give it. It converts RGB, grey and other depths itself."""
        if not source.raster.rgb and source.raster.planes > 1:
            self.raster = replace(
                self.raster, subsampling=choice.raster.subsampling, siting=choice.raster.siting
            )
        self._tracks: list[Track] = []
        self.notes: list[str] = []
        if origin := source.origin:
            self._tracks, self.notes = choose_tracks(origin, source.format, format, strip)
            self.notes += carrying.left_out(origin, format, choice.encoder.codec, bool(source.display_matrix))
        if source.origin and source.lossless and "crf" in choice.options:
            self.notes.append("it is lossless and the result is not: -f mkv alone would keep it so")
        if choice.raster.bits < source.raster.bits:
            self.notes.append(
                f"{choice.encoder.codec} holds {choice.raster.bits} of its {source.raster.bits} bits"
            )

    def frames_held(self, threads: int) -> int:
        """About how many frames' worth of memory the encoder takes."""
        return self._choice.encoder.frames_held + 4 * threads

    def write(self, clip: Clip, file: BinaryIO, encoding: Encoding) -> None:
        """Appends to `clip.notes` what was wrong with the sound, and the tags that found no place."""
        os.environ.setdefault("SVT_LOG", "1")  # its only way to be told not to print a banner
        name, origin = self._format.name, clip.origin
        tags = carrying.tags(origin.container, origin, self._strip) if origin else {}
        blu_ray = name == "m2ts" and is_blu_ray(self._tracks)
        options = {"mpegts_m2ts_mode": "1"} if blu_ray else {}
        if name in _BOXED and any("." in key for key in tags):  # Apple's keys need their own kind of box
            options["movflags"] = "use_metadata_tags"
        if encoding.stamp and name in _MATROSKAS:  # FFmpeg warns of filler after their end
            tags["encoding_tool"] = encoding.stamp.decode()
        with (
            _encoding(file),
            av.open(file, "w", ffmpeg_name(self._format), container_options=options) as container,
        ):
            container.metadata.update(tags)
            self._mux(clip, container, encoding.threads)
        if tags and name not in _MATROSKAS:  # which hold any
            with _encoding(file), open_container(file, self._format, MAX_PIXELS) as written:
                if missing := carrying.missing_tags(tags, written):
                    clip.notes.append(f"{self._format} cannot hold its tags {', '.join(missing)}")
        if encoding.stamp and name not in _MATROSKAS:
            file.seek(0, os.SEEK_END)
            file.write(bytes(4 * blu_ray) + _padding(name, encoding.stamp))

    def _mux(self, clip: Clip, container: OutputContainer, threads: int) -> None:
        video, others = self._add_video(container, clip, threads), self._add_tracks(container, clip)
        encoder, last = video.codec_context, None
        ticks = clip.tick / encoder.time_base.numerator * encoder.time_base.denominator
        durations: dict[int, int] = {}

        def encode(frame: av.VideoFrame | None) -> None:
            for packet in video.encode(frame):  # x264 forgets durations, and the last frame needs its own
                packet.duration = durations.pop(packet.pts, packet.duration)
                container.mux(packet)

        for item in clip.items:
            if isinstance(item, Frame):
                frame, time = self._frame(item, clip), round(item.time * ticks)
                frame.pts = last = time if last is None else max(time, last + 1)
                frame.duration = durations[last] = max(round(item.duration * ticks), 1)
                frame.time_base = encoder.time_base
                encode(frame)
            elif item.stream_index in others:
                container.mux(list(others[item.stream_index](item)))
        encode(None)
        container.mux([packet for each in others.values() for packet in each(None)])
        clip.notes.extend(
            f"its track {index} is damaged in places"
            for index, each in others.items()
            if isinstance(each, Converter) and each.lost
        )

    def _add_tracks(self, container: OutputContainer, clip: Clip) -> dict[int, Copier | Converter]:
        others: dict[int, Copier | Converter] = {}
        if origin := clip.origin:
            for stream, encoder in self._tracks:
                from_zero = self._format.name == "avi"
                others[stream.index] = track = (
                    Converter(container, stream, encoder, from_zero) if encoder else Copier(container, stream)
                )
                track.stream.metadata.update(carrying.tags(stream, origin, self._strip))
                track.stream.disposition = stream.disposition
            container.set_chapters(carrying.chapters(origin, self._strip))
        return others

    def _add_video(self, container: OutputContainer, clip: Clip, threads: int) -> Any:
        name, format, raster = self._choice.encoder.name, self._format.name, self._choice.raster
        options, origin = dict(self._choice.options), clip.origin
        stereo = carrying.stereo_layout(origin) if origin else None
        if name == "libx265" and origin:
            options["x265-params"] += carrying.hdr_parameters(origin)
        if name == "libx264" and stereo and stereo[1]:
            options["x264-params"] = f"frame-packing={stereo[1]}"
        if format == "avi":  # it has no times of presentation, so frames cannot be reordered
            options["bf"] = "0"
        stream: Any = container.add_stream(name, clip.rate, options)
        encoder = stream.codec_context
        encoder.height, encoder.width = clip.raster.size
        encoder.pix_fmt, encoder.thread_count, encoder.thread_type = self._choice.pixels, threads, "AUTO"
        encoder.time_base = stream.time_base = 1 / clip.rate if format == "avi" != clip.format else clip.tick
        encoder.color_range, encoder.chroma_sample_location = range_tag(raster), siting_tag(raster)
        encoder.color_primaries, encoder.color_trc, encoder.colorspace = self._colour
        if clip.raster.aspect:
            encoder.sample_aspect_ratio = clip.raster.aspect
        if name == "libx265" and format in _BOXED:
            encoder.codec_tag = "hvc1"  # Apple's players open no other
        if clip.display_matrix:
            stream.set_display_matrix(clip.display_matrix)
        if origin:
            stream.metadata.update(carrying.tags(origin.stream, origin, self._strip))
            stream.disposition = origin.stream.disposition
        if stereo and format in _MATROSKAS:
            stream.metadata["stereo_mode"] = stereo[0]
        return stream

    def _frame(self, item: Frame, clip: Clip) -> av.VideoFrame:
        frame, raster = frame_of(item.planes, clip.raster), self._choice.raster
        frame.color_primaries, frame.color_trc, frame.colorspace = self._colour
        if pixel_format(clip.raster) == self._choice.pixels:
            return frame
        return frame.reformat(
            format=self._choice.pixels,
            dst_color_range=range_tag(raster) or None,
            interpolation=ACCURATE,
            threads=1,
        )


def _colour(source: Clip, size: tuple[int, int], choice: Choice) -> Colour:
    """The result's tags. Players guess missing ones by size, so the guess for the source is written out."""
    if source.raster.rgb:
        return source.colour if choice.raster.rgb else source.colour._replace(matrix=BT709.matrix)
    grows = is_high_definition(size) != is_high_definition(source.raster.size)
    return source.colour.as_shown(source.raster.size) if grows else source.colour


@contextmanager
def _encoding(file: BinaryIO) -> Iterator[None]:
    try:
        yield
    except av.FFmpegError as error:
        # PyAV can hide the error of a full disk, which one more byte brings out.
        file.seek(0, os.SEEK_END)
        file.write(b"\0")
        file.flush()
        raise PsycoError(f"cannot encode the video: {error.strerror}") from error


def _padding(format: str, content: bytes) -> bytes:
    """`content` in the container's own kind of filler, which players skip and editors do not copy."""
    if format in _BOXED:
        return box(b"free", content)
    if format == "avi":
        return b"JUNK" + len(content).to_bytes(4, "little") + content
    return (b"G\x1f\xff\x10" + content).ljust(188, b"\xff")  # a null packet of MPEG-TS
