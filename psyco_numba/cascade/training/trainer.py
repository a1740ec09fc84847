"""The training loop: schedule, validation and checkpoints. Luma trains first, then chroma."""

import hashlib
import json
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy.linalg  # noqa: F401 - Numba's products use SciPy's BLAS, which must be loaded to be limited
from threadpoolctl import threadpool_limits

from psyco_numba.cascade.design import Design, Shapes, shapes_of
from psyco_numba.cascade.training import optimiser
from psyco_numba.cascade.training.calibration import calibrate
from psyco_numba.cascade.training.checkpoint import restore_state, save_state
from psyco_numba.cascade.training.chroma_gradient import ChromaGradient
from psyco_numba.cascade.training.gradient import Gradient
from psyco_numba.cascade.training.material import Material
from psyco_numba.cascade.training.pool import Pool
from psyco_numba.cascade.training.tiles import Loss, TileGradient
from psyco_numba.cascade.training.weights import count_of, initial_weights, split
from psyco_numba.engine.learning import Run
from psyco_numba.errors import InputError, PsycoError
from psyco_numba.imaging.resample import KERNELS

_ROUND = 50  # steps; the schedule and the progress bar move between rounds
_WARM_UP = 200
_CHECKS = 10  # validations in each part
_SECONDS_BETWEEN_SAVES = 30
_CHROMA_SHARE = 0.15  # of a time budget, and of the progress bar


@dataclass
class _Part:
    """The matrices that train together, and how far they have got."""

    name: str
    shapes: Shapes
    weights: np.ndarray
    steps: int
    seconds: float
    progress: tuple[float, float]
    """The ends of its stretch of the progress bar."""
    steps_taken: np.ndarray = field(default_factory=lambda: np.zeros((), np.int64))
    seconds_taken: np.ndarray = field(default_factory=lambda: np.zeros(()))

    def __post_init__(self) -> None:
        self.moments = {name: optimiser.fresh_state(*shape) for name, shape in self.shapes.items()}

    @property
    def done(self) -> float:
        return (
            float(max(self.steps_taken / self.steps, self.seconds_taken / self.seconds)) if self.steps else 1
        )

    @property
    def state(self) -> dict[str, np.ndarray]:
        state = {f"{self.name}_steps": self.steps_taken, f"{self.name}_seconds": self.seconds_taken}
        for name, moment in self.moments.items():
            state |= {f"{name}_{kind}": array for kind, array in zip(optimiser.STATE, moment, strict=True)}
        return state


class _Trainer:
    def __init__(
        self, images: Sequence[np.ndarray], scale: int, settings: Mapping[str, Any], run: Run
    ) -> None:
        self.design, self.settings, self.run = Design.of(settings, scale), settings, run
        design, rng = self.design, np.random.default_rng(run.seed)
        run.report(0, "preparing examples")
        self.material = Material(images, design, settings, rng, run)
        self.weights = initial_weights(design, run.start or {}, rng)
        self.best, self.before = self.weights.copy(), self.material.score(self.arrays(self.weights))
        self.latest_score, self.best_score = np.array(self.before), np.array(self.before)

        luma, chroma = shapes_of(design.stages), shapes_of(design.coarse + design.fine)
        steps, seconds, count = settings["steps"], 60 * (run.minutes or np.inf), count_of(luma)
        chroma_steps = settings["chroma_steps"] if chroma and self.material.has_colour else 0
        if not (steps or chroma_steps or run.start):
            raise InputError("training needs at least one step")
        share = 1 - _CHROMA_SHARE * bool(chroma_steps) if steps else 0
        self.luma = _Part("luma", luma, self.weights[:count], steps, seconds * (share or 1), (0, share))
        self.chroma = _Part(
            "chroma", chroma, self.weights[count:], chroma_steps, seconds * (1 - share or 1), (share, 1)
        )

        self.state = {
            "weights": self.weights,
            "best": self.best,
            "latest_score": self.latest_score,
            "best_score": self.best_score,
        }
        self.state |= self.luma.state | self.chroma.state
        job = hashlib.sha256(
            json.dumps([dict(settings), scale, run.seed], sort_keys=True).encode() + self.weights.tobytes()
        )
        for image in (*images, *(pair.low for pair in run.pairs)):
            job.update(image[::7, ::13].tobytes())
        self.job = job.hexdigest()
        if run.checkpoint and run.checkpoint.exists():
            restore_state(run.checkpoint, self.job, self.state)

    def arrays(self, vector: np.ndarray) -> dict[str, np.ndarray]:
        shape = {
            key: np.array(value, float if key == "quiet" else np.int64)
            for key, value in self.design.settings.items()
        }
        return shape | split(self.design.shapes, vector)

    def fit(self) -> None:
        design, settings, threads = self.design, self.settings, self.run.threads
        loss = Loss(**{key: float(settings[key]) for key in Loss._fields if key in settings})
        if self.luma.done < 1:
            pool = self.material.luma_pool()
            skipping = self.run.eight_bit and design.quiet > 0
            gradient = Gradient(design, self.luma.weights, pool, settings["batch"], loss, threads, skipping)
            self._descend(self.luma, pool, gradient, settings["rate"])
            del pool, gradient
        if self.chroma.done < 1:
            self.luma.weights[:] = self.best[: len(self.luma.weights)]
            pool = self.material.chroma_pool(self.arrays(self.weights))
            colour = ChromaGradient(
                design, self.chroma.weights, pool, settings["chroma_batch"], loss, threads
            )
            self._descend(self.chroma, pool, colour, settings["chroma_rate"])

    def _descend(self, part: _Part, pool: Pool, gradient: TileGradient, rate: float) -> None:
        run, total, saved = self.run, np.zeros_like(part.weights), float(part.seconds_taken)
        matrices, gradients = split(part.shapes, part.weights), split(part.shapes, total)
        while (done := part.done) < 1:
            run.report(
                float(np.interp(done, (0, 1), part.progress)), f"validation {self.latest_score:.2f} dB"
            )
            began, first = time.perf_counter(), int(part.steps_taken)
            rng = np.random.default_rng([run.seed, first])
            for step in range(first + 1, min(first + _ROUND, part.steps) + 1):
                total[:] = gradient(pool.draw(len(gradient.picks), rng))
                if not np.isfinite(total).all():
                    raise PsycoError("training diverged: lower the rate")
                now, decay = rate * min(step / _WARM_UP, 1) * (1 - done), float(self.settings["decay"])
                for name, moment in part.moments.items():
                    optimiser.update(matrices[name], gradients[name], moment, step, now, decay)
                part.steps_taken += 1
            part.seconds_taken += time.perf_counter() - began
            if int(part.done * _CHECKS) > int(done * _CHECKS):
                self.latest_score[...] = self.material.score(self.arrays(self.weights))
                if self.latest_score > self.best_score:
                    self.best_score[...], self.best[:] = self.latest_score, self.weights
            if run.checkpoint and part.seconds_taken - saved >= _SECONDS_BETWEEN_SAVES:
                save_state(run.checkpoint, self.job, self.state)
                saved = float(part.seconds_taken)


def fit(
    images: Sequence[np.ndarray], scale: int, settings: Mapping[str, Any], run: Run
) -> dict[str, np.ndarray]:
    """Train until the steps or the minutes are spent, and return the weights that validated best.

    The starting weights take part in that choice, so fine-tuning never returns a worse model. With no steps,
    they are only fitted into bytes.
    """
    if not (settings["batch"] and settings.get("chroma_batch", 1) and settings["kernels"]):
        raise InputError("training needs at least one tile in a batch and one kernel")
    if unknown := set(settings["kernels"]) - set(KERNELS):
        raise InputError(f"there is no kernel {min(unknown)!r}: choose from {', '.join(KERNELS)}")
    with threadpool_limits(1, "blas"):
        trainer = _Trainer(images, scale, settings, run)
        trainer.fit()
        arrays = trainer.arrays(trainer.best)
        start, trained = run.start or {}, trainer.luma.steps or trainer.chroma.steps
        if trained and all(np.array_equal(array, start.get(name, ())) for name, array in arrays.items()):
            arrays = dict(start)  # nothing did better
        else:
            arrays |= calibrate(trainer.design, arrays, trainer.material.sample_pool())
    run.findings.update(
        steps_taken=int(trainer.luma.steps_taken),
        psnr_before=round(trainer.before, 3),
        psnr_after=round(float(trainer.best_score), 3),
    )
    return arrays
