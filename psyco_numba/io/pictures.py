"""One image as a plain array, for those who need no metadata."""

import os
from collections.abc import Collection
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

import numpy as np

from psyco_numba.errors import InputError
from psyco_numba.imaging.damage import Damage
from psyco_numba.io import colours
from psyco_numba.io.document import Colour, Document, Encoding, Page
from psyco_numba.io.fitting import fit_input, fit_result
from psyco_numba.io.formats.codecs import read_document, write_document
from psyco_numba.io.formats.table import by_suffix
from psyco_numba.io.limits import MAX_PIXELS
from psyco_numba.io.samples import rescaled, working_dtype
from psyco_numba.runtime.atomic import atomic_path

_CHANNELS = {(Colour.GREY, 2, 1): "grey-alpha", (Colour.RGB, 3, None): "rgb", (Colour.RGB, 4, 3): "rgba"}


@dataclass(frozen=True)
class Picture:
    """Upright pixels, `(H, W)` or `(H, W, C)`, and what their channels mean."""

    pixels: np.ndarray
    channels: str
    nodata: float | None = None
    damage: Damage | None = None
    """What the header says, in the units of `pixels`."""


def read_image(source: str | os.PathLike[str] | bytes, *, max_pixels: int = MAX_PIXELS) -> Picture:
    """Decode the first page of a file, in a dtype that `upscale` takes.

    10 and 12 bits are spread over 16, Lab becomes sRGB, and CMYK becomes RGB without regard to its profile.
    """
    name = "the image" if isinstance(source, bytes) else os.fspath(source)
    try:
        with BytesIO(source) if isinstance(source, bytes) else Path(source).open("rb") as file:
            page = read_document(file, max_pixels).pages[0]
            page = colours.full_range(page.through_palette())
            page = colours.as_srgb(page) if page.colour is Colour.LAB else page
            pixels = page.pixels()
    except (InputError, OSError) as error:
        kind = type(error) if isinstance(error, InputError) else InputError
        raise kind(f"cannot read {name}: {getattr(error, 'strerror', None) or error}") from error
    colour, alpha, damage = page.colour, page.alpha, page.damage
    pixels = np.require(pixels, working_dtype(page.dtype), "W")
    if colour is Colour.INVERTED and page.nodata is None:
        pixels[..., 0] = page.white - pixels[..., 0]
    elif colour is Colour.CMYK:
        light = page.white - pixels[..., :4].astype(np.float32)
        rgb = light[..., :3] * light[..., 3:] / page.white + (0.5 if page.dtype.kind != "f" else 0)
        pixels = np.dstack([rgb.astype(pixels.dtype), pixels[..., 4:]])
        alpha = alpha and alpha - 1
    if page.packed_bits and page.bits < 16 and page.nodata is None:
        pixels, damage = rescaled(pixels, page.white, 16), damage and damage.scaled(65535 / page.white)
    colour = Colour.RGB if colour.samples > 1 else Colour.GREY
    channels = _CHANNELS.get((colour, pixels.shape[2], alpha), "bands")
    return Picture(pixels[..., 0] if pixels.shape[2] == 1 else pixels, channels, page.nodata, damage)


def write_image(
    path: str | os.PathLike[str],
    pixels: np.ndarray,
    *,
    overwrite: bool = False,
    originals: Collection[Path] = (),
) -> None:
    """Encode grey or RGB `pixels`, with or without alpha, in the format that the suffix of `path` names.

    The file is no more open than the `originals` that it shows.
    """
    path, pixels = Path(path), np.atleast_3d(pixels)
    format = by_suffix(path.suffix)
    if format is None or format.video or format.written_as:
        raise InputError(
            f"cannot write {path}: end its name with an image format's suffix, such as .png, .jpg or .tif"
        )
    height, width, samples = pixels.shape
    document = Document("array", [Page.plain((height, width, samples), pixels.dtype, lambda: pixels)])
    document = fit_result(fit_input(document, format), format)
    with atomic_path(path, overwrite=overwrite, originals=originals) as partial, partial.open("w+b") as file:
        write_document(document, format, file, Encoding())
