"""PSyCo models with other settings than the shipped ones, and their score on Set14 at x2."""

import hashlib
import json
from statistics import fmean
from typing import Any

import psyco_numba as psyco
from bench.images import OUT, T91, as_luma, test_set
from bench.quality import luma_psnr
from psyco_numba.evaluation import reduced
from psyco_numba.fold.symmetry import AXES
from psyco_numba.imaging.resample import crop_to_multiple
from psyco_numba.models.catalogue import read_recipe

FULL_POOL = read_recipe("psyco-32", 2)["pool"]
POOL = 1_000_000
NOTE = (
    f"Models learn from a pool of {POOL:,} patches of T91, not the shipped recipes' {FULL_POOL:,}, "
    "with neighbourhoods reduced to match, so they score a little lower."
)

_SMALLEST_NEIGHBOURHOOD = 1500


def trained(atoms: int, pool: int = POOL, **settings: Any) -> psyco.Model:
    """A model at x2. It is kept in bench/out/models: delete that to train again.

    The neighbourhood follows the power law through the paper's two: 42,000 at 32 atoms and 2,750 at 1024.
    """
    neighbourhood = max(round(42_000 * (32 / atoms) ** 0.7866 * pool / FULL_POOL), _SMALLEST_NEIGHBOURHOOD)
    defaults = {"neighbourhood": neighbourhood, "regularisation": 0.2, "symmetries": AXES}
    settings = {"atoms": atoms, "pool": pool} | defaults | settings
    path = OUT / "models" / f"{hashlib.sha256(json.dumps(settings).encode()).hexdigest()[:16]}.npz"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        psyco.train(T91, 2, recipe="psyco-32", **settings).save(path)
    return psyco.load_model(path)


def set14_psnr(model: psyco.Model) -> float:
    """By the paper's protocol. `evaluate` gives the same, but spends most of its time on SSIM and IFC."""
    truths = [crop_to_multiple(as_luma(image), model.scale) for image in test_set("Set14").values()]
    return fmean(
        luma_psnr(truth, psyco.upscale(reduced(truth, model.scale, rounded=False), model=model), model.scale)
        for truth in truths
    )
