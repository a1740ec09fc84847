"""What every family's trainer is given beside its images and settings."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from psyco_numba.imaging.damage import Damage


class Example(NamedTuple):
    """An input, the result that it should give, and what a model is told of it."""

    low: np.ndarray
    high: np.ndarray
    damage: Damage | None = None


@dataclass
class Run:
    """One training run."""

    seed: int = 0
    threads: int | None = None
    report: Callable[[float, str], None] = lambda done, status: None
    """Takes the share of the work that is done, from 0 to 1, and a few words of status."""
    minutes: float | None = None
    """A time budget, for trainers that iterate."""
    checkpoint: Path | None = None
    """Where such a trainer saves its state, and resumes from."""
    start: Mapping[str, np.ndarray] | None = None
    """The arrays of a model to fine-tune."""
    eight_bit: bool = True
    """Whether most of the images have 8 bits, so that real inputs will be rounded to whole levels too."""
    pairs: Sequence[Example] = ()
    """Real inputs with their sharp images, for a trainer to use in place of degrading images itself."""
    findings: dict[str, Any] = field(default_factory=dict)
    """What the trainer wants recorded with the recipe."""


def pieces(image: np.ndarray, side: int) -> list[np.ndarray]:
    """`image` cut into equal views of about `side` by `side`."""
    down, across = (max(round(length / side), 1) for length in image.shape[:2])
    return [piece for strip in np.array_split(image, down) for piece in np.array_split(strip, across, axis=1)]
