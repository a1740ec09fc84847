"""Sparse coding (Yang et al.): a description's L1 code in one dictionary gives its detail in another."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from psyco_numba.apr import patches
from psyco_numba.apr.dictionaries import Regression, learn
from psyco_numba.apr.framework import Matcher
from psyco_numba.apr.lasso import MOST_ATOMS, Coder
from psyco_numba.apr.method import PatchMethod, Predictor
from psyco_numba.errors import InputError
from psyco_numba.imaging.learning import Run

EXAMPLES_PER_PATCH = 4
HOLD = 6.0


class SparseCoding(PatchMethod):
    """`atoms` `(P, N, 25)` and `details` `(P, N, 9 s s)` are one or two pairs of dictionaries.

    The first pair is learnt from the plain pool, and the last from the pool that APR enriched, if any.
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
            details, tiles = learnt, matcher.tiles(corner, queries.shape) if matcher else None
            if tiles:  # the block's own warped examples join the pool too
                regression = Regression(code, *details.shape)
                places = patches.choose(tiles.bands, tiles.usable, EXAMPLES_PER_PATCH * queries[..., 0].size)
                regression.add(tiles.bands, places, self.scale, threads)
                details = regression.solve(HOLD, learnt)
            contrasts = np.sqrt(patches.energies(queries) + patches.FAINT)[..., None]
            codes = code((queries / contrasts).reshape(-1, patches.DIMENSIONS), threads)
            served = bool(tiles) or code is not self._coders[0]
            return (codes @ details).reshape(*queries.shape[:2], -1) * contrasts, served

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
