"""Reading TIFF and BigTIFF: the tags say what the stored values mean."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, BinaryIO, cast

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage

from psyco_numba.errors import InputError
from psyco_numba.imaging.damage import Damage
from psyco_numba.io.document import Colour, Document, Page
from psyco_numba.io.formats.jpeg import segments as jpeg
from psyco_numba.io.formats.table import RAW_ADVICE, UnsupportedPicture
from psyco_numba.io.formats.tiff import page_tags, ycbcr
from psyco_numba.io.formats.tiff.strips import check_segments, decode_strips, strip_bytes
from psyco_numba.io.metadata import geo, microscopy, tags
from psyco_numba.io.metadata.exif import DESCRIPTION
from psyco_numba.io.metadata.microscopy import COLOUR_MAP
from psyco_numba.io.samples import flip_lab_signs, rescaled, storable, straightened

_PHOTOMETRIC_TAG = 262
_VITAL_TAGS = {258, 317, COLOUR_MAP, 338, 339, 347, geo.NODATA}  # what the pixels mean
_COLOURS = {
    PHOTOMETRIC.MINISWHITE: Colour.INVERTED,
    PHOTOMETRIC.MINISBLACK: Colour.GREY,
    PHOTOMETRIC.PALETTE: Colour.GREY,
    PHOTOMETRIC.RGB: Colour.RGB,
    PHOTOMETRIC.YCBCR: Colour.RGB,
    PHOTOMETRIC.CIELAB: Colour.LAB,
    PHOTOMETRIC.ICCLAB: Colour.LAB,
    PHOTOMETRIC.MASK: Colour.MASK,
    PHOTOMETRIC.SEPARATED: Colour.CMYK,
}


def read(file: BinaryIO, max_pixels: int) -> Document:
    tiff = _opened(file)
    first, left_out = tiff.pages.first, page_tags.left_out_of(tiff)
    if tiff.is_dng or (first.is_reduced and first.subifds):
        raise UnsupportedPicture(RAW_ADVICE)
    stored = [first] if page_tags.is_slide(tiff) else list(_stored_pages(tiff))
    kept = [page for page in stored if not page.is_reduced] or stored
    if len(kept) < len(stored) or first.subifds or page_tags.is_slide(tiff):
        left_out.append("overviews and thumbnails")
    pages = [_interpreted(page, _page(page, max_pixels)) for page in kept]
    if len(stored) == 1 and (tiff.is_imagej or tiff.is_shaped or tiff.is_stk):
        pages += _unlisted_pages(first, _page(first, max_pixels))
    return Document(
        "tiff",
        pages,
        lossless=pages[0].metadata.tiff_storage.compression != "jpeg",
        left_out=tuple(left_out),
        named_by_others=microscopy.names_other_files(microscopy.description_in(pages[0].metadata.tiff_tags)),
    )


def _opened(file: BinaryIO) -> TiffFile:
    head, size = file.read(12), file.seek(0, 2)
    # A Hamamatsu slide starts as a classic TIFF, but with offsets of 64 bits. Below 4 GiB that is all one.
    wide = size > 2**32 and head.startswith(b"II*") and int.from_bytes(head[4:], "little") < size
    for is_ndpi in (True, False) if wide else (False,):
        file.seek(0)
        flags: dict[str, Any] = {"is_ndpi": True} if is_ndpi else {}
        # Without the other flags tifffile would take short cuts that skip the tags of later pages.
        tiff = TiffFile(file, name="image.tif", is_lsm=False, is_scanimage=False, **flags)
        if tiff.pages and (not is_ndpi or tiff.pages.first.is_ndpi):
            return tiff
    raise EOFError


def _stored_pages(tiff: TiffFile) -> Iterator[TiffPage]:
    """Every page. Where the chain of pages breaks or loops, or a tag is lost, tifffile would only log it."""
    file, dialect = tiff.filehandle, page_tags.dialect_of(tiff)
    offset, seen = tiff.pages.first.offset, set[int]()
    while offset:
        if offset in seen or offset >= file.size:
            raise ValueError(f"page {len(seen) + 1} is missing")
        file.seek(offset)
        page = TiffPage(tiff, index=len(seen))
        seen.add(offset)
        listed = {code for code, *_ in tags.entries(cast(BinaryIO, file), offset, dialect)}
        (offset,) = dialect.pointer.unpack(file.read(dialect.pointer.size))
        if lost := (listed & _VITAL_TAGS) - set(page.tags.keys()):
            raise ValueError(f"tag {min(lost)} of page {len(seen)} is missing")
        yield page


def _unlisted_pages(first: TiffPage, page: Page) -> list[Page]:
    """The rest of a stack that lists only its first page, as ImageJ's do from 4 GB up."""
    tiff = first.parent
    if tiff.is_imagej:
        count = (tiff.imagej_metadata or {}).get("images", 1)
    else:
        count = math.prod(tiff.series[0].shape) // first.size
    if count > 1 and not (
        first.is_final and first.dataoffsets[0] + count * first.nbytes <= tiff.filehandle.size
    ):
        raise EOFError
    own = {code: tag for code, tag in page.metadata.tiff_tags.items() if code == COLOUR_MAP}
    page = replace(page, metadata=replace(page.metadata, tiff_tags=own))
    return [
        _interpreted(first, replace(page, strips=partial(decode_strips, first, 0, index * first.nbytes)))
        for index in range(1, count)
    ]


def _page(stored: TiffPage, max_pixels: int) -> Page:
    """The page with its values as they are stored."""
    if not stored.tags:
        raise EOFError
    colour, dtype, bits = _colour(stored), stored.dtype, stored.bitspersample
    if dtype is None or not isinstance(bits, int) or dtype.kind == "c" or (dtype.kind != "f" and bits > 32):
        kind = getattr(stored.sampleformat, "name", "unknown")
        raise InputError(
            f"its samples are {bits}-bit {kind}: convert them to integers of up to 32 bits, or floats"
        )
    if stored.imagedepth > 1:
        raise InputError("it stores a volume in one page: save it as a stack of pages")
    if stored.compression not in tifffile.TIFF.DECOMPRESSORS:
        raise InputError(
            f"its compression, {getattr(stored.compression, 'name', stored.compression)}, is not supported"
        )
    check_segments(stored, max_pixels)
    samples, metadata, nodata = stored.samplesperpixel, page_tags.read_metadata(stored), None
    if samples < colour.samples:
        raise ValueError(f"{colour.value} with {samples} samples")
    with suppress(KeyError, ValueError):
        nodata = storable(float(metadata.tiff_tags[geo.NODATA].text.replace(b",", b".")), dtype)
    extras = enumerate(stored.extrasamples, samples - len(stored.extrasamples))
    alphas = [index for index, kind in extras if kind != EXTRASAMPLE.UNSPECIFIED and index >= colour.samples]
    if colour is Colour.RGB and samples == 4 and not stored.extrasamples:  # OpenCV writes RGBA so
        alphas = [3]
    return Page(
        (stored.imagelength, stored.imagewidth, samples),
        dtype,
        colour,
        partial(decode_strips, stored, nodata or 0),
        alpha=alphas[0] if alphas else None,
        packed_bits=bits if dtype.kind in "bu" and bits < 8 * dtype.itemsize else None,
        nodata=nodata,
        metadata=metadata,
        damage=_damage(stored),
        memory=4 * strip_bytes(stored),
    )


def _interpreted(stored: TiffPage, page: Page) -> Page:
    """The page with its values as `Page` defines them."""
    if ycbcr.needs_libtiff(stored):
        if page.bits != 8 or page.shape[2] not in (1, 3):
            raise NotImplementedError("subsampled YCbCr or old-style JPEG that is deep or has extra samples")
        memory = 5 * page.nbytes + 2 * stored.parent.filehandle.size
        page = replace(page, strips=partial(ycbcr.by_libtiff, stored, page.shape[2]), memory=memory)
        return replace(page, colour=Colour.RGB if page.shape[2] == 3 else Colour.GREY)
    if ycbcr.needs_matrix(stored):
        page = page.mapped(partial(ycbcr.to_rgb, stored))
    if page.colour is Colour.LAB:
        page = _from_lab(stored, page)
    placed = bool(geo.PLACING & page.metadata.tiff_tags.keys())
    if page_tags.shows_measurements(stored):
        return replace(page, labels=not page_tags.has_smooth_colours(stored))
    if stored.photometric == PHOTOMETRIC.PALETTE:
        return replace(_with_palette(page, np.asarray(stored.colormap)), labels=placed)
    if page.bits < 8 and page.dtype.kind in "bu":
        classes = (placed or page.nodata is not None) and page.colour is Colour.GREY
        page = replace(_as_bytes(page), labels=True) if classes else _from_few_bits(page)
    if page.alpha is not None and page.metadata.tiff_storage.premultiplied:
        page = page.mapped(partial(straightened, alpha=page.alpha, white=page.white))
    return page


def _damage(stored: TiffPage) -> Damage | None:
    if stored.compression not in tifffile.TIFF.IMAGE_COMPRESSIONS:
        return Damage(subsampled=ycbcr.is_subsampled(stored))
    if stored.compression != COMPRESSION.JPEG:
        return None
    file = stored.parent.filehandle
    file.seek(max(stored.dataoffsets))  # a sparse file has 0 for the tiles that it leaves out
    try:
        damage = jpeg.damage_of(
            jpeg.header_of((stored.jpegheader or stored.jpegtables or b"") + file.read(4096))[0]
        )
    except EOFError, ValueError:
        return None
    ragged = not stored.is_tiled and stored.rowsperstrip % 8 and stored.rowsperstrip < stored.imagelength
    # The table is luma's only if the pixels have one grid, and are grey or were stored as YCbCr.
    luma = stored.samplesperpixel == 1 or (stored.photometric == PHOTOMETRIC.YCBCR and stored.shaped[0] == 1)
    return damage._replace(table=()) if damage and (ragged or not luma) else damage


def _colour(stored: TiffPage) -> Colour:
    photometric = stored.photometric if _PHOTOMETRIC_TAG in stored.tags else PHOTOMETRIC.MINISBLACK
    if photometric in (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW):
        raise UnsupportedPicture(RAW_ADVICE)
    if photometric not in _COLOURS:
        name = getattr(photometric, "name", photometric)
        raise InputError(f"its colour space, {name}, is not supported: save it as RGB, grey, Lab or CMYK")
    colour = _COLOURS[PHOTOMETRIC(photometric)]
    return Colour.GREY if photometric == PHOTOMETRIC.YCBCR and stored.samplesperpixel == 1 else colour


def _from_lab(stored: TiffPage, page: Page) -> Page:
    if page.dtype.kind != "f" and (page.dtype.kind != "u" or page.bits not in (8, 16)):
        raise NotImplementedError(f"Lab in {page.bits}-bit {page.dtype} samples")
    return page.mapped(flip_lab_signs) if stored.photometric == PHOTOMETRIC.CIELAB else page


def _as_bytes(page: Page) -> Page:
    """The page with the same numbers, in whole bytes."""
    dtype = np.dtype(np.uint8 if page.bits <= 8 else np.uint16)
    return replace(page.mapped(lambda strip: strip.astype(dtype, copy=False)), dtype=dtype, packed_bits=None)


def _without_old_type(page: Page) -> Page:
    """The page without the tags that describe its samples as they were stored."""
    own = {code: tag for code, tag in page.metadata.tiff_tags.items() if code != geo.NODATA}
    if microscopy.is_ome(microscopy.description_in(own)) or page.palette is not None:
        own.pop(DESCRIPTION, None)
    storage = page.metadata.tiff_storage._replace(compression="zlib")
    return replace(page, metadata=replace(page.metadata, tiff_tags=own, tiff_storage=storage))


def _from_few_bits(page: Page) -> Page:
    white, inverted = page.white, page.colour is Colour.INVERTED and page.shape[2] == 1
    page = _as_bytes(page).mapped(lambda strip: rescaled(white - strip if inverted else strip, white, 8))
    nodata = page.nodata and page.nodata * 255 // white
    nodata = 255 - nodata if inverted and nodata is not None else nodata
    return _without_old_type(replace(page, colour=Colour.GREY if inverted else page.colour, nodata=nodata))


def _with_palette(page: Page, colour_map: np.ndarray) -> Page:
    if page.shape[2] > 1 or page.bits > 16 or page.dtype.kind not in "bu":
        raise InputError(
            "a palette with extra samples, or of signed numbers, is not supported: save it as RGBA"
        )
    table = colour_map.T
    if table.max() < 256:  # against the standard, but common
        table = table.astype(np.uint8)
    elif page.bits <= 8:
        table = (table >> 8).astype(np.uint8)
    page = _as_bytes(page)
    return _without_old_type(replace(page, palette=np.pad(table, ((0, page.white + 1 - len(table)), (0, 0)))))
