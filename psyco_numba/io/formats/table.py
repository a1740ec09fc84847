"""The formats: how each is recognised and named, and what it can hold. Importing this loads no codec."""

import re
from dataclasses import dataclass
from pathlib import Path

from psyco_numba.errors import InputError, UsageError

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
    module: str = ""
    """Where in this package it is read and written, if not under its name."""
    extra: tuple[str, str] | None = None
    """The module of its codec and the extra that installs it, if the base install does not."""

    def __str__(self) -> str:
        return self.label or self.name.upper()


def _old_video(name: str, label: str, suffixes: str, signature: bytes, written_as: str = "mp4") -> Format:
    """A container that is read, by FFmpeg's demuxer of this name, and never written."""
    return Format(name, tuple(suffixes.split()), signature, video=True, written_as=written_as, label=label)


def _by_imageio(name: str, signature: bytes, written_as: str = "", *, grey: bool = True) -> Format:
    """A format of 8 bits with no metadata to keep, which imageio's Pillow plugin handles."""
    return Format(
        name,
        (f".{name}",),
        signature,
        longest_side=65_535,
        holds=("grey", "alpha") if grey else ("alpha",),
        written_as=written_as,
        module="plugins",
    )


_ANIMATED = ("alpha", "animation")
_RECORDS = ("icc", "resolution", "exif", "xmp")
_ALL = (
    Format(
        "png",
        (".png", ".apng"),
        rb"\x89PNG\r\n\x1a\n",
        depths=(8, 16),
        holds=(
            *_ANIMATED,
            "grey",
            "palette",
            *_RECORDS,
            "iptc",
            "comments",
            "cicp",
            "png_colour",
            "png_text",
        ),
    ),
    Format(
        "jpeg",
        (".jpg", ".jpeg", ".jpe", ".jfif", ".mpo"),
        rb"\xff\xd8\xff",
        depths=(8, 12),
        longest_side=65_500,
        holds=("grey", "cmyk", *_RECORDS, "iptc", "comments"),
        module="jpeg.{role}",
    ),
    Format(
        "tiff",
        (".tif", ".tiff", ".btf", ".tf8", ".svs", ".ndpi"),
        rb"II[*+]\0|MM\0[*+]",
        holds=("grey", "alpha", "cmyk", *_RECORDS, "iptc", "georeferencing", "tiff_tags"),
        module="tiff.{role}",
    ),
    Format(
        "webp",
        (".webp",),
        rb"RIFF....WEBP",
        longest_side=16_383,
        holds=(*_ANIMATED, *_RECORDS),
        label="WebP",
    ),
    Format(
        "avif",
        (".avif",),
        rb"....ftyp(?:....){0,10}?avi[fs]",
        depths=(8, 10, 12),
        longest_side=16_384,  # libavif reads no more than the square of this
        holds=(*_ANIMATED, "grey", *_RECORDS, "cicp"),
        module="boxed.avif",
    ),
    Format("gif", (".gif",), rb"GIF8[79]a", longest_side=65_535, holds=(*_ANIMATED, "palette", "comments")),
    Format(
        "bmp",
        (".bmp", ".dib"),
        rb"BM.{12}[\x0c(48@l|]\0\0\0",
        holds=("grey", "alpha", "palette", "icc", "resolution"),
    ),
    Format(
        "heic",
        (".heic", ".heif", ".hif"),
        rb"....ftyp(?:hei[cxms]|hev[cxms]|m[is]f1)",
        written_as="png",
        module="boxed.heic",
    ),
    Format(
        "jxl",
        (".jxl",),
        rb"\xff\x0a|\0\0\0\x0cJXL ",
        depths=(8, 16),
        longest_side=2**30,
        holds=(*_ANIMATED, "grey", "floats", *_RECORDS, "cicp"),
        label="JPEG XL",
        module="boxed.jxl",
    ),
    Format(
        "jp2",
        (".jp2", ".jpx", ".jpf"),
        rb"\0\0\0\x0cjP  ",
        depths=tuple(range(8, 17)),
        holds=("grey", "alpha", "bands", "signed", *_RECORDS, "iptc", "georeferencing"),
        label="JPEG 2000",
        module="boxed.jpeg2000",
    ),
    Format(
        "j2k",
        (".j2k", ".j2c", ".jpc"),
        rb"\xff\x4f\xff\x51",
        written_as="jp2",
        label="JPEG 2000 codestream",
        module="boxed.jpeg2000",
    ),
    Format("psd", (".psd", ".psb"), rb"8BPS\0[\x01\x02]", written_as="tiff"),
    Format(
        "exr",
        (".exr",),
        rb"v/1\x01",
        depths=(),
        holds=("grey", "alpha", "floats", "bands", "exr_attributes"),
        extra=("OpenEXR", "exr"),
    ),
    Format(
        "hdr",
        (".hdr", ".rgbe"),
        rb"#\?(?:RADIANCE|RGBE)",
        depths=(),
        longest_side=32_767,  # longer rows have no run-length coding
        holds=("floats", "radiance_header"),
        label="Radiance HDR",
        module="radiance",
    ),
    Format(
        "pnm",
        (".pnm", ".ppm", ".pgm"),
        rb"P[2356](?:\s|#[^\r\n]*[\r\n])+(?:\d+\s|#[^\r\n]*\Z)",
        depths=tuple(range(8, 17)),
        holds=("grey", "comments"),
    ),
    _by_imageio("pbm", rb"P[14](?:\s|#[^\r\n]*[\r\n])+\d+\s", written_as="png"),
    _by_imageio("dds", rb"DDS \|\0\0\0", grey=False),  # few programs read Pillow's grey
    _by_imageio("ico", rb"\0\0\x01\0[^\0]\0...[\0\xff][\0\x01]\0.\0", written_as="png"),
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
    # TGA has no signature, so this matches the sensible values of its header. Pillow would take one that
    # starts with 1C 01 for an IPTC record, and hand what that holds to any of its plugins.
    _by_imageio(
        "tga",
        rb"(?!\x1c\x01).(?:\0[\x02\x03\x0a\x0b].{5}|\x01[\x01\x09].{4}[\x0f\x10\x18 ]).{4}"
        rb"(?!\0\0)..(?!\0\0)..[\x01\x08\x10\x18 ][\0-\x3f]",
    ),
)
FORMATS = {format.name: format for format in _ALL}
_OTHER_VIDEO_SUFFIXES = ".264 .265 .amv .bik .dav .gxf .h263 .h264 .h265 .hevc .nsv .obu .roq .smk .vc1"
OTHER_VIDEO = _old_video("video", "video", _OTHER_VIDEO_SUFFIXES, b"")
"""Whatever else FFmpeg finds to be a video: see `io.video.containers.is_video`."""

_UNSUPPORTED = {
    "camera raw": rb"....ftypcrx |FUJIFILMCCD|IIR[OS]|MMOR|IIU\0"
    rb"|II\x1a\0\0\0HEAP|FOVb|\0MRM|II\*\0....CR\x02",
    "GIMP": rb"gimp xcf ",
    "JPEG XR": rb"II\xbc\x01",
    "DICOM": rb".{128}DICM(?<!II\*\0.{128})",
    "FITS": rb"SIMPLE  = ",
    "DPX": rb"SDPX|XPDS",
    "QOI": rb"qoif\0",
    "PAM or PFM": rb"P7\nWIDTH|P[fF]\n\d",
    "Apple icon": rb"icns\0",
    "VIPS": rb"\xb6\xa6\xf2\x08|\x08\xf2\xa6\xb6",
    "PDF": rb"%PDF",
    "PostScript": rb"%!PS|\xc5\xd0\xd3\xc6",
}
_RAW = "3fr arw cr2 cr3 crw dcr dng erf fff iiq kdc mef mos mrw nef nrw orf pef raf rw2 rwl sr2 srf srw x3f"
RAW_SUFFIXES = frozenset(f".{suffix}" for suffix in _RAW.split())
"""Camera raw files, most of which start as a TIFF does."""
RAW_ADVICE = "it is a camera raw file: develop it first, in darktable for one, and upscale the TIFF or JPEG"
_DOCUMENTS = ("PDF", "PostScript")
_CHOICES = (
    "png, jpg, tiff, webp, avif, jxl, jp2, gif, bmp, tga, dds, pnm, exr or hdr, "
    "or for video mp4, mov, mkv, webm, avi, ts or y4m"
)


class UnsupportedPicture(InputError):
    """The file is a picture, in a format that is not read."""


def recognise(head: bytes) -> Format:
    """The format of the file that starts with `head`. Raises `InputError` if it has none of ours."""
    for name, signature in _UNSUPPORTED.items():
        if re.match(signature, head, re.DOTALL):
            advice = f"it is a {name} file, which is not supported: export it as TIFF, PNG or JPEG"
            kind = InputError if name in _DOCUMENTS else UnsupportedPicture
            raise kind(RAW_ADVICE if name == "camera raw" else advice)
    for format in _ALL:
        if re.match(format.signature, head, re.DOTALL):
            return format
    if head.startswith(b"PK\x03\x04"):
        raise InputError("it is a ZIP archive, which is not opened: unpack it, and upscale the folder")
    if not head:
        raise InputError("it is empty")
    raise InputError("it is not a PNG, JPEG, TIFF or other supported image, or a supported video")


def format_of(path: Path) -> Format:
    """The format of a file, by its content."""
    try:
        with path.open("rb") as file:
            return recognise(file.read(HEAD))
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}") from error


def by_suffix(suffix: str) -> Format | None:
    return next((format for format in (*_ALL, OTHER_VIDEO) if suffix.lower() in format.suffixes), None)


def by_name(name: str) -> Format:
    """The format to write that has this name or extension, in any case."""
    format = FORMATS.get(name.lower()) or by_suffix("." + name.removeprefix("."))
    if format is None:
        raise UsageError(f"there is no format {name!r}: choose {_CHOICES}")
    if format.written_as:
        raise UsageError(f"{format} is read but not written: choose {_CHOICES}")
    return format
