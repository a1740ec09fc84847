"""The chunks in which a PNG keeps its metadata."""

import struct
import zlib
from collections.abc import Callable, Iterator

from psyco_numba.io.metadata import photoshop
from psyco_numba.io.metadata.exif import Exif
from psyco_numba.io.metadata.record import CENTIMETRE, NO_UNIT, Metadata, Resolution

Chunk = tuple[bytes, bytes]

_TEXTS = (b"tEXt", b"zTXt", b"iTXt")
_COLOUR_CHUNKS = (b"gAMA", b"cHRM", b"sRGB", b"mDCV", b"cLLI")
_LENGTHS = {b"gAMA": 4, b"cHRM": 32, b"sRGB": 1, b"mDCV": 24, b"cLLI": 8, b"cICP": 4, b"pHYs": 9}
_XMP = b"XML:com.adobe.xmp"
_RAW = b"Raw profile type "
_LARGEST_CHUNK = 64 * 2**20

NAMES = frozenset({*_TEXTS, *_LENGTHS, b"iCCP", b"eXIf"})


def read_metadata(chunks: list[Chunk]) -> tuple[Metadata, list[str]]:
    """The metadata, and names for whatever could not be read or has no place in it."""
    named, left_out = dict(chunks), []
    for name, length in _LENGTHS.items():
        if name in named and (len(named[name]) != length or (name == b"gAMA" and not any(named[name]))):
            del named[name]
            left_out.append(f"unreadable {name.decode()} chunk")
    special, texts = {}, []
    for name, body in chunks:
        keyword, _, rest = body.partition(b"\0") if name in _TEXTS else (b"", b"", b"")
        if keyword == _XMP or keyword.startswith(_RAW):
            special[keyword.removeprefix(_RAW).lower()] = name, rest
        elif keyword and not keyword.startswith((b"exif:", b"tiff:", b"Thumb::")):  # copies, soon stale
            texts.append((name, body))

    def attempt(what: str, read: Callable[[], bytes]) -> bytes:
        try:
            return read()
        except zlib.error, ValueError, IndexError:
            left_out.append(f"unreadable {what}")
            return b""

    def profile(*kinds: bytes) -> bytes:
        """ImageMagick and GIMP store records as a name, a length and hexadecimal digits."""
        found = [special.pop(kind) for kind in kinds if kind in special]
        return bytes.fromhex(_text(*found[0]).split(None, 2)[2].decode()) if found else b""

    exif = Exif.parse(
        attempt("EXIF", lambda: profile(b"exif", b"app1")) if b"eXIf" not in named else named[b"eXIf"]
    )
    resolution = Resolution.in_exif(exif)
    if b"pHYs" in named:
        across, down, metric = struct.unpack(">IIB", named[b"pHYs"])
        unit = (across / 100, down / 100, CENTIMETRE) if metric else (across, down, NO_UNIT)
        resolution = Resolution.of(*unit)
    iptc = attempt("IPTC", lambda: profile(b"iptc", b"8bim"))
    resources = photoshop.resources(iptc.removeprefix(b"Photoshop 3.0\0"))
    packet, icc = special.pop(_XMP.lower(), None), named.get(b"iCCP", b"").partition(b"\0")[2][1:]
    metadata = Metadata(
        icc=attempt("ICC profile", lambda: _inflate(icc) if icc else profile(b"icc", b"icm")),
        cicp=(named[b"cICP"][0], named[b"cICP"][1]) if b"cICP" in named else None,
        narrow_range=b"cICP" in named and not named[b"cICP"][3],
        resolution=resolution,
        exif=exif,
        xmp=attempt("XMP", lambda: _text(*packet) if packet else profile(b"xmp")),
        iptc=resources.get(photoshop.IPTC, b"") if resources else iptc,
        png_colour=tuple((name, named[name]) for name in _COLOUR_CHUNKS if name in named),
        png_text=tuple(texts),
    )
    others = special.keys() - {b"exif", b"app1", b"icc", b"icm", b"xmp"}
    return metadata, [*left_out, *photoshop.left_out(resources), *["other raw profiles"] * bool(others)]


def _inflate(data: bytes) -> bytes:
    inflater = zlib.decompressobj()
    result = inflater.decompress(data, _LARGEST_CHUNK)
    if not inflater.eof:
        raise ValueError("it is cut short or too large")
    return result


def _text(name: bytes, body: bytes) -> bytes:
    """The text of a tEXt, zTXt or iTXt chunk, from the bytes after its keyword."""
    if name == b"iTXt":
        text = body[2:].split(b"\0", 2)[2]
        return _inflate(text) if body[0] else text
    return _inflate(body[1:]) if name == b"zTXt" else body


def metadata_chunks(metadata: Metadata) -> Iterator[Chunk]:
    if metadata.icc:
        yield b"iCCP", b"ICC profile\0\0" + zlib.compress(metadata.icc)
    if metadata.cicp:
        yield b"cICP", bytes([*metadata.cicp, 0, not metadata.narrow_range])
    yield from metadata.png_colour
    if metadata.resolution and (density := metadata.resolution.whole(1, 2**31 - 1)):
        yield b"pHYs", struct.pack(">IIB", *density, metadata.resolution.unit != NO_UNIT)
    if metadata.exif:
        yield b"eXIf", metadata.exif.record()
    if metadata.xmp:
        yield b"iTXt", _XMP + bytes(5) + metadata.xmp
    if metadata.iptc:
        digits = metadata.iptc.hex("\n", -36).encode()
        yield b"tEXt", b"Raw profile type iptc\0\niptc\n%8d\n%b\n" % (len(metadata.iptc), digits)
    for comment in metadata.comments:
        yield b"iTXt", b"Comment" + bytes(5) + comment.rstrip(b"\0").decode(errors="replace").encode()
    yield from metadata.png_text
