"""A page of any depth and colour, as a picture that a browser can show."""

from dataclasses import replace
from io import BytesIO
from typing import NamedTuple

import numpy as np
from PIL import Image

from psyco_numba.io import colours
from psyco_numba.io.document import Colour, Document, Encoding, Page
from psyco_numba.io.formats.codecs import write_document
from psyco_numba.io.formats.table import FORMATS
from psyco_numba.io.metadata.record import Metadata

_BAND_PIXELS = 2**20


class Levels(NamedTuple):
    """The values shown as black and as white, as shares of a page's own white."""

    low: float = 0
    high: float = 1

    @classmethod
    def of(cls, page: Page) -> Levels:
        """The whole range for a picture. Measurements that use little of it, or exceed it, are stretched."""
        coloured = page.palette is not None or page.light or page.colour in (Colour.LAB, Colour.CMYK)
        if coloured or (page.bits <= 8 and not page.labels):
            return cls()
        step = max(max(page.shape[:2]) // 512, 1)
        sample = page.pixels()[::step, ::step, : page.colour.samples]
        sample = sample[~_missing(sample, page)].astype(np.float64)
        low, high = np.percentile(sample, [0.1, 99.9]) / page.white if sample.size else (0, 1)
        return cls() if low == high or (low > -0.1 and 0.25 <= high < 1.1) else cls(float(low), float(high))


def _missing(samples: np.ndarray, page: Page) -> np.ndarray:
    return ~np.isfinite(samples) | (samples == page.nodata if page.nodata is not None else False)


def _bytes(samples: np.ndarray, white: int, levels: Levels, gamma: float = 1) -> np.ndarray:
    if samples.dtype == np.uint8 and white == 255 and levels == Levels():
        return samples
    with np.errstate(all="ignore"):
        shares = (samples / white - levels.low) / (levels.high - levels.low)
    return np.rint(255 * np.nan_to_num(shares).clip(0, 1) ** (1 / gamma)).astype(np.uint8)


def _image(pixels: np.ndarray, page: Page, levels: Levels) -> Image.Image:
    """Grey or RGB, with alpha where the page has that or may lack samples. Of bands, the first."""
    samples, size = pixels[..., : page.colour.samples], (pixels.shape[1], pixels.shape[0])
    shown = _bytes(samples, page.white, levels, 2.2 if page.light else 1)
    shown = np.ascontiguousarray(255 - shown if page.colour is Colour.INVERTED else shown)
    image = Image.frombytes({1: "L", 3: "RGB", 4: "CMYK"}[page.colour.samples], size, shown.data)
    if page.colour is Colour.CMYK:  # it has no usable profile
        image = image.convert("RGB")
    if page.alpha is not None or page.nodata is not None or page.dtype.kind == "f":
        alpha = np.uint8(255) if page.alpha is None else _bytes(pixels[..., page.alpha], page.white, Levels())
        image.putalpha(Image.fromarray(alpha * ~_missing(samples, page).any(axis=2)))
    return image


def encoded(
    page: Page, levels: Levels, shrink: int, format: str = "png", quality: int | None = None
) -> bytes:
    """The page in 8 bits, `shrink` times smaller, with no metadata but that of its colour."""
    pixels, rows = page.pixels(), shrink * max(_BAND_PIXELS // page.shape[1] // shrink, 1)
    page = replace(page, strips=lambda: np.split(pixels, range(rows, len(pixels), rows)))
    page = colours.full_range(page.through_palette())
    if page.colour in (Colour.LAB, Colour.CMYK):
        page = colours.as_srgb(page, page.metadata.icc)
    bands = [np.asarray(_image(band, page, levels).reduce(shrink)) for band in page.strips()]
    small = np.atleast_3d(np.concatenate(bands))
    own = Metadata() if page.colour is Colour.CMYK or page.light else page.metadata
    colour = Metadata(icc=own.icc, cicp=own.cicp, png_colour=own.png_colour)
    height, width, count = small.shape
    shown = replace(Page.plain((height, width, count), np.uint8, lambda: small), metadata=colour)
    write_document(Document("array", [shown]), FORMATS[format], file := BytesIO(), Encoding(quality))
    return file.getvalue()
