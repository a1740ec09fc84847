"""The formats: how each is recognised and named, and what it can hold. Importing this loads no codec."""

import re
from dataclasses import dataclass
from pathlib import Path

from psyco_numba.errors import InputError

HEAD = 512
"""How many bytes it takes to recognise a file."""


@dataclass(frozen=True)
class Format:
    name: str
    suffixes: tuple[str, ...]
    signature: bytes
    """A regular expression that matches the start of a file."""
    video: bool = False
    depths: tuple[int, ...] = (8,)
    longest_side: int = 2**31 - 1
    holds: tuple[str, ...] = ()
    written_as: str = ""
    """For a format that is only read: the one that its results take, unless another is asked for."""
    label: str = ""
    """What messages call it, if that is not its name in capitals."""

    def __str__(self) -> str:
        return self.label or self.name.upper()


def _old_video(name: str, label: str, suffixes: str, signature: bytes, written_as: str = "mp4") -> Format:
    """A container that is read, by FFmpeg's demuxer of this name, and never written."""
    return Format(name, tuple(suffixes.split()), signature, video=True, written_as=written_as, label=label)


_RECORDS = ("icc", "resolution", "exif", "xmp")
_ALL = (
    Format(
        "png",
        (".png", ".apng"),
        rb"\x89PNG\r\n\x1a\n",
        depths=(8, 16),
        holds=("alpha", "animation", *_RECORDS, "iptc", "comments", "cicp", "png_colour", "png_text"),
    ),
    Format(
        "jpeg",
        (".jpg", ".jpeg", ".jpe", ".jfif", ".mpo"),
        rb"\xff\xd8\xff",
        depths=(8, 12),
        longest_side=65_500,
        holds=("cmyk", *_RECORDS, "iptc", "comments"),
    ),
    Format(
        "tiff",
        (".tif", ".tiff", ".btf", ".tf8"),
        rb"II[*+]\0|MM\0[*+]",
        holds=("alpha", "cmyk", *_RECORDS, "iptc", "tiff_tags"),
    ),
    Format(
        "webp",
        (".webp",),
        rb"RIFF....WEBP",
        longest_side=16_383,
        holds=("alpha", "animation", *_RECORDS),
        label="WebP",
    ),
    Format(
        "avif",
        (".avif",),
        rb"....ftyp(?:....){0,10}?avi[fs]",
        depths=(8, 10, 12),
        longest_side=16_384,  # libavif reads no more than the square of this
        holds=("alpha", "animation", *_RECORDS, "cicp"),
    ),
    Format("gif", (".gif",), rb"GIF8[79]a", longest_side=65_535, holds=("alpha", "animation", "comments")),
    Format("bmp", (".bmp", ".dib"), rb"BM.{12}[\x0c(48@l|]\0\0\0", holds=("alpha", "icc", "resolution")),
    Format("y4m", (".y4m",), rb"YUV4MPEG2 ", video=True),
    Format("mov", (".mov", ".qt"), rb"....(?:ftypqt  |moov|mdat|wide|free|skip|pnot)", video=True),
    Format("mp4", (".mp4", ".m4v", ".3gp", ".3g2", ".f4v"), rb"....[fs]typ", video=True),
    Format("webm", (".webm",), rb"\x1aE\xdf\xa3.{0,40}webm", video=True, label="WebM"),
    Format("mkv", (".mkv",), rb"\x1aE\xdf\xa3", video=True),
    Format("avi", (".avi", ".divx"), rb"RIFF....AVI ", video=True),
    Format("mpegts", (".ts", ".m2t"), rb"G.{187}G.{187}G", video=True, label="MPEG-TS"),
    Format("m2ts", (".m2ts", ".mts"), rb"....G.{191}G.{191}G", video=True),
    _old_video("mpeg", "MPEG-PS", ".mpg .mpeg .mpe .vob .vro", rb"\0\0\x01\xba|RIFF....CDXA"),
    _old_video("mpegvideo", "MPEG video", ".m2v .m1v .mpv", rb"\0\0\x01\xb3"),
    _old_video("asf", "Windows Media", ".wmv .asf .dvr-ms", rb"0&\xb2u\x8ef\xcf\x11"),
    _old_video("wtv", "WTV", ".wtv", rb"\xb7\xd8\0 7I\xda\x11"),
    _old_video("flv", "FLV", ".flv", rb"FLV\x01"),
    _old_video("dv", "DV", ".dv .dif", rb"\x1f\x07\0[\x3f\xbf]"),
    _old_video("rm", "RealMedia", ".rm .rmvb", rb"\.RMF\0"),
    _old_video("ogg", "Ogg", ".ogv .ogm", rb"OggS\0.{23,200}?(?:\x80theora|\x01video|OVP80|fishead)"),
    _old_video("mxf", "MXF", ".mxf", rb"\x06\x0e\+4\x02\x05\x01\x01\r\x01\x02", "mov"),
    _old_video("nut", "NUT", ".nut", rb"nut/multimedia container", "mkv"),
    _old_video("ivf", "IVF", ".ivf", rb"DKIF\0\0", "mkv"),
)
FORMATS = {format.name: format for format in _ALL}
OTHER_VIDEO = _old_video("video", "video", "", b"")
"""Whatever else FFmpeg finds to be a video: see `io.video.containers.is_video`."""

_UNSUPPORTED = {
    "HEIC": rb"....ftyp(?:hei[cxms]|hev[cxms]|m[is]f1)(?!(?:....){0,10}?avi[fs])",
    "camera raw": rb"....ftypcrx |FUJIFILMCCD|IIRO|IIU\0",
    "JPEG XL": rb"\xff\x0a|\0\0\0\x0cJXL ",
    "JPEG 2000": rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51",
    "Photoshop": rb"8BPS",
    "PDF": rb"%PDF",
}
_CHOICES = "png, jpg, tiff, webp, avif, gif or bmp, or for video mp4, mov, mkv, webm, avi, ts or y4m"


def recognise(head: bytes) -> Format:
    """The format of the file that starts with `head`. Raises `InputError` if it has none of ours."""
    for name, signature in _UNSUPPORTED.items():
        if re.match(signature, head, re.DOTALL):
            raise InputError(f"it is a {name} file, which is not supported: export it as TIFF, PNG or JPEG")
    for format in _ALL:
        if re.match(format.signature, head, re.DOTALL):
            return format
    if not head:
        raise InputError("it is empty")
    raise InputError("it is not a PNG, JPEG, TIFF, WebP, AVIF, GIF or BMP image, or a supported video")


def format_of(path: Path) -> Format:
    """The format of a file, by its content."""
    try:
        with path.open("rb") as file:
            return recognise(file.read(HEAD))
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}") from error


def by_suffix(suffix: str) -> Format | None:
    return next((format for format in _ALL if suffix.lower() in format.suffixes), None)


def by_name(name: str) -> Format:
    """The format with this name or extension, in any case."""
    format = FORMATS.get(name.lower()) or by_suffix("." + name.removeprefix("."))
    if format is None:
        raise InputError(f"there is no format {name!r}: choose {_CHOICES}")
    return format
