"""Decoding and encoding images and video, with their metadata."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from psyco_numba.io.folders import find_images

if TYPE_CHECKING:
    from psyco_numba.io.pictures import Picture, read_image, write_image

__all__ = ["Picture", "find_images", "read_image", "write_image"]


def __getattr__(name: str) -> Any:
    # Lazy, so that the command's help can name formats and limits without waiting for NumPy.
    if name in __all__:
        return getattr(import_module("psyco_numba.io.pictures"), name)
    raise AttributeError(name)
