"""The metadata of a TIFF page."""

import re
from typing import Any, BinaryIO, cast

import numpy as np
import tifffile

from psyco_numba.io.metadata import exif, geo, microscopy, tags
from psyco_numba.io.metadata.exif import DESCRIPTION, Exif
from psyco_numba.io.metadata.record import CENTIMETRE, Metadata, Resolution, TiffStorage
from psyco_numba.io.metadata.tags import Dialect, Tag

ICC, XMP, IPTC, COLOUR_MAP = 34675, 700, 33723, 320
_SOFTWARE = 305
_INKS_AND_POSITION = frozenset({286, 287, 332, 333, 334, 336, 337})
_WANTED = exif.FIRST_DIRECTORY | geo.TAGS | _INKS_AND_POSITION | {ICC, XMP, IPTC}
_IMAGEJ_KEPT = ("Info", "Labels", "Ranges", "LUTs", "Properties")
_COMPRESSIONS = {1: None, 6: "jpeg", 7: "jpeg"}


def is_slide(tiff: tifffile.TiffFile) -> bool:
    """Whether the pages after the first are a scanner's pyramid, label and overview, not marked as such."""
    return bool(tiff.is_svs or tiff.is_ndpi)


def dialect_of(tiff: tifffile.TiffFile) -> Dialect:
    return Dialect(tiff.byteorder, tiff.is_bigtiff)


def read_metadata(page: tifffile.TiffPage) -> Metadata:
    tiff = page.parent
    directories = tags.read_directories(
        cast(BinaryIO, tiff.filehandle), page.offset, dialect_of(tiff), _WANTED
    )
    first = directories[None]
    icc, xmp, iptc = (first.pop(code, None) for code in (ICC, XMP, IPTC))
    own = {code: first.pop(code) for code in (geo.TAGS | _INKS_AND_POSITION) & first.keys()}
    description = microscopy.description_in(first)
    if any(test(description) for test in (microscopy.is_ome, microscopy.is_imagej, microscopy.is_shaped)):
        own[DESCRIPTION] = first.pop(DESCRIPTION)
    if microscopy.is_imagej(description):
        own |= _imagej_tags(tiff)
    if page.colormap is not None and has_lookup_table(page):
        own[COLOUR_MAP] = Tag.of(tags.SHORT, page.colormap)
    record = Exif(directories, tiff.byteorder).without(tags.MAKER_NOTE)
    resolution = Resolution.in_exif(record)
    if is_slide(tiff):  # readers would look for the vendor's layout
        record = record.without(DESCRIPTION, _SOFTWARE)
        if found := re.search(rb"\|MPP = (\d*\.?\d*[1-9]\d*)", description):
            resolution = Resolution(1e4 / float(found[1]), 1e4 / float(found[1]), CENTIMETRE)
    if geo.PLACING & own.keys():  # map programs ignore it
        record = record.without(exif.ORIENTATION)
    return Metadata(
        icc=icc.data if icc else b"",
        resolution=resolution,
        exif=record.without(*exif.SIZE_AND_RESOLUTION),
        xmp=xmp.text if xmp else b"",
        # Photoshop declares these bytes to be 32-bit numbers.
        iptc=iptc.values.astype(iptc.values.dtype.newbyteorder(tiff.byteorder)).tobytes() if iptc else b"",
        tiff_tags=own,
        tiff_storage=TiffStorage(
            # ImageJ would take the pages of an uncompressed stack to follow each other with no gap.
            compression="zlib" if tiff.is_imagej else _COMPRESSIONS.get(page.compression, "zlib"),
            planar=page.shaped[0] > 1,
            tiled=page.is_tiled,
            big=tiff.is_bigtiff,
            premultiplied=tifffile.EXTRASAMPLE.ASSOCALPHA in page.extrasamples,
        ),
    )


def has_lookup_table(page: tifffile.TiffPage) -> bool:
    """Whether the colour map only displays measured values, as ImageJ's do, rather than being a palette."""
    if page.colormap is None or not (page.parent.is_imagej or page.parent.is_ome):
        return False
    steps = np.abs(np.diff(page.colormap.astype(float)))
    return page.photometric != tifffile.PHOTOMETRIC.PALETTE or bool(steps.mean() < page.colormap.max() / 50)


def notes_on(tiff: tifffile.TiffFile) -> list[str]:
    """What the file holds that its pages leave out."""
    first, notes = tiff.pages.first, []
    drawn = {"ROI", "Overlays"} & (tiff.imagej_metadata or {}).keys()
    if drawn or microscopy.has_regions(first.description.encode()):
        notes.append("its regions of interest and overlays are left out")
    if 37724 in first.tags:
        notes.append("its Photoshop layers are left out: the result is the flattened image")
    if vendors := first.flags & {"lsm", "fei", "sem", "stk", "fluoview", "sis", "tvips", "svs", "ndpi"}:
        notes.append(f"the instrument's own {min(vendors).upper()} metadata is left out")
    return notes


def _imagej_tags(tiff: tifffile.TiffFile) -> tags.Directory:
    """ImageJ's labels, display ranges and colour tables, for a little-endian file."""
    kept: dict[str, Any] = {
        key: value for key, value in (tiff.imagej_metadata or {}).items() if key in _IMAGEJ_KEPT
    }
    found = {}
    for code, kind, _, values, _ in tifffile.imagej_metadata_tag(kept, "<"):
        found[code] = Tag.of(kind, values if isinstance(values, bytes) else list(values))
    return found
