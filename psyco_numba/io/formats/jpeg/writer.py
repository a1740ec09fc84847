"""Writing JPEG."""

import re
import struct
from collections.abc import Iterator
from typing import BinaryIO

import imagecodecs
import numpy as np

from psyco_numba.errors import InputError
from psyco_numba.io.document import Colour, Document, Encoding
from psyco_numba.io.formats.jpeg import segments as jpeg
from psyco_numba.io.formats.jpeg.segments import APP0, APP1, APP2, APP13, APP15, Segment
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
    file.write(jpeg.START)
    if any(marker == APP0 for marker, _ in segments):  # JFIF implies grey or YCbCr
        file.write(jpeg.encoded(APP0, _jfif(page.metadata.resolution)))
    file.writelines(metadata)
    file.writelines(jpeg.encoded(*segment) for segment in segments if segment[0] != APP0)
    file.write(memoryview(data)[position : -len(jpeg.END)])
    file.write((jpeg.encoded(APP15, encoding.stamp) if encoding.stamp else b"") + jpeg.END)


def _jfif(resolution: Resolution | None) -> bytes:
    unit, density = 0, None
    if resolution:
        unit, density = int(resolution.unit != NO_UNIT), resolution.whole(0.0254, 0xFFFF)
    return jpeg.JFIF + struct.pack(">BBBHHBB", 1, 2, unit if density else 0, *(density or (1, 1)), 0, 0)


def _metadata_segments(metadata: Metadata) -> Iterator[Segment]:
    record = metadata.exif
    if metadata.resolution and metadata.resolution.unit != NO_UNIT and record:
        record = record.updated(None, metadata.resolution.as_tags())
    if record and len(exif.PREFIX + record.record(jpeg=True)) > _LARGEST_SEGMENT:
        record = record.without(exif.MAKER_NOTE)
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
