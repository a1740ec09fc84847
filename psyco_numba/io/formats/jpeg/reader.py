"""Reading JPEG."""

import struct
from dataclasses import replace
from typing import BinaryIO

import imagecodecs
import numpy as np

from psyco_numba.errors import InputError
from psyco_numba.io.document import Colour, Document, Page
from psyco_numba.io.formats.jpeg import segments as jpeg
from psyco_numba.io.formats.jpeg.scans import find_scans, whole_pixels
from psyco_numba.io.formats.jpeg.segments import APP0, APP1, APP2, APP13, APP14, APP15, Segment, bodies
from psyco_numba.io.limits import check_pixels
from psyco_numba.io.metadata import exif, photoshop
from psyco_numba.io.metadata.exif import Exif
from psyco_numba.io.metadata.record import INCH, Metadata, Resolution

_KEPT = (jpeg.JFIF, jpeg.ICC, jpeg.PHOTOSHOP, jpeg.XMP, exif.PREFIX, b"Adobe", b"Ducky", b"psyco-numba")
_NAMES = {
    b"MPF\0": "attached images (a preview, an HDR gain map or a second view)",
    b"urn:iso:std:iso:ts:21496": "attached images (a preview, an HDR gain map or a second view)",
    b"http://ns.adobe.com/xmp/extension/": "extended XMP (a depth map, an original or a long edit history)",
    b"JFXX": "thumbnail",
    b"JP": "content credentials",
    b"FLIR": "thermal data",
}


def read(file: BinaryIO, max_pixels: int) -> Document:
    data = file.read()
    segments, position = jpeg.header_of(data)
    process, frame = jpeg.frame_of(segments)
    bits, height, width, samples = struct.unpack_from(">BHHB", frame)
    check_pixels(height, width, max_pixels)
    if samples not in (1, 3, 4) or not 8 <= bits <= 16:
        raise InputError(f"a JPEG with {samples} components of {bits} bits is not supported")
    scans = find_scans(data, position, segments[-1][1], process, samples)
    # Huffman coding takes at least a bit for each 8x8 block.
    too_short = process < jpeg.FIRST_ARITHMETIC and height * width > 8 * 64 * (scans.end - position)
    if too_short or (scans.unfinished and not (scans.has_end_marker and process == jpeg.PROGRESSIVE)):
        raise EOFError

    def decode(stream: bytes) -> np.ndarray:
        # Not by Pillow, which refuses the 200 megapixels of a phone and copies the rest twice.
        if samples == 4:  # stored inverted, as Adobe's programs have it
            return (2**bits - 1) - imagecodecs.jpeg8_decode(stream, outcolorspace="CMYK")
        return imagecodecs.jpeg8_decode(stream)

    dtype = np.uint8 if bits == 8 else np.uint16
    page = Page.plain(
        (height, width, samples), dtype, lambda: whole_pixels(data, scans, process, bits, decode)
    )
    resources = photoshop.resources(b"".join(bodies(segments, APP13, jpeg.PHOTOSHOP)))
    page = replace(
        page,
        packed_bits=bits if bits % 8 else None,
        metadata=_metadata(segments, resources),
        damage=None if scans.unfinished else jpeg.damage_of(segments),
    )
    if samples == 4:
        page = replace(page, colour=Colour.CMYK, alpha=None)
    notes: tuple[str, ...] = () if scans.has_end_marker else ("it has no end marker, but every row is there",)
    if scans.unfinished:
        notes += ("its progressive scans stop before the finest detail",)
    left_out = _other_segments(segments) + photoshop.left_out(resources)
    if scans.has_end_marker and not left_out and data[scans.end + len(jpeg.END) :].strip(b"\0\xff\r\n"):
        left_out = ("data after the image (a motion clip, or a camera's own)",)
    return Document("jpeg", [page], lossless=process == jpeg.LOSSLESS, notes=notes, left_out=left_out)


def _other_segments(segments: list[Segment]) -> tuple[str, ...]:
    return tuple(
        next(
            (name for prefix, name in _NAMES.items() if body.startswith(prefix)), f"APP{code - APP0} segment"
        )
        for code, body in segments
        if APP0 <= code <= APP15 and code != APP14 and not body.startswith(_KEPT)
    )


def _metadata(segments: list[Segment], resources: dict[int, bytes]) -> Metadata:
    record = Exif.parse(b"".join(bodies(segments, APP1, exif.PREFIX)))
    resolution = Resolution.in_exif(record)
    for header in bodies(segments, APP0, jpeg.JFIF)[:1]:
        unit, across, down = struct.unpack_from(">BHH", header.ljust(7, b"\0"), 2)
        # Editors that know EXIF keep it current, but 72 is also what cameras write there for "unknown".
        if resolution is None or (unit and resolution == (72, 72, INCH)):
            resolution = Resolution.of(across, down, unit + 1) or resolution
    return Metadata(
        icc=b"".join(part[2:] for part in sorted(bodies(segments, APP2, jpeg.ICC))),
        resolution=resolution,
        exif=record,
        xmp=b"".join(bodies(segments, APP1, jpeg.XMP)[:1]),
        iptc=resources.get(photoshop.IPTC, b""),
        comments=tuple(bodies(segments, jpeg.COMMENT)),
    )
