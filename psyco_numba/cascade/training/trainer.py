"""The training loop: schedule, validation and checkpoints."""

import hashlib
import json
import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import scipy.linalg  # noqa: F401 - Numba's products use SciPy's BLAS, which must be loaded to be limited
from threadpoolctl import threadpool_limits

from psyco_numba.cascade.design import Design
from psyco_numba.cascade.method import Cascade
from psyco_numba.cascade.training import optimiser
from psyco_numba.cascade.training.checkpoint import restore_state, save_state
from psyco_numba.cascade.training.drawings import render_drawings
from psyco_numba.cascade.training.examples import Pair, Pool, make_pairs
from psyco_numba.cascade.training.gradient import Gradient
from psyco_numba.cascade.training.weights import initial_weights, split
from psyco_numba.engine.apply import apply_method
from psyco_numba.engine.learning import Run
from psyco_numba.errors import InputError, PsycoError
from psyco_numba.imaging.resample import KERNELS

_ROUND = 50  # steps drawn at once; the schedule and the progress bar move between rounds
_WARM_UP = 200
_CHECKS = 10  # validations in a run
_SECONDS_BETWEEN_SAVES = 30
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


def _examples(
    images: Sequence[np.ndarray], scale: int, settings: Mapping[str, Any], rng: np.random.Generator, run: Run
) -> tuple[Pool, list[Pair]]:
    """The pool to train on and the pairs to validate on."""
    run.report(0, "preparing examples")
    training, held = hold_out(images)
    training += render_drawings(round(settings["drawings"] * len(training)), rng, run.threads)
    pool = Pool(list(make_pairs(training, scale, settings, rng, run)))
    checks = list(make_pairs(held, scale, {**settings, "sizes": [1]}, np.random.default_rng(0), run))
    if not checks:
        raise InputError("the images are too small to hold any out for validation")
    run.findings["held_out"] = len(held)
    return pool, checks


def fit(
    images: Sequence[np.ndarray], scale: int, settings: Mapping[str, Any], run: Run
) -> dict[str, np.ndarray]:
    """Train until the steps or the minutes are spent, and return the weights that validated best.

    The starting weights take part in that choice, so fine-tuning never returns a worse model.
    """
    design, rng = Design.of(settings, scale), np.random.default_rng(run.seed)
    steps, batch, budget = settings["steps"], settings["batch"], 60 * (run.minutes or np.inf)
    if not (steps and batch and settings["kernels"]):
        raise InputError("training needs at least one step, one tile in a batch and one kernel")
    if unknown := set(settings["kernels"]) - set(KERNELS):
        raise InputError(f"there is no kernel {min(unknown)!r}: choose from {', '.join(KERNELS)}")
    pool, checks = _examples(images, scale, settings, rng, run)
    weights = initial_weights(design, run.start or {}, rng)
    slopes, best = np.zeros_like(weights), weights.copy()
    gradient = Gradient(design, weights, pool.low, pool.high, batch, float(settings["power"]), run.threads)
    moments = {name: optimiser.fresh_state(*shape) for name, shape in design.shapes.items()}
    layers = list(
        zip(split(design, weights).values(), split(design, slopes).values(), moments.values(), strict=True)
    )

    def arrays_of(vector: np.ndarray) -> dict[str, np.ndarray]:
        return {"widths": np.array(design.widths), "sides": np.array(design.sides), **split(design, vector)}

    before = _validate(arrays_of(weights), scale, checks, run.threads)
    spent, scores = np.zeros(2), np.full(2, before)  # steps and seconds; the latest PSNR and the best
    state = {"spent": spent, "scores": scores, "weights": weights, "best": best}
    for name, moment in moments.items():
        state |= {f"{name}_{part}": array for part, array in zip(optimiser.STATE, moment, strict=True)}
    request = json.dumps([dict(settings), scale, run.seed], sort_keys=True).encode()
    job = hashlib.sha256(request + weights.tobytes() + pool.low[::97].tobytes()).hexdigest()
    if run.checkpoint and run.checkpoint.exists():
        restore_state(run.checkpoint, job, state)

    saved = spent[1]
    with threadpool_limits(1, "blas"):
        while (done := max(spent / (steps, budget))) < 1:
            run.report(done, f"validation {scores[0]:.2f} dB")
            began, step = time.perf_counter(), int(spent[0])
            for picks in pool.draw(
                (min(_ROUND, steps - step), batch), np.random.default_rng([run.seed, step])
            ):
                step += 1
                slopes[:] = gradient(picks)
                if not np.isfinite(slopes).all():
                    raise PsycoError("training diverged: lower the rate")
                rate = settings["rate"] * min(step / _WARM_UP, 1) * (1 - done)
                for matrix, slope, moment in layers:
                    optimiser.update(matrix, slope, moment, step, rate, float(settings["decay"]))
            spent[:] = step, spent[1] + time.perf_counter() - began
            if int(max(spent / (steps, budget)) * _CHECKS) > int(done * _CHECKS):
                scores[0] = _validate(arrays_of(weights), scale, checks, run.threads)
                if scores[0] > scores[1]:
                    scores[1], best[:] = scores[0], weights
            if run.checkpoint and spent[1] - saved >= _SECONDS_BETWEEN_SAVES:
                save_state(run.checkpoint, job, state)
                saved = spent[1]

    run.findings.update(
        steps_taken=int(spent[0]), psnr_before=round(before, 3), psnr_after=round(scores[1], 3)
    )
    return arrays_of(best)
