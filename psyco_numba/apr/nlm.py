"""Non-local means: each patch is a weighted mean of the likest examples in the input itself."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from psyco_numba.apr import patches
from psyco_numba.apr.candidates import Candidates, Pool
from psyco_numba.apr.framework import Matcher
from psyco_numba.apr.method import PatchMethod, Predictor
from psyco_numba.engine.learning import Run


def weights(distances: np.ndarray) -> np.ndarray:
    """The candidates' shares, which fall off with distance at a rate set by the nearest one's."""
    least = distances.min(axis=-1, keepdims=True)
    unscaled = np.exp((least - distances) / (0.7 * least + 0.01))
    return unscaled / unscaled.sum(axis=-1, keepdims=True)


def mix_in(
    details: np.ndarray, candidates: Candidates, most: float, reach: float = np.inf
) -> tuple[np.ndarray, np.ndarray]:
    """`details` mixed with the mean of the warped `candidates`, and that mean's share of each patch.

    The share is up to `most`, and has fallen to 1/e of that where the mean distance is `reach`.
    """
    shares = weights(candidates.distances) * candidates.from_apr
    shares *= most * np.exp(-(shares * candidates.distances).sum(axis=2, keepdims=True) / reach)
    total = shares.sum(axis=2)
    return (1 - total[..., None]) * details + np.einsum("yxk,yxkp->yxp", shares, candidates.details), total


class NonLocalMeans(PatchMethod):
    """The input is its own sharp example, and its reduction the description."""

    def predictor(self, region: np.ndarray, apr: bool, threads: int | None) -> Predictor:
        pool = Pool(*patches.stack([region], self.scale), region.size, self.scale, threads)
        matcher = Matcher(region, self.scale, (), self.paper_steps, threads) if apr else None

        def predict(queries: np.ndarray, corner: patches.Corner) -> tuple[np.ndarray, float]:
            candidates = Candidates.empty(queries.shape, self.scale)
            pool.offer(candidates, queries, threads)
            if matcher:
                matcher.offer(candidates, queries, corner)
            shares = weights(candidates.distances)
            served = (shares * candidates.from_apr).sum(axis=-1).mean()
            return np.einsum("yxk,yxkp->yxp", shares, candidates.details), served

        return predict


load = NonLocalMeans


def train(
    images: Sequence[np.ndarray], scale: int, settings: Mapping[str, Any], run: Run
) -> dict[str, np.ndarray]:
    """There is nothing to learn: the model only records its settings."""
    return {"paper_steps": np.array(settings["paper_steps"])}
