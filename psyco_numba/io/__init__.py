"""Decoding and encoding image files."""

from collections.abc import Iterable
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from psyco_numba.errors import InputError
from psyco_numba.runtime.files import atomic_path

SUFFIXES = {".png", ".jpg", ".jpeg", ".tif", ".tiff", ".webp", ".avif", ".gif", ".bmp"}


@dataclass(frozen=True)
class Picture:
    """Upright pixels, `(H, W)` or `(H, W, C)`, and what their channels mean."""

    pixels: np.ndarray
    channels: str


def read_image(source: str | Path | bytes) -> Picture:
    """Decode the first frame of a file."""
    try:
        with Image.open(BytesIO(source) if isinstance(source, bytes) else source) as opened:
            image = ImageOps.exif_transpose(opened)
    except OSError as error:
        raise InputError(f"cannot read the image: {error}") from error
    if image.mode not in ("L", "LA", "I;16", "F", "RGB", "RGBA"):
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    return Picture(
        np.array(image), {"RGB": "rgb", "RGBA": "rgba", "LA": "grey-alpha"}.get(image.mode, "bands")
    )


def write_image(path: str | Path, pixels: np.ndarray, *, overwrite: bool = False) -> None:
    """Encode `pixels` in the format that the suffix of `path` names."""
    with atomic_path(Path(path), overwrite=overwrite) as partial:
        Image.fromarray(pixels).save(partial, Image.registered_extensions()[Path(path).suffix.lower()])


def find_images(folders: Iterable[str | Path]) -> list[Path]:
    """List the images in and under `folders`; a file stands for itself."""
    found: list[Path] = []
    for folder in map(Path, folders):
        if not folder.exists():
            raise InputError(f"{folder} does not exist")
        found += (
            [folder]
            if folder.is_file()
            else sorted(p for p in folder.rglob("*") if p.suffix.lower() in SUFFIXES)
        )
    return found
