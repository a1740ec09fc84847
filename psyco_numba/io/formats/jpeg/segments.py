"""The segments of a JPEG stream, and what they say of its damage."""

import re
import struct
from io import BytesIO

import numpy as np

from psyco_numba.imaging.damage import Damage
from psyco_numba.io.quantisers import Component, jpeg_damage

Segment = tuple[int, bytes]

APP0, APP1, APP2, APP13, APP14, APP15, COMMENT = 0xE0, 0xE1, 0xE2, 0xED, 0xEE, 0xEF, 0xFE
SCAN, TABLES, PROGRESSIVE, LOSSLESS, FIRST_ARITHMETIC = 0xDA, 0xDB, 0xC2, 0xC3, 0xC9
JFIF, ICC, PHOTOSHOP, XMP = b"JFIF\0", b"ICC_PROFILE\0", b"Photoshop 3.0\0", b"http://ns.adobe.com/xap/1.0/\0"
START, END = b"\xff\xd8", b"\xff\xd9"

_FRAMES = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_JPEG_LS = 0xF7
_MARKER = re.compile(rb"\xff[\xc0-\xcf\xda-\xfe]")
_ZIGZAG = sorted(range(64), key=lambda at: (at // 8 + at % 8, at if (at // 8 + at % 8) % 2 else -at))


def header_of(data: bytes) -> tuple[list[Segment], int]:
    """The segments up to the first scan, and where its data starts."""
    segments: list[Segment] = []
    position = len(START)
    while not segments or segments[-1][0] != SCAN:
        found = _MARKER.search(data, position)  # some cameras leave stray bytes between segments
        if found is None:
            raise EOFError
        position = found.end() + max(int.from_bytes(data[found.end() : found.end() + 2]), 2)
        segments.append((found[0][1], data[found.end() + 2 : position]))
    return segments, position


def encoded(marker: int, body: bytes) -> bytes:
    return struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body


def bodies(segments: list[Segment], marker: int, prefix: bytes = b"") -> list[bytes]:
    return [body[len(prefix) :] for code, body in segments if code == marker and body.startswith(prefix)]


def frame_of(segments: list[Segment]) -> Segment:
    """The frame header, whose marker names the coding process."""
    for segment in segments:
        if segment[0] in _FRAMES:
            return segment
    if bodies(segments, _JPEG_LS):
        raise NotImplementedError("JPEG-LS: export it as TIFF or PNG")
    raise ValueError("it has no frame header")


def damage_of(segments: list[Segment]) -> Damage | None:
    process, frame = frame_of(segments)
    if process == LOSSLESS:
        return Damage()
    tables, stream = {}, BytesIO(b"".join(bodies(segments, TABLES)))
    while kind := stream.read(1):
        dtype = np.dtype(">u2" if kind[0] >> 4 else "u1")
        steps = np.frombuffer(stream.read(64 * dtype.itemsize), dtype).tolist()
        tables[kind[0] & 15] = [step for _, step in sorted(zip(_ZIGZAG, steps, strict=True))]
    fields = zip(frame[6::3], frame[7::3], frame[8::3], strict=False)
    components = [Component(name, *divmod(sampling, 16), table) for name, sampling, table in fields]
    transform = next((body[6] for body in bodies(segments, APP14, b"Adobe") if len(body) > 6), None)
    return jpeg_damage(components, tables, transform)
