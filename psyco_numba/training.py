"""Training a model of any family from a recipe and the user's images."""

import math
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from psyco_numba.cascade.design import Design
from psyco_numba.engine.learning import Run
from psyco_numba.errors import InputError
from psyco_numba.models import Model, load_model
from psyco_numba.models.catalogue import ALL_SCALES, NAMES, read_recipe
from psyco_numba.models.families import family_module
from psyco_numba.pipeline.image_sets import Source
from psyco_numba.pipeline.training_sets import read_pairs, read_planes
from psyco_numba.runtime.driver import worker_count

_FINE_TUNING = {
    "steps": 20_000,
    "rate": 1e-3,
    "drawings": 0.0,
    "textures": 0.0,
    "chroma_steps": 2000,
    "chroma_rate": 1e-3,
}


def train(
    images: Source | Iterable[Source],
    scale: int,
    *,
    recipe: str | None = None,
    seed: int = 0,
    start: str | os.PathLike[str] | Model | None = None,
    pairs: Source | Iterable[Source] | None = None,
    minutes: float | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    threads: int | None = None,
    progress: Callable[[float, str], None] | None = None,
    **settings: Any,
) -> Model:
    """Train a model on sharp images. The same images, settings and seed give the same model.

    Parameters
    ----------
    images
        Folders, files or arrays, of any dtype that `upscale` takes.
    scale
        2, 3 or 4. `photo` and `photo-fast` also train at 1.
    recipe
        A shipped model, whose settings are the defaults. It is `psyco-32` unless `start` is given.
    start
        A cascade to fine-tune. With no `recipe`, its own settings apply, for a short run at a low rate.
    pairs
        For a cascade: real small images of the same views as `images`, matched by file name or by order.
        It learns from these, and is scored on them, in place of reductions of its own.
    minutes
        A time budget for a cascade's steps, which replaces the recipe's count of them.
    checkpoint
        A file where a cascade's training saves its state, and resumes from. The caller deletes it.
    progress
        Called with the share that is done and a few words of status.
    settings
        Replace those of the recipe.

    Raises `InputError` for unreadable or too few images, and for unknown or unfit settings.
    """
    if scale not in ALL_SCALES:
        raise InputError(f"models are trained at x1, x2, x3 or x4, not x{scale}")
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise InputError(f"seed must be a whole number from 0 up, not {seed!r}")
    if minutes is not None and not minutes > 0:
        raise InputError(f"minutes must be above 0, not {minutes!r}")
    scale, seed = int(scale), int(seed)
    defaults, origin = _defaults(recipe, start, scale)
    family = defaults.pop("family")
    if family != "cascade" and (start or minutes or pairs is not None):
        raise InputError(
            "only cascades (photo, fast, balanced and best) are fine-tuned, or take pairs or a time budget"
        )
    if scale == 1 and not defaults.get("restores"):
        raise InputError("only photo and photo-fast are trained at x1")
    chosen = _override(defaults, settings)
    if minutes and "steps" not in settings:
        chosen |= {key: 10**9 for key in ("steps", "chroma_steps") if key in chosen}
    elif "chroma_steps" in chosen and "chroma_steps" not in settings and settings.get("steps"):
        chosen["chroma_steps"] = math.ceil(chosen["chroma_steps"] * chosen["steps"] / defaults["steps"])

    run = Run(seed, worker_count(threads), minutes=minutes, start=origin.arrays if origin else None)
    run.checkpoint, run.report = Path(checkpoint) if checkpoint else None, progress or run.report
    restores = bool(chosen.get("restores"))
    planes, count = (
        read_planes(images, restores, run)
        if pairs is None
        else read_pairs(pairs, images, scale, restores, run)
    )
    arrays = family_module(family).train(planes, scale, chosen, run)
    record = {
        "settings": chosen,
        "seed": seed,
        "images": count,
        "pixels": sum(plane.shape[0] * plane.shape[1] for plane in planes),
    }
    if pairs is not None:
        record["pairs"] = True
    if origin:
        record["start"] = origin.digest
    return Model("trained", family, scale, arrays, record | run.findings)


def _defaults(
    recipe: str | None, start: str | os.PathLike[str] | Model | None, scale: int
) -> tuple[dict[str, Any], Model | None]:
    """The settings before the caller's own, with the family, and the model to start from."""
    origin = None if start is None else load_model(start, scale if start in NAMES else None)
    if origin and origin.family != "cascade":
        raise InputError(f"{origin.name} cannot be fine-tuned: start from fast, balanced, best or photo")
    if origin and recipe is None:
        if origin.scale != scale:
            raise InputError(f"model {origin.name} is for x{origin.scale}, not x{scale}")
        defaults = read_recipe("photo" if origin.restores else "balanced", scale)
        defaults = {
            key: value for key, value in defaults.items() if key not in ("start", "continued", "quiet")
        }
        own = origin.recipe.get("settings", {})
        defaults = _override(defaults, {key: own[key] for key in defaults if key in own})
        shape = {key: _plain(value) for key, value in Design.of(origin.arrays, scale).settings.items()}
        gentler = {key: value for key, value in _FINE_TUNING.items() if key in defaults}
        return defaults | gentler | shape, origin
    defaults = read_recipe(recipe or "psyco-32", scale)
    for later in defaults.pop("continued", []):
        if origin and origin.digest == later.pop("digest"):
            defaults |= later
    if inherited := defaults.pop("start", None):
        origin = origin or load_model(inherited["model"], inherited["scale"])
    return defaults, origin


def _plain(value: Any) -> Any:
    """`value` without tuples or NumPy's types, as JSON can hold it."""
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def _fits(value: Any, example: Any) -> bool:
    if isinstance(example, list):
        return isinstance(value, list) and all(_fits(item, example[0] if example else 0) for item in value)
    if isinstance(example, str | bool):
        return type(value) is type(example)
    return type(value) in (int, type(example)) and 0 <= value < math.inf


def _override(defaults: Mapping[str, Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    """`defaults` with `settings` in their place, each of the same kind as the value that it replaces."""
    chosen = dict(defaults)
    for key, value in settings.items():
        if key not in defaults:
            raise InputError(f"this recipe has no setting {key!r}: it has {', '.join(defaults)}")
        chosen[key] = _plain(value)
        if not _fits(chosen[key], defaults[key]):
            raise InputError(f"{key} must be like {defaults[key]!r} and not negative, not {value!r}")
    if not all(0 < size <= 1 for size in chosen.get("sizes", ())):
        raise InputError(f"sizes must be above 0 and at most 1, not {chosen['sizes']}")
    return chosen
