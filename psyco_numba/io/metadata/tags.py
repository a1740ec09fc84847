"""Directories of TIFF tags, as EXIF and TIFF share them, copied with their types and bytes unchanged.

Pillow's `Exif` would guess each type anew and write "?" for every letter beyond ASCII, and tifffile writes
no nested directory.
"""

import struct
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from typing import BinaryIO, Literal, NamedTuple

import numpy as np

ByteOrder = Literal["<", ">"]

BYTE, ASCII, SHORT, LONG, RATIONAL, DOUBLE = 1, 2, 3, 4, 5, 12
EXIF, GPS, INTEROPERABILITY, MAKER_NOTE = 34665, 34853, 40965, 37500

_DTYPES = {
    **dict(enumerate(("u1", "u1", "u2", "u4", "u4", "i1", "u1", "i2", "i4", "i4", "f4", "f8", "u4"), 1)),
    **{16: "u8", 17: "i8", 18: "u8"},
}
_PAIRS = (RATIONAL, 10)
_STORAGE = frozenset({*range(254, 348), *range(512, 533), *range(32995, 32999), 50674, 59932, EXIF, GPS})
_NESTED = {None: (EXIF, GPS), EXIF: (INTEROPERABILITY,)}


@dataclass(frozen=True, eq=False)
class Tag:
    """The type and values of a tag. A rational takes two values."""

    kind: int
    values: np.ndarray
    offset: int = 0
    """Where the values lay in their file."""

    @classmethod
    def of(cls, kind: int, values: bytes | float | list[float] | np.ndarray) -> Tag:
        if isinstance(values, bytes):
            return cls(kind, np.frombuffer(values + b"\0" * (kind == ASCII), np.uint8))
        if kind == RATIONAL:
            number = min(float(np.ravel(values)[0]), 2**32 - 1)
            ratio = Fraction(number).limit_denominator(int((2**32 - 1) / max(number, 1)))
            values = [ratio.numerator, ratio.denominator]
        return cls(kind, np.array(values, _DTYPES[kind]).ravel())

    @property
    def count(self) -> int:
        return len(self.values) // (2 if self.kind in _PAIRS else 1)

    @property
    def number(self) -> float:
        """The first value, or 0 if there is none."""
        if self.kind in _PAIRS:
            return float(self.values[0] / self.values[1]) if self.count and self.values[1] else 0
        return float(self.values[0]) if self.count and np.isfinite(self.values[0]) else 0

    @property
    def data(self) -> bytes:
        return self.values.tobytes()

    @property
    def text(self) -> bytes:
        return self.data.rstrip(b"\0")


Directory = dict[int, Tag]
Directories = dict[int | None, Directory]
"""The first directory under None, and each nested one under the code of the tag that points to it."""


class Dialect(NamedTuple):
    """The byte order of a file, and whether it is a BigTIFF."""

    order: ByteOrder = "<"
    big: bool = False

    @property
    def length(self) -> struct.Struct:
        return struct.Struct(self.order + "HQ"[self.big])

    @property
    def pointer(self) -> struct.Struct:
        return struct.Struct(self.order + "IQ"[self.big])

    @property
    def entry(self) -> struct.Struct:
        return struct.Struct(self.order + ("HHI4s", "HHQ8s")[self.big])


def entries(file: BinaryIO, offset: int, dialect: Dialect) -> list[tuple[int, int, int, bytes]]:
    """The code, type, count and value or offset of each tag at `offset`. The file is left after the last."""
    size = file.seek(0, 2)
    if not 8 <= offset <= size - dialect.length.size:
        return []
    file.seek(offset)
    (count,) = dialect.length.unpack(file.read(dialect.length.size))
    table = file.read(min(count, 4096, (size - file.tell()) // dialect.entry.size) * dialect.entry.size)
    return list(dialect.entry.iter_unpack(table))


def named(codes: Iterable[int], *, storage: bool = True) -> tuple[str, ...]:
    """A name for these tags, if there are any. `storage` passes over those on how the pixels were stored."""
    others = sorted(set(codes) - (_STORAGE if storage else set()))
    listed = " ".join(map(str, others[:8])) + " and more" * (len(others) > 8)
    return (f"tag{'s' * (len(others) > 1)} {listed}",) if others else ()


def read_directories(
    file: BinaryIO, offset: int, dialect: Dialect, wanted: frozenset[int], name: int | None = None
) -> Directories:
    """The `wanted` tags of the directory at `offset`, and those nested in it. Broken tags are left out."""
    size = budget = file.seek(0, 2)
    found: Directories = {name: {}}
    for code, kind, count, inline in entries(file, offset, dialect):
        nested = code in _NESTED.get(name, ())
        if kind not in _DTYPES or not (nested or name or code in wanted):
            continue
        dtype = np.dtype(_DTYPES[kind])
        length = count * dtype.itemsize * (2 if kind in _PAIRS else 1)
        data, start = inline[:length], 0
        if length > len(inline):
            (start,) = dialect.pointer.unpack(inline)
            if start + length > size or length > budget:
                continue
            budget -= length  # tags that overlap could otherwise take many times the size of the file
            file.seek(start)
            data = file.read(length)
        tag = Tag(kind, np.frombuffer(data, dtype.newbyteorder(dialect.order)).astype(dtype), start)
        if nested:
            found |= read_directories(file, int(tag.number), dialect, wanted, code)
        else:
            found[name].setdefault(code, tag)  # of two with one code, libtiff takes the first
    return found


def append_directory(
    blob: bytearray, start: int, directories: Directories, name: int | None, dialect: Dialect
) -> int:
    """Append a directory and those nested in it to `blob`, which begins at `start`. Return its offset."""
    tags = dict(directories.get(name, {}))
    for code in _NESTED.get(name, ()):
        if directories.get(code):
            offset = append_directory(blob, start, directories, code, dialect)
            tags[code] = Tag.of(16 if dialect.big else LONG, offset)
    table = bytearray(dialect.length.pack(len(tags)))
    for code, tag in sorted(tags.items()):
        data = tag.values.astype(tag.values.dtype.newbyteorder(dialect.order)).tobytes()
        if len(data) > dialect.pointer.size:
            offset = tag.offset
            if not (code == MAKER_NOTE and offset >= start and blob.startswith(data, offset - start)):
                offset = _append(blob, start, data)
            data = dialect.pointer.pack(offset)
        table += dialect.entry.pack(code, tag.kind, tag.count, data)
    return _append(blob, start, table + dialect.pointer.pack(0))


def _append(blob: bytearray, start: int, data: bytes | bytearray) -> int:
    blob += bytes((start + len(blob)) % 2) + data
    return start + len(blob) - len(data)
