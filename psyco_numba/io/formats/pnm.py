"""PGM and PPM of any depth. Pillow reduces deep colour to 8 bits, and rescales other depths slowly."""

import re
from dataclasses import replace
from typing import BinaryIO

import numpy as np

from psyco_numba.imaging.damage import Damage
from psyco_numba.io.document import Document, Encoding, Page
from psyco_numba.io.limits import check_pixels
from psyco_numba.io.metadata.record import Metadata
from psyco_numba.io.samples import rescaled

_HEADER = re.compile(rb"P([2356])" + rb"(?:\s|#[^\r\n]*+)++(\d{1,10})" * 3 + rb"\s")
_STAMP = b"psyco-numba:"


def read(file: BinaryIO, max_pixels: int) -> Document:
    data = file.read()
    if not (header := _HEADER.match(data)):
        raise EOFError
    kind, width, height, white = map(int, header.groups())
    check_pixels(height, width, max_pixels)
    if not 0 < white < 2**16:
        raise ValueError(f"its white is {white}")
    shape, bits = (height, width, 1 if kind in (2, 5) else 3), max(white.bit_length(), 8)
    dtype, count = np.dtype(np.uint8 if bits == 8 else np.uint16), height * width * shape[2]
    if len(data) - header.end() < count * (dtype.itemsize if kind > 4 else 1):
        raise EOFError

    def decode() -> np.ndarray:
        if kind > 4:
            values = np.frombuffer(data, dtype.newbyteorder(">"), count, header.end())
        else:
            numbers = re.sub(rb"#[^\r\n]*", b"", data[header.end() :])
            values = np.fromstring(numbers, np.uint16, sep=" ")[:count]
            if len(values) < count:
                raise EOFError
        return values.astype(dtype).clip(0, white) if white == 2**bits - 1 else rescaled(values, white, bits)

    comments = [text for text in re.findall(rb"# ?([^\r\n]*)", header[0]) if not text.startswith(_STAMP)]
    page = replace(
        Page.plain(shape, dtype, decode),
        packed_bits=bits if bits % 8 else None,
        metadata=Metadata(comments=tuple(comments)),
        damage=Damage(),
    )
    more = kind > 4 and data[header.end() + count * dtype.itemsize :].strip()
    return Document("pnm", [page], left_out=("images after the first",) * bool(more))


def write(document: Document, file: BinaryIO, encoding: Encoding) -> None:
    (page,) = document.pages
    lines = [line for comment in (encoding.stamp, *page.metadata.comments) for line in comment.splitlines()]
    file.write(b"P5\n" if page.shape[2] == 1 else b"P6\n")
    file.writelines(b"# %b\n" % line for line in lines)
    file.write(b"%d %d\n%d\n" % (page.shape[1], page.shape[0], page.white))
    for strip in page.strips():
        file.write(np.ascontiguousarray(strip, page.dtype.newbyteorder(">")).data)
