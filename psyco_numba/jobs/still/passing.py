"""Passing through a file that is already as large as was asked, with no loss where that can be done."""

from collections.abc import Generator, Iterator
from dataclasses import replace
from functools import partial
from typing import BinaryIO

from psyco_numba.io.document import Encoding
from psyco_numba.io.metadata.record import Metadata
from psyco_numba.jobs.records import Progress, Work, tell
from psyco_numba.jobs.sources import Source
from psyco_numba.jobs.still.deciding import Still, resized_as_stored

_NOTE = "it is already large enough"


def as_stored(source: Source, still: Still, work: Work) -> Work | None:
    """`work`, changed to keep the source's coded pixels. None if they have to be coded again."""
    options = still.options
    rescaled = any(options.depth not in (None, page.bits) for page in still.source.pages)
    if still.format != source.format or options.quality or rescaled:
        return None
    work = replace(work, enlarge=partial(_decoded, still))
    if not (options.strip or options.print_size or options.nodata is not None):
        return replace(work, encode=source.copy_to, notes=[f"{_NOTE}, and is copied as it is"], copy=True)
    if source.format.name != "jpeg":
        return None

    from psyco_numba.io.formats.jpeg import reader, writer

    source.file.seek(0)
    (page,) = reader.read(source.file, options.max_pixels).pages
    if options.strip:
        page = replace(page, metadata=page.metadata.stripped().oriented(page.metadata.orientation))
    source.file.seek(0)
    write = writer.rewriter(source.file.read(), resized_as_stored(page, page.shape[:2], options))
    if write is None:
        return None

    def encode(checked: Iterator[None], file: BinaryIO, encoding: Encoding) -> None:
        next(checked)
        write(file, encoding.stamp)

    return replace(work, encode=encode, notes=[*work.notes, f"{_NOTE}, so only its metadata changes"])


def recoded(source: Source, still: Still) -> Still:
    """`still`, whose plans keep each page's size, set to lose nothing more unless it changes format."""
    if still.format == source.format and not still.options.quality and source.format.name != "jpeg":
        pages = [replace(page, metadata=_deflated(page.metadata)) for page in still.pages]
        still = replace(still, source=replace(still.source, lossless=True), pages=pages)
    return replace(still, notes=(*still.notes, f"{_NOTE}, and keeps its size"))


def _deflated(metadata: Metadata) -> Metadata:
    storage = metadata.tiff_storage
    return replace(metadata, tiff_storage=storage._replace(compression=storage.compression and "zlib"))


def _decoded(still: Still, threads: int, progress: Progress | None) -> Generator[None]:
    """Decode every page, so that a damaged file does not pass as whole."""
    for page in still.source.pages:
        for _ in page.strips():
            tell(progress, 0)
    yield
