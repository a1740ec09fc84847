"""The formats that imageio's Pillow plugin reads and writes: a row of the table of formats adds one."""

import struct
from dataclasses import replace
from io import BytesIO
from typing import BinaryIO

import imageio.v3 as imageio
import numpy as np

from psyco_numba.imaging.damage import Damage
from psyco_numba.io.document import Document, Encoding, Page
from psyco_numba.io.formats.table import HEAD, recognise
from psyco_numba.io.limits import check_pixels

_GREYS = ("1", "L", "LA")
_CUBE_OR_VOLUME, _BC6H, _COMPRESSED = 0x200200, (94, 95, 96), range(70, 100)
_TGA_FOOTER = bytes(8) + b"TRUEVISION-XFILE.\0"


def read(file: BinaryIO, max_pixels: int) -> Document:
    data = file.read()
    name = recognise(data[:HEAD]).name
    left_out, lossless = _inspect_dds(data) if name == "dds" else ((), True)
    if name == "ico" and data[4] > 1:
        left_out = ("smaller sizes",)
    if data.endswith(_TGA_FOOTER[8:]) and not data.endswith(_TGA_FOOTER):
        left_out = ("extension area (author, comments and gamma)",)
    # Given a stream and a plugin, imageio opens no path or URL, and tries no other library.
    with imageio.imopen(BytesIO(data), "r", plugin="pillow") as image:
        info = image.metadata(index=0, exclude_applied=False)
    width, height = info["shape"]
    check_pixels(height, width, max_pixels)
    clear = (
        info["mode"].endswith("A")
        or "transparency" in info
        or (name, info["mode"], data[7]) == ("tga", "P", 32)
    )
    mode = ("L" if info["mode"] in _GREYS else "RGB") + "A" * clear

    def decode() -> np.ndarray:
        pixels = imageio.imread(BytesIO(data), index=0, plugin="pillow", mode=mode)
        if name == "tga" and clear and not pixels[..., -1].any():  # as programs that have no alpha leave it
            pixels[..., -1] = 255
        return pixels

    page = replace(
        Page.plain((height, width, len(mode)), np.uint8, decode), damage=Damage() if lossless else None
    )
    return Document(name, [page], left_out=left_out + ("comment",) * ("id_section" in info))


def _inspect_dds(data: bytes) -> tuple[tuple[str, ...], bool]:
    """What is left out of a texture, and whether it is uncompressed. Refuses what Pillow would misread."""
    levels, code, layout = struct.unpack_from("<28xI52x4s24xI", data)
    kind, _, flags, layers = struct.unpack_from("<4I", data, 128) if code == b"DX10" else (0, 0, 0, 1)
    if layout & _CUBE_OR_VOLUME or flags & 4 or layers > 1:
        raise NotImplementedError("a cube map, volume or array: export each face as a file of its own")
    if kind in _BC6H:
        raise NotImplementedError("BC6H floats: export it as EXR")
    return ("mipmaps",) * (levels > 1), kind not in _COMPRESSED if code == b"DX10" else not any(code)


def write(document: Document, file: BinaryIO, encoding: Encoding) -> None:
    (page,) = document.pages
    pixels = page.pixels()
    pixels = pixels[..., 0] if page.shape[2] == 1 else pixels
    data = imageio.imwrite("<bytes>", pixels, plugin="pillow", extension=encoding.suffix, is_batch=False)
    end = len(data) - len(_TGA_FOOTER) * data.endswith(_TGA_FOOTER)  # which must come last
    file.writelines([memoryview(data)[:end], encoding.stamp, data[end:]])
