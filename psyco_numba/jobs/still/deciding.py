"""Deciding, from its headers, what an image file becomes: each page's size, models and metadata."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import BinaryIO, NoReturn

import numpy as np

from psyco_numba.errors import InputError, LimitError
from psyco_numba.io.document import Document, Encoding, Page, decoding
from psyco_numba.io.fitting import fit_input, fit_result
from psyco_numba.io.formats.codecs import write_document
from psyco_numba.io.formats.table import Format
from psyco_numba.io.limits import check_memory
from psyco_numba.io.metadata import exif, xmp
from psyco_numba.io.metadata.record import INCH, Metadata, Resolution
from psyco_numba.io.samples import storable
from psyco_numba.jobs.options import FileOptions
from psyco_numba.jobs.still.pages import is_ome
from psyco_numba.models.catalogue import NEAREST
from psyco_numba.pipeline.options import Options
from psyco_numba.pipeline.planning import MAX_RESULT_BYTES, Plan, plan_for
from psyco_numba.pipeline.sizes import AlreadyLargeEnough

_COPIES = 2.5  # of a result, counting the input and what an encoder holds
_GROWTH = 64  # the limit on the pixels of a result, over that for an input: x8 of the largest
_STREAMING_BYTES = 400 * 2**20


@dataclass(frozen=True)
class Still:
    """What an image file becomes. No pixel of it has been computed."""

    source: Document
    """The input, with the samples that `format` can hold."""
    plans: list[Plan]
    pages: list[Page]
    """Those of the result, with no pixels, and still at the input's depth."""
    format: Format
    options: FileOptions
    notes: tuple[str, ...]
    large_enough: bool
    """Whether every page keeps its size because it has at least the one asked for."""

    @property
    def memory(self) -> float:
        """About how many bytes it takes to make."""
        if self.format.name != "tiff":
            return _COPIES * sum(page.nbytes for page in self.pages)
        return max(_STREAMING_BYTES if page.huge else _COPIES * page.nbytes for page in self.pages)

    @property
    def least_memory(self) -> int:
        """The bytes that it cannot be made without: a page, as decoded and as enlarged."""
        pages = zip(self.source.pages, self.pages, strict=True)
        return max(
            0 if self.streams(index) else old.nbytes + new.nbytes for index, (old, new) in enumerate(pages)
        )

    def streams(self, index: int) -> bool:
        """Whether a page is computed and written a strip at a time."""
        return self.format.name == "tiff" and self.pages[index].huge

    def fitted(self, pages: Sequence[Page]) -> Document:
        """The result as its format stores it, given its `pages` with their pixels."""
        return fit_result(replace(self.source, pages=list(pages)), self.format, self.options.depth)

    def encode(self, strips: Iterator[np.ndarray], file: BinaryIO, encoding: Encoding) -> None:
        """Write the result, given the `strips` of all its pages in order."""
        pages = [replace(page, strips=partial(_rows_from, strips, page.shape[0])) for page in self.pages]
        write_document(self.fitted(pages), self.format, file, encoding)


def decide_still(
    document: Document, format: Format, options: FileOptions, *, may_pass: bool = False
) -> Still:
    """Raises `InputError` for all that the headers show to be impossible.

    That includes a file which is already as large as was asked, unless it `may_pass`.
    """
    source = fit_input(replace(document, pages=[_adjusted(page, options) for page in document.pages]), format)
    plan = cache(partial(plan_page, options=options))
    planned = [plan(page.shape, page.labels, _pixel_shape(page, options)) for page in source.pages]
    plans, refusals = [plan for plan, _ in planned], [refusal for _, refusal in planned]
    if refusals[0] and all(refusals) and not may_pass:
        raise refusals[0]
    with decoding("tag"):  # resizing a page reads its georeferencing and descriptions
        pages = [resized(page, plan.size, options) for page, plan in zip(source.pages, plans, strict=True)]
    _check_one_factor(source.pages, pages)
    still = Still(source, plans, pages, format, options, (), all(refusals))
    result = still.fitted(pages)
    _check_size(result, format, options)
    check_memory(still.least_memory, "upscaling it")
    for index, each in enumerate(plans):
        if still.streams(index):
            each.require_local("a TIFF so large that it is streamed")
    notes = result.notes
    if any(page.labels for page in source.pages) and options.model != NEAREST:
        notes += ("its values are classes, so each pixel is a copy of the nearest",)
    return replace(still, notes=notes)


def plan_page(
    shape: tuple[int, ...], labels: bool, pixel_shape: float, options: Options
) -> tuple[Plan, AlreadyLargeEnough | None]:
    """A page's plan. One that is large enough keeps its size, and comes with the error that says so."""
    height, width = shape[:2]
    if labels:
        options = _copying(options)
    if pixel_shape != 1:
        square = round(height * max(1 / pixel_shape, 1)), round(width * max(pixel_shape, 1))
        if (size := options.result_size(square))[0] > height or size[1] > width:
            return plan_for(shape, options, size), None
    try:
        return plan_for(shape, options), None
    except AlreadyLargeEnough as refusal:
        return plan_for(
            shape, options if options.asks_to_restore else _copying(options), (height, width)
        ), refusal


def _copying(options: Options) -> Options:
    return replace(options, model=NEAREST, apr=False, denoise=None, sharpen=0)


def _pixel_shape(page: Page, options: Options) -> float:
    """The width of a pixel over its height, where the result's must be square, as to print a fax."""
    resolution = page.metadata.resolution
    return resolution.down / resolution.across if resolution and options.print_size else 1


def resized(page: Page, size: tuple[int, int], options: Options) -> Page:
    """The page at `size`, with no pixels. It prints at the size that `options` ask, or else as before."""
    metadata = page.metadata.resized(page.shape, size)
    if dpi := options.print_resolution(size):
        resolution, record = Resolution(dpi, dpi, INCH), metadata.exif
        if record.number(exif.X_RESOLUTION):
            record = record.updated(None, resolution.as_tags())
        metadata = replace(
            metadata, resolution=resolution, exif=record, xmp=xmp.printed_at(metadata.xmp, dpi)
        )
    return replace(page, shape=(*size, page.shape[2]), strips=_not_computed, metadata=metadata)


def resized_as_stored(page: Page, size: tuple[int, int], options: Options) -> Metadata:
    """The metadata of a page at `size` that has not been turned upright, and so keeps its orientation."""
    metadata, orientation = resized(page, size, options).metadata, page.metadata.orientation
    return replace(metadata, xmp=xmp.oriented(metadata.xmp, orientation)).oriented(orientation)


def _not_computed() -> NoReturn:
    raise RuntimeError("the result's pixels were read before they were computed")


def _rows_from(strips: Iterator[np.ndarray], count: int) -> Iterator[np.ndarray]:
    while count:
        strip = next(strips)
        count -= len(strip)
        yield strip
        del strip  # before the next is made


def _adjusted(page: Page, options: FileOptions) -> Page:
    if options.depth not in (None, page.bits) and is_ome(page):
        raise InputError("--depth cannot rescale an OME-TIFF, whose metadata describes its values")
    if options.strip:
        page = replace(page, metadata=page.metadata.stripped())
    return with_nodata(page, options.nodata)


def with_nodata(page: Page, nodata: float | None) -> Page:
    """The page with the no-data value that was asked for, if any, in place of its own."""
    if nodata is None or math.isnan(nodata):
        return page
    stored = storable(float(nodata), page.dtype)
    if stored is None:
        raise InputError(f"nodata is {nodata:g}, which its {page.dtype} samples cannot hold")
    return replace(page, nodata=stored)


def _check_one_factor(sources: list[Page], results: list[Page]) -> None:
    """OME-XML on the first page gives the size of them all, and is edited by that page's factors."""
    if is_ome(sources[0]):
        for source, result in zip(sources, results, strict=True):
            for axis in (0, 1):
                factor = results[0].shape[axis] / sources[0].shape[axis]
                if int(source.shape[axis] * factor + 0.5) != result.shape[axis]:
                    raise InputError("its OME images differ in size, so they need a whole-number scale")


def _check_size(result: Document, format: Format, options: FileOptions) -> None:
    options.check_result(sum(page.shape[0] * page.shape[1] for page in result.pages))
    height, width, _ = max((page.shape for page in result.pages), key=math.prod)
    if height * width > (most := _GROWTH * options.max_pixels):
        raise LimitError(
            f"the result would have {width}x{height} pixels, over the limit of {most:,}: "
            "use a smaller scale, or raise --max-pixels (max_pixels=)"
        )
    held = sum(page.nbytes for page in result.pages)
    if format.name != "tiff" and held > MAX_RESULT_BYTES:
        raise LimitError(
            f"the result would take {held / 2**30:,.0f} GiB, and the limit for {format} is "
            f"{MAX_RESULT_BYTES >> 30} GiB: use a smaller scale, or -f tiff, which is streamed"
        )
