"""Reading and writing a document in any image format."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import BinaryIO

import numpy as np

from psyco_numba.errors import InputError
from psyco_numba.io.document import Document, Encoding, Page, decoding
from psyco_numba.io.formats.table import HEAD, Format, recognise
from psyco_numba.io.limits import MAX_PIXELS


def read_document(file: BinaryIO, max_pixels: int = MAX_PIXELS) -> Document:
    """The upright pages of a seekable file, which must stay open until their pixels have been read."""
    format = recognise(file.read(HEAD))
    if format.video:
        raise InputError("it is a video, not an image")
    file.seek(0)
    module = import_module(
        f"psyco_numba.io.formats.{'tiff.reader' if format.name == 'tiff' else format.name}"
    )
    with decoding(str(format)):
        document = module.read(file, max_pixels)
    pages = [replace(page, strips=partial(_guarded, page, format)).upright() for page in document.pages]
    return replace(document, pages=pages)


def _guarded(page: Page, format: Format) -> Iterator[np.ndarray]:
    with decoding(str(format)):
        yield from page.strips()


def write_document(document: Document, format: Format, file: BinaryIO, encoding: Encoding) -> None:
    """Write a document that has been fitted to `format` to an empty file, open for reading as well."""
    module = import_module(
        f"psyco_numba.io.formats.{'tiff.writer' if format.name == 'tiff' else format.name}"
    )
    module.write(document, file, encoding)
