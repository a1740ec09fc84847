"""Sets of sharp images, given as folders, files or arrays, for training and evaluation."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from psyco_numba.errors import InputError
from psyco_numba.imaging.damage import Damage
from psyco_numba.io import find_images, read_image
from psyco_numba.pipeline.checks import check_image, resolve_channels
from psyco_numba.pipeline.holes import has_missing

Source = str | os.PathLike[str] | np.ndarray


class Sample(NamedTuple):
    """Complete `(H, W, C)` pixels without their alpha, whether they are RGB, and what their header says."""

    pixels: np.ndarray
    rgb: bool
    damage: Damage | None


def list_sources(images: Source | Iterable[Source]) -> list[tuple[str, Path | np.ndarray]]:
    """Each file or array, with the name that messages give it. Raises `InputError` if there are none."""
    sources: list[Path | np.ndarray] = []
    single = isinstance(images, str | os.PathLike | np.ndarray) or not isinstance(images, Iterable)
    items: Any = [images] if single else images
    for item in items:
        sources += find_images([Path(item)]) if isinstance(item, str | os.PathLike) else [item]
    if not sources:
        raise InputError("there are no images there: give image files, folders that hold some, or arrays")
    return [
        (str(source) if isinstance(source, Path) else f"image {index + 1}", source)
        for index, source in enumerate(sources)
    ]


def read_source(name: str, source: Path | np.ndarray) -> tuple[np.ndarray, bool]:
    """Complete `(H, W, C)` pixels without their alpha, and whether they are RGB."""
    return read_sample(name, source)[:2]


def read_sample(name: str, source: Path | np.ndarray) -> Sample:
    """Read one of `list_sources`. Raises `InputError` if any of its pixels are missing."""
    if isinstance(source, Path):
        picture = read_image(source)
        pixels, channels, nodata, damage = picture.pixels, picture.channels, picture.nodata, picture.damage
    else:
        pixels, channels, nodata, damage = source, "auto", None, None
    pixels = np.atleast_3d(check_image(pixels))
    layout = resolve_channels(channels, pixels)
    colours = pixels[..., : pixels.shape[2] - layout.alpha]
    if has_missing(colours) or (nodata is not None and (colours == nodata).any()):
        raise InputError(f"{name} holds NaN, infinity or no-data: crop it to its valid part")
    return Sample(colours, layout.rgb, damage)
