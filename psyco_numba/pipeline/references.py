"""Upscaling guided by sharper photographs of the same scene, and finding one photograph in another."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from psyco_numba.apr.registration import Landmarks, Match, register
from psyco_numba.errors import PsycoError
from psyco_numba.models import catalogue
from psyco_numba.pipeline.checks import check_image
from psyco_numba.pipeline.planning import ModelChoice


@dataclass(frozen=True)
class Transfer:
    """The result of `transfer`. `coverage` and `reasons` have one entry for each reference, in order."""

    image: np.ndarray
    confidence: np.ndarray
    coverage: tuple[float, ...]
    reasons: tuple[str, ...]

    @property
    def notes(self) -> tuple[str, ...]:
        """A sentence for each reference that was not used."""
        return tuple(f"reference {n} was not used: {why}" for n, why in enumerate(self.reasons, 1) if why)


def transfer(
    image: ArrayLike,
    references: Iterable[np.ndarray],
    scale: float | None = None,
    *,
    model: ModelChoice = catalogue.DEFAULT,
    channels: str = "auto",
    nodata: float | None = None,
    apr: bool = False,
    threads: int | None = None,
    size: tuple[int | None, int | None] | None = None,
) -> Transfer:
    """Enlarge an image with detail from references."""
    raise PsycoError("references are not supported yet")


def match(image: ArrayLike, reference: ArrayLike) -> Match:
    """Find the homography from `image` to `reference`."""
    planes = (np.atleast_3d(check_image(each)).mean(axis=2, dtype=np.float32) for each in (image, reference))
    found = register(*map(Landmarks, planes))
    if found is None:
        raise PsycoError("the two images show no scene in common")
    return found
