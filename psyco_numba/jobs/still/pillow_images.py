"""Upscaling a Pillow image, as its file would be."""

from contextlib import suppress
from dataclasses import replace
from io import BytesIO
from typing import Any

import numpy as np
from PIL import Image, ImageMode

from psyco_numba.errors import InputError
from psyco_numba.imaging.damage import Damage
from psyco_numba.io.document import Colour, Page, decoding
from psyco_numba.io.formats.codecs import read_document
from psyco_numba.io.formats.pillow import metadata_of
from psyco_numba.io.metadata import exif
from psyco_numba.io.metadata.record import INCH, Resolution
from psyco_numba.io.quantisers import pillow_damage
from psyco_numba.jobs.records import Progress
from psyco_numba.jobs.still.deciding import plan_page, resized_as_stored, with_nodata
from psyco_numba.jobs.still.pages import enlarge_region, found_damage
from psyco_numba.models.catalogue import NEAREST
from psyco_numba.pipeline.options import Options

_LOSSLESS = ("BMP", "GIF", "PNG", "PPM", "TGA")
_THROUGH = {"La": "LA", "RGBa": "RGBA", "RGBX": "RGB", "HSV": "RGB", "YCbCr": "RGB"}
"""Modes that are upscaled as another, and converted back."""
_TOLD_BY_FILE, _FILE_DAMAGE = ("WEBP", "AVIF", "JPEG2000"), "_psyco_damage"
_BANDS = ("CMYK", "LAB")
_OF_THE_FILE = ("mp", "mpoffset", "photoshop", "jfif", "jfif_version", "jfif_unit", "jfif_density")
"""Items of `info` that hold previews, or another copy of the resolution."""


def upscale_image(
    image: Image.Image, scale: float | None = None, *, progress: Progress | None = None, **options: Any
) -> Image.Image:
    """Enlarge a Pillow image, or its current frame.

    As with a file, the model is told how a lossy codec damaged it, and the noise of an 8-bit picture is
    measured. Pillow forgets the first when an image is converted, cropped or copied, and for all but JPEG
    when it is loaded, so pass it as it was opened.

    Parameters
    ----------
    image
        In any mode. It is not changed, and is not turned by its EXIF orientation, which the result keeps.
    scale, options
        As for `upscale_file`: size, fit, print_size, dpi, model, denoise, sharpen, channels, nodata, apr and
        threads.
    progress
        Called now and then with the share done. It may raise to stop the work.

    Returns
    -------
    A new image in the same mode, with a copy of `info` in which sizes and resolution are updated. The
    result has new shades, so unless the model is `nearest`, mode 1 becomes L, a palette becomes RGB, and a
    transparent colour becomes alpha.

    Raises
    ------
    InputError
        If the image or an option is not usable.
    """
    settings = Options(scale=scale, **options)
    if not isinstance(image, Image.Image):
        raise InputError(
            f"expected a Pillow image, got {type(image).__name__}; "
            "arrays go to upscale, and files to upscale_file"
        )
    if settings.channels not in ("auto", "bands"):
        raise InputError(
            f"channels is {settings.channels!r}: expected auto or bands, since the mode says the rest"
        )
    with decoding(image.format or "image"):
        damage = _damage_of(image)
        image.load()
    working = image if settings.model == NEAREST else _with_shades(image)
    with decoding("metadata"):
        metadata = metadata_of(working)
    page = with_nodata(
        replace(_page_of(working), damage=damage, metadata=metadata).with_iso(), settings.nodata
    )
    plan, refusal = plan_page(page.shape, False, 1, settings)
    if refusal:
        raise refusal
    pixels = page.pixels()
    pixels = enlarge_region(
        page, plan, pixels, found_damage(page, plan, [pixels]), settings.threads, progress
    )
    result = _image_like(working, pixels)
    if result.mode != image.mode and image.mode in _THROUGH:
        result = result.convert(image.mode)
    result.info = _resized_info(working, page, plan.size, settings)
    return result


def _damage_of(image: Image.Image) -> Damage | None:
    if image.format not in _TOLD_BY_FILE:
        return Damage() if image.format in _LOSSLESS else pillow_damage(image)
    # Pillow drops the file once it has the pixels, so the image keeps the answer for a second call.
    if (file := getattr(image, "fp", None)) and not file.closed:
        file.seek(0)
        with suppress(InputError):  # Pillow may read what we refuse
            vars(image)[_FILE_DAMAGE] = read_document(BytesIO(file.read())).pages[0].damage
    return getattr(image, _FILE_DAMAGE, None)


def _with_shades(image: Image.Image) -> Image.Image:
    """The image in a mode whose values can be blended."""
    mode = _THROUGH.get(image.mode, image.mode)
    if image.mode in ("1", "L", "P", "PA", "RGB"):
        mode = ("L" if image.mode in ("1", "L") else "RGB") + ("A" if image.has_transparency_data else "")
    return image if mode == image.mode else image.convert(mode)


def _page_of(image: Image.Image) -> Page:
    # NumPy would be given the a and b of LAB as signed bytes, which wrap round at grey.
    pixels = np.dstack([np.asarray(part) for part in (image.split() if image.mode == "LAB" else [image])])
    pixels = pixels.astype(pixels.dtype.newbyteorder("="), copy=False)
    page = Page.plain(pixels.shape, pixels.dtype, lambda: pixels)
    return replace(page, colour=Colour.GREY, alpha=None) if image.mode in _BANDS else page


def _image_like(image: Image.Image, pixels: np.ndarray) -> Image.Image:
    """`pixels`, which `_page_of` would give, in the mode of `image` and with its palette."""
    if image.mode == "LAB":
        return Image.merge("LAB", [Image.fromarray(pixels[..., band]) for band in range(3)])
    if image.mode == "1":
        return Image.fromarray(pixels[..., 0])
    stored = np.ascontiguousarray(pixels, ImageMode.getmode(image.mode).typestr)
    result = Image.frombytes(image.mode, pixels.shape[1::-1], stored.data)  # type: ignore[arg-type]
    if image.mode in ("P", "PA") and image.palette:
        result.putpalette(image.getpalette(None) or [], image.palette.mode)
    return result


def _resized_info(image: Image.Image, page: Page, size: tuple[int, int], options: Options) -> dict[Any, Any]:
    info = {key: value for key, value in image.info.items() if key not in _OF_THE_FILE}
    with decoding("metadata"):
        before = page.metadata
        if "dpi" in info:
            before = replace(before, resolution=Resolution.of(*map(float, info["dpi"]), INCH))  # type: ignore[call-arg]
        after = resized_as_stored(replace(page, metadata=before), size, options)
    if after.resolution and (options.print_size or "dpi" in info):
        info["dpi"] = after.resolution[:2]
    if before.exif:
        info["exif"] = exif.PREFIX + after.exif.record()
    if before.xmp:
        info["xmp"] = after.xmp
    return info
