"""Reading TIFF and BigTIFF: the tags say what the stored values mean."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import BinaryIO

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage

from psyco_numba.errors import InputError
from psyco_numba.imaging.damage import Damage
from psyco_numba.io.document import Colour, Document, Page
from psyco_numba.io.formats import jpeg
from psyco_numba.io.formats.tiff import page_tags
from psyco_numba.io.formats.tiff.strips import check_segments, decode_strips
from psyco_numba.io.metadata import geo, microscopy
from psyco_numba.io.samples import storable

_PHOTOMETRIC_TAG = 262
_VITAL_TAGS = geo.TAGS | {258, 270, 317, 320, 338, 339, 347, page_tags.ICC}  # what the pixels mean
_COLOURS = {
    PHOTOMETRIC.MINISWHITE: Colour.INVERTED,
    PHOTOMETRIC.MINISBLACK: Colour.GREY,
    PHOTOMETRIC.PALETTE: Colour.GREY,
    PHOTOMETRIC.RGB: Colour.RGB,
    PHOTOMETRIC.MASK: Colour.MASK,
    PHOTOMETRIC.SEPARATED: Colour.CMYK,
}
_RAW = "it is a camera raw file: develop it first, and upscale the TIFF or JPEG"


def read(file: BinaryIO, max_pixels: int) -> Document:
    if file.read(11)[8:] == b"CR\2":
        raise InputError(_RAW)
    file.seek(0)
    # Without these flags tifffile would take short cuts that skip the tags of later pages.
    tiff = TiffFile(file, name="image.tif", is_lsm=False, is_scanimage=False)
    if not tiff.pages:
        raise EOFError
    first = tiff.pages.first
    if tiff.is_dng or (first.is_reduced and first.subifds):
        raise InputError(_RAW)
    stored = list(_stored_pages(tiff))
    kept = [first] if page_tags.is_slide(tiff) else [page for page in stored if not page.is_reduced] or stored
    notes = page_tags.notes_on(tiff)
    if len(kept) < len(stored) or first.subifds:
        notes.append("its overviews and thumbnails are left out")
    pages = [_page(page, max_pixels) for page in kept]
    if len(stored) == 1 and (tiff.is_imagej or tiff.is_shaped or tiff.is_stk):
        pages += _unlisted_pages(first, pages[0])
    return Document(
        "tiff",
        pages,
        lossless=pages[0].metadata.tiff_storage.compression != "jpeg",
        notes=tuple(notes),
        named_by_others=microscopy.names_other_files(microscopy.description_in(pages[0].metadata.tiff_tags)),
    )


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
        file.seek(offset)
        (count,) = dialect.length.unpack(file.read(dialect.length.size))
        listed = {code for code, *_ in dialect.entry.iter_unpack(file.read(count * dialect.entry.size))}
        if lost := (listed & _VITAL_TAGS) - set(page.tags.keys()):
            raise ValueError(f"tag {min(lost)} of page {len(seen)} is missing")
        (offset,) = dialect.pointer.unpack(file.read(dialect.pointer.size))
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
    own = {code: tag for code, tag in page.metadata.page_tags.items() if code == page_tags.COLOUR_MAP}
    page = replace(page, metadata=replace(page.metadata, tiff_tags=own))
    return [
        replace(page, strips=partial(decode_strips, first, 0, index * first.nbytes))
        for index in range(1, count)
    ]


def _page(stored: TiffPage, max_pixels: int) -> Page:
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
    page = Page(
        (stored.imagelength, stored.imagewidth, samples),
        dtype,
        colour,
        partial(decode_strips, stored, nodata or 0),
        alpha=alphas[0] if alphas else None,
        packed_bits=bits if dtype.kind in "bu" and bits < 8 * dtype.itemsize else None,
        nodata=nodata,
        metadata=metadata,
        damage=_damage(stored),
    )
    if stored.photometric == PHOTOMETRIC.PALETTE and not page_tags.has_lookup_table(stored):
        return _from_palette(page, np.asarray(stored.colormap))
    if bits < 8 and dtype.kind in "bu":
        page = _from_few_bits(page)
    if page.alpha is not None and metadata.tiff_storage.premultiplied:
        page = page.mapped(partial(_straight, page))
    return page


def _damage(stored: TiffPage) -> Damage | None:
    if stored.compression not in tifffile.TIFF.IMAGE_COMPRESSIONS:
        return Damage()
    if stored.compression != tifffile.COMPRESSION.JPEG:
        return None
    file = stored.parent.filehandle
    file.seek(max(stored.dataoffsets))  # a sparse file has 0 for the tiles that it leaves out
    damage = jpeg.header_damage((stored.jpegheader or stored.jpegtables or b"") + file.read(4096))
    ragged = not stored.is_tiled and stored.rowsperstrip % 8 and stored.rowsperstrip < stored.imagelength
    # The table is luma's only if the pixels have one grid, and colours are not stored band by band.
    return damage._replace(table=()) if damage and (ragged or stored.shaped[0] > 1) else damage


def _colour(stored: TiffPage) -> Colour:
    photometric = stored.photometric if _PHOTOMETRIC_TAG in stored.tags else PHOTOMETRIC.MINISBLACK
    if (
        photometric == PHOTOMETRIC.YCBCR
        and stored.compression in (6, 7, 33003, 33005)
        and stored.shaped[0] == 1
    ):
        return Colour.RGB  # the JPEG decoder converts it
    if photometric in (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW):
        raise InputError(_RAW)
    if photometric not in _COLOURS:
        name = getattr(photometric, "name", photometric)
        raise InputError(f"its colour space, {name}, is not supported: save it as RGB, grey or CMYK")
    return _COLOURS[PHOTOMETRIC(photometric)]


def _expanded(page: Page, table: np.ndarray, colour: Colour, alpha: int | None) -> Page:
    """The page with each stored value looked up in `table`, whose rows hold one or more samples."""
    own = {code: tag for code, tag in page.metadata.page_tags.items() if code != geo.NODATA}
    if microscopy.is_ome(microscopy.description_in(own)) or table.shape[1] > 1:  # it names the old type
        own.pop(page_tags.DESCRIPTION, None)
    storage = page.metadata.tiff_storage._replace(compression="zlib")
    return Page(
        (*page.shape[:2], page.shape[2] * table.shape[1]),
        table.dtype,
        colour,
        page.mapped(lambda strip: table.take(strip, axis=0).reshape(*strip.shape[:2], -1)).strips,
        alpha=alpha,
        metadata=replace(page.metadata, tiff_tags=own, tiff_storage=storage),
        damage=page.damage,
    )


def _from_few_bits(page: Page) -> Page:
    levels = np.linspace(0, 255, 2**page.bits).round().astype(np.uint8)[:, None]
    if page.colour is Colour.INVERTED and page.shape[2] == 1:
        return _expanded(page, levels[::-1], Colour.GREY, None)
    return _expanded(page, levels, page.colour, page.alpha)


def _from_palette(page: Page, colour_map: np.ndarray) -> Page:
    if page.shape[2] > 1:
        raise InputError("a palette with extra samples is not supported: save it as RGBA")
    table = colour_map.T
    if table.max() < 256:  # against the standard, but common
        table = table.astype(np.uint8)
    elif page.bits <= 8:
        table = (table >> 8).astype(np.uint8)
    if page.nodata is None:
        return _expanded(page, table, Colour.RGB, None)
    alpha = np.where(np.arange(len(table)) == page.nodata, 0, np.iinfo(table.dtype).max).astype(table.dtype)
    return _expanded(page, np.column_stack([table, alpha]), Colour.RGB, 3)


def _straight(page: Page, strip: np.ndarray) -> np.ndarray:
    cover = strip[..., page.alpha, None] / np.float32(page.white)
    colours = strip[..., : page.alpha] / np.where(cover > 0, cover, 1)
    strip[..., : page.alpha] = colours if page.dtype.kind == "f" else np.rint(colours).clip(0, page.white)
    return strip
