"""The images that the benchmarks use."""

import subprocess
import tempfile
from collections.abc import Sequence
from functools import cache
from itertools import cycle
from pathlib import Path

import numpy as np
from PIL import Image

import psyco_numba as psyco
from psyco_numba.evaluation import studio_luma

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"
OUT = ROOT / "bench" / "out"
PICTURES = ROOT / "docs" / "images"
T91 = SHARED / "datasets" / "train" / "T91"

_FOLDERS = {"Set5": "Set5", "Set14": "Set14", "Kodak": "Kodak", "Urban100": "Urban100-Y"}


def read(path: Path) -> np.ndarray:
    with Image.open(path) as image:
        return np.asarray(image)


def as_luma(image: np.ndarray) -> np.ndarray:
    """MATLAB's luma. A grey image is its own."""
    return studio_luma(image) if image.ndim == 3 else image


@cache
def test_set(name: str, every: int = 1) -> dict[str, np.ndarray]:
    """A test set's images by name, in RGB or grey as they are stored."""
    paths = sorted((SHARED / "datasets" / "test" / _FOLDERS[name]).glob("*.png"))
    if not paths:
        raise SystemExit(f"the benchmarks need the data sets in {SHARED}")
    return {f"{name}/{path.stem}": read(path) for path in paths[::every]}


@cache
def released_photo(scale: int) -> psyco.Model:
    """The `photo` of release 0.1, from the repository's history."""
    name = f"44dd465:psyco_numba/models/weights/photo_x{scale}.npz"
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "photo-0.1.npz")).write_bytes(
            subprocess.check_output(["git", "show", name], cwd=ROOT)
        )
        return psyco.load_model(path)


def mosaic(height: int, width: int, photos: Sequence[np.ndarray] = ()) -> np.ndarray:
    """RGB photographs side by side at their own resolution: by default, Kodak's four most detailed."""
    photos = photos or [test_set("Kodak")[f"Kodak/kodim{number:02}"] for number in (13, 8, 5, 1)]
    down, across = np.min([photo.shape[:2] for photo in photos], axis=0)
    result, supply = np.empty((height, width, 3), np.uint8), cycle(photos)
    for top in range(0, height, down):
        for left in range(0, width, across):
            cell = result[top : top + down, left : left + across]
            cell[:] = next(supply)[: cell.shape[0], : cell.shape[1]]
    return result


def frame(colour: bool = False, detailed: bool = False) -> np.ndarray:
    """The 960x540 uint8 frame on which we and the peers are timed: Kodak's first landscapes, halved.

    The `detailed` one is cut from its four most detailed, and has next to nothing to skip.
    """
    landscapes = [photo for photo in test_set("Kodak").values() if photo.shape[1] > photo.shape[0]]
    halved = [np.asarray(Image.fromarray(photo).resize((384, 256))) for photo in landscapes[:9]]
    rgb = mosaic(540, 960, () if detailed else halved)
    return rgb if colour else studio_luma(rgb)


def variant(rgb: np.ndarray, channels: str, dtype: str) -> np.ndarray:
    """A uint8 photograph as "grey", "rgb" or "rgba" (soft-edged shapes on a clear ground) in `dtype`."""
    image = rgb[..., 1] if channels == "grey" else rgb
    if channels == "rgba":
        down, across = (np.sin(np.arange(side, dtype=np.float32) / 40) for side in rgb.shape[:2])
        image = np.dstack([rgb, (np.outer(down, across) * 3000 + 600).clip(0, 255).astype(np.uint8)])
    gain = {"uint8": 1, "uint16": 257, "float32": 1 / 255}[dtype]
    return np.multiply(image, np.dtype(dtype).type(gain), order="C")
