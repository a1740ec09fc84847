"""Photoshop's image resources, which PSD, JPEG and TIFF files carry."""

import struct

RESOLUTION, IPTC, ICC, TRANSPARENT_INDEX, VERSION, EXIF, XMP = 1005, 1028, 1039, 1047, 1057, 1058, 1060
_NAMES = {"paths": range(2000, 2999), "thumbnail": (1033, 1036), "guides": (1032,)}
_NO_GUIDES = 16  # bytes


def resources(data: bytes) -> dict[int, bytes]:
    """Each resource by its number, up to the first that is broken."""
    found, position = {}, 0
    while position + 12 <= len(data) and data[position : position + 4] in (
        b"8BIM",
        b"MeSa",
        b"PHUT",
        b"AgHg",
    ):
        number, name_length = struct.unpack_from(">HB", data, position + 4)
        start = position + 10 + (name_length + 2) // 2 * 2  # the name is padded to an even length
        length = int.from_bytes(data[start - 4 : start])
        found[number], position = data[start : start + length], start + length + length % 2
    return found


def resource(number: int, body: bytes) -> bytes:
    return b"8BIM" + struct.pack(">HHI", number, 0, len(body)) + body + bytes(len(body) % 2)


def left_out(found: dict[int, bytes]) -> tuple[str, ...]:
    """Names for the resources that hold a user's work or a copy of the picture."""
    filled = [number for number, body in found.items() if len(body) > _NO_GUIDES]
    return tuple(name for name, numbers in _NAMES.items() if any(number in numbers for number in filled))
