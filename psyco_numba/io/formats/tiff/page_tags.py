"""The metadata of a TIFF page."""

import re
from typing import BinaryIO, cast

import numpy as np
import tifffile

from psyco_numba.io.metadata import exif, geo, microscopy, photoshop, tags
from psyco_numba.io.metadata.exif import DESCRIPTION, Exif
from psyco_numba.io.metadata.microscopy import COLOUR_MAP
from psyco_numba.io.metadata.record import CENTIMETRE, INKS_AND_POSITION, Metadata, Resolution, TiffStorage
from psyco_numba.io.metadata.tags import Dialect, Tag

ICC, XMP, IPTC = 34675, 700, 33723
_SOFTWARE, _PHOTOSHOP, _LAYERS, _NDPI_TAGS = 305, 34377, 37724, range(65420, 65500)
_WANTED = exif.FIRST_DIRECTORY | geo.TAGS | INKS_AND_POSITION | {ICC, XMP, IPTC, _PHOTOSHOP}
_NAMED_ELSEWHERE = {_LAYERS, 50838, microscopy.IMAGEJ_DATA, *_NDPI_TAGS}
_IMAGEJ_KEPT = ("Info", "Labels", "Ranges", "LUTs", "Properties")
_COMPRESSIONS = {1: None, 6: "jpeg", 7: "jpeg"}


def is_slide(tiff: tifffile.TiffFile) -> bool:
    """Whether the pages after the first are a scanner's pyramid, label and overview, not marked as such."""
    return bool(tiff.is_svs or tiff.is_ndpi)


def dialect_of(tiff: tifffile.TiffFile) -> Dialect:
    return Dialect(tiff.byteorder, tiff.is_bigtiff)


def read_metadata(page: tifffile.TiffPage) -> Metadata:
    tiff = page.parent
    directories, left_out = _directories(page)
    first = directories[None]
    icc, xmp, iptc, resources = (first.pop(code, None) for code in (ICC, XMP, IPTC, _PHOTOSHOP))
    left_out += photoshop.left_out(photoshop.resources(resources.data if resources else b""))
    own = {code: first.pop(code) for code in (geo.TAGS | INKS_AND_POSITION) & first.keys()}
    if not geo.is_sound(own):
        own = {code: tag for code, tag in own.items() if code not in geo.PLACING}
        left_out += ("unreadable georeferencing",)
    description = microscopy.description_in(first)
    prose, structured = _descriptions(page, first.pop(DESCRIPTION, None))
    first |= prose
    if microscopy.is_sound(structured):
        own |= structured
    else:
        left_out += ("unreadable description",)
    if microscopy.is_imagej(microscopy.description_in(own)):
        own |= microscopy.imagej_tags(tiff.imagej_metadata or {}, _IMAGEJ_KEPT)
    if shows_measurements(page):
        own[COLOUR_MAP] = Tag.of(tags.SHORT, np.asarray(page.colormap))
    record = Exif(directories, tiff.byteorder, left_out).without_maker_note()
    resolution = Resolution.in_exif(record)
    if is_slide(tiff):  # readers would look for the vendor's layout
        record = record.without(DESCRIPTION, _SOFTWARE)
        if found := re.search(rb"\|MPP = (\d*\.?\d*[1-9]\d*)", description):
            resolution = Resolution(1e4 / float(found[1]), 1e4 / float(found[1]), CENTIMETRE)
    metadata = Metadata(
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
    return metadata.oriented(1) if geo.PLACING & own.keys() else metadata  # map programs ignore it


def _directories(page: tifffile.TiffPage) -> tuple[tags.Directories, tuple[str, ...]]:
    """The tags that are kept, and names for the others."""
    tiff = page.parent
    if tiff.tiff.is_ndpi:  # the high halves of its offsets follow the directory, where only tifffile looks
        first = Resolution(*page.resolution, int(page.resolutionunit)).as_tags()
        return {None: first | ({ICC: Tag.of(tags.BYTE, page.iccprofile)} if page.iccprofile else {})}, ()
    file, dialect = cast(BinaryIO, tiff.filehandle), dialect_of(tiff)
    listed = {code for code, _, count, _ in tags.entries(file, page.offset, dialect) if count}
    directories = tags.read_directories(file, page.offset, dialect, _WANTED)
    broken = tags.named(listed & _WANTED - directories[None].keys(), storage=False)
    return directories, (
        *tags.named(listed - _WANTED - _NAMED_ELSEWHERE),
        *(f"unreadable {name}" for name in broken),
    )


def _descriptions(page: tifffile.TiffPage, first: Tag | None) -> tuple[tags.Directory, tags.Directory]:
    """A person's description and a program's, where the page has them. tifffile writes a tag for each."""
    later = [
        tag.value.encode() for tag in (page.tags.getall(DESCRIPTION) or [])[1:] if isinstance(tag.value, str)
    ]
    texts = [first.text, *later] if first else []
    tests = microscopy.is_ome, microscopy.is_imagej, microscopy.is_shaped
    structured = [text for test in tests for text in texts if test(text)]
    others = [text for text in texts if text and [text] != structured[:1]]
    prose = b"\n".join(filter(None, map(microscopy.without_shape, others)))
    return (
        {DESCRIPTION: Tag.of(tags.ASCII, prose)} if prose else {},
        {DESCRIPTION: Tag.of(tags.ASCII, structured[0])} if structured else {},
    )


def shows_measurements(page: tifffile.TiffPage) -> bool:
    """Whether it has a colour map that only displays its values, as a microscope's does."""
    return page.colormap is not None and bool(page.parent.is_imagej or page.parent.is_ome)


def has_smooth_colours(page: tifffile.TiffPage) -> bool:
    """Whether values that are near each other look alike, so that one between them means something."""
    colours = np.asarray(page.colormap, float)
    return page.photometric != tifffile.PHOTOMETRIC.PALETTE or bool(
        np.abs(np.diff(colours)).mean() <= colours.max() / 50
    )


def left_out_of(tiff: tifffile.TiffFile) -> list[str]:
    """What the file holds that its pages leave out."""
    first, names = tiff.pages.first, []
    drawn = {"ROI", "Overlays"} & (tiff.imagej_metadata or {}).keys()
    if drawn or microscopy.has_regions(first.description.encode()):
        names.append("regions of interest and overlays")
    if _LAYERS in first.tags:
        names.append("Photoshop layers")
    if vendors := first.flags & {"lsm", "fei", "sem", "stk", "fluoview", "sis", "tvips", "svs", "ndpi"}:
        names.append(f"the instrument's own {min(vendors).upper()} metadata")
    return names
