"""Example-based super-resolution (Freeman et al.): 16 stored examples a patch, of which an MRF picks one."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from psyco_numba.apr import mrf, nlm, patches
from psyco_numba.apr.candidates import Candidates, Pool
from psyco_numba.apr.framework import Matcher
from psyco_numba.apr.method import PatchMethod, Predictor
from psyco_numba.apr.sharp_planes import Sources, sources_of
from psyco_numba.engine.learning import Run
from psyco_numba.errors import InputError

TILE = 192
PIXELS_PER_EXAMPLE = 6
LEAST_DEVIATION = 10.0  # of a square's levels
FIDELITY = 200.0  # the weight of a description's error against that of a seam
OWN_SHARE = 0.5  # of the input's own warped examples


class ExampleSearch(PatchMethod):
    """The array `tiles` holds the sharp examples: uint8 `(N, side, side)`. They are indexed on first use.

    With APR, warped examples compete with those for the 16 places. The input's own err in other ways than
    stored ones do, so unless `paper_steps` their mean is mixed into the MRF's choice instead.
    """

    def __init__(self, arrays: Mapping[str, np.ndarray], scale: int) -> None:
        super().__init__(arrays, scale)
        self._tiles = arrays["tiles"]
        if (
            self._tiles.ndim != 3
            or self._tiles.dtype != np.uint8
            or self._tiles.shape[1:] != (TILE, TILE)
            or not len(self._tiles)
        ):
            raise InputError(f"array 'tiles' is not one or more uint8 squares of side {TILE}")
        self._pool: Pool | None = None
        self._sources: Sources | None = None

    def predictor(self, region: np.ndarray, apr: bool, threads: int | None) -> Predictor:
        scale, matcher, own_matcher = self.scale, None, None
        if self._pool is None:
            most = self._tiles.size // PIXELS_PER_EXAMPLE
            self._pool = Pool(*patches.stack(list(self._tiles), scale), most, scale, threads)
        pool = self._pool
        if apr:
            if self._sources is None:
                planes = list(self._tiles.astype(np.float32))
                self._sources = sources_of(planes, scale, least_zoom=scale, threads=threads)
            matcher = Matcher(region, scale, [self._sources], self.paper_steps, threads, own=self.paper_steps)
            own_matcher = None if self.paper_steps else Matcher(region, scale, (), False, threads)

        def predict(queries: np.ndarray, corner: patches.Corner) -> tuple[np.ndarray, float]:
            candidates = Candidates.empty(queries.shape, scale)
            pool.offer(candidates, queries, threads)
            if matcher:
                matcher.offer(candidates, queries, corner)
            costs = FIDELITY * candidates.distances * patches.energies(queries)[..., None]
            best = mrf.beliefs(costs, candidates.details, scale, threads).argmin(axis=2)
            chosen = (*np.indices(best.shape, sparse=True), best)
            details, served = candidates.details[chosen], candidates.from_apr[chosen]
            if own_matcher is None:
                return details, served.mean()
            candidates = Candidates.empty(queries.shape, scale)
            own_matcher.offer(candidates, queries, corner)
            details, shares = nlm.mix_in(details, candidates, OWN_SHARE)
            return details, (shares + (1 - shares) * served).mean()

        return predict


load = ExampleSearch


def train(
    images: Sequence[np.ndarray], scale: int, settings: Mapping[str, Any], run: Run
) -> dict[str, np.ndarray]:
    """Keep `tiles` squares of the planes, drawn at random from those that have detail."""
    if settings["tiles"] < 1:
        raise InputError("tiles must be 1 or more")
    squares = []
    for plane in images:
        whole = np.pad(plane, [(0, max(TILE - side, 0)) for side in plane.shape], "symmetric")
        squares += [
            whole[y * TILE :, x * TILE :][:TILE, :TILE]
            for y, x in np.ndindex(*(side // TILE for side in whole.shape))
        ]
    squares = [square for square in squares if square.std() > LEAST_DEVIATION]
    if not squares:
        raise InputError("the images are blank, or nearly: train on sharp photographs")
    drawn = np.random.default_rng(run.seed).permutation(len(squares))[: settings["tiles"]]
    tiles = np.rint([squares[index] for index in drawn]).clip(0, 255).astype(np.uint8)
    return {"tiles": tiles, "paper_steps": np.array(settings["paper_steps"])}
