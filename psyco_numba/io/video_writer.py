"""Encoding a clip through PyAV, with the streams and tags of the container that it came from."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from typing import Any, BinaryIO, NamedTuple

import av
import numpy as np

from psyco_numba.errors import InputError, PsycoError
from psyco_numba.io.boxes import box
from psyco_numba.io.clips import Clip, Frame
from psyco_numba.io.document import Encoding
from psyco_numba.io.formats import Format
from psyco_numba.io.video_reader import FULL_RANGES, SITINGS, Origin, pixel_format, plane_array


class _Encoder(NamedTuple):
    codec: str
    options: dict[str, str]
    crf: tuple[int, int] | None = None
    """The default, which is visually lossless, and the worst."""
    substitutes: dict[str, str] | None = None
    """Pixel formats that it takes in place of others."""


_PRORES_444 = {"yuv444p12le": "yuv444p10le", "yuva444p12le": "yuva444p10le"}
_ENCODERS = {
    "libx264": _Encoder("h264", {"preset": "veryfast"}, (16, 51)),
    "libx265": _Encoder("hevc", {"preset": "veryfast", "x265-params": "log-level=none"}, (18, 51)),
    "libvpx-vp9": _Encoder("vp9", {"b": "0", "cpu-used": "5", "row-mt": "1"}, (20, 63)),
    "libsvtav1": _Encoder("av1", {"preset": "10"}, (22, 63)),
    "ffv1": _Encoder("ffv1", {"level": "3"}, substitutes={"gbrp": "bgr0", "gbrap": "bgra"}),
    "prores_ks": _Encoder("prores", {}, substitutes=_PRORES_444),
}
_MUXERS = {"mkv": "matroska"}
_COLOUR_TAGS = ("color_primaries", "color_trc", "colorspace")
_STALE_TAGS = ("encoder", "major_brand", "minor_version", "compatible_brands", "psyco", "duration", "bps")
_STALE_PREFIXES = ("number_of_", "_statistics_", "bps-", "duration-")
_HDR_RECORDS = ("MASTERING_DISPLAY_METADATA", "CONTENT_LIGHT_LEVEL")


def check(clip: Clip, format: Format, encoding: Encoding) -> list[str]:
    """Refuse a clip that `format` cannot hold, and list what it would leave out."""
    with av.open(BytesIO(), "w", _MUXERS.get(format.name, format.name)) as container:
        name, pixels = _choose_encoder(clip, format, container, encoding)
        notes = [f"ProRes is written as {pixels}"] if name == "prores_ks" and clip.raster.bits > 10 else []
        if clip.origin is None:
            return notes
        for stream in _copied(clip.origin, format):
            try:
                container.add_stream_from_template(stream, opaque=True)
            except ValueError as error:
                codec = stream.codec_context.name if stream.codec_context else "unknown"
                raise InputError(
                    f"{format} cannot hold its {codec} {stream.type}: use -f {clip.format}"
                ) from error
    if left := len(clip.origin.container.streams) - 1 - len(_copied(clip.origin, format)):
        notes.append(f"{left} other stream(s), of cover art, data, fonts or video, are left out")
    if any(
        "DOVI" in each.type.name or "DYNAMIC_HDR" in each.type.name for each in clip.origin.first.side_data
    ):
        notes.append("its dynamic HDR metadata is left out")
    return notes


def _copied(origin: Origin, format: Format) -> list[Any]:
    return [stream for stream in origin.others if stream.type != "attachment" or format.name == "mkv"]


def _choose_encoder(clip: Clip, format: Format, container: Any, encoding: Encoding) -> tuple[str, str]:
    """The clip's own codec where it fits, or else the most widely played one, and its pixel format."""
    own = clip.origin and clip.origin.stream.codec_context.codec.canonical_name
    if clip.lossless and encoding.quality is None and format.name in (clip.format, "mkv"):
        own = "ffv1"
    wanted = pixel_format(clip.raster)
    for name, encoder in sorted(_ENCODERS.items(), key=lambda entry: entry[1].codec != own):
        if name in av.codecs_available and name in container.supported_codecs:
            pixels = (encoder.substitutes or {}).get(wanted, wanted)
            if pixels in {each.name for each in av.Codec(name, "w").video_formats or ()}:
                return name, pixels
    raise InputError(f"{format} cannot hold its pixel format, {wanted}: use -f mkv")


@contextmanager
def _encoding() -> Iterator[None]:
    try:
        yield
    except av.FFmpegError as error:
        raise PsycoError(f"cannot encode the video: {error.strerror}") from error


def write(clip: Clip, format: Format, file: BinaryIO, encoding: Encoding, *, strip: bool) -> None:
    os.environ.setdefault("SVT_LOG", "1")  # its only way to be told not to print a banner
    boxed = format.name in ("mp4", "mov")
    tags = _tags(clip.origin.container, strip) if clip.origin else {}
    # Apple's keys, such as where and with what a clip was shot, need their own kind of box.
    options = {"movflags": "use_metadata_tags"} if boxed and any("." in key for key in tags) else {}
    with _encoding(), av.open(file, "w", _MUXERS.get(format.name, format.name), options) as container:
        container.metadata.update(tags)
        if encoding.stamp and not boxed:
            container.metadata[{"avi": "ISRC", "mpegts": "service_provider"}.get(format.name, "PSYCO")] = (
                encoding.stamp.decode()
            )
        video, copies = _add_video(container, clip, format, encoding), {}
        if clip.origin:
            for stream in _copied(clip.origin, format):
                copies[stream.index] = container.add_stream_from_template(stream, opaque=True)
            for stream in (clip.origin.stream, *_copied(clip.origin, format)):
                copy = copies.get(stream.index, video)
                copy.metadata.update(_tags(stream, strip))
                copy.disposition = stream.disposition
            container.set_chapters(clip.origin.container.chapters())
        for item in clip.items:
            if isinstance(item, Frame):
                container.mux(video.encode(_frame(item, clip, video.codec_context)))
            else:
                item.stream = copies[item.stream.index]
                container.mux(item)
        container.mux(video.encode(None))
    if encoding.stamp and boxed:
        file.seek(0, os.SEEK_END)
        file.write(box(b"free", encoding.stamp))


def _tags(holder: Any, strip: bool) -> dict[str, str]:
    """The tags of a container or stream, less those that describe its old encoding."""
    if strip:
        return {
            key: value
            for key, value in holder.metadata.items()
            if key in ("language", "filename", "mimetype")
        }
    return {
        key: value
        for key, value in holder.metadata.items()
        if key.lower() not in _STALE_TAGS and not key.lower().startswith(_STALE_PREFIXES)
    }


def _add_video(container: Any, clip: Clip, format: Format, encoding: Encoding) -> Any:
    raster = clip.raster
    name, pixels = _choose_encoder(clip, format, container, encoding)
    options = dict(_ENCODERS[name].options)
    if limits := _ENCODERS[name].crf:
        options["crf"] = str(
            round(limits[1] * (1 - encoding.quality / 100)) if encoding.quality else limits[0]
        )
    if format.name == "avi":  # it has no times of presentation, so frames cannot be reordered
        options["bf"] = "0"
    stream = container.add_stream(name, clip.rate, options)
    encoder = stream.codec_context
    encoder.height, encoder.width = raster.size
    encoder.pix_fmt, encoder.thread_count, encoder.thread_type = pixels, encoding.threads, "AUTO"
    encoder.time_base = stream.time_base = 1 / clip.rate if format.name == "avi" != clip.format else clip.tick
    encoder.color_range = next((key for key, full in FULL_RANGES.items() if full == raster.full_range), 0)
    encoder.chroma_sample_location = next(key for key, siting in SITINGS.items() if siting == raster.siting)
    if raster.aspect:
        encoder.sample_aspect_ratio = stream.sample_aspect_ratio = raster.aspect
    if name == "libx265" and format.name in ("mp4", "mov"):
        encoder.codec_tag = "hvc1"  # Apple's players open no other
    if clip.origin:
        first = clip.origin.first
        for tag in _COLOUR_TAGS:
            setattr(encoder, tag, getattr(first, tag))
        if matrix := first.side_data.get("DISPLAYMATRIX"):
            stream.set_display_matrix(np.frombuffer(bytes(matrix), np.int32).tolist())
    return stream


def _frame(frame: Frame, clip: Clip, encoder: Any) -> Any:
    raster = clip.raster
    result = av.VideoFrame(raster.size[1], raster.size[0], pixel_format(raster))
    for plane, values in zip(result.planes, frame.planes, strict=True):
        plane_array(plane, raster.dtype)[:] = values
    result.pts, result.duration, result.time_base = frame.time, frame.duration, clip.tick
    for tag in (*_COLOUR_TAGS, "color_range"):
        setattr(result, tag, getattr(encoder, tag))
    return result
