"""Telling a whole JPEG from one that is cut short, which libjpeg fills out with grey and accepts.

A stream is whole if its pixels do not depend on what follows its last byte. Finding that out takes a second
decoding, so it is done only where the markers or the pixels give cause.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from psyco_numba.io.formats.jpeg.segments import END, FIRST_ARITHMETIC, PROGRESSIVE, SCAN

_NEXT_MARKER = re.compile(rb"\xff[^\0\xd0-\xd7\xff]")
_BETWEEN_SCANS = frozenset({0xC4, 0xCC, *range(0xDA, 0xDE), *range(0xE0, 0xF0), 0xFE})
# Bytes that decode to something other than zeros, also after whichever restart marker is due.
_FILLER = b"".join(bytes(range(37, 250, 7)) + bytes([0xFF, marker]) for marker in range(0xD0, 0xD8)) * 2


class Scans(NamedTuple):
    """How the coded data of a JPEG ends."""

    end: int
    has_end_marker: bool
    unfinished: bool
    """Whether the scans leave some component, or some of its coefficients or bits, uncoded."""


def find_scans(data: bytes, position: int, first: bytes, process: int, components: int) -> Scans:
    """Follow the scans from `position`, where the data of the one with header `first` starts."""
    coded, header, progressive = set[tuple[int, int]](), first, process & 3 == PROGRESSIVE & 3
    while True:
        if header:
            low, high, bits = header[-3:] if progressive else (0, 63, 0)
            if not bits & 15:
                coded |= {(name, index) for name in header[1:-3:2][:4] for index in range(low, high + 1)}
        unfinished, found = len(coded) < 64 * components, _NEXT_MARKER.search(data, position)
        end = found.start() if found else len(data)
        if found and found[0] == END:
            return Scans(end, True, unfinished)
        length = int.from_bytes(data[end + 2 : end + 4])
        if not found or found[0][1] not in _BETWEEN_SCANS or end + 2 + length > len(data):
            # A download or a recovered file that stops short is often padded with zeros.
            return Scans(min(len(data[:end].rstrip(b"\0")) + 4, end), False, unfinished)
        position = end + 2 + max(length, 2)
        header = data[end + 4 : position] if found[0][1] == SCAN else b""


def whole_pixels(
    data: bytes, scans: Scans, process: int, bits: int, decode: Callable[[bytes], np.ndarray]
) -> np.ndarray:
    """What `decode` makes of the stream. Raises `EOFError` if that is not all in the file."""
    pixels = decode(data if scans.has_end_marker else data[: scans.end] + END)
    if process >= FIRST_ARITHMETIC:  # which may leave out any number of final zeros
        if not scans.has_end_marker:
            raise EOFError
        return pixels
    last = np.atleast_1d(pixels[-1, -1])
    luma = last @ (0.299, 0.587, 0.114) if len(last) == 3 else last[-1]
    ends_in_grey = abs(float(luma) - 2 ** (bits - 1)) < 3
    doubtful = ends_in_grey or process == PROGRESSIVE or not scans.has_end_marker
    if doubtful and not np.array_equal(pixels, decode(data[: scans.end] + _FILLER + END)):
        raise EOFError
    return pixels
