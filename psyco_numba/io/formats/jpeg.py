"""JPEG: grey, RGB and CMYK, at 8 and 12 bits."""

import re
import struct
from collections.abc import Iterator
from dataclasses import replace
from io import BytesIO
from typing import BinaryIO

import imagecodecs
import numpy as np

from psyco_numba.errors import InputError
from psyco_numba.imaging.damage import Damage
from psyco_numba.io.document import Colour, Document, Encoding, Page
from psyco_numba.io.limits import check_pixels
from psyco_numba.io.metadata import exif
from psyco_numba.io.metadata.exif import Exif
from psyco_numba.io.metadata.record import INCH, NO_UNIT, Metadata, Resolution
from psyco_numba.io.quantisers import Component, jpeg_damage

Segment = tuple[int, bytes]

_QUALITY = 95
_APP0, _APP1, _APP2, _APP13, _APP15, _COMMENT, _SCAN = 0xE0, 0xE1, 0xE2, 0xED, 0xEF, 0xFE, 0xDA
_FRAMES = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_LOSSLESS, _FIRST_ARITHMETIC = 0xC3, 0xC9
_JFIF, _ICC, _PHOTOSHOP = b"JFIF\0", b"ICC_PROFILE\0", b"Photoshop 3.0\0"
_XMP, _EXTENDED_XMP = b"http://ns.adobe.com/xap/1.0/\0", b"http://ns.adobe.com/xmp/extension/\0"
_IPTC = b"8BIM\x04\x04"
_START, _END = b"\xff\xd8", b"\xff\xd9"
_MARKER = re.compile(rb"\xff[\xc0-\xcf\xda-\xfe]")
_LARGEST_SEGMENT = 65533
_TABLES, _APP14 = 0xDB, 0xEE
_ZIGZAG = sorted(range(64), key=lambda at: (at // 8 + at % 8, at if (at // 8 + at % 8) % 2 else -at))


def read(file: BinaryIO, max_pixels: int) -> Document:
    data = file.read()
    segments, position = _segments(data)
    process, frame = next(segment for segment in segments if segment[0] in _FRAMES)
    bits, height, width, samples = struct.unpack_from(">BHHB", frame)
    check_pixels(height, width, max_pixels)
    # libjpeg makes up whatever is missing. Huffman coding takes at least a bit for each 8x8 block.
    too_short = process < _FIRST_ARITHMETIC and height * width > 8 * 64 * (len(data) - position)
    if too_short or data.find(_END, position) < 0:
        raise EOFError
    if samples not in (1, 3, 4) or not 8 <= bits <= 16:
        raise InputError(f"a JPEG with {samples} components of {bits} bits is not supported")

    def decode() -> np.ndarray:
        # Not by Pillow, which refuses the 200 megapixels of a phone and copies the rest twice.
        if samples == 4:  # stored inverted, as Adobe's programs have it
            return (2**bits - 1) - imagecodecs.jpeg8_decode(data, outcolorspace="CMYK")
        return imagecodecs.jpeg8_decode(data)

    page = Page.plain((height, width, samples), np.uint8 if bits == 8 else np.uint16, decode)
    page = replace(
        page, packed_bits=bits if bits % 8 else None, metadata=_metadata(segments), damage=_damage(segments)
    )
    if samples == 4:
        page = replace(page, colour=Colour.CMYK, alpha=None)
    notes = []
    if _bodies(segments, _APP2, b"MPF\0"):
        notes.append("the images attached to it (a preview, an HDR gain map or a second view) are left out")
    if _bodies(segments, _APP1, _EXTENDED_XMP):
        notes.append("its extended XMP (a depth map, an original or a long edit history) is left out")
    return Document("jpeg", [page], lossless=process == _LOSSLESS, notes=tuple(notes))


def _segments(data: bytes) -> tuple[list[Segment], int]:
    """The segments up to the first scan, and where its data starts."""
    segments: list[Segment] = []
    position = len(_START)
    while not segments or segments[-1][0] != _SCAN:
        found = _MARKER.search(data, position)  # some cameras leave stray bytes between segments
        if found is None:
            raise EOFError
        position = found.end() + max(int.from_bytes(data[found.end() : found.end() + 2]), 2)
        segments.append((found[0][1], data[found.end() + 2 : position]))
    return segments, position


def _segment(marker: int, body: bytes) -> bytes:
    return struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body


def _bodies(segments: list[Segment], marker: int, prefix: bytes) -> list[bytes]:
    return [body[len(prefix) :] for code, body in segments if code == marker and body.startswith(prefix)]


def header_damage(data: bytes) -> Damage | None:
    """The damage of the JPEG stream that starts with `data`. None if that ends before the first scan."""
    try:
        return _damage(_segments(data)[0])
    except (EOFError, ValueError, StopIteration):
        return None


def _damage(segments: list[Segment]) -> Damage | None:
    process, frame = next(segment for segment in segments if segment[0] in _FRAMES)
    if process == _LOSSLESS:
        return Damage()
    tables, stream = {}, BytesIO(b"".join(_bodies(segments, _TABLES, b"")))
    while kind := stream.read(1):
        dtype = np.dtype(">u2" if kind[0] >> 4 else "u1")
        steps = np.frombuffer(stream.read(64 * dtype.itemsize), dtype).tolist()
        tables[kind[0] & 15] = [step for _, step in sorted(zip(_ZIGZAG, steps, strict=True))]
    fields = zip(frame[6::3], frame[7::3], frame[8::3], strict=False)
    components = [Component(name, *divmod(sampling, 16), table) for name, sampling, table in fields]
    transform = next((body[6] for body in _bodies(segments, _APP14, b"Adobe") if len(body) > 6), None)
    return jpeg_damage(components, tables, transform)


def _metadata(segments: list[Segment]) -> Metadata:
    record = Exif.parse(b"".join(_bodies(segments, _APP1, exif.PREFIX)))
    resolution = Resolution.in_exif(record)
    for header in _bodies(segments, _APP0, _JFIF)[:1]:
        unit, across, down = struct.unpack_from(">BHH", header, 2)
        # Editors that know EXIF keep it current, but 72 is also what cameras write there for "unknown".
        if resolution is None or (unit and resolution == (72, 72, INCH)):
            resolution = Resolution.of(across, down, unit + 1) or resolution
    resources = b"".join(_bodies(segments, _APP13, _PHOTOSHOP)).partition(_IPTC)[2]
    name = (resources[0] + 2) // 2 * 2 if resources else 0  # counted, and padded to an even length
    return Metadata(
        icc=b"".join(part[2:] for part in sorted(_bodies(segments, _APP2, _ICC))),
        resolution=resolution,
        exif=record,
        xmp=b"".join(_bodies(segments, _APP1, _XMP)[:1]),
        iptc=resources[name + 4 :][: int.from_bytes(resources[name : name + 4])],
        comments=tuple(_bodies(segments, _COMMENT, b"")),
    )


def write(document: Document, file: BinaryIO, encoding: Encoding) -> None:
    (page,) = document.pages
    metadata = [_segment(*segment) for segment in _metadata_segments(page.metadata)]
    pixels, quality = np.ascontiguousarray(page.pixels()), encoding.quality or _QUALITY
    if page.colour is Colour.CMYK:  # inverted, as Adobe's marker implies
        data = imagecodecs.jpeg8_encode(~pixels, quality, colorspace="CMYK", outcolorspace="CMYK")
    elif document.format == "jpeg" and document.lossless and encoding.quality is None:
        space = "RGB" if page.colour is Colour.RGB else "GRAYSCALE"
        data = imagecodecs.jpeg8_encode(
            pixels, lossless=True, bitspersample=page.bits, colorspace=space, outcolorspace=space
        )
    else:
        data = imagecodecs.jpeg8_encode(pixels, quality, subsampling="444", bitspersample=page.bits)
    segments, position = _segments(bytes(data[:4096]))
    file.write(_START)
    if any(marker == _APP0 for marker, _ in segments):  # JFIF implies grey or YCbCr
        file.write(_segment(_APP0, _jfif(page.metadata.resolution)))
    file.writelines(metadata)
    file.writelines(_segment(*segment) for segment in segments if segment[0] != _APP0)
    file.write(memoryview(data)[position : -len(_END)])
    file.write((_segment(_APP15, encoding.stamp) if encoding.stamp else b"") + _END)


def _jfif(resolution: Resolution | None) -> bytes:
    unit, density = 0, None
    if resolution:
        unit, density = int(resolution.unit != NO_UNIT), resolution.whole(0.0254, 0xFFFF)
    return _JFIF + struct.pack(">BBBHHBB", 1, 2, unit if density else 0, *(density or (1, 1)), 0, 0)


def _metadata_segments(metadata: Metadata) -> Iterator[Segment]:
    record = metadata.exif
    if metadata.resolution and metadata.resolution.unit != NO_UNIT and record:
        record = record.updated(None, metadata.resolution.as_tags())
    if record and len(exif.PREFIX + record.record(jpeg=True)) > _LARGEST_SEGMENT:
        record = record.without(exif.MAKER_NOTE)
    packet = metadata.xmp
    if len(_XMP + packet) > _LARGEST_SEGMENT:
        packet = re.sub(rb">\s+<", b"><", packet)
    for name, prefix, body in (
        ("EXIF", exif.PREFIX, record and record.record(jpeg=True)),
        ("XMP", _XMP, packet),
    ):
        if isinstance(body, bytes) and body:
            if len(prefix + body) > _LARGEST_SEGMENT:
                raise InputError(
                    f"JPEG cannot hold its {len(body):,} bytes of {name}: use -f png, or --strip"
                )
            yield _APP1, prefix + body
    parts = _pieces(metadata.icc, _LARGEST_SEGMENT - len(_ICC) - 2)
    if len(parts) > 255:
        raise InputError(f"JPEG cannot hold its ICC profile of {len(metadata.icc):,} bytes: use -f tiff")
    for number, part in enumerate(parts, 1):
        yield _APP2, _ICC + bytes([number, len(parts)]) + part
    if iptc := metadata.iptc:
        resource = _IPTC + bytes(2) + len(iptc).to_bytes(4) + iptc + bytes(len(iptc) % 2)
        yield from ((_APP13, _PHOTOSHOP + part) for part in _pieces(resource, 65000))
    for comment in metadata.comments:
        yield from ((_COMMENT, part) for part in _pieces(comment, _LARGEST_SEGMENT))


def _pieces(data: bytes, length: int) -> list[bytes]:
    return [data[start : start + length] for start in range(0, len(data), length)]
