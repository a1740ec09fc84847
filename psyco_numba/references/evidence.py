"""Local statistics that tell how good a reference's detail is, and how much could be wrong with it unseen.

All are on the input's grid. An *energy* is a mean square, in levels squared.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from psyco_numba.align.statistics import block_mean, high_pass, local_mean, typical
from psyco_numba.imaging.damage import Damage
from psyco_numba.references.artefacts import Comparison, error_variance, noise_variance
from psyco_numba.references.edges import Edges, structure_tensor
from psyco_numba.references.verification import Verdict
from psyco_numba.references.view import Aligned

FINEST = 0.7  # the sigma, in result pixels, below which a camera's own noise and aliasing prevail

Statistics = Iterator[tuple[str, np.ndarray | float]]
"""Named maps, one at a time to save memory. A number stands for a map that is the same everywhere."""


class Structure(NamedTuple):
    """The reference's detail under each input pixel."""

    energy: np.ndarray
    fine: np.ndarray
    finest: np.ndarray
    """The energies of its finer parts."""
    drawn: np.ndarray
    """The energy of what the model draws by itself."""
    coherence: np.ndarray
    """From 0 to 1: how far the reference's edges run one way."""
    corner: np.ndarray | None = None
    """The smaller eigenvalue of its structure tensor, which is large for writing and not for an edge."""
    edge: np.ndarray | None = None
    """The larger one."""
    cube: np.ndarray | None = None
    """Its mean cube, which is far from zero for strokes of one ink."""


def structure_of(
    detail: np.ndarray, drawn: np.ndarray, edges: Edges, scale: int, damage: Damage
) -> Structure:
    """Sum up two planes on the result's grid. The last three fields are needed only if there is `damage`."""

    def energy(plane: np.ndarray) -> np.ndarray:
        return block_mean(plane * plane, scale)

    fine = high_pass(detail, 0.3 * scale)
    structure = Structure(
        energy(detail), energy(fine), energy(high_pass(fine, FINEST)), energy(drawn), np.hypot(*edges)
    )
    del fine
    if not error_variance(damage):
        return structure
    xx, xy, yy = structure_tensor(detail, scale, 1.5)
    middle, half_gap = (xx + yy) / 2, np.hypot((xx - yy) / 2, xy)
    cube = block_mean(detail * detail * detail, scale)
    return structure._replace(corner=middle - half_gap, edge=middle + half_gap, cube=cube)


@dataclass(frozen=True)
class Evidence:
    """What is known of one plane of a reference."""

    structure: Structure
    compared: Comparison
    verdict: Verdict
    aligned: Aligned
    damage: Damage

    def _bands(self, sigma: float) -> tuple[np.ndarray, np.ndarray]:
        """The finest band of the input, and of the reference as it would have been seen."""
        ours, theirs = self.compared.dequantised, self.compared.seen
        return high_pass(ours, sigma) * self.aligned.inside, high_pass(theirs, sigma) * self.aligned.inside

    @cached_property
    def _signal(self) -> np.ndarray:
        return local_mean(self._bands(1.5)[1] ** 2, 2)

    @property
    def _scale(self) -> float:
        return float(np.log(np.clip(len(self.aligned.plane) / len(self.aligned.inside), 2, 4) / 3))

    def quality(self) -> Statistics:
        """Most are logarithms of one energy over another."""
        structure, verdict = self.structure, self.verdict

        def ratio(upper: np.ndarray, lower: np.ndarray) -> np.ndarray:
            return np.log((np.maximum(upper, 0) + verdict.floor) / (lower + verdict.floor))

        ours, theirs = self._bands(1.5)
        shared = local_mean(ours * theirs, 2)
        yield "agreement", ratio(shared, verdict.error)
        yield "confidence", np.maximum(verdict.confidence, 0.5)
        # How the input's contrast follows the reference's from one octave to the next foretells the next.
        yield "gain", ratio(shared, self._signal).clip(-1, 1)
        ours, theirs = self._bands(0.6)
        for name, sigma in (("top octave's gain", 2), ("top octave's gain around", 6)):
            yield name, ratio(local_mean(ours * theirs, sigma), local_mean(theirs**2, sigma)).clip(-1, 1)
        energy, around = local_mean(structure.energy, 1.5), local_mean(structure.energy, 3)
        yield "detail", np.log(energy + 0.1)
        yield "detail over error", ratio(energy, verdict.error)
        yield "detail over drawn", ratio(around, local_mean(structure.drawn, 3))
        yield "fine share", ratio(local_mean(structure.fine, 3), around)
        yield "finest share", ratio(local_mean(structure.finest, 3), around)
        yield "coherence", structure.coherence
        yield "roughness", np.log(self.aligned.roughness + 0.03)
        inside = self.aligned.inside
        yield "typical finest", float(np.log(typical(structure.finest, inside) + 0.1))
        yield "typical error", float(np.log(typical(verdict.error, inside) + 0.03))
        yield "typical detail", float(np.log(typical(energy, inside) + 0.1))
        yield "nearest detail", ratio(structure.energy, energy)
        yield "scale", self._scale
        yield "stretch", float(np.log(np.clip(self.aligned.stretch, 1, 2)))
        yield "shrinkage", float(-np.log(np.clip(self.aligned.stretch, 0.5, 1)))
        yield "softness", -float(np.linalg.eigvalsh(self.aligned.spread).clip(-1.5, 0).mean())
        yield "damage", np.log1p(error_variance(self.damage) / (self._signal + 1))

    def risk(self) -> Statistics:
        """For a damaged input only. Most are logarithms of an energy over the damage's variance."""
        structure, verdict, inside = self.structure, self.verdict, self.aligned.inside
        assert structure.corner is not None and structure.edge is not None and structure.cube is not None
        variance = error_variance(self.damage)

        def visible(energy: np.ndarray | float) -> np.ndarray:
            return np.log(np.maximum(energy, 0) / variance + 0.003, dtype=np.float32)

        yield "corner", visible(structure.corner)
        yield "typical corner", visible(typical(structure.corner, inside))
        yield "edge", visible(structure.edge)
        yield "fine detail", visible(local_mean(structure.fine, 1.5))
        yield "skew", np.abs(local_mean(structure.cube, 2)) / (local_mean(structure.energy, 2) + 0.5) ** 1.5
        yield "signal", visible(self._signal)
        yield "nearest error", visible(local_mean(np.subtract(*self._bands(1.5)) ** 2, 1))
        yield "error", visible(verdict.error)
        yield "error around", visible(local_mean(verdict.error * inside, 8))
        yield "typical error", visible(typical(verdict.error, inside))
        yield "surprise", np.log(local_mean(verdict.surprise, 2) + 0.1)
        yield "surprise nearby", np.log(local_mean(cv2.dilate(verdict.surprise, np.ones((7, 7))), 1.5) + 0.1)
        yield "scale", self._scale
        yield "damage", float(np.log1p(min(variance, 100)))
        yield "noise's share", noise_variance(self.damage) / variance
