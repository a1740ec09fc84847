"""Writing TIFF. A huge page is tiled, and written a row of tiles at a time."""

from collections.abc import Iterator
from functools import partial
from typing import Any, BinaryIO

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE

from psyco_numba.io.document import Colour, Document, Encoding, Page, Rows
from psyco_numba.io.formats.tiff import page_tags
from psyco_numba.io.metadata import exif, geo, microscopy, tags
from psyco_numba.io.metadata.microscopy import COLOUR_MAP
from psyco_numba.io.metadata.tags import Dialect, Tag
from psyco_numba.io.samples import flip_lab_signs, premultiplied

_CLASSIC_BYTES = 3.5 * 2**30  # leaves room for tags, and for data that compression makes larger
_CLASSIC_PIXELS = 500_000_000  # more than a photograph, since many photo editors cannot open a BigTIFF
_TILE, _SMALLEST_TILE, _TILE_ROW_BYTES = 256, 16, 48 * 2**20
_JPEG_QUALITY = 95
_PHOTOMETRICS = {
    Colour.GREY: "minisblack",
    Colour.INVERTED: "miniswhite",
    Colour.RGB: "rgb",
    Colour.LAB: "cielab",
    Colour.CMYK: "separated",
    Colour.MASK: "mask",
}


def tile_side(page: Page) -> int:
    """The side of a page's tiles, less than usual where a row of them would take too much memory."""
    side = _TILE
    while side > _SMALLEST_TILE and side * page.nbytes // page.shape[0] > _TILE_ROW_BYTES:
        side //= 2
    return side


def write(document: Document, file: BinaryIO, encoding: Encoding) -> None:
    pages = document.pages
    big = sum(page.nbytes for page in pages) > _CLASSIC_BYTES or any(
        page.shape[0] * page.shape[1] > _CLASSIC_PIXELS or page.metadata.tiff_storage.big for page in pages
    )
    with tifffile.TiffWriter(file, bigtiff=big, byteorder="<", ome=False, shaped=False) as writer:
        writer.filehandle.write(encoding.stamp)
        for page in pages:
            _write_page(writer, page, Dialect("<", big), encoding)
    interleaved = [index for index, page in enumerate(pages) if _tiled(page) and _planar(page)]
    if interleaved:
        file.seek(0)
        with tifffile.TiffFile(file, name="image.tif") as tiff:
            for index in interleaved:
                _list_tiles_by_plane(tiff.pages[index].aspage())


def _tiled(page: Page) -> bool:
    return page.huge or page.metadata.tiff_storage.tiled


def _planar(page: Page) -> bool:
    return page.metadata.tiff_storage.planar and page.shape[2] > 1


def _write_page(writer: tifffile.TiffWriter, page: Page, dialect: Dialect, encoding: Encoding) -> None:
    height, width, samples = page.shape
    if page.alpha is not None and page.metadata.tiff_storage.premultiplied:
        page = page.mapped(partial(premultiplied, alpha=page.alpha, white=page.white))
    if page.colour is Colour.LAB:
        page = page.mapped(flip_lab_signs)
    if page.colour is Colour.MASK:
        page = page.mapped(lambda strip: strip >= 128)
    extras = dict.fromkeys(range(page.colour.samples, samples), EXTRASAMPLE.UNSPECIFIED)
    if extras and page.metadata.tiff_storage.premultiplied:  # an EXR's alpha has stayed so, as a band
        extras[page.alpha or page.colour.samples] = EXTRASAMPLE.ASSOCALPHA
    elif page.alpha is not None:
        extras[page.alpha] = EXTRASAMPLE.UNASSALPHA
    options = _compression(page, encoding) | _tags(writer, page, dialect)
    if _tiled(page):
        side = tile_side(page)
        options |= {"data": _tiles(page, side), "tile": (side, side)}
    else:
        pixels = page.pixels()
        options["data"] = (
            np.moveaxis(pixels, 2, 0) if _planar(page) else pixels[..., 0] if samples == 1 else pixels
        )
    writer.write(
        shape=(samples, height, width) if _planar(page) else page.shape[: 2 + (samples > 1)],
        dtype=bool if page.colour is Colour.MASK else page.dtype,
        planarconfig="separate" if _planar(page) else "contig" if samples > 1 else None,
        extrasamples=list(extras.values()) or None,
        subfiletype=tifffile.FILETYPE.MASK if page.colour is Colour.MASK else None,
        metadata=None,
        software=False,
        maxworkers=encoding.threads,
        buffersize=16 * 2**20,
        **options,
    )


def _compression(page: Page, encoding: Encoding) -> dict[str, Any]:
    compression = page.metadata.tiff_storage.compression
    if page.packed_bits:  # tifffile packs only what it does not compress
        return {"bitspersample": page.packed_bits}
    if compression is None:
        return {}
    plain = page.shape[2] == page.colour.samples and page.colour in (Colour.GREY, Colour.RGB)
    if (
        compression == "jpeg"
        and plain
        and page.dtype == np.uint8
        and page.nodata is None
        and not _planar(page)
    ):
        return {"compression": "jpeg", "compressionargs": {"level": encoding.quality or _JPEG_QUALITY}}
    predictor = (
        not page.labels
        and page.dtype.kind != "f"
        and page.dtype.itemsize < 4
        and page.colour is not Colour.MASK
    )
    return {"compression": "zlib", "compressionargs": {"level": 1}, "predictor": predictor}


def _tags(writer: tifffile.TiffWriter, page: Page, dialect: Dialect) -> dict[str, Any]:
    """The page's metadata as options for tifffile. Writes the directories that tifffile cannot."""
    metadata, file = page.metadata, writer.filehandle
    directories = metadata.exif.without(tags.MAKER_NOTE, *exif.SIZE_AND_RESOLUTION).directories
    own, second = directories.get(None, {}) | metadata.tiff_tags, []
    if exif.DESCRIPTION in metadata.tiff_tags.keys() & directories.get(None, {}).keys():
        pair = [metadata.tiff_tags[exif.DESCRIPTION], directories[None][exif.DESCRIPTION]]
        # Most programs read only the first. tifffile alone wants its shape, and finds it in either.
        own[exif.DESCRIPTION], *second = pair[:: -1 if microscopy.is_shaped(pair[0].text) else 1]
    if metadata.xmp:
        own[page_tags.XMP] = Tag.of(tags.BYTE, metadata.xmp)
    if iptc := metadata.iptc:
        own[page_tags.IPTC] = Tag.of(tags.LONG, np.frombuffer(iptc + bytes(-len(iptc) % 4), "<u4"))
    if page.nodata is not None:
        own[geo.NODATA] = Tag.of(tags.ASCII, b"%.17g" % page.nodata)
    options: dict[str, Any] = {"photometric": _PHOTOMETRICS[page.colour], "iccprofile": metadata.icc or None}
    if page.palette is not None:
        colours = page.palette[:, :3].T.astype(np.uint16) * np.uint16(
            257 if page.palette.itemsize == 1 else 1
        )
        options |= {"photometric": "palette", "colormap": colours}
    elif COLOUR_MAP in own and page.shape[2] == 1 and own[COLOUR_MAP].count == 3 * 2**page.bits:
        options |= {"photometric": "palette", "colormap": own.pop(COLOUR_MAP).values.reshape(3, -1)}
    if metadata.resolution:
        across, down, unit = metadata.resolution.as_tags().values()
        pairs = tuple(across.values.tolist()), tuple(down.values.tolist())
        options |= {"resolution": pairs, "resolutionunit": int(unit.number)}
    extra: list[tuple[int | str, int, int, Any, bool]] = [
        (code, tag.kind, tag.count, tag.data if tag.values.itemsize == 1 else tag.values.tolist(), False)
        for code, tag in [*own.items(), *((exif.DESCRIPTION, tag) for tag in second)]
        if tag.count
    ]
    for code, name in ((tags.EXIF, "ExifTag"), (tags.GPS, "GPSTag")):  # by name, or tifffile drops them
        if directories.get(code):
            blob = bytearray()
            offset = tags.append_directory(blob, file.seek(0, 2), directories, code, dialect)
            file.write(bytes(blob))
            extra.append((name, 18 if dialect.big else tags.LONG, 1, offset, False))
    return options | {"extratags": extra}


def _tiles(page: Page, side: int) -> Iterator[np.ndarray]:
    """The tiles in the order in which they become known: by place, then by plane."""
    rows = Rows(page)
    for top in range(0, page.shape[0], side):
        strip = rows.take(top, min(top + side, page.shape[0]))
        for left in range(0, page.shape[1], side):
            tile = strip[:, left : left + side]
            # Copies, so that waiting tiles do not keep their strip alive. Zeros would make JPEG ring.
            tile = np.pad(tile, ((0, side - tile.shape[0]), (0, side - tile.shape[1]), (0, 0)), "edge")
            yield from np.moveaxis(tile, 2, 0)[..., None] if _planar(page) else [tile]
        del strip


def _list_tiles_by_plane(page: tifffile.TiffPage) -> None:
    """Tiles may lie in any order, but must be listed a whole plane at a time."""
    for name in ("TileOffsets", "TileByteCounts"):
        tag = page.tags[name]
        tag.overwrite(np.reshape(tag.value, (-1, page.samplesperpixel)).T.ravel().tolist())
