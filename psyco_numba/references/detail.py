"""The detail that an aligned reference adds to one plane of a model's result.

It is the difference between the reference and what the model makes of the reference once reduced: just
what the model gets wrong about such a scene.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from psyco_numba.align.flow import misfit
from psyco_numba.align.statistics import TINY, block_mean, local_mean, on_fine_grid
from psyco_numba.imaging.resample import enlarge, reduce
from psyco_numba.references import optics
from psyco_numba.references.quantisation import within_steps
from psyco_numba.references.verification import verify
from psyco_numba.references.view import Aligned

Enlarger = Callable[[np.ndarray], np.ndarray]

# The model's finest guesses for the input and for the reduced reference differ more by chance than by
# any true difference, so this share of that is taken back.
_CHANCE = 0.65


class Detail(NamedTuple):
    """What to add to a plane of the result, and maps on the input's grid.

    `sharpness` falls from 1 to 0 where the reference resolves no more than the input does.
    """

    change: np.ndarray
    confidence: np.ndarray
    sharpness: np.ndarray
    flat: np.ndarray


@dataclass(frozen=True)
class Extractor:
    """Takes detail for `model`, which enlarges a plane by `scale`."""

    model: Enlarger
    scale: int
    refocus: bool
    threads: int | None

    def extract(
        self,
        low: np.ndarray,
        aligned: Aligned,
        steps: np.ndarray | None = None,
        most: np.ndarray | None = None,
    ) -> Detail:
        """The detail for `low`, a plane that JPEG may have rounded to `steps`.

        `most` is a limit on the confidence, from a plane that has been judged already.
        """
        scale = self.scale
        undone = optics.spread_to_undo(aligned.spread, scale, self.refocus)
        reduced = self._observe(aligned.plane, aligned.spread)
        residual, gain = misfit(low, reduced, aligned.weights)
        guess = self.model(reduced)
        change = optics.respread(aligned.plane, aligned.spread - undone, scale)
        change -= guess
        sharpness = self._allow_for_softness(change, guess, aligned) if most is None else most

        cleaned, seen = low, low - residual
        verdict = verify(low, seen, aligned.inside, self.threads)
        if steps is not None:
            cleaned = low - verdict.confidence * sharpness * within_steps(residual, steps)
            verdict = verify(cleaned, seen, aligned.inside, self.threads)
        confidence = verdict.confidence * sharpness
        coarse = local_mean(change, 0.3 * scale)
        change -= coarse
        change *= on_fine_grid(verdict.fine, scale)
        change += coarse
        del coarse
        change *= on_fine_grid(gain * confidence, scale)

        base = self.model(low)
        estimate = base if steps is None else self.model(cleaned)
        change += estimate - base
        if most is None:
            guess = self._beyond_input(guess)
            guess *= on_fine_grid(gain, scale)
            guess -= self._beyond_input(estimate)
            guess *= on_fine_grid(_CHANCE * confidence * verdict.fine, scale)
            change += guess
        del guess, estimate
        # One step of back-projection, through the blur that the input was found to have.
        aim = confidence * (low - self._observe(base, undone)) + (cleaned - low)
        change += enlarge(aim - self._observe(change, undone), scale, threads=self.threads)
        return Detail(change, confidence, sharpness, verdict.flat)

    def _observe(self, plane: np.ndarray, spread: np.ndarray) -> np.ndarray:
        blurred = optics.respread(plane, spread, self.scale) if spread.any() else plane
        return reduce(blurred, self.scale, threads=self.threads)

    def _beyond_input(self, plane: np.ndarray) -> np.ndarray:
        """The frequencies of `plane` that are too fine for the input's grid."""
        coarse = reduce(plane, self.scale, "lanczos", self.threads)
        return plane - enlarge(coarse, self.scale, "lanczos", self.threads)

    def _allow_for_softness(self, change: np.ndarray, guess: np.ndarray, aligned: Aligned) -> np.ndarray:
        """Keep `change` from blurring edges that the model draws sharper than the reference has them.

        Returns the reference's sharpness, from the share of the model's finest detail that it bears out:
        about 0.8 or more for a sharp photograph, and 0.1 for a mere enlargement of the input.
        """
        drawn = self._beyond_input(guess)

        def along_drawn(plane: np.ndarray) -> np.ndarray:
            product = local_mean(aligned.inside * block_mean(drawn * plane, self.scale), 12)
            return product + 0.05 * product.mean()

        energy = along_drawn(drawn) + TINY
        borne_out = along_drawn(self._beyond_input(aligned.plane)) / energy
        erased = (-along_drawn(change) / energy).clip(0, 1)
        drawn *= on_fine_grid(erased * ((0.7 - borne_out) / 0.2).clip(0, 1), self.scale)
        change += drawn
        return ((borne_out - 0.13) / 0.2).clip(0, 1)
