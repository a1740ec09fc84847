"""BMP: grey, paletted, RGB and RGBA."""

import struct
from dataclasses import replace
from typing import BinaryIO

import imagecodecs
import numpy as np
from PIL.BmpImagePlugin import BmpImageFile

from psyco_numba.imaging.damage import Damage
from psyco_numba.io.document import Document, Encoding, Page
from psyco_numba.io.limits import check_pixels
from psyco_numba.io.metadata.record import CENTIMETRE, NO_UNIT, Metadata, Resolution
from psyco_numba.io.samples import rescaled

_FILE_HEADER, _OS2, _VERSION_3, _VERSION_5 = 14, 12, 56, 124
_PLAIN, _MASKS, _MASKS_WITH_ALPHA = 0, 3, 6
_PLAIN_MASKS = {16: (0x7C00, 0x3E0, 0x1F, 0), 32: (0xFF0000, 0xFF00, 0xFF, 0xFF000000)}


def read(file: BinaryIO, max_pixels: int) -> Document:
    head = file.read(_FILE_HEADER + _VERSION_5).ljust(_FILE_HEADER + _VERSION_5, b"\0")
    start, version, width, height, bits, coding, across, down = struct.unpack_from("<10xIIii2xHI4xii", head)
    if version != _OS2 and (bits, coding) == (24, _PLAIN):
        check_pixels(abs(height), width, max_pixels)
        data = bytearray(file.seek(0, 2) + 3)  # some files lack the last row's padding
        file.seek(0)
        file.readinto(data)  # type: ignore[attr-defined]
        data[34:38] = bytes(4)  # the length of the pixels, which many get wrong
        if start + abs(height) * 3 * width > len(data):
            raise EOFError
        page = Page.plain((abs(height), width, 3), np.uint8, lambda: imagecodecs.bmp_decode(data))
    elif version != _OS2 and bits in _PLAIN_MASKS and coding in (_PLAIN, _MASKS, _MASKS_WITH_ALPHA):
        check_pixels(abs(height), width, max_pixels)
        count = 4 if version >= _VERSION_3 or coding == _MASKS_WITH_ALPHA else 3
        masks = struct.unpack_from(f"<{count}I", head, 54)
        file.seek(start)
        words = np.frombuffer(file.read(), f"<u{bits // 8}", abs(height) * (width + width % (32 // bits)))
        words = words.reshape(abs(height), -1)[:: -1 if height > 0 else 1, :width]
        page = _from_masks(words, masks if coding and any(masks) else _PLAIN_MASKS[bits])
    else:
        page = _by_pillow(file, max_pixels)
    profile = b""
    if version == _VERSION_5 and head[70:74] == b"DEBM":  # which Pillow ignores
        offset, length = struct.unpack_from("<II", head, 126)
        file.seek(_FILE_HEADER + offset)
        profile = file.read()[:length]
    resolution = None if version == _OS2 else Resolution.of(across / 100, down / 100, CENTIMETRE)
    return Document(
        "bmp", [replace(page, metadata=Metadata(icc=profile, resolution=resolution), damage=Damage())]
    )


def _from_masks(words: np.ndarray, masks: tuple[int, ...]) -> Page:
    """Pillow knows only a few masks, and drops the alpha of a plain file."""
    fields = [mask % 2 ** (8 * words.itemsize) for mask in masks]
    if len(fields) == 4:
        alpha = words & fields[3]
        # Most programs that have no alpha leave zeros in its place.
        if not alpha.any() or (masks in _PLAIN_MASKS.values() and (alpha == fields[3]).all()):
            fields.pop()
    shifts = [max((mask & -mask).bit_length() - 1, mask.bit_length() - 16, 0) for mask in fields]
    whites = [max(mask >> shift, 1) for mask, shift in zip(fields, shifts, strict=True)]
    bits = 8 if max(whites) < 256 else 16

    def decode() -> np.ndarray:
        pixels = np.empty((*words.shape, len(fields)), f"u{bits // 8}")
        for index, (mask, shift, white) in enumerate(zip(fields, shifts, whites, strict=True)):
            values = (words & mask) >> shift
            pixels[..., index] = values if white == 2**bits - 1 else rescaled(values, white, bits)
        return pixels

    return Page.plain((words.shape[0], words.shape[1], len(fields)), np.dtype(f"u{bits // 8}"), decode)


def _by_pillow(file: BinaryIO, max_pixels: int) -> Page:
    file.seek(0)
    image = BmpImageFile(file)
    check_pixels(image.height, image.width, max_pixels)
    colours = image.palette.palette if image.palette else b""
    step = len(image.palette.rawmode or "RGB") if image.palette else 1
    mode = "L" if image.mode != "RGB" and colours[::step] == colours[1::step] == colours[2::step] else "RGB"
    if (image.mode, mode) == ("P", "RGB"):
        entries = np.frombuffer(bytes(colours).ljust(256 * step, b"\0"), np.uint8, 256 * step).reshape(
            256, step
        )
        page = Page.plain((image.height, image.width, 1), np.uint8, lambda: np.asarray(image))
        return replace(page, palette=entries[:, 2::-1])
    shape = image.height, image.width, len(mode)
    return Page.plain(
        shape, np.uint8, lambda: np.asarray(image if image.mode == mode else image.convert(mode))
    )


def write(document: Document, file: BinaryIO, encoding: Encoding) -> None:
    (page,) = document.pages
    pixels, resolution, icc = page.pixels(), page.metadata.resolution, page.metadata.icc
    # Pillow would write alpha under a header that says there is none.
    data = imagecodecs.bmp_encode(np.ascontiguousarray(pixels[..., 0] if page.shape[2] == 1 else pixels))
    old_size = int.from_bytes(data[_FILE_HEADER:18], "little")
    header = bytearray(data[: _FILE_HEADER + old_size])
    body = memoryview(data)[len(header) :]
    if page.palette is not None:  # in place of the 256 greys that follow the header
        body = memoryview(np.pad(page.palette[:, 2::-1], ((0, 0), (0, 1))).tobytes() + body[1024:])
    density = resolution.whole(1, 2**31 - 1) if resolution and resolution.unit != NO_UNIT else None
    fields = dict(zip((38, 42), density or (0, 0), strict=True))
    if icc:
        header = header.ljust(_FILE_HEADER + _VERSION_5, b"\0")
        header[70:74] = b"DEBM"
        start = int.from_bytes(header[10:14], "little") + _VERSION_5 - old_size
        fields |= {10: start, 14: _VERSION_5, 122: 4, 126: _VERSION_5 + len(body), 130: len(icc)}
    fields[2] = len(header) + len(body) + len(icc) + len(encoding.stamp)
    for offset, value in fields.items():
        header[offset : offset + 4] = value.to_bytes(4, "little")
    file.writelines([header, body, icc, encoding.stamp])
