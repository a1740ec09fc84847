"""The items of an AVIF or HEIC: reading the properties that no binding reports, and adding metadata.

Pillow encodes only 8 bits of AVIF, and imagecodecs takes no EXIF or XMP.
"""

import struct
from io import BytesIO

from psyco_numba.io.document import check_filled
from psyco_numba.io.formats.boxes import Box, box, boxes_in, find

_PRIMARY = 1  # libavif's number for the colour image
_SMALL_ITEMS = 1024  # bytes, such as a grid's or a gain map's parameters
_LOCATION = struct.Struct(">HHHII")  # as libavif writes one: item, 0, one extent, its offset and length


def properties(data: bytes) -> tuple[list[Box], list[Box]]:
    """The properties of the primary image, and those of all the images in a file."""
    meta = find(data, b"meta")
    every, table = list(boxes_in(find(meta, b"iprp", b"ipco"))), BytesIO(find(meta, b"iprp", b"ipma"))
    version, flags, rows = struct.unpack(">B2xBI", table.read(8).ljust(8, b"\0"))
    primary, width = int.from_bytes(find(meta, b"pitm")[4:]), 1 + (flags & 1)
    for _ in range(rows):
        item, count = int.from_bytes(table.read(4 if version else 2)), table.read(1)[0]
        indices = [int.from_bytes(table.read(width)) % 2 ** (8 * width - 1) for _ in range(count)]
        if item == primary:
            return [every[index - 1] for index in indices if index], every
    return every, every


def check_media(data: bytes, exif: bytes, xmp: bytes) -> None:
    """Refuse a file whose last image is missing. AV1 and HEVC never end in zeros, but other items may."""
    check_filled(find(data, b"mdat"), len(exif) + len(xmp) + _SMALL_ITEMS)


def with_metadata(data: bytes, exif: bytes, xmp: bytes) -> bytes:
    """Add whichever of these are not empty to a still that libavif has just written."""
    top = dict(boxes_in(data))
    meta = dict(boxes_in(top[b"meta"][4:]))
    locations = list(_LOCATION.iter_unpack(meta[b"iloc"][8:]))
    media = top[b"mdat"]
    old_start = len(data) - len(media)
    items = {b"Exif\0": exif and bytes(4) + exif, b"mime\0application/rdf+xml\0": xmp}
    for kind, payload in items.items():
        if payload:
            item = len(locations) + 1
            locations.append((item, 0, 1, old_start + len(media), len(payload)))
            media += payload
            entry = box(b"infe", struct.pack(">B3xHH", 2, item, 0) + kind)
            meta[b"iinf"] = bytes(4) + item.to_bytes(2) + meta[b"iinf"][6:] + entry
            describes = box(b"cdsc", struct.pack(">HHH", item, 1, _PRIMARY))
            meta[b"iref"] = meta.get(b"iref", bytes(4)) + describes

    def front(shift: int) -> bytes:
        moved = [_LOCATION.pack(*row[:3], row[3] + shift, row[4]) for row in locations]
        meta[b"iloc"] = meta[b"iloc"][:6] + len(moved).to_bytes(2) + b"".join(moved)
        children = b"".join(box(*child) for child in meta.items())
        return box(b"ftyp", top[b"ftyp"]) + box(b"meta", bytes(4) + children)

    return front(len(front(0)) + 8 - old_start) + box(b"mdat", media)
