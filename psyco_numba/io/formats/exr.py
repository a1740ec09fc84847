"""OpenEXR: the channels of a single part, with its attributes.

Colours are premultiplied, and light may fall where alpha is 0, so alpha is a band like any other.
"""

import re
import struct
from io import BytesIO
from typing import Any, BinaryIO

import numpy as np
import OpenEXR

from psyco_numba.imaging.damage import Damage
from psyco_numba.io.document import Colour, Document, Encoding, Page
from psyco_numba.io.limits import check_pixels
from psyco_numba.io.metadata.record import Metadata, TiffStorage
from psyco_numba.io.samples import premultiplied

_UINT, _HALF = b"\0", b"\1"
_LAYOUT = {
    "channels",
    "compression",
    "dataWindow",
    "displayWindow",
    "lineOrder",
    "type",
    "tiles",
    "chunkCount",
}
_DROPPED = _LAYOUT | {"preview", "dwaCompressionLevel", "zipCompressionLevel", "originalDataWindow"}
_DEFAULTS: dict[str, Any] = {"pixelAspectRatio": 1, "screenWindowCenter": (0, 0), "screenWindowWidth": 1}
_LOSSY = ("PXR24", "B44", "DWA")
_ATTRIBUTE = re.compile(rb"(?s)([^\0]+)\0[^\0]+\0(.{4})")  # its name, type and length
_FIRST = ("R", "G", "B", "Y", "A")


def read(file: BinaryIO, max_pixels: int) -> Document:
    data = file.read()
    opened = OpenEXR.File(BytesIO(data), header_only=True, num_threads=0)
    header = dict(opened.header())
    (left, top), (right, bottom) = (corner.tolist() for corner in header["dataWindow"])
    check_pixels(bottom + 1 - top, right + 1 - left, max_pixels)
    channels = {channel.name: channel for channel in header["channels"]}
    attributes, table = _attributes(data)
    kinds = set(re.findall(rb"(?s)[^\0]+\0(.).{15}", attributes[b"channels"]))
    subsampled = any((each.xSampling, each.ySampling) != (1, 1) for each in channels.values())
    if len(opened.parts) > 1 or "deep" in str(header.get("type")) or subsampled or _UINT in kinds:
        raise NotImplementedError("it has several parts, deep samples, subsampled chroma or integer channels")
    _check_chunks(data, table, tiled=b"tiles" in attributes)
    names = [name for name in _FIRST if name in channels] + sorted(channels.keys() - set(_FIRST))
    shape, dtype = (
        (bottom + 1 - top, right + 1 - left, len(names)),
        np.dtype("f2" if kinds == {_HALF} else "f4"),
    )

    def decode() -> list[np.ndarray]:
        whole = OpenEXR.File(BytesIO(data), separate_channels=True, num_threads=0)
        if not whole.parts:  # which is how it reports damage
            raise EOFError
        return [np.stack([whole.channels()[name].pixels for name in names], axis=2, dtype=dtype)]

    colour = Colour.RGB if names[:3] == ["R", "G", "B"] else Colour.GREY
    (shown_left, shown_top), (shown_right, shown_bottom) = (
        corner.tolist() for corner in header["displayWindow"]
    )
    metadata = Metadata(
        tiff_storage=TiffStorage(premultiplied=names[colour.samples :][:1] == ["A"]),
        exr_channels=tuple(names),
        exr_attributes={
            key: value
            for key, value in header.items()
            if key not in _DROPPED and not (key in _DEFAULTS and np.array_equal(value, _DEFAULTS[key]))
        },
        exr_windows=((top, left), (shown_top, shown_left, shown_bottom + 1, shown_right + 1)),
    )
    damage = None if header["compression"].name.startswith(_LOSSY) else Damage()
    page = Page(shape, dtype, colour, decode, metadata=metadata, damage=damage, light=names[0] in _FIRST)
    return Document("exr", [page], left_out=("thumbnail",) * ("preview" in header))


def _attributes(data: bytes) -> tuple[dict[bytes, bytes], int]:
    """The header as stored, and its end. The binding tells the channels' types only once it has decoded."""
    found, position = {}, 8
    while start := _ATTRIBUTE.match(data, position):
        position = start.end() + int.from_bytes(start[2], "little")
        found[start[1]] = data[start.end() : position]
    return found, position + 1


def _check_chunks(data: bytes, table: int, *, tiled: bool) -> None:
    """Refuse a file that lacks its last chunk, of which the binding would complain on standard output."""
    first, last = len(data), 0
    while table < first:  # the table of offsets ends where the first chunk starts
        (offset,) = struct.unpack_from("<Q", data, table)
        if not offset:  # its writer never finished it, and the library looks for the chunks itself
            return
        first, last, table = min(first, offset), max(last, offset), table + 8
    start = last + (20 if tiled else 8)
    if start + int.from_bytes(data[start - 4 : start], "little") > len(data):
        raise EOFError


def write(document: Document, file: BinaryIO, encoding: Encoding) -> None:
    (page,) = document.pages
    metadata, (height, width, samples) = page.metadata, page.shape
    names = list(metadata.exr_channels or ("RGB" if page.colour is Colour.RGB else "Y"))
    names += ["A" if index == page.alpha else f"band{index + 1:03}" for index in range(len(names), samples)]
    pixels = page.pixels() if page.alpha is None else premultiplied(page.pixels(), page.alpha, 1)
    channels = {name: np.ascontiguousarray(pixels[..., index]) for index, name in enumerate(names)}
    if "A" in channels:
        channels["A"] = channels["A"].clip(0, 1)
    windows = metadata.exr_windows or ((0, 0), (0, 0, height, width))
    (top, left), (shown_top, shown_left, shown_bottom, shown_right) = (map(round, each) for each in windows)
    header = metadata.exr_attributes | {
        "compression": OpenEXR.ZIP_COMPRESSION,
        "type": OpenEXR.scanlineimage,
        "dataWindow": _window(left, top, left + width, top + height),
        "displayWindow": _window(shown_left, shown_top, shown_right, shown_bottom),
    }
    OpenEXR.File(header, channels, num_threads=0).write(file)
    file.seek(0, 2)
    file.write(encoding.stamp)  # readers follow a table of offsets, and never come here


def _window(left: int, top: int, right: int, bottom: int) -> tuple[np.ndarray, np.ndarray]:
    return np.array([left, top], np.int32), np.array([right - 1, bottom - 1], np.int32)
