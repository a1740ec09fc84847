"""Reading and writing a document in any image format."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import BinaryIO

import numpy as np

from psyco_numba.errors import InputError, require_extra
from psyco_numba.io.document import Document, Encoding, Page, decoding
from psyco_numba.io.formats.table import HEAD, Format, recognise
from psyco_numba.io.limits import MAX_PIXELS, check_memory

_COPIES = 5
"""Of a page, which a decoder holds at most unless its reader says otherwise: see bench/formats.py."""


def read_document(file: BinaryIO, max_pixels: int = MAX_PIXELS, *, keep_palettes: bool = False) -> Document:
    """The upright pages of a seekable file, which must stay open until their pixels have been read.

    A palette's numbers become its colours, unless the file shows that they are classes or `keep_palettes`
    says so. A file whose decoding cannot fit in memory is refused before any is taken.
    """
    format = recognise(file.read(HEAD))
    if format.video:
        raise InputError("it is a video, not an image")
    check_memory(0 if format.name == "tiff" else file.seek(0, 2), "reading it")
    file.seek(0)
    module = _module(format, "reader")
    with decoding(str(format)):
        document = module.read(file, max_pixels)
    pages, left_out = [], dict.fromkeys(document.left_out)
    for page in document.pages:
        page = replace(page, strips=partial(_guarded, page, format))
        if page.palette is not None:
            page = replace(page, labels=True) if page.labels or keep_palettes else page.through_palette()
        page = replace(page, memory=page.memory or _COPIES * page.nbytes)
        left_out |= dict.fromkeys(page.metadata.left_out)
        pages.append(page.upright().with_iso())
    check_memory(max(page.memory for page in pages), "decoding it")
    notes = (*document.notes, f"left out: {', '.join(left_out)}") if left_out else document.notes
    return replace(document, pages=pages, notes=notes)


def _guarded(page: Page, format: Format) -> Iterator[np.ndarray]:
    with decoding(str(format)):
        yield from page.strips()


def write_document(document: Document, format: Format, file: BinaryIO, encoding: Encoding) -> None:
    """Write a document that has been fitted to `format` to an empty file, open for reading as well.

    Each page's strips are read once, and the pages in order.
    """
    _module(format, "writer").write(document, file, encoding._replace(suffix=format.suffixes[0]))


def _module(format: Format, role: str) -> ModuleType:
    if format.extra:
        require_extra(*format.extra, str(format))
    return import_module(f"{__package__}.{(format.module or format.name).format(role=role)}")
