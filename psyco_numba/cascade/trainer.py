"""The training loop: schedule, validation and checkpoints."""

import hashlib
import json
import time
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import scipy.linalg  # noqa: F401 - Numba's products use SciPy's BLAS, which must be loaded to be limited
from threadpoolctl import threadpool_limits

from psyco_numba.cascade import optimiser
from psyco_numba.cascade.design import Design
from psyco_numba.cascade.drawings import render_drawings
from psyco_numba.cascade.examples import Pair, Pool, make_pairs
from psyco_numba.cascade.gradient import TILE, Gradient
from psyco_numba.cascade.method import Cascade
from psyco_numba.cascade.weights import initial_weights, split
from psyco_numba.errors import InputError, PsycoError
from psyco_numba.imaging.enlarge import apply_method
from psyco_numba.imaging.learning import Run
from psyco_numba.runtime.files import atomic_path

_ROUND = 50  # steps drawn at once; the schedule and the progress bar move between rounds
_WARM_UP = 200
_SECONDS_BETWEEN_CHECKS = 30
_HELD_OUT, _HELD_OUT_SIDE = 32, 512


def hold_out(images: Sequence[np.ndarray]) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Training and validation images. The split has no seed, so a model and its fine-tunings share it."""
    if len(images) == 1:
        cut = len(images[0]) * 4 // 5
        training, held = [images[0][:cut]], [images[0][cut:]]
    else:
        every = max(min(len(images), 8), len(images) // _HELD_OUT)
        training = [image for index, image in enumerate(images) if index % every != every // 2]
        held = list(images[every // 2 :: every])
    corners = [np.maximum(np.array(image.shape) - _HELD_OUT_SIDE, 0) // 2 for image in held]
    return training, [
        image[y:, x:][:_HELD_OUT_SIDE, :_HELD_OUT_SIDE] for image, (y, x) in zip(held, corners, strict=True)
    ]


def _validate(
    arrays: Mapping[str, np.ndarray], scale: int, pairs: Sequence[Pair], threads: int | None
) -> float:
    """Mean PSNR, with the error of rounding to 8 bits added so that a blank piece cannot dominate."""
    method = Cascade(arrays, scale)
    estimates = (
        apply_method(method, scale, low[..., None], False, False, threads)[..., 0] for low, _ in pairs
    )
    errors = [
        np.mean((estimate - high) ** 2) + 1 / 12 for estimate, (_, high) in zip(estimates, pairs, strict=True)
    ]
    return float(np.mean(10 * np.log10(255**2 / np.array(errors))))


def _resume(path: Path | None, state: Mapping[str, np.ndarray]) -> None:
    if path is None or not path.exists():
        return
    try:
        with np.load(path) as saved:
            same = np.array_equal(saved["job"], state["job"])
            for name, array in state.items() if same else ():
                array[...] = saved[name]
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"checkpoint {path} is damaged: delete it to start again") from error
    if not same:
        raise InputError(f"checkpoint {path} is from other images or settings: delete it to start again")


def fit(
    images: Sequence[np.ndarray], scale: int, settings: Mapping[str, Any], run: Run
) -> dict[str, np.ndarray]:
    """Train until the recipe's steps or the run's minutes are spent, whichever is first."""
    design, rng = Design.of(settings, scale), np.random.default_rng(run.seed)
    run.report(0, "preparing examples")
    training, held = hold_out(images)
    training += render_drawings(round(settings["drawings"] * len(training)), rng, run.threads)
    pool = Pool(list(make_pairs(training, scale, settings, rng, run)))
    checks = list(make_pairs(held, scale, {**settings, "sizes": [1]}, np.random.default_rng(0), run))
    if not checks:
        raise InputError("the images are too small to hold any out for validation")

    weights = initial_weights(design, run.start or {}, rng)
    matrices = split(design, weights)
    arrays = {"widths": np.array(design.widths), "sides": np.array(design.sides), **matrices}
    before = _validate(arrays, scale, checks, run.threads)
    gradient = Gradient(
        design, weights, pool.low, pool.high, settings["batch"], float(settings["power"]), run.threads
    )
    slopes = np.zeros_like(weights)
    moments = {name: optimiser.fresh_state(*shape) for name, shape in design.shapes.items()}
    layers = [(matrices[name], slope, moments[name]) for name, slope in split(design, slopes).items()]

    job = json.dumps([dict(settings), scale, run.seed], sort_keys=True).encode() + weights.tobytes()
    spent = np.zeros(2)  # steps and seconds
    state = {
        "job": np.array(hashlib.sha256(job + pool.low[::97].tobytes()).hexdigest()),
        "spent": spent,
        "weights": weights,
    }
    state |= {
        f"{name}_{part}": array
        for name in moments
        for part, array in zip(optimiser.STATE, moments[name], strict=True)
    }
    _resume(run.checkpoint, state)

    steps, budget = settings["steps"], 60 * (run.minutes or np.inf)
    score, checked = _validate(arrays, scale, checks, run.threads) if spent[0] else before, spent[1]
    with threadpool_limits(1, "blas"):
        while (done := max(spent[0] / steps, spent[1] / budget)) < 1:
            run.report(done, f"validation {score:.2f} dB")
            began, step = time.perf_counter(), int(spent[0])
            shape = min(_ROUND, steps - step), settings["batch"]
            for picks in pool.draw(shape, np.random.default_rng([run.seed, step])):
                step += 1
                slopes[:] = gradient(picks)
                rate = settings["rate"] * min(step / _WARM_UP, 1) * (1 - done)
                for matrix, slope, moment in layers:
                    optimiser.update(matrix, slope, moment, step, rate, float(settings["decay"]))
            spent += shape[0], time.perf_counter() - began
            if not np.isfinite(weights).all():
                raise PsycoError("training diverged: lower the recipe's rate")
            if spent[1] - checked > _SECONDS_BETWEEN_CHECKS:
                score, checked = _validate(arrays, scale, checks, run.threads), spent[1]
                if run.checkpoint:
                    with atomic_path(run.checkpoint, overwrite=True) as partial, partial.open("wb") as file:
                        np.savez(file, allow_pickle=False, **state)

    run.findings.update(
        steps_taken=int(spent[0]),
        pixels_seen=int(spent[0]) * settings["batch"] * TILE**2,
        held_out=len(held),
        psnr_before=round(before, 3),
        psnr_after=round(_validate(arrays, scale, checks, run.threads), 3),
    )
    return arrays
