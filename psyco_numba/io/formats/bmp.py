"""BMP: grey, RGB and RGBA."""

from typing import BinaryIO

import imagecodecs
import numpy as np
from PIL.BmpImagePlugin import BmpImageFile

from psyco_numba.imaging.damage import Damage
from psyco_numba.io.document import Document, Encoding
from psyco_numba.io.formats import pillow
from psyco_numba.io.limits import check_pixels
from psyco_numba.io.metadata.record import INCH, NO_UNIT, Metadata, Resolution

_FILE_HEADER, _VERSION_5 = 14, 124


def read(file: BinaryIO, max_pixels: int) -> Document:
    image = BmpImageFile(file)
    check_pixels(image.height, image.width, max_pixels)
    across, down = image.info.get("dpi", (0, 0))
    metadata = Metadata(icc=_profile(file), resolution=Resolution.of(across, down, INCH))
    mode = {"1": "L", "L": "L", "RGBA": "RGBA"}.get(image.mode, "RGB")
    if (
        image.mode == "P"
        and (palette := image.getpalette())
        and palette[::3] == palette[1::3] == palette[2::3]
    ):
        mode = "L"
    return Document("bmp", pillow.pages_of(image, mode, [0], metadata, Damage()))


def _profile(file: BinaryIO) -> bytes:
    """The ICC profile that a version 5 header points to, which Pillow ignores."""
    file.seek(_FILE_HEADER)
    header = file.read(_VERSION_5)
    if int.from_bytes(header[:4], "little") != _VERSION_5 or header[56:60] != b"DEBM":
        return b""
    file.seek(_FILE_HEADER + int.from_bytes(header[112:116], "little"))
    return file.read()[: int.from_bytes(header[116:120], "little")]


def write(document: Document, file: BinaryIO, encoding: Encoding) -> None:
    (page,) = document.pages
    pixels, resolution, icc = page.pixels(), page.metadata.resolution, page.metadata.icc
    # Pillow would write alpha under a header that says there is none.
    data = imagecodecs.bmp_encode(np.ascontiguousarray(pixels[..., 0] if page.shape[2] == 1 else pixels))
    old_size = int.from_bytes(data[_FILE_HEADER:18], "little")
    header = bytearray(data[: _FILE_HEADER + old_size])
    body = memoryview(data)[len(header) :]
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
