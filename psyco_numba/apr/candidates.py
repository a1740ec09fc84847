"""The 16 best examples for each patch of a block, from a method's own pool and from APR."""

from typing import NamedTuple

import numpy as np

from psyco_numba.apr import patches
from psyco_numba.apr.index import Index
from psyco_numba.runtime.driver import bind, run_bands
from psyco_numba.runtime.jit import band_kernel, inline, routine
from psyco_numba.runtime.vectors import advance, pointer

COUNT = 16


class Candidates(NamedTuple):
    """Sixteen examples for each of `(h, w)` patches, in no order.

    Each has the share of the description's energy that it leaves unexplained, 1 if APR gave it, and
    its detail at the patch's contrast and sign.
    """

    distances: np.ndarray
    from_apr: np.ndarray
    details: np.ndarray

    @classmethod
    def empty(cls, shape: tuple[int, ...], scale: int) -> Candidates:
        """Candidates that add nothing, and that any example with a likeness at all replaces."""
        shape = *shape[:2], COUNT
        return cls(
            np.ones(shape, np.float32),
            np.zeros(shape, np.uint8),
            np.zeros((*shape, 9 * scale**2), np.float32),
        )


@inline
def make_room(candidates: Candidates, y: int, x: int, distance: float, warped: int) -> int:
    """Give the slot of one patch's worst candidate to a better one and return it; -1 if it is no better."""
    distances, from_apr = candidates.distances[y, x], candidates.from_apr[y, x]
    worst, largest = -1, np.float32(distance)
    for slot in range(COUNT):
        if distances[slot] > largest:
            worst, largest = slot, distances[slot]
    if worst >= 0:
        distances[worst], from_apr[worst] = distance, warped
    return worst


@routine
def copy_detail(high: np.ndarray, y: int, x: int, scale: int, gain: float, detail: np.ndarray) -> None:
    """Overwrite `detail` with `gain` times that of the example at `(y, x)`."""
    side, factor, target = 3 * scale, np.float32(gain), pointer(detail)
    for row in range(side):
        line = advance(pointer(high), (y - scale + row) * high.shape[1] + x - scale)
        for column in range(side):
            target[row * side + column] = factor * line[column]


@band_kernel
def _offer_row(
    y: int,
    worker: int,
    energies: np.ndarray,
    found: np.ndarray,
    products: np.ndarray,
    places: np.ndarray,
    bands: patches.Bands,
    scale: int,
    warped: int,
    candidates: Candidates,
) -> None:
    for x in range(energies.shape[1]):
        for rank in range(COUNT):
            (top, left), product = places[found[y, x, rank]], products[y, x, rank]
            slot = make_room(candidates, y, x, 1 - product * product / energies[y, x], warped)
            if slot >= 0:
                gain = product / bands.contrasts[top, left]
                copy_detail(bands.high, top, left, scale, gain, candidates.details[y, x, slot])


class Pool:
    """At most `most` of the `usable` examples in `bands`, indexed for search."""

    def __init__(
        self, bands: patches.Bands, usable: np.ndarray, most: int, scale: int, threads: int | None
    ) -> None:
        self._bands, self._scale = bands, scale
        self._places = patches.choose(bands, usable, most)
        self._index = Index(patches.descriptions_at(bands, self._places, scale), threads)

    def offer(
        self, candidates: Candidates, queries: np.ndarray, threads: int | None, *, warped: bool = False
    ) -> None:
        """Add the best examples for descriptions `(h, w, 25)` to `candidates`."""
        answers = self._index.search(queries.reshape(-1, patches.DIMENSIONS), COUNT, threads)
        found, products = (each.reshape(candidates.distances.shape) for each in answers)
        energies, places, bands = patches.energies(queries), self._places, self._bands
        step = bind(
            _offer_row, energies, found, products, places, bands, self._scale, int(warped), candidates
        )
        run_bands(len(queries), step, threads=threads)
