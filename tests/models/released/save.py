"""Wrote the files beside it, when run with version 0.1.0 (commit 44dd465) on x86-64.

Each model is a shipped one, cut down. `results.npz` holds the inputs and what each model made of them.
"""

from pathlib import Path

import numpy as np
from PIL import Image

import psyco_numba as psyco

HERE = Path(__file__).parent


def cut(name, scale, **parts):
    model = psyco.load_model(name, scale)
    arrays = {key: array[parts.get(key, ...)] for key, array in model.arrays.items()}
    return psyco.Model(name, model.family, scale, arrays, model.recipe)


models = [
    cut("bicubic", 4),
    cut("fast", 3),
    cut("psyco-32", 2, anchors=np.s_[:10], regressors=np.s_[:10]),
    cut("es", 3, tiles=np.s_[:1]),
    cut("sc", 3, atoms=np.s_[:, :32], details=np.s_[:, :32]),
    cut("nlm", 3),
]
colour = np.asarray(Image.open(HERE.parents[2] / "data/astronaut.png"))[90:114, 90:123]
inputs = {"colour": colour, "float": colour[:14, :17, 1] / np.float32(255)}
results = dict(inputs)
for model in models:
    model.save(HERE / f"{model.family}.npz", overwrite=True)
    results |= {f"{model.family} {kind}": psyco.upscale(image, model=model) for kind, image in inputs.items()}
np.savez_compressed(HERE / "results.npz", **results)
