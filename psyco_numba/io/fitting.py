"""Fitting a document to a format: convert what loses nothing, and refuse what would lose pixels' meaning."""

from dataclasses import replace
from typing import NoReturn

import numpy as np

from psyco_numba.errors import InputError
from psyco_numba.io import colours
from psyco_numba.io.document import Colour, Document, Page
from psyco_numba.io.formats.table import Format
from psyco_numba.io.metadata import geo, microscopy
from psyco_numba.io.metadata.exif import Exif
from psyco_numba.io.metadata.record import NO_UNIT, Metadata
from psyco_numba.io.samples import rescaled

_LONGEST_JPEG_EXIF = 65_400  # which leaves room for the tags that the writer adds
_RECORD_NAMES = {
    "icc": "ICC profile",
    "cicp": "colour code points",
    "png_colour": "HDR mastering levels",
    "resolution": "resolution",
    "exif": "EXIF",
    "xmp": "XMP",
    "iptc": "IPTC",
    "comments": "comments",
    "png_text": "text",
    "georeferencing": "georeferencing",
    "tiff_tags": "microscopy tags or lookup table",
    "exr_attributes": "EXR attributes",
    "radiance_header": "Radiance header",
}


def fit_input(document: Document, format: Format) -> Document:
    """Settle the pages and samples of the result before any pixel is computed."""
    pages, animated = document.pages, document.plays is not None
    if format.name == "tiff":
        if animated and len(pages) > 1:
            document = _noted(document, "TIFF cannot hold its delays: each frame becomes a page")
        return replace(document, pages=[colours.full_range(_fit_palette(page, format)) for page in pages])
    if len(pages) > 1 and not (animated and "animation" in format.holds):
        _refuse(
            format, *(("an animation", "png or -f webp") if animated else (f"its {len(pages)} pages", "tiff"))
        )
    if format.name == "avif" and len(pages) > 1 and document.plays:
        document = _noted(document, "its count of loops is left out: the AVIF plays for ever")
    return replace(document, pages=[_fit_samples(page, format) for page in pages])


def fit_result(document: Document, format: Format, depth: int | None = None) -> Document:
    """Settle size, depth and metadata. The pages are still not computed."""
    animated = len(document.pages) > 1
    pages = [_fit_depth(page, format, depth, animated) for page in document.pages]
    pages = [_fit_colour(page, format, animated) for page in pages]
    first = pages[0]
    height, width, _ = first.shape
    if max(height, width) > format.longest_side or (format.name == "bmp" and first.nbytes >= 2**32 - 2**20):
        _refuse(format, f"{width}x{height} pixels", "tiff or -f png")
    lost = [name for key, name in _RECORD_NAMES.items() if key not in format.holds and _matters(first, key)]
    if first.nodata is not None and format.name != "tiff":
        lost.append("no-data value")
    if _declares_colour(document.pages[0].metadata) and not _declares_colour(first.metadata):
        lost.insert(0, "colour profile (the colours are now sRGB)")
    if _loses_maker_note(first.metadata.exif, format):
        lost.append("maker note")
        metadata = replace(first.metadata, exif=first.metadata.exif.without_maker_note())
        pages[0] = replace(first, metadata=metadata)
    document = replace(document, pages=pages)
    return _noted(document, f"{format} cannot hold its {', '.join(lost)}") if lost else document


def _loses_maker_note(record: Exif, format: Format) -> bool:
    """Its offsets would be wrong in a TIFF, and a JPEG has one segment for all of EXIF."""
    too_long = format.name == "jpeg" and len(record.record()) > _LONGEST_JPEG_EXIF
    return bool(record.maker_note) and (format.name == "tiff" or too_long)


def _declares_colour(metadata: Metadata) -> bool:
    return bool(metadata.icc or metadata.cicp or metadata.png_colour)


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
        return bool({b"mDCV", b"cLLI"} & dict(metadata.png_colour).keys())
    if key == "cicp":
        return metadata.cicp not in (None, colours.SRGB) and not metadata.icc
    if key == "georeferencing":
        return bool(geo.PLACING & metadata.tiff_tags.keys())
    if key == "tiff_tags":
        return microscopy.says_more_than_shape(metadata.tiff_tags)
    return bool(getattr(metadata, key))


def _fit_palette(page: Page, format: Format) -> Page:
    """The page with its palette if the format holds it as it is, and otherwise with its colours."""
    if page.palette is None:
        return page
    see_through = page.palette[:, 3:][page.palette[:, 3:] < 255].tolist()
    if format.name == "tiff":
        held = page.palette.shape[1] == 3
    else:
        held = "palette" in format.holds and page.nodata is None and page.bits <= 8
        held &= format.name == "png" or not see_through or (format.name == "gif" and see_through == [0])
    return page if held else page.through_palette()


def _fit_samples(page: Page, format: Format) -> Page:
    page = _fit_palette(page, format)
    if format.name != "png":
        page = colours.full_range(page)
    if page.colour is Colour.LAB:
        page = colours.as_srgb(page)
    count = page.colour.samples
    held = {"u": bool(format.depths), "i": "signed" in format.holds, "f": "floats" in format.holds}
    if not held.get(page.dtype.kind) or page.bits > (32 if page.dtype.kind == "f" else 16):
        _refuse(format, f"{page.dtype} samples", "tiff")
    if page.colour is Colour.CMYK and ("cmyk" not in format.holds or page.bits > 8):
        _refuse(format, f"{page.bits}-bit CMYK", "tiff")
    if page.shape[2] > count + (page.alpha is not None) and "bands" not in format.holds:
        _refuse(format, f"{page.shape[2]} bands", "tiff")
    if page.alpha is not None and "alpha" not in format.holds:
        if any(strip[..., -1].min() < page.white for strip in page.strips()):
            _refuse(format, "transparency", "tiff" if page.colour is Colour.CMYK else "png or -f webp")
        page = replace(page.mapped(lambda strip: strip[..., :-1]), shape=(*page.shape[:2], count), alpha=None)
    if page.colour is Colour.INVERTED:
        nodata = None if page.nodata is None else page.white - page.nodata
        white = page.dtype.type(page.white)
        page = page.mapped(lambda strip: np.dstack([white - strip[..., :1], strip[..., 1:]]))
        page = replace(page, colour=Colour.GREY, nodata=nodata)
    return page


def _fit_depth(page: Page, format: Format, depth: int | None, animated: bool) -> Page:
    if depth and (page.dtype.kind != "u" or page.bits > 16 or page.nodata is not None):
        kind = "samples with a no-data value" if page.nodata is not None else f"{page.dtype} samples"
        raise InputError(f"--depth cannot rescale {kind}")
    if depth not in (None, page.bits) and page.palette is not None:
        raise InputError("--depth cannot rescale the numbers of a palette's classes")
    if format.name == "tiff" or page.dtype.kind == "f":
        bits = depth or page.bits
    else:
        depths = format.depths
        if page.colour is Colour.CMYK or (format.name == "avif" and animated):
            depths = (8,)
        bits = depth or min((each for each in depths if each >= page.bits), default=page.bits)
        if bits not in depths:
            what = f"{bits} bits" + " in an animation" * (bits in format.depths and animated)
            _refuse(format, what, "png or -f tiff, or reduce them with --depth 8")
    if bits == page.bits or page.colour is Colour.MASK:
        return page
    return replace(
        page.mapped(lambda strip: rescaled(strip, page.white, bits)),
        dtype=np.dtype(np.uint8 if bits == 8 else np.uint16),
        packed_bits=bits if bits % 8 else None,
    )


def _fit_colour(page: Page, format: Format, animated: bool) -> Page:
    """Say what the values mean in a way that the format has, or else convert them to sRGB."""
    metadata, grey = page.metadata, page.colour.samples == 1 and page.palette is None
    coded = "cicp" in format.holds and not (format.name == "avif" and animated)
    if metadata.cicp and metadata.cicp[1] in colours.HDR_TRANSFERS and not coded:
        _refuse(format, "its HDR transfer function", "png")
    widened = grey and ("grey" not in format.holds or (format.name == "bmp" and page.alpha is not None))
    if not (format.name == "png" or (coded and metadata.cicp and not widened)):
        profile = colours.profile_of(metadata, grey=grey)
        if not profile and metadata.exif.adobe_rgb and "exif" not in format.holds and not grey:
            profile = colours.adobe_rgb()
        if profile and "icc" in format.holds and not widened:
            page = replace(page, metadata=replace(metadata, icc=profile))
        elif profile and page.dtype.kind == "u" and not page.packed_bits:
            page = colours.as_srgb(page.through_palette(), profile)
    if not widened:
        return page
    samples = [0, 0, 0, 1][: page.shape[2] + 2]
    return replace(
        page.mapped(lambda strip: strip.take(samples, axis=2)),
        shape=(*page.shape[:2], len(samples)),
        colour=Colour.RGB,
        alpha=None if page.alpha is None else 3,
        metadata=replace(page.metadata, icc=b""),
    )
