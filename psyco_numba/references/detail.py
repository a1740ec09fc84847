"""The detail that an aligned reference adds to one plane of a model's result.

It is the difference between the reference and what the model makes of the reference once reduced: just
what the model gets wrong about such a scene.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from psyco_numba.align.statistics import TINY, block_mean, local_mean, on_fine_grid
from psyco_numba.imaging.damage import Damage
from psyco_numba.imaging.resample import enlarge, reduce
from psyco_numba.references import artefacts, calibration, optics
from psyco_numba.references.calibration import Terms
from psyco_numba.references.edges import edges_of, grain
from psyco_numba.references.evidence import FINEST, Evidence, structure_of
from psyco_numba.references.verification import verify
from psyco_numba.references.view import Aligned

# With `refocus`, a reference is of use from the first of these variances of the input's extra blur, in
# its pixels squared, and of full use from the second.
REFOCUS_RAMP = 0.03, 0.12
PROJECTIONS = 3  # onto an undamaged input; one that is damaged gets one, as more would bring its errors back


class Detail(NamedTuple):
    """What to add to a plane of the result, and maps on the input's grid.

    `confidence` is `agreement`, less where the input's damage could hide a difference. `sharpness` falls
    from 1 to 0 where the reference resolves no more than the input does.
    """

    change: np.ndarray
    confidence: np.ndarray
    agreement: np.ndarray
    sharpness: np.ndarray
    flat: np.ndarray


class Analysis(NamedTuple):
    """All that is found before the weights are chosen."""

    terms: Terms
    evidence: Evidence
    sharpness: np.ndarray
    shortfall: np.ndarray
    """What the model's result, once reduced, lacks of the cleaned input."""
    undone: np.ndarray
    """The spread of the input's blur that the result is not to have."""


@dataclass(frozen=True)
class Extractor:
    """Takes detail for `model`, which enlarges a plane that has no damage by `scale`."""

    model: Callable[[np.ndarray], np.ndarray]
    scale: int
    refocus: bool
    threads: int | None

    def extract(
        self,
        low: np.ndarray,
        base: np.ndarray | None,
        aligned: Aligned,
        damage: Damage,
        most: np.ndarray | None = None,
    ) -> Detail:
        """What to add to `base`, the result so far for `low`. None stands for `model(low)`.

        `most` is a limit on the confidence, from a plane that has been judged already.
        """
        terms, evidence, sharpness, shortfall, undone = self.analyse(low, base, aligned, damage, most)
        agreement = evidence.verdict.confidence * sharpness
        confidence = agreement * calibration.checkable(evidence)
        change = np.zeros_like(terms.fine)
        for term, weight in zip(terms, calibration.weights(evidence), strict=True):
            if term is not None:
                term *= on_fine_grid(confidence * weight, self.scale)
                change += term
        del terms, term
        # Back-projection, through the blur that the input was found to have.
        for _ in range(1 if damage.harmful else PROJECTIONS):
            missed = confidence * shortfall - self.observe(change, undone)
            change += enlarge(missed, self.scale, threads=self.threads)
        return Detail(change, confidence, agreement, sharpness, evidence.verdict.flat)

    def analyse(
        self,
        low: np.ndarray,
        base: np.ndarray | None,
        aligned: Aligned,
        damage: Damage,
        most: np.ndarray | None = None,
    ) -> Analysis:
        """Split what the reference offers into terms, and gather the evidence on them."""
        scale = self.scale
        undone = optics.spread_to_undo(aligned.spread, scale, self.refocus)
        reduced = self.observe(aligned.plane, aligned.spread)
        compared = artefacts.compare(low, reduced, aligned.weights, damage)
        guess = self.model(reduced)
        detail = optics.respread(aligned.plane, aligned.spread - undone, scale)
        detail -= guess
        drawn = self._beyond_input(guess)
        del guess
        sharpness = self._allow_for_softness(detail, drawn, aligned) if most is None else most
        for plane in (detail, drawn):
            plane *= on_fine_grid(compared.gain, scale)

        estimate = self.model(compared.cleaned)
        if base is None and compared.cleaned is not low:
            base = self.model(low)
        shortfall = compared.cleaned - self.observe(estimate if base is None else base, undone)
        chance = drawn - self._beyond_input(estimate)
        cleaning = None if base is None else estimate - base
        del estimate, base

        verdict = verify(compared.dequantised, compared.seen, aligned.inside, self.threads)
        edges = edges_of(aligned.plane, scale)
        structure = structure_of(detail, drawn, edges, scale, damage)
        evidence = Evidence(structure, compared, verdict, aligned, damage)
        along_edges = grain(detail, edges, scale)
        coarse = local_mean(detail, 0.3 * scale)
        detail -= coarse
        fine = local_mean(detail, FINEST)
        detail -= fine
        terms = Terms(coarse, fine, detail, along_edges, chance, drawn, cleaning)
        return Analysis(terms, evidence, sharpness, shortfall, undone)

    def observe(self, plane: np.ndarray, spread: np.ndarray) -> np.ndarray:
        """`plane` as the input's camera would record it, blurred by `spread`."""
        blurred = optics.respread(plane, spread, self.scale) if spread.any() else plane
        return reduce(blurred, self.scale, threads=self.threads)

    def _beyond_input(self, plane: np.ndarray) -> np.ndarray:
        """The frequencies of `plane` that are too fine for the input's grid."""
        coarse = reduce(plane, self.scale, "lanczos", self.threads)
        return plane - enlarge(coarse, self.scale, "lanczos", self.threads)

    def _allow_for_softness(self, detail: np.ndarray, drawn: np.ndarray, aligned: Aligned) -> np.ndarray:
        """Keep `detail` from blurring edges that the model has `drawn` sharper than the reference has them.

        Returns the reference's sharpness, from the share of the model's finest detail that it bears out:
        about 0.8 or more for a sharp photograph, and 0.1 for a mere enlargement of the input.
        """
        blur = np.linalg.eigvalsh(aligned.spread)[1] / self.scale**2
        least = float(np.interp(blur, REFOCUS_RAMP, (0, 1))) if self.refocus else 0
        if self.scale == 1:  # nothing is drawn
            return np.full_like(aligned.inside, least if self.refocus else 1)

        def along_drawn(plane: np.ndarray) -> np.ndarray:
            product = local_mean(aligned.inside * block_mean(drawn * plane, self.scale), 12)
            return product + 0.05 * product.mean()

        energy = along_drawn(drawn) + TINY
        borne_out = along_drawn(self._beyond_input(aligned.plane)) / energy
        erased = (-along_drawn(detail) / energy).clip(0, 1)
        detail += drawn * on_fine_grid(erased * ((0.7 - borne_out) / 0.2).clip(0, 1), self.scale)
        return ((borne_out - 0.13) / 0.2).clip(least, 1)
