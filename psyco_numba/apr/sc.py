"""Sparse coding (Yang et al.): a description's L1 code in one dictionary gives its detail in another."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from psyco_numba.apr import nlm, patches
from psyco_numba.apr.candidates import Candidates
from psyco_numba.apr.dictionaries import learn
from psyco_numba.apr.framework import Matcher
from psyco_numba.apr.lasso import MOST_ATOMS, Coder
from psyco_numba.apr.method import PatchMethod, Predictor
from psyco_numba.engine.learning import Run
from psyco_numba.errors import InputError

# The largest share of a patch's warped examples, and the distance at which it has fallen to 1/e of that.
MOST_SHARE, SHARE_DISTANCE = 0.6, 0.2


class SparseCoding(PatchMethod):
    """`atoms` `(P, N, 25)` and `details` `(P, N, 9 s s)` are one or two pairs of dictionaries.

    The first pair is learnt from the plain pool, and the last from the pool that APR enriched, if any.
    That is all that the paper asks, and it changes little. So unless `paper_steps`, APR also mixes the
    input's own warped examples into each patch, as far as they fit it.
    """

    def __init__(self, arrays: Mapping[str, np.ndarray], scale: int) -> None:
        super().__init__(arrays, scale)
        atoms, self._details = arrays["atoms"], arrays["details"].astype(np.float32)
        pairs, count = atoms.shape[:2]
        shapes = (pairs, count, patches.DIMENSIONS), (pairs, count, 9 * scale**2)
        if (atoms.shape, self._details.shape) != shapes or pairs not in (1, 2) or not 0 < count <= MOST_ATOMS:
            raise InputError(
                f"dictionaries of shapes {atoms.shape} and {self._details.shape} do not fit x{scale}"
            )
        self._coders = [Coder(each, arrays["penalty"].item()) for each in atoms]

    def predictor(self, region: np.ndarray, apr: bool, threads: int | None) -> Predictor:
        pair = -1 if apr else 0
        code, learnt = self._coders[pair], self._details[pair]
        matcher = Matcher(region, self.scale, (), False, threads) if apr and not self.paper_steps else None

        def predict(queries: np.ndarray, corner: patches.Corner) -> tuple[np.ndarray, float]:
            contrasts = np.sqrt(patches.energies(queries) + patches.FAINT)[..., None]
            codes = code((queries / contrasts).reshape(-1, patches.DIMENSIONS), threads)
            details = (codes @ learnt).reshape(*queries.shape[:2], -1) * contrasts
            if matcher is None:
                return details, 0.0
            candidates = Candidates.empty(queries.shape, self.scale)
            matcher.offer(candidates, queries, corner)
            details, shares = nlm.mix_in(details, candidates, MOST_SHARE, SHARE_DISTANCE)
            return details, shares.mean()

        return predict


load = SparseCoding


def train(
    images: Sequence[np.ndarray], scale: int, settings: Mapping[str, Any], run: Run
) -> dict[str, np.ndarray]:
    """Learn a pair of dictionaries from planes in 0..255, and with `apr` a second from the enriched pool."""
    if not (0 < settings["atoms"] <= MOST_ATOMS and 0 < settings["penalty"] < 1):
        raise InputError(f"atoms must be from 1 to {MOST_ATOMS}, and the penalty between 0 and 1")
    pairs = [
        learn(images, scale, settings, enriched, run) for enriched in (False, True)[: 1 + settings["apr"]]
    ]
    atoms, details = (np.stack(each) for each in zip(*pairs, strict=True))
    return {"atoms": atoms, "details": details} | {
        key: np.array(settings[key]) for key in ("penalty", "paper_steps")
    }
