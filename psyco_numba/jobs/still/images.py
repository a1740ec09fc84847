"""The work of upscaling an image file: every page, with its metadata."""

import math
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import BinaryIO

from psyco_numba.errors import InputError
from psyco_numba.io.document import Document, Encoding, Page, decoding
from psyco_numba.io.fitting import fit_input, fit_result
from psyco_numba.io.formats.codecs import read_document, write_document
from psyco_numba.io.formats.table import Format
from psyco_numba.io.metadata import microscopy
from psyco_numba.io.samples import storable
from psyco_numba.jobs.options import Options
from psyco_numba.jobs.pace import Pace
from psyco_numba.jobs.records import Work
from psyco_numba.jobs.still.pages import upscaled
from psyco_numba.pipeline.planning import MAX_RESULT_BYTES

_COPIES = 2.5  # of a result, counting the input and what an encoder holds
_GROWTH = 64  # the limit on the pixels of a result, over that for an input: x8 of the largest
_STREAMING_BYTES = 400 * 2**20


def prepare(
    file: BinaryIO, format: Format, references: list[Path], renamed: bool, options: Options, pace: Pace
) -> Work:
    """Check all that can be checked from the headers, and return the work of writing it as `format`."""
    document = read_document(file, options.max_pixels)
    if document.named_by_others and renamed:
        raise InputError(
            "it is one of a set of OME-TIFF files that name each other: use -o FOLDER to keep the names"
        )
    document = fit_input(
        replace(document, pages=[_adjusted(page, options) for page in document.pages]), format
    )
    sources, plan_for = document.pages, cache(options.plan)
    plans = [plan_for(page.shape) for page in sources]
    coverage: list[tuple[str, float, str]] = []

    def done(index: int, share: float) -> None:
        pace.progress((index + share) / len(sources))

    if options.references:
        from psyco_numba.jobs.still.guided import guided  # loads OpenCV

        if len(sources) > 1:
            raise InputError("references need a single image, not an animation or several pages")
    with decoding("tag"):  # resizing a page reads its georeferencing and descriptions
        if options.references:
            pages = [guided(sources[0], plans[0], references, options, pace, coverage)]
        else:
            pages = [
                upscaled(page, plan, options, pace, partial(done, index), may_stream=format.name == "tiff")
                for index, (page, plan) in enumerate(zip(sources, plans, strict=True))
            ]
    _check_one_factor(sources, pages)
    result = fit_result(replace(document, pages=pages), format, options.depth)

    _check_size(result, format, options.max_pixels)

    def write(target: BinaryIO, stamp: bytes) -> None:
        write_document(result, format, target, Encoding(options.quality, stamp, pace.threads))

    size, before = plans[0].size, sources[0].shape
    return Work(
        size,
        [(plan.size, [model.digest for model in plan.models]) for plan in plans],
        math.inf if options.references else _memory(result, format),
        write,
        result.notes,
        coverage,
        (size[0] / before[0], size[1] / before[1]),
    )


def _adjusted(page: Page, options: Options) -> Page:
    if options.depth not in (None, page.bits) and _is_ome(page):
        raise InputError("--depth cannot rescale an OME-TIFF, whose metadata describes its values")
    if options.strip:
        page = replace(page, metadata=page.metadata.stripped())
    if options.nodata is None or math.isnan(options.nodata):
        return page
    nodata = storable(float(options.nodata), page.dtype)
    if nodata is None:
        raise InputError(f"nodata is {options.nodata:g}, which its {page.dtype} samples cannot hold")
    return replace(page, nodata=nodata)


def _is_ome(page: Page) -> bool:
    return microscopy.is_ome(microscopy.description_in(page.metadata.tiff_tags))


def _check_one_factor(sources: list[Page], results: list[Page]) -> None:
    """OME-XML on the first page gives the size of them all, and is edited by that page's factors."""
    if _is_ome(sources[0]):
        for source, result in zip(sources, results, strict=True):
            for axis in (0, 1):
                factor = results[0].shape[axis] / sources[0].shape[axis]
                if int(source.shape[axis] * factor + 0.5) != result.shape[axis]:
                    raise InputError("its OME images differ in size, so they need a whole-number scale")


def _check_size(result: Document, format: Format, max_pixels: int) -> None:
    height, width, _ = max((page.shape for page in result.pages), key=math.prod)
    if height * width > _GROWTH * max_pixels:
        raise InputError(
            f"the result would have {width}x{height} pixels, over the limit of {_GROWTH * max_pixels:,}: "
            "use a smaller scale, or raise --max-pixels (max_pixels=)"
        )
    held = sum(page.nbytes for page in result.pages)
    if format.name != "tiff" and held > MAX_RESULT_BYTES:
        raise InputError(
            f"the result would take {held / 2**30:,.0f} GiB, and the limit for {format} is "
            f"{MAX_RESULT_BYTES >> 30} GiB: use a smaller scale, or -f tiff, which is streamed"
        )


def _memory(result: Document, format: Format) -> float:
    if format.name != "tiff":
        return _COPIES * sum(page.nbytes for page in result.pages)
    return max(_STREAMING_BYTES if page.huge else _COPIES * page.nbytes for page in result.pages)
