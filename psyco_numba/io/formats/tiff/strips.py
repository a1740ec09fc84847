"""Decoding a TIFF page from the top down, a strip or a row of tiles at a time."""

import math
from collections.abc import Iterator

import imagecodecs
import numpy as np
from tifffile import COMPRESSION, PHOTOMETRIC, TiffPage

from psyco_numba.io.formats.tiff import ycbcr
from psyco_numba.io.limits import check_pixels
from psyco_numba.runtime.integers import ceil_div

_STRIP_BYTES = 8 * 2**20


def check_segments(page: TiffPage, max_pixels: int) -> None:
    """Refuse a page whose strips or tiles are not all there, before any is decoded."""
    check_pixels(page.imagelength, page.imagewidth, max_pixels)
    if page.is_tiled:
        check_pixels(page.tilelength, page.tilewidth, max_pixels)
    if min(len(page.dataoffsets), len(page.databytecounts)) < math.prod(page.chunked):
        raise ValueError("it lists too few strips or tiles for its size")
    size = page.parent.filehandle.size
    if any(
        offset + count > size for offset, count in zip(page.dataoffsets, page.databytecounts, strict=False)
    ):
        raise EOFError
    if page.is_contiguous and not ycbcr.is_subsampled(page) and page.dataoffsets[0] + page.nbytes > size:
        raise EOFError


def strip_bytes(page: TiffPage) -> int:
    """The size of what `decode_strips` makes at a time, counting a tile that overhangs the page."""
    return (
        _strip_rows(page)
        * max(page.imagewidth, page.tilewidth)
        * page.nbytes
        // (page.imagelength * page.imagewidth)
    )


def _strip_rows(page: TiffPage) -> int:
    if page.is_tiled:
        return page.tilelength
    rows = _STRIP_BYTES * page.imagelength // page.nbytes if page.is_final else page.rowsperstrip
    return min(max(rows, 1), page.imagelength)


def decode_strips(page: TiffPage, fill: float, shift: int = 0) -> Iterator[np.ndarray]:
    """`(rows, W, C)` arrays of the stored values, with `fill` where a sparse file stores none.

    `shift` moves an uncompressed page along the file, for stacks that describe only their first page.
    """
    (planes, _, height, width, samples), step = page.shaped, _strip_rows(page)
    for top in range(0, height, step):
        strip = np.empty((min(step, height - top), width, planes, samples), page.dtype)
        for plane in range(planes):
            if page.is_final and not page.is_tiled:
                _read_rows(page, shift, plane * height + top, strip[:, :, plane])
            else:
                _decode_row(page, plane * ceil_div(height, step) + top // step, fill, strip[:, :, plane])
        yield strip.reshape(len(strip), width, planes * samples)


def _read_rows(page: TiffPage, shift: int, row: int, target: np.ndarray) -> None:
    """Uncompressed pages are often one strip, however large."""
    file = page.parent.filehandle
    file.seek(page.dataoffsets[0] + shift + row * target[0].nbytes)
    stored = target.dtype.newbyteorder(page.parent.byteorder)
    target[:] = np.frombuffer(file.read(target.nbytes), stored).reshape(target.shape)


def _decode_row(page: TiffPage, row: int, fill: float, target: np.ndarray) -> None:
    file, width = page.parent.filehandle, page.tilewidth or page.imagewidth
    lefts = range(0, page.imagewidth, width)
    for index, left in enumerate(lefts, row * len(lefts)):
        part = target[:, left : left + width]
        if page.dataoffsets[index] and page.databytecounts[index]:
            file.seek(page.dataoffsets[index])
            data = file.read(page.databytecounts[index])
            part[:] = _decode(page, data, index)[: part.shape[0], : part.shape[1]]
            if page.compression == COMPRESSION.LERC and part.dtype.kind == "f":
                # LERC stores NaN as a mask, which tifffile ignores.
                valid = imagecodecs.lerc_decode(data, masks=True)[1]
                if valid is not None:
                    part[~valid[: part.shape[0], : part.shape[1]]] = np.nan
        else:
            part[:] = fill


def _decode(page: TiffPage, data: bytes, index: int) -> np.ndarray:
    bands = page.photometric == PHOTOMETRIC.MINISBLACK or page.extrasamples or page.shaped[0] > 1
    if page.compression == COMPRESSION.JPEG and bands and page.photometric != PHOTOMETRIC.YCBCR:
        # Left to itself, libjpeg takes any three components for YCbCr.
        space = {1: "GRAYSCALE", 3: "RGB", 4: "CMYK"}.get(page.shaped[-1])
        return np.atleast_3d(
            imagecodecs.jpeg8_decode(data, tables=page.jpegtables, colorspace=space, outcolorspace=space)
        )
    return page.decode(data, index, jpegtables=page.jpegtables, jpegheader=page.jpegheader)[0][0]  # type: ignore[index]
