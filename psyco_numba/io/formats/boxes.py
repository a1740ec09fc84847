"""The boxes of an AVIF: reading the properties that no binding reports, and adding metadata to a still.

Pillow encodes only 8 bits, and imagecodecs takes no ICC profile, EXIF or XMP.
"""

import struct
from collections.abc import Iterator

Box = tuple[bytes, bytes]

_PRIMARY = 1  # libavif's number for the colour image
_LOCATION = struct.Struct(">HHHII")  # as libavif writes one: item, 0, one extent, its offset and length


def box(name: bytes, body: bytes) -> bytes:
    return (len(body) + 8).to_bytes(4) + name + body


def _boxes(data: bytes) -> Iterator[Box]:
    position = 0
    while position + 8 <= len(data):
        (size, name), header = struct.unpack_from(">I4s", data, position), 8
        if size == 1:
            size, header = int.from_bytes(data[position + 8 : position + 16]), 16
        size = max(size or len(data) - position, header)
        yield name, data[position + header : position + size]
        position += size


def properties(data: bytes) -> list[Box]:
    """The properties of all the images in a file."""
    meta = dict(_boxes(dict(_boxes(data)).get(b"meta", b"")[4:]))
    return list(_boxes(dict(_boxes(meta.get(b"iprp", b""))).get(b"ipco", b"")))


def with_metadata(data: bytes, icc: bytes, exif: bytes, xmp: bytes) -> bytes:
    """Add whichever of these are not empty to a still that libavif has just written."""
    top = dict(_boxes(data))
    meta = dict(_boxes(top[b"meta"][4:]))
    if icc:
        meta[b"iprp"] = _with_property(meta[b"iprp"], box(b"colr", b"prof" + icc))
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


def _with_property(item_properties: bytes, added: bytes) -> bytes:
    parts = dict(_boxes(item_properties))
    index = len(list(_boxes(parts[b"ipco"]))) + 1
    table = bytearray(parts[b"ipma"])  # its first row, from byte 8, is the primary item and a count
    table.insert(11 + table[10], index)
    table[10] += 1
    return box(b"ipco", parts[b"ipco"] + added) + box(b"ipma", bytes(table))
