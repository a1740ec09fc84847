"""Radiance HDR. imagecodecs codes the pixels; this module handles the lines of text before them."""

import re
from dataclasses import replace
from typing import BinaryIO

import imagecodecs
import numpy as np

from psyco_numba.imaging.damage import Damage
from psyco_numba.io.document import Document, Encoding, Page
from psyco_numba.io.limits import check_pixels
from psyco_numba.io.metadata.record import Metadata

_FORMAT = b"FORMAT=32-bit_rle_rgbe"
_SIZE = re.compile(rb"([-+][XY]) (\d{1,10}) ([-+][XY]) (\d{1,10})[ \r]*\n")
_ORIENTATIONS = (b"-Y+X", b"-Y-X", b"+Y-X", b"+Y+X", b"+X-Y", b"-X-Y", b"-X+Y", b"+X+Y")
_LONGEST_RUN = 127


def read(file: BinaryIO, max_pixels: int) -> Document:
    header, _, body = file.read().partition(b"\n\n")
    if not (size := _SIZE.match(body)):
        raise EOFError
    height, width, lines = int(size[2]), int(size[4]), header.split(b"\n")[1:]
    check_pixels(height, width, max_pixels)
    if any(line.startswith(b"FORMAT=") and line.strip() != _FORMAT for line in lines):
        raise NotImplementedError("its colours are XYZ")
    if height * width > _LONGEST_RUN * len(body):
        raise EOFError
    plain = b"#?RADIANCE\n%b\n\n-Y %d +X %d\n%b" % (_FORMAT, height, width, body[size.end() :])
    kept = tuple(line for line in lines if not line.startswith((b"FORMAT=", b"#?", b"# psyco-numba:")))
    metadata = Metadata(radiance_header=kept).oriented(_ORIENTATIONS.index(size[1] + size[3]) + 1)
    page = Page.plain((height, width, 3), np.float32, lambda: imagecodecs.rgbe_decode(plain))
    return Document("hdr", [replace(page, metadata=metadata, damage=Damage(), light=True)])


def write(document: Document, file: BinaryIO, encoding: Encoding) -> None:
    (page,) = document.pages
    lines = [b"#?RADIANCE", *[b"# " + encoding.stamp] * bool(encoding.stamp), *page.metadata.radiance_header]
    file.write(b"\n".join([*lines, _FORMAT, b"", b"-Y %d +X %d\n" % page.shape[:2]]))
    for strip in page.strips():
        light = np.nan_to_num(strip.astype(np.float32), copy=False).clip(0, 2.0**126)  # it has no sign
        # Its own guess at the size leaves no room for noise.
        file.write(imagecodecs.rgbe_encode(light, header=False, rle=True, out=light.nbytes + 1024))
