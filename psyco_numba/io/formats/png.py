"""PNG and APNG. libpng decodes and ISA-L compresses; this module handles the chunks round them."""

import logging
import struct
import zlib
from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from typing import BinaryIO, NamedTuple

import imagecodecs
import numpy as np
from isal import isal_zlib

from psyco_numba.errors import InputError
from psyco_numba.imaging.damage import Damage
from psyco_numba.io.document import Document, Encoding, Page, frames_of
from psyco_numba.io.limits import check_pixels
from psyco_numba.io.metadata.exif import Exif
from psyco_numba.io.metadata.record import CENTIMETRE, NO_UNIT, Metadata, Resolution

Chunk = tuple[bytes, bytes]

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_HEADER = struct.Struct(">IIBBBBB")
_CONTROL = struct.Struct(">IIIIIHHBB")
_SAMPLES = {0: 1, 2: 3, 3: 3, 4: 2, 6: 4}
_COLOUR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}
_COLOUR_CHUNKS = (b"gAMA", b"cHRM", b"sRGB", b"mDCV", b"cLLI")
_XMP = b"XML:com.adobe.xmp"
_LARGEST_CHUNK = 64 * 2**20
_DISPOSE_TO_CLEAR, _DISPOSE_TO_PREVIOUS = 1, 2
_FILTER_UP, _FILTER_AVERAGE = 2, 3
_BLOCK_BYTES = 2**18  # stays in the cache

# imagecodecs logs this for every interlaced file, though it decodes them correctly.
logging.getLogger("imagecodecs").addFilter(lambda record: "Interlace handling" not in record.getMessage())


class _Control(NamedTuple):
    """An APNG frame's fcTL chunk."""

    sequence: int
    width: int
    height: int
    left: int
    top: int
    delay: int
    ticks: int
    dispose: int
    blend: int


def read(file: BinaryIO, max_pixels: int) -> Document:
    data = file.read()
    chunks = list(_chunks(data))
    named = dict(reversed(chunks))
    width, height, depth, colour_type, *_ = _HEADER.unpack(named[b"IHDR"])
    check_pixels(height, width, max_pixels)
    shape = height, width, _SAMPLES[colour_type] + (b"tRNS" in named and colour_type < 4)
    dtype, metadata = np.uint16 if depth == 16 else np.uint8, _metadata(chunks)
    if b"acTL" not in named:
        bare = _bare_file(named, named[b"IHDR"], [body for name, body in chunks if name == b"IDAT"])
        page = Page.plain(shape, dtype, lambda: imagecodecs.png_decode(bare))
        return Document("png", [replace(page, metadata=metadata, damage=Damage())])
    frames: list[tuple[_Control, list[bytes]]] = []
    for name, body in chunks:
        if name == b"fcTL":
            frames.append((_Control(*_CONTROL.unpack(body)), []))
        elif name in (b"IDAT", b"fdAT") and frames:  # an IDAT before any frame is a stand-in for old viewers
            frames[-1][1].append(body[4 * (name == b"fdAT") :])
    check_pixels(height, width, max_pixels, len(frames))
    decoders = frames_of(lambda: _composite(named, frames, np.zeros(shape, dtype)), len(frames))
    pages = [
        replace(
            Page.plain(shape, dtype, decode),
            duration=1000 * at.delay / (at.ticks or 100),
            metadata=metadata,
            damage=Damage(),
        )
        for decode, (at, _) in zip(decoders, frames, strict=True)
    ]
    return Document("png", pages, plays=int.from_bytes(named[b"acTL"][4:]))


def _chunks(data: bytes) -> Iterator[Chunk]:
    position, name = len(_SIGNATURE), b""
    while name != b"IEND":
        length, name = struct.unpack_from(">I4s", data, position)
        body, position = data[position + 8 : position + 8 + length], position + 12 + length
        if position > len(data):
            raise EOFError
        if _checksum(name, body) == data[position - 4 : position]:
            yield name, body
        elif name not in (b"tEXt", b"zTXt", b"iTXt", b"tIME"):
            raise ValueError(f"wrong checksum in chunk {name.decode('latin-1')}")


def _checksum(name: bytes, body: bytes) -> bytes:
    return isal_zlib.crc32(body, isal_zlib.crc32(name)).to_bytes(4)


def _chunk(name: bytes, body: bytes) -> bytes:
    return b"".join([len(body).to_bytes(4), name, body, _checksum(name, body)])


def _bare_file(named: dict[bytes, bytes], header: bytes, parts: list[bytes]) -> bytes:
    """A PNG of just these pixels, so that libpng has no metadata to act on or complain about."""
    palette = [(name, named[name]) for name in (b"PLTE", b"tRNS") if name in named]
    chunks = [(b"IHDR", header), *palette, *((b"IDAT", part) for part in parts), (b"IEND", b"")]
    return b"".join([_SIGNATURE, *(_chunk(*chunk) for chunk in chunks)])


def _composite(
    named: dict[bytes, bytes], frames: list[tuple[_Control, list[bytes]]], canvas: np.ndarray
) -> Iterator[np.ndarray]:
    """Whole frames. Pillow drops 16 bits here, and imagecodecs blends translucent frames wrongly."""
    for control, parts in frames:
        region = canvas[control.top :, control.left :][: control.height, : control.width]
        if region.shape[:2] != (control.height, control.width):
            raise ValueError("a frame lies outside the image")
        header = struct.pack(">II", control.width, control.height) + named[b"IHDR"][8:]
        frame = imagecodecs.png_decode(_bare_file(named, header, parts)).reshape(region.shape)
        previous = region.copy()
        region[:] = _over(frame, region) if control.blend and canvas.shape[2] % 2 == 0 else frame
        yield canvas.copy()
        if control.dispose in (_DISPOSE_TO_CLEAR, _DISPOSE_TO_PREVIOUS):
            region[:] = previous if control.dispose == _DISPOSE_TO_PREVIOUS else 0


def _over(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    opaque = np.float32(np.iinfo(top.dtype).max)
    cover = top[..., -1:] / opaque
    showing = bottom[..., -1:] / opaque * (1 - cover)
    colour = (top[..., :-1] * cover + bottom[..., :-1] * showing) / np.maximum(cover + showing, 1e-9)
    return np.rint(np.dstack([colour, (cover + showing) * opaque]))


def _inflate(data: bytes) -> bytes:
    inflater = zlib.decompressobj()
    result = inflater.decompress(data, _LARGEST_CHUNK)
    if inflater.unconsumed_tail:
        raise InputError(f"a metadata chunk unpacks to more than {_LARGEST_CHUNK >> 20} MiB")
    return result


def _text(name: bytes, body: bytes) -> bytes:
    """The text of a tEXt, zTXt or iTXt chunk, from the bytes after its keyword."""
    if name == b"iTXt":
        text = body[2:].split(b"\0", 2)[2]
        return _inflate(text) if body[0] else text
    return _inflate(body[1:]) if name == b"zTXt" else body


def _metadata(chunks: list[Chunk]) -> Metadata:
    named = dict(chunks)
    special, texts = {}, []
    for name, body in chunks:
        keyword, _, rest = body.partition(b"\0") if name in (b"tEXt", b"zTXt", b"iTXt") else (b"", b"", b"")
        if keyword == _XMP or keyword.startswith(b"Raw profile type "):
            special[keyword.split()[-1].lower()] = name, rest
        elif keyword and not keyword.startswith((b"exif:", b"tiff:", b"Thumb::")):  # copies, soon stale
            texts.append((name, body))

    def profile(*kinds: bytes) -> bytes:
        """ImageMagick and GIMP store records as a name, a length and hexadecimal digits."""
        found = [_text(*special[kind]).split(None, 2) for kind in kinds if kind in special]
        return bytes.fromhex(found[0][2].decode()) if found and len(found[0]) == 3 else b""

    exif = Exif.parse(named.get(b"eXIf") or profile(b"exif", b"app1"))
    resolution = Resolution.in_exif(exif)
    if b"pHYs" in named:
        across, down, metric = struct.unpack(">IIB", named[b"pHYs"])
        unit = (across / 100, down / 100, CENTIMETRE) if metric else (across, down, NO_UNIT)
        resolution = Resolution.of(*unit)
    iptc = profile(b"iptc")
    return Metadata(
        icc=_inflate(named[b"iCCP"].partition(b"\0")[2][1:]) if b"iCCP" in named else b"",
        cicp=(named[b"cICP"][0], named[b"cICP"][1]) if b"cICP" in named else None,
        resolution=resolution,
        exif=exif,
        xmp=_text(*special[_XMP.lower()]) if _XMP.lower() in special else profile(b"xmp"),
        iptc=iptc[max(iptc.find(b"\x1c"), 0) :],  # past the header of a Photoshop resource, if it has one
        png_colour=tuple((name, named[name]) for name in _COLOUR_CHUNKS if name in named),
        png_text=tuple(texts),
    )


def write(document: Document, file: BinaryIO, encoding: Encoding) -> None:
    first = document.pages[0]
    height, width, samples = first.shape
    file.write(_SIGNATURE)
    file.write(_chunk(b"IHDR", _HEADER.pack(width, height, first.bits, _COLOUR_TYPES[samples], 0, 0, 0)))
    if encoding.stamp:
        file.write(_chunk(b"psYC", encoding.stamp))  # private, and not to be copied by editors
    file.writelines(_chunk(*chunk) for chunk in _metadata_chunks(first.metadata))
    if document.plays is not None:
        file.write(_chunk(b"acTL", struct.pack(">II", len(document.pages), document.plays)))
    sequence = 0
    for page in document.pages:
        if document.plays is not None:
            seconds = min(page.duration / 1000, 0xFFFF)
            delay = Fraction(seconds).limit_denominator(int(0xFFFF / max(seconds, 1))).as_integer_ratio()
            file.write(_chunk(b"fcTL", _CONTROL.pack(sequence, width, height, 0, 0, *delay, 0, 0)))
            sequence += 1
        for part in _compress(page):
            if page is first:
                file.write(_chunk(b"IDAT", part))
            else:
                file.write(_chunk(b"fdAT", sequence.to_bytes(4) + part))
                sequence += 1
    file.write(_chunk(b"IEND", b""))


def _compress(page: Page) -> Iterator[bytes]:
    """The filtered rows, deflated by ISA-L: near the size that libpng gives, in a tenth of its time."""
    pixels, compressor = page.pixels(), isal_zlib.compressobj(1)
    step, stride = max(_BLOCK_BYTES // pixels[0].nbytes, 1), pixels[0, 0].nbytes
    padded = np.zeros((1 + step, stride + pixels[0].nbytes), np.uint8)  # a row above, and a pixel to the left
    for top in range(0, len(pixels), step):
        block = np.ascontiguousarray(pixels[top : top + step], page.dtype.newbyteorder(">"))
        count = len(block)
        padded[0] = padded[-1]
        padded[1 : 1 + count, stride:] = block.reshape(count, -1).view(np.uint8)
        rows, above, left = (
            padded[1 : 1 + count, stride:],
            padded[:count, stride:],
            padded[1 : 1 + count, :-stride],
        )
        filtered = np.empty((count, 1 + rows.shape[1]), np.uint8)
        if np.count_nonzero(rows[::4] == above[::4]) > 0.7 * rows[::4].size:  # a drawing or a screenshot
            filtered[:, 0], predicted = _FILTER_UP, above
        else:
            filtered[:, 0], predicted = _FILTER_AVERAGE, (above & left) + ((above ^ left) >> 1)
        np.subtract(rows, predicted, out=filtered[:, 1:])
        if part := compressor.compress(filtered.data):
            yield part
    yield compressor.flush()


def _metadata_chunks(metadata: Metadata) -> Iterator[Chunk]:
    if metadata.icc:
        yield b"iCCP", b"ICC profile\0\0" + zlib.compress(metadata.icc)
    if metadata.cicp:
        yield b"cICP", bytes([*metadata.cicp, 0, 1])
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
