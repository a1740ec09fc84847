"""Each shipped model's PSNR on the samples in data/, so that a broken kernel or a swapped file is seen.

After training a model, `python -m tests.models.test_scores NAME...` measures its rows of scores.toml again.
"""

import sys
import tomllib
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import psyco_numba as psyco
from psyco_numba.io import read_image
from psyco_numba.models.catalogue import NAMES, scales_of

TABLE = Path(__file__).with_name("scores.toml")
SHIPPED = [(name, scale) for name in NAMES for scale in scales_of(name) if (name, scale) != ("nearest", 1)]
CORNERS = {
    "astronaut.png": (48, 72),
    "camera.png": (108, 216),
    "coffee.png": (192, 288),
    "text.png": (24, 144),
}
SIDE = 96
TOLERANCE = 0.02  # dB; other CPUs round otherwise, which changes a few choices of fold or patch


def measure(name, scale):
    """The mean PSNR from bicubic reductions, and for a model that restores, from those saved as JPEG 50."""
    restores = name != "nearest" and psyco.load_model(name, scale).restores
    scores = {case: [] for case, applies in (("clean", scale > 1), ("jpeg", restores)) if applies}
    for file, (top, left) in CORNERS.items():
        with Image.open(TABLE.parents[2] / "data" / file) as image:
            sharp = image.crop((left, top, left + SIDE, top + SIDE))
        small = sharp.resize((SIDE // scale,) * 2, Image.BICUBIC)
        for case, psnrs in scores.items():
            pixels, damage = np.asarray(small), None
            if case == "jpeg":
                small.save(saved := BytesIO(), "JPEG", quality=50)
                picture = read_image(saved.getvalue())
                pixels, damage = picture.pixels, picture.damage
            error = psyco.upscale(pixels, scale, model=name, damage=damage) - np.asarray(sharp, float)
            psnrs.append(10 * np.log10(255**2 / np.mean(error**2)))
    return {case: float(np.mean(psnrs)) for case, psnrs in scores.items()}


def pinned():
    return tomllib.loads(TABLE.read_text(encoding="utf-8"))


@pytest.mark.parametrize(("name", "scale"), SHIPPED)
def test_a_shipped_model_scores_as_recorded(name, scale):
    assert measure(name, scale) == pytest.approx(pinned()[f"{name}_x{scale}"], abs=TOLERANCE)


def test_every_recorded_model_is_shipped():
    assert list(pinned()) == [f"{name}_x{scale}" for name, scale in SHIPPED]


if __name__ == "__main__":
    old, lines = pinned(), ["# Mean PSNR in dB. test_scores.py checks and writes it."]
    for name, scale in SHIPPED:
        key = f"{name}_x{scale}"
        row = measure(name, scale) if name in sys.argv or key not in old else old[key]
        lines.append(f"{key} = {{ {', '.join(f'{case} = {psnr:.3f}' for case, psnr in row.items())} }}")
    TABLE.write_text("\n".join(lines) + "\n", encoding="utf-8")
