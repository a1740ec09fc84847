"""ISO boxes, of which AVIF, HEIC, JPEG 2000, JPEG XL and MP4 are made."""

import struct
from collections.abc import Iterator

Box = tuple[bytes, bytes]


def box(name: bytes, body: bytes) -> bytes:
    return box_header(name, len(body)) + body


def box_header(name: bytes, length: int) -> bytes:
    if length + 8 < 2**32:
        return struct.pack(">I4s", length + 8, name)
    return struct.pack(">I4sQ", 1, name, length + 16)


def boxes_in(data: bytes) -> Iterator[Box]:
    position = 0
    while position + 8 <= len(data):
        (size, name), header = struct.unpack_from(">I4s", data, position), 8
        if size == 1:
            size, header = int.from_bytes(data[position + 8 : position + 16]), 16
        size = max(size or len(data) - position, header)
        yield name, data[position + header : position + size]
        position += size


def find(data: bytes, *path: bytes) -> bytes:
    """The body of the first box with the first name, then of the first in that with the second, and so on."""
    for wanted in path:
        data = next((body for name, body in boxes_in(data) if name == wanted), b"")
        data = data[4:] if wanted == b"meta" else data  # its version and flags
    return data
