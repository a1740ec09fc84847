"""The close-ups in the README: sample images reduced, enlarged again, and set beside the original."""

import numpy as np
from PIL import Image

import psyco_numba as psyco
from bench.images import PICTURES, ROOT, read
from bench.report import heading
from psyco_numba.comparison import contact_sheet
from psyco_numba.evaluation import reduced
from psyco_numba.imaging.resample import crop_to_multiple

SCALE, HEIGHT, WIDTH = 3, 96, 128
PLACES = {"coffee.png": (225, 295), "camera.png": (135, 235)}  # the top and left of each close-up


def main() -> None:
    heading("Close-ups", f"Sample images reduced {SCALE} times by bicubic, and enlarged again.")
    panels = []
    for name, (top, left) in PLACES.items():
        truth = crop_to_multiple(read(ROOT / "data" / name), SCALE)
        low = reduced(truth, SCALE, rounded=True)
        lanczos = Image.fromarray(low).resize(truth.shape[1::-1], Image.Resampling.LANCZOS)
        results = {
            f"Lanczos x{SCALE}": np.asarray(lanczos),
            **{f"{model} x{SCALE}": psyco.upscale(low, SCALE, model=model) for model in ("photo", "best")},
            "original": truth,
        }
        panels += [
            (label, image[top : top + HEIGHT, left : left + WIDTH]) for label, image in results.items()
        ]
    Image.fromarray(contact_sheet(panels)).save(PICTURES / "close-ups.png", optimize=True)
    print("![close-ups](images/close-ups.png)\n")


if __name__ == "__main__":
    main()
