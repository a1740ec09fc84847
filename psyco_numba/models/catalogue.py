"""The shipped models and recipes. Importing this loads neither NumPy nor Numba."""

import tomllib
from pathlib import Path
from typing import Any

from psyco_numba.errors import InputError

DEFAULT = "photo"
VIDEO_DEFAULT = "photo-fast"
NEAREST = "nearest"
SCALES = (2, 3, 4)
ALL_SCALES = (1, *SCALES)
RECIPES = Path(__file__).with_name("recipes")

_SUMMARIES = {
    "photo": "Photographs and anything of unknown origin: undoes JPEG, noise and blur, in colour",
    "photo-fast": "The same in a third of the time, and the default for video",
    "fast": "Clean, bicubic-reduced images, in the least time",
    "balanced": "Clean, bicubic-reduced images, sharper",
    "best": "Clean, bicubic-reduced images, sharpest",
    "psyco-32": "The PSyCo paper's small model",
    "psyco-1024": "The PSyCo paper's large model",
    "es": "The APR paper's example search with an MRF",
    "nlm": "The APR paper's non-local means on the image's own examples",
    "sc": "The APR paper's sparse coding",
    "bicubic": "The baseline",
    NEAREST: "Labels and masks: copies pixels, and so makes no new value",
}
NAMES = tuple(_SUMMARIES)
WITHOUT_WEIGHTS = ("bicubic", "nlm")


def weights_path(name: str, scale: int) -> Path:
    """Where a shipped model's file is, if there is one."""
    return Path(__file__).with_name("weights") / f"{name}_x{scale}.npz"


def scales_for(family: str) -> tuple[int, ...]:
    """The scales that a family's models can have."""
    return ALL_SCALES if family == "cascade" else SCALES


def scales_of(name: str) -> tuple[int, ...]:
    """The scales at which a shipped model works straight after install."""
    if name == NEAREST:
        return ALL_SCALES
    if name in WITHOUT_WEIGHTS:
        return SCALES
    return tuple(scale for scale in ALL_SCALES if weights_path(name, scale).exists())


def describe() -> list[tuple[str, tuple[int, ...], str]]:
    """The name, scales and purpose of each shipped model."""
    return [(name, scales_of(name), summary) for name, summary in _SUMMARIES.items()]


def read_recipe(name: str, scale: int) -> dict[str, Any]:
    """A shipped recipe's settings at `scale`: the file's own, then those of its table for that scale."""
    known = sorted(path.stem for path in RECIPES.glob("*.toml"))
    if name not in known:
        raise InputError(f"there is no recipe {name!r}: choose from {', '.join(known)}")
    settings = tomllib.loads((RECIPES / f"{name}.toml").read_text(encoding="utf-8"))
    by_scale = {each: settings.pop(f"x{each}", {}) for each in ALL_SCALES}
    return settings | by_scale.get(scale, {})
