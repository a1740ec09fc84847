"""The merged picture of a Photoshop file.

Pillow reads only 8 bits, takes a saved selection for alpha, and leaves the white behind clear parts.
"""

import struct
from dataclasses import replace
from typing import BinaryIO

import imagecodecs
import numpy as np

from psyco_numba.errors import InputError
from psyco_numba.imaging.damage import Damage
from psyco_numba.io.document import Colour, Document, Page
from psyco_numba.io.limits import check_pixels
from psyco_numba.io.metadata import photoshop
from psyco_numba.io.metadata.record import INCH, Metadata, Resolution
from psyco_numba.io.samples import straightened
from psyco_numba.runtime.integers import ceil_div

_BITMAP, _INDEXED, _DUOTONE = 0, 2, 8
_COLOURS = dict.fromkeys((_BITMAP, 1, _INDEXED, _DUOTONE), Colour.GREY) | {
    3: Colour.RGB,
    4: Colour.CMYK,
    9: Colour.LAB,
}
_DTYPES = {1: "u1", 8: "u1", 16: "u2", 32: "f4"}
_RAW, _PACKBITS = 0, 1


def read(file: BinaryIO, max_pixels: int) -> Document:
    version, channels, height, width, bits, mode = struct.unpack(">4xH6xHIIHH", file.read(26))
    check_pixels(height, width, max_pixels)
    if mode not in _COLOURS or bits not in _DTYPES:
        raise NotImplementedError(f"colour mode {mode} at {bits} bits")
    palette, resources = _section(file, 4), photoshop.resources(_section(file, 4))
    if resources.get(photoshop.VERSION, b"")[4:5] == b"\0":
        raise InputError("it has no merged picture: save it with Maximize Compatibility, or export a TIFF")
    length, start = int.from_bytes(file.read(4 * version)), file.tell()
    layers = _layer_count(file.read(min(length, 256)), 4 * version)
    file.seek(start + length)
    (coding,), data = struct.unpack(">H", file.read(2)), file.read()
    if coding not in (_RAW, _PACKBITS):
        raise NotImplementedError("a merged picture compressed as ZIP")
    colour, dtype = _COLOURS[mode], np.dtype(_DTYPES[bits])
    # A negative count says that the first channel after the colours is the picture's transparency.
    alpha = colour.samples if layers < 0 and channels > colour.samples and mode != _INDEXED else None
    samples, row_bytes = colour.samples + (alpha is not None), ceil_div(width * bits, 8)
    start, stop = 0, samples * height * row_bytes
    if coding == _PACKBITS:
        counts = np.frombuffer(data, f">u{2 * version}", channels * height)
        start, stop = counts.nbytes, counts.nbytes + int(counts[: samples * height].sum())
    if stop > len(data) or channels < samples:
        raise EOFError

    def decode() -> list[np.ndarray]:
        stored: bytes | bytearray = data[start:stop]
        if coding == _PACKBITS:
            stored = imagecodecs.packbits_decode(stored, out=samples * height * row_bytes)
        planes = np.frombuffer(stored, dtype.newbyteorder(">")).reshape(samples, height, -1)
        if bits == 1:
            planes = np.unpackbits(~planes, axis=2, count=width) * np.uint8(255)
        pixels = np.moveaxis(planes, 0, 2).astype(dtype, order="C")
        # Photoshop lays it over white, which leaves no room for a dark pixel that is nearly clear.
        if alpha is not None and (pixels[..., 0] >= 0.99 * page.white - pixels[..., alpha]).all():
            paper = np.array(
                [page.white, *[page.white // 2 + 1 if colour is Colour.LAB else page.white] * (alpha - 1)]
            )
            pixels = straightened(pixels, alpha, page.white, paper)
        if colour is Colour.CMYK:  # stored inverted
            pixels[..., :4] = page.white - pixels[..., :4]
        return [pixels]

    page = Page((height, width, samples), dtype, colour, decode, alpha, light=bits == 32, damage=Damage())
    if mode == _INDEXED:
        clear = resources.get(photoshop.TRANSPARENT_INDEX)
        table = np.frombuffer(palette, np.uint8, 768).reshape(3, 256).T
        page = replace(page, palette=table, nodata=int.from_bytes(clear) if clear else None)
    others = {
        "layers": abs(layers) > 1,
        "saved selections and spot colours": channels > samples,
        "duotone inks": mode == _DUOTONE,
    }
    left_out = *(name for name, present in others.items() if present), *photoshop.left_out(resources)
    return Document("psd", [replace(page, metadata=_metadata(resources))], left_out=left_out)


def _section(file: BinaryIO, width: int) -> bytes:
    length, start = int.from_bytes(file.read(width)), file.tell()
    if start + length > file.seek(0, 2):
        raise EOFError
    file.seek(start)
    return file.read(length)


def _layer_count(head: bytes, width: int) -> int:
    """From the start of the section on layers, whose lengths take `width` bytes."""
    start = width
    if not any(head[:width]):  # layers of 16 and 32 bits lie in a block further on
        block = max(head.find(b"Lr16"), head.find(b"Lr32"))
        if block < 0 or b"Mt16" in head or b"Mt32" in head:
            return -int(b"Mt16" in head or b"Mt32" in head or b"Mtrn" in head) * 2
        start = block + 4 + width
    return int.from_bytes(head[start : start + 2], signed=True)


def _metadata(resources: dict[int, bytes]) -> Metadata:
    icc, exif, xmp = (resources.get(number, b"") for number in (photoshop.ICC, photoshop.EXIF, photoshop.XMP))
    across, down = struct.unpack_from(">I4xI", resources.get(photoshop.RESOLUTION, b"").ljust(12, b"\0"))
    return replace(
        Metadata.of_records(icc, exif, xmp).oriented(1),
        resolution=Resolution.of(across / 2**16, down / 2**16, INCH),
        iptc=resources.get(photoshop.IPTC, b""),
    )
