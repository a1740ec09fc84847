"""Choosing the encoder for a clip, with its pixel format and its settings."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import av

from psyco_numba.errors import InputError
from psyco_numba.io.formats.table import Format
from psyco_numba.io.video.clips import LEFT, Clip, Raster
from psyco_numba.io.video.planes import pixel_format


class Encoder(NamedTuple):
    name: str
    codec: str
    containers: tuple[str, ...]
    """Apart from Matroska, which holds them all."""
    options: dict[str, str]
    frames_held: int
    """About how many frames' worth of memory it takes, beside a few for each thread."""
    crf: tuple[int, int] | None = None
    """The default, which is visually lossless, and the worst. Only the codecs meant for players have one."""
    lossless: dict[str, str] | None = None
    """The options that make it so, in place of a CRF."""
    packed: dict[str, str] | None = None
    """Pixel formats that it takes in place of planar ones."""


_BROADCAST = ("mp4", "mov", "mpegts", "m2ts")
_X264 = Encoder("libx264", "h264", (*_BROADCAST, "avi"), {"preset": "veryfast"}, 60, (16, 51), {"qp": "0"})
_X265 = {"preset": "veryfast", "x265-params": "log-level=none"}
_VP9 = {"b": "0", "cpu-used": "5", "row-mt": "1"}
_ENCODERS = (  # the most widely played first
    _X264,
    Encoder(
        "libx265", "hevc", _BROADCAST, _X265, 100, (18, 51), {"x265-params": "log-level=none:lossless=1"}
    ),
    Encoder("libvpx-vp9", "vp9", ("mp4", "webm"), _VP9, 80, (20, 63), {"lossless": "1"}),
    Encoder("libsvtav1", "av1", ("mp4", "webm"), {"preset": "10"}, 200, (22, 63)),
    Encoder("ffv1", "ffv1", ("avi",), {"level": "3"}, 30, None, {}, {"gbrp": "bgr0", "gbrap": "bgra"}),
    Encoder("qtrle", "qtrle", ("mov",), {}, 8, None, {}, {"gbrp": "rgb24", "gbrap": "argb"}),
    Encoder("prores_ks", "prores", ("mov",), {}, 8),
    _X264._replace(name="libx264rgb", packed={"gbrp": "rgb24"}),
)
_SYNONYMS = {"x264": "h264", "avc": "h264", "h265": "hevc", "x265": "hevc"} | {
    each.name: each.codec for each in _ENCODERS
}


class Choice(NamedTuple):
    encoder: Encoder
    raster: Raster
    """What the encoder is given, but for its size."""
    options: dict[str, str]

    @property
    def pixels(self) -> str:
        planar = pixel_format(self.raster)
        return (self.encoder.packed or {}).get(planar, planar)


def choose(
    clip: Clip, size: tuple[int, int], format: Format, codec: str | None, quality: int | None
) -> Choice:
    """The codec asked for; else the clip's own where it fits, or else the most widely played one."""
    own = clip.origin.stream.codec_context.codec.canonical_name if clip.origin else None
    codec = None if codec is None else _checked(codec, format)
    exact = clip.lossless and quality is None and format.name in (clip.format, "mkv") and codec in (None, own)
    liked = (own, "ffv1", "qtrle") if exact else (own,)
    for encoder in sorted(_ENCODERS, key=lambda each: (*liked, each.codec).index(each.codec)):
        if (
            codec not in (None, encoder.codec)
            or not _fits(encoder, format)
            or (exact and encoder.lossless is None)
        ):
            continue
        if encoder.name == "libx265" and min(size) < 64:  # it corrupts its heap on smaller frames
            continue
        if clip.raster.planes == 4 and encoder.crf and (encoder.codec != "vp9" or format.name == "mp4"):
            continue  # of the codecs for players, only VP9 in WebM or Matroska holds alpha
        taken = {each.name for each in av.Codec(encoder.name, "w").video_formats or ()}
        for raster in _rasters(clip, encoder, exact, own):
            if (choice := Choice(encoder, raster, _options(encoder, exact, quality))).pixels in taken:
                return choice
    holder, pixels = codec or format, pixel_format(clip.raster)
    raise InputError(f"{holder} cannot hold {size[1]}x{size[0]} frames of {pixels}: use -f mkv --codec ffv1")


def _fits(encoder: Encoder, format: Format) -> bool:
    return encoder.name in av.codecs_available and format.name in ("mkv", *encoder.containers)


def _checked(name: str, format: Format) -> str:
    codec = _SYNONYMS.get(name.lower(), name.lower().replace(".", ""))
    fitting = dict.fromkeys(each.codec for each in _ENCODERS if _fits(each, format))
    if codec not in fitting:
        known = codec in _SYNONYMS.values()
        cause = f"{format} cannot hold {codec}" if known else f"there is no codec {name!r}"
        raise InputError(f"{cause}: for {format}, choose {', '.join(fitting)}")
    return codec


def _rasters(clip: Clip, encoder: Encoder, exact: bool, own: str | None) -> Iterator[Raster]:
    """The planes to offer, best first. Players take 4:2:0, which at x2 holds all the colour there was."""
    raster = clip.raster
    if exact or own in (None, encoder.codec) or not encoder.crf:
        yield raster
    if exact or (encoder.lossless is not None and not encoder.crf):
        return
    for subsampling in [(2, 2)] if encoder.crf else [raster.subsampling, (1, 2), (1, 1)]:
        for bits in (raster.bits, 10):
            limited = raster.rgb or encoder.codec == "prores"
            yield replace(
                raster,
                planes=max(raster.planes, 3),
                subsampling=subsampling,
                siting=raster.siting if subsampling == raster.subsampling else LEFT,
                bits=bits,
                rgb=False,
                full_range=False if limited else raster.full_range,
            )


def _options(encoder: Encoder, exact: bool, quality: int | None) -> dict[str, str]:
    if exact or not encoder.crf:
        return encoder.options | (encoder.lossless or {})
    default, worst = encoder.crf
    return encoder.options | {"crf": str(round(worst * (1 - quality / 100)) if quality else default)}
