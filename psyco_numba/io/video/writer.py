"""Encoding a clip through PyAV, with the streams and tags of the container that it came from."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from typing import Any, BinaryIO, NamedTuple

import av
import numpy as np

from psyco_numba.errors import InputError, PsycoError
from psyco_numba.io.document import Encoding
from psyco_numba.io.formats.boxes import box
from psyco_numba.io.formats.table import Format
from psyco_numba.io.video.clips import Clip, Frame
from psyco_numba.io.video.reader import FULL_RANGES, SITINGS, Origin, pixel_format, plane_array


class _Encoder(NamedTuple):
    codec: str
    containers: tuple[str, ...]
    """Apart from Matroska, which holds them all."""
    options: dict[str, str]
    crf: tuple[int, int] | None = None
    """The default, which is visually lossless, and the worst."""
    lossless: dict[str, str] | None = None
    """The options that make it so, in place of a CRF."""
    substitutes: dict[str, str] | None = None
    """Pixel formats that it takes in place of others."""


_X265 = {"preset": "veryfast", "x265-params": "log-level=none"}
_PRORES_444 = {"yuv444p12le": "yuv444p10le", "yuva444p12le": "yuva444p10le"}
_ENCODERS = {  # the most widely played first
    "libx264": _Encoder(
        "h264", ("mp4", "mov", "avi", "mpegts", "m2ts"), {"preset": "veryfast"}, (16, 51), {"qp": "0"}
    ),
    "libx265": _Encoder(
        "hevc",
        ("mp4", "mov", "mpegts", "m2ts"),
        _X265,
        (18, 51),
        {"x265-params": "log-level=none:lossless=1"},
    ),
    "libvpx-vp9": _Encoder("vp9", ("mp4", "webm"), {"b": "0", "cpu-used": "5", "row-mt": "1"}, (20, 63)),
    "libsvtav1": _Encoder("av1", ("mp4", "webm"), {"preset": "10"}, (22, 63)),
    "ffv1": _Encoder("ffv1", ("avi",), {"level": "3"}, None, {}, {"gbrp": "bgr0", "gbrap": "bgra"}),
    "qtrle": _Encoder("qtrle", ("mov",), {}, None, {}, {"gbrp": "rgb24", "gbrap": "argb"}),
    "prores_ks": _Encoder("prores", ("mov",), {}, substitutes=_PRORES_444),
}
_MUXERS = {"mkv": "matroska", "m2ts": "mpegts"}
_MATROSKAS = ("mkv", "webm")
_COLOUR_TAGS = ("color_primaries", "color_trc", "colorspace")
_STALE_TAGS = ("encoder", "major_brand", "minor_version", "compatible_brands", "duration", "bps")
_STALE_PREFIXES = ("number_of_", "_statistics_", "bps-", "duration-")


def check(clip: Clip, format: Format, encoding: Encoding) -> list[str]:
    """Refuse a clip that `format` cannot hold, and list what it would leave out."""
    name, pixels = _choose_encoder(clip, format, encoding)
    notes = [f"ProRes is written as {pixels}"] if name == "prores_ks" and clip.raster.bits > 10 else []
    if clip.origin is None:
        return notes
    with av.open(BytesIO(), "w", _MUXERS.get(format.name, format.name)) as container:
        for stream in _copied(clip.origin, format):
            try:
                container.add_stream_from_template(stream, opaque=True)
            except ValueError as error:
                codec = stream.codec_context.name if stream.codec_context else "unknown"
                raise InputError(
                    f"{format} cannot hold its {codec} {stream.type}: use -f {clip.format}"
                ) from error
    source = clip.origin.container
    # A timecode track and a chapter track are made anew, from the tags and the chapters.
    remade = sum("timecode" in each.metadata for each in source.streams.data)
    remade += bool(source.chapters() and source.streams.data)
    if (left := len(source.streams) - 1 - len(_copied(clip.origin, format)) - remade) > 0:
        notes.append(f"{left} of its streams (data, cover art, fonts or further video) cannot be copied")
    hdr = [
        kind.name for kind in clip.origin.first.side_data if "DOVI" in kind.name or "DYNAMIC_HDR" in kind.name
    ]
    if hdr or (_hdr_parameters(clip.origin.first) and name != "libx265"):
        notes.append(
            f"its {'dynamic' if hdr else 'mastering'} HDR metadata is left out; the colour tags stay"
        )
    return notes


def _copied(origin: Origin, format: Format) -> list[Any]:
    return [stream for stream in origin.others if stream.type != "attachment" or format.name == "mkv"]


def _stays_lossless(clip: Clip, format: Format, encoding: Encoding) -> bool:
    return clip.lossless and encoding.quality is None and format.name in (clip.format, "mkv")


def _choose_encoder(clip: Clip, format: Format, encoding: Encoding) -> tuple[str, str]:
    """The clip's own codec where it fits, or else the most widely played one, and its pixel format."""
    own = clip.origin and clip.origin.stream.codec_context.codec.canonical_name
    first = ("ffv1", "qtrle") if _stays_lossless(clip, format, encoding) else (own,)
    wanted = pixel_format(clip.raster)
    for name, encoder in sorted(_ENCODERS.items(), key=lambda entry: entry[1].codec not in first):
        if name == "libx265" and min(clip.raster.size) < 64:  # it corrupts its heap on smaller frames
            continue
        if name in av.codecs_available and format.name in ("mkv", *encoder.containers):
            pixels = (encoder.substitutes or {}).get(wanted, wanted)
            if pixels in {each.name for each in av.Codec(name, "w").video_formats or ()}:
                return name, pixels
    raise InputError(f"{format} cannot hold its pixel format, {wanted}: use -f mkv")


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


def write(clip: Clip, format: Format, file: BinaryIO, encoding: Encoding, *, strip: bool) -> None:
    os.environ.setdefault("SVT_LOG", "1")  # its only way to be told not to print a banner
    boxed = format.name in ("mp4", "mov")
    tags = _tags(clip.origin.container, strip) if clip.origin else {}
    # Apple's keys, such as where and with what a clip was shot, need their own kind of box.
    options = {"movflags": "use_metadata_tags"} if boxed and any("." in key for key in tags) else {}
    with _encoding(file), av.open(file, "w", _MUXERS.get(format.name, format.name), options) as container:
        container.metadata.update(tags)
        if encoding.stamp and format.name in _MATROSKAS:  # FFmpeg warns of filler after their end
            container.metadata["encoding_tool"] = encoding.stamp.decode()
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
    if encoding.stamp and format.name not in _MATROSKAS:
        file.seek(0, os.SEEK_END)
        file.write(_padding(format, encoding.stamp))


def _padding(format: Format, content: bytes) -> bytes:
    """`content` in the container's own kind of filler, which players skip and editors do not copy."""
    if format.name in ("mp4", "mov"):
        return box(b"free", content)
    if format.name == "avi":
        return b"JUNK" + len(content).to_bytes(4, "little") + content
    return (b"G\x1f\xff\x10" + content).ljust(188, b"\xff")  # a null packet of MPEG-TS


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
    name, pixels = _choose_encoder(clip, format, encoding)
    options = dict(_ENCODERS[name].options)
    if _stays_lossless(clip, format, encoding) and (exact := _ENCODERS[name].lossless):
        options |= exact
    elif limits := _ENCODERS[name].crf:
        options["crf"] = str(
            round(limits[1] * (1 - encoding.quality / 100)) if encoding.quality else limits[0]
        )
    if name == "libx265" and clip.origin:
        options["x265-params"] += _hdr_parameters(clip.origin.first)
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
        encoder.sample_aspect_ratio = raster.aspect
    if name == "libx265" and format.name in ("mp4", "mov"):
        encoder.codec_tag = "hvc1"  # Apple's players open no other
    if clip.origin:
        first = clip.origin.first
        for tag in _COLOUR_TAGS:
            setattr(encoder, tag, getattr(first, tag))
        if matrix := first.side_data.get("DISPLAYMATRIX"):
            stream.set_display_matrix(np.frombuffer(bytes(matrix), np.int32).tolist())
    return stream


def _hdr_parameters(frame: Any) -> str:
    """A frame's mastering display and light levels, as x265 takes them."""
    text = ""
    if display := frame.side_data.get("MASTERING_DISPLAY_METADATA"):
        ratios = np.frombuffer(bytes(display), np.int32, 20).reshape(10, 2)
        values = np.rint(ratios[:, 0] / ratios[:, 1].clip(1) * ([50_000] * 8 + [10_000] * 2))
        red, green, blue, white, (darkest, brightest) = map(tuple, values.astype(int).reshape(5, 2).tolist())
        text += f":master-display=G{green}B{blue}R{red}WP{white}L{brightest, darkest}".replace(" ", "")
    if light := frame.side_data.get("CONTENT_LIGHT_LEVEL"):
        text += ":max-cll={},{}".format(*np.frombuffer(bytes(light), np.uint32, 2))
    return text


def _frame(frame: Frame, clip: Clip, encoder: Any) -> Any:
    raster = clip.raster
    result = av.VideoFrame(raster.size[1], raster.size[0], pixel_format(raster))
    for plane, values in zip(result.planes, frame.planes, strict=True):
        plane_array(plane, raster.dtype)[:] = values
    result.pts, result.duration, result.time_base = frame.time, frame.duration, clip.tick
    for tag in (*_COLOUR_TAGS, "color_range"):
        setattr(result, tag, getattr(encoder, tag))
    return result
