"""Fitting a document to a format: convert what loses nothing, and refuse what would lose pixels' meaning."""

from dataclasses import replace
from typing import NoReturn

import numpy as np

from psyco_numba.errors import InputError
from psyco_numba.io.document import Colour, Document, Page
from psyco_numba.io.formats.table import Format
from psyco_numba.io.metadata import geo
from psyco_numba.io.metadata.record import NO_UNIT, Metadata
from psyco_numba.io.samples import rescaled

_HDR_TRANSFERS = (16, 18)
_RECORD_NAMES = {
    "icc": "ICC profile",
    "cicp": "colour code points",
    "png_colour": "gamma and chromaticities",
    "resolution": "resolution",
    "exif": "EXIF",
    "xmp": "XMP",
    "iptc": "IPTC",
    "comments": "comments",
    "png_text": "text",
    "tiff_tags": "georeferencing or microscopy tags",
}


def fit_input(document: Document, format: Format) -> Document:
    """Settle the pages and samples of the result before any pixel is computed."""
    pages, animated = document.pages, document.plays is not None
    if format.name == "tiff":
        if animated and len(pages) > 1:
            document = _noted(document, "TIFF cannot hold its delays: each frame becomes a page")
        return document
    if len(pages) > 1 and not (animated and "animation" in format.holds):
        _refuse(
            format, *(("an animation", "png or -f webp") if animated else (f"its {len(pages)} pages", "tiff"))
        )
    return replace(document, pages=[_fit_samples(page, format) for page in pages])


def fit_result(document: Document, format: Format, depth: int | None = None) -> Document:
    """Settle size, depth and metadata. The pages are still not computed."""
    pages = [_fit_depth(page, format, depth, len(document.pages) > 1) for page in document.pages]
    first = pages[0]
    height, width, _ = first.shape
    if max(height, width) > format.longest_side or (format.name == "bmp" and first.nbytes >= 2**32 - 2**20):
        _refuse(format, f"{width}x{height} pixels", "tiff or -f png")
    if format.name in ("webp", "gif") or (format.name == "bmp" and first.alpha is not None):
        pages = [_as_rgb(page) for page in pages]
    cicp = first.metadata.cicp
    if (
        cicp
        and cicp[1] in _HDR_TRANSFERS
        and ("cicp" not in format.holds or (format.name == "avif" and pages[1:]))
    ):
        _refuse(format, "its HDR transfer function", "png")
    lost = [name for key, name in _RECORD_NAMES.items() if key not in format.holds and _matters(first, key)]
    if first.metadata.icc and not pages[0].metadata.icc and "icc" in format.holds:
        lost.append("grey ICC profile")
    if first.nodata is not None and format.name != "tiff":
        lost.append("no-data value")
    document = replace(document, pages=pages)
    return _noted(document, f"{format} cannot hold its {', '.join(lost)}") if lost else document


def _noted(document: Document, note: str) -> Document:
    return replace(document, notes=(*document.notes, note))


def _refuse(format: Format, what: str, instead: str) -> NoReturn:
    raise InputError(f"{format} cannot hold {what}: use -f {instead}")


def _matters(page: Page, key: str) -> bool:
    """Whether the page has such metadata, and it says more than a reader would assume without it."""
    metadata: Metadata = page.metadata
    if key == "resolution":
        return metadata.resolution not in (None, (1, 1, NO_UNIT))
    if key == "png_colour":
        chunks = dict(metadata.png_colour)
        return bool(chunks) and not (metadata.icc or b"sRGB" in chunks)
    if key == "cicp":
        return metadata.cicp not in (None, (1, 13)) and not metadata.icc
    if key == "tiff_tags":
        return bool(geo.PLACING & metadata.tiff_tags.keys()) or b"Size" in b"".join(
            tag.data for code, tag in metadata.tiff_tags.items() if code == 270
        )
    return bool(getattr(metadata, key))


def _fit_samples(page: Page, format: Format) -> Page:
    colours = page.colour.samples
    if page.dtype.kind != "u" or page.bits > 16:
        _refuse(format, f"{page.dtype} samples", "tiff")
    if page.colour is Colour.CMYK and ("cmyk" not in format.holds or page.bits > 8):
        _refuse(format, f"{page.bits}-bit CMYK", "tiff")
    if page.shape[2] > colours + (page.alpha is not None):
        _refuse(format, f"{page.shape[2]} bands", "tiff")
    if page.alpha is not None and "alpha" not in format.holds:
        if any(strip[..., -1].min() < page.white for strip in page.strips()):
            _refuse(format, "transparency", "tiff" if page.colour is Colour.CMYK else "png or -f webp")
        page = replace(
            page.mapped(lambda strip: strip[..., :-1]), shape=(*page.shape[:2], colours), alpha=None
        )
    if page.colour is Colour.INVERTED:
        flip = np.array([page.white, 0][: page.shape[2]], page.dtype)
        nodata = None if page.nodata is None else page.white - page.nodata
        page = replace(page.mapped(lambda strip: strip ^ flip), colour=Colour.GREY, nodata=nodata)
    return page


def _fit_depth(page: Page, format: Format, depth: int | None, animated: bool) -> Page:
    if depth and (page.dtype.kind != "u" or page.bits > 16 or page.nodata is not None):
        kind = "samples with a no-data value" if page.nodata is not None else f"{page.dtype} samples"
        raise InputError(f"--depth cannot rescale {kind}")
    if format.name == "tiff":
        bits = depth or page.bits
    else:
        depths = (8,) if format.name == "avif" and animated else format.depths
        if page.colour is Colour.CMYK:
            depths = (8,)
        bits = depth or min((each for each in depths if each >= page.bits), default=page.bits)
        if bits not in depths:
            _refuse(format, f"{bits} bits", "png or -f tiff, or reduce them with --depth 8")
    if bits == page.bits or page.colour is Colour.MASK:
        return page
    return replace(
        page.mapped(lambda strip: rescaled(strip, page.white, bits)),
        dtype=np.dtype(np.uint8 if bits == 8 else np.uint16),
        packed_bits=bits if bits % 8 else None,
    )


def _as_rgb(page: Page) -> Page:
    if page.colour is Colour.RGB:
        return page
    samples = [0, 0, 0, 1][: page.shape[2] + 2]
    return replace(
        page.mapped(lambda strip: strip.take(samples, axis=2)),
        shape=(*page.shape[:2], len(samples)),
        colour=Colour.RGB,
        alpha=None if page.alpha is None else 3,
        metadata=replace(page.metadata, icc=b""),
    )
