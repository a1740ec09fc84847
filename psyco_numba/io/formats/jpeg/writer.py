"""Writing JPEG."""

import re
import struct
from collections.abc import Callable, Iterator
from typing import BinaryIO

import imagecodecs
import numpy as np

from psyco_numba.errors import InputError
from psyco_numba.io.document import Colour, Document, Encoding
from psyco_numba.io.formats.jpeg import segments as jpeg
from psyco_numba.io.formats.jpeg.scans import find_scans
from psyco_numba.io.formats.jpeg.segments import APP0, APP1, APP2, APP13, APP14, APP15, Segment
from psyco_numba.io.metadata import exif, photoshop
from psyco_numba.io.metadata.record import NO_UNIT, Metadata, Resolution

_QUALITY = 95
_LARGEST_SEGMENT = 65533


def write(document: Document, file: BinaryIO, encoding: Encoding) -> None:
    (page,) = document.pages
    metadata = [jpeg.encoded(*segment) for segment in _metadata_segments(page.metadata)]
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
    segments, position = jpeg.header_of(bytes(data[:4096]))
    jfif = any(marker == APP0 for marker, _ in segments)  # which implies grey or YCbCr
    header = [jpeg.encoded(APP0, _jfif(page.metadata.resolution))] * jfif + metadata
    _assemble(file, header, segments, memoryview(data)[position : -len(jpeg.END)], encoding.stamp)


def rewriter(data: bytes, metadata: Metadata) -> Callable[[BinaryIO, bytes], None] | None:
    """What writes this JPEG's coded pixels as they are, with `metadata` in place of its own, and a stamp.

    None if it has metadata between its scans, which would stay.
    """
    segments, position = jpeg.header_of(data)
    process, frame = jpeg.frame_of(segments)
    scans = data[position : find_scans(data, position, segments[-1][1], process, frame[5]).end]
    if re.search(rb"\xff[\xe0-\xef\xfe]", scans):
        return None
    other_colours = jpeg.bodies(segments, APP14, b"Adobe") or frame[5] == 4 or frame[6:7] == b"R"
    jfif = bool(jpeg.bodies(segments, APP0, jpeg.JFIF) or not other_colours)
    header = [(APP0, _jfif(metadata.resolution))] * jfif + list(_metadata_segments(metadata))
    return lambda file, stamp: _assemble(
        file, [jpeg.encoded(*each) for each in header], segments, scans, stamp
    )


def _assemble(
    file: BinaryIO, header: list[bytes], segments: list[Segment], scans: bytes | memoryview, stamp: bytes
) -> None:
    """Of `segments`, only those that a decoder needs are written."""
    file.writelines([jpeg.START, *header])
    for marker, body in segments:
        if marker < APP0 or (marker == APP14 and body.startswith(b"Adobe")):
            file.write(jpeg.encoded(marker, body))
    file.write(scans)
    file.write((jpeg.encoded(APP15, stamp) if stamp else b"") + jpeg.END)


def _jfif(resolution: Resolution | None) -> bytes:
    unit, density = 0, None
    if resolution:
        unit, density = int(resolution.unit != NO_UNIT), resolution.whole(0.0254, 0xFFFF)
    return jpeg.JFIF + struct.pack(">BBBHHBB", 1, 2, unit if density else 0, *(density or (1, 1)), 0, 0)


def _metadata_segments(metadata: Metadata) -> Iterator[Segment]:
    record = metadata.exif
    if metadata.resolution and metadata.resolution.unit != NO_UNIT and record:
        record = record.updated(None, metadata.resolution.as_tags())
    packet = metadata.xmp
    if len(jpeg.XMP + packet) > _LARGEST_SEGMENT:
        packet = re.sub(rb">\s+<", b"><", packet)
    for name, prefix, body in (
        ("EXIF", exif.PREFIX, record and record.record(jpeg=True)),
        ("XMP", jpeg.XMP, packet),
    ):
        if isinstance(body, bytes) and body:
            if len(prefix + body) > _LARGEST_SEGMENT:
                raise InputError(
                    f"JPEG cannot hold its {len(body):,} bytes of {name}: use -f png, or --strip"
                )
            yield APP1, prefix + body
    parts = _pieces(metadata.icc, _LARGEST_SEGMENT - len(jpeg.ICC) - 2)
    if len(parts) > 255:
        raise InputError(f"JPEG cannot hold its ICC profile of {len(metadata.icc):,} bytes: use -f tiff")
    for number, part in enumerate(parts, 1):
        yield APP2, jpeg.ICC + bytes([number, len(parts)]) + part
    if iptc := metadata.iptc:
        resource = photoshop.resource(photoshop.IPTC, iptc)
        yield from ((APP13, jpeg.PHOTOSHOP + part) for part in _pieces(resource, 65000))
    for comment in metadata.comments:
        yield from ((jpeg.COMMENT, part) for part in _pieces(comment, _LARGEST_SEGMENT))


def _pieces(data: bytes, length: int) -> list[bytes]:
    return [data[start : start + length] for start in range(0, len(data), length)]
