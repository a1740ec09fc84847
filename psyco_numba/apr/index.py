"""Finding the descriptions that are most nearly parallel to a query, whatever their sign."""

from typing import NamedTuple

import numpy as np

from psyco_numba.runtime.driver import bind, run_bands, worker_count
from psyco_numba.runtime.integers import ceil_div
from psyco_numba.runtime.jit import band_kernel
from psyco_numba.runtime.vectors import (
    LANES,
    advance,
    bits_like,
    largest_of,
    load,
    multiply_add,
    pointer,
    splat,
    store,
)

CELL = 2000  # vectors, on average
QUERIES_PER_BAND = 256


class InvertedLists(NamedTuple):
    """Vectors in groups. Group `g` fills `blocks[starts[g] : starts[g + 1]]`, one vector in each lane."""

    blocks: np.ndarray
    labels: np.ndarray
    starts: np.ndarray


def _invert(vectors: np.ndarray, groups: np.ndarray, count: int) -> InvertedLists:
    sizes = np.bincount(groups, minlength=count)
    starts = np.concatenate([[0], np.cumsum(ceil_div(sizes, LANES))])
    order = np.argsort(groups, kind="stable")
    slots = np.arange(len(order)) + np.repeat(starts[:-1] * LANES - (np.cumsum(sizes) - sizes), sizes)
    labels = np.zeros((starts[-1], LANES), np.int64)
    blocks = np.zeros((starts[-1], vectors.shape[1], LANES), np.float32)
    labels.flat[slots] = order
    blocks[slots // LANES, :, slots % LANES] = vectors[order]
    return InvertedLists(blocks, labels, starts)


@band_kernel
def _search_band(
    band: int,
    worker: int,
    lists: InvertedLists,
    queries: np.ndarray,
    groups: np.ndarray,
    order: np.ndarray,
    all_scores: np.ndarray,
    all_found: np.ndarray,
    scratch: np.ndarray,
) -> None:
    blocks, labels, starts = lists.blocks, lists.labels, lists.starts
    products, last = scratch[worker], all_scores.shape[1] - 1
    for number in order[band * QUERIES_PER_BAND : (band + 1) * QUERIES_PER_BAND]:
        query, scores, found = queries[number], all_scores[number], all_found[number]
        first, stop = starts[groups[number]], starts[groups[number] + 1]
        for block in range(first, stop):
            lanes, total = advance(pointer(blocks), block * len(query) * LANES), splat(0.0)
            for dimension in range(len(query)):
                total = multiply_add(
                    total, splat(query[np.uint64(dimension)]), load(lanes, dimension * LANES)
                )
            # Floats above zero have bits above zero, so this asks whether any lane beats the last kept.
            if largest_of(bits_like(abs(total) - splat(abs(scores[last])), splat(0))) <= 0:
                continue
            store(pointer(products), 0, total)
            for lane in range(LANES):
                size = abs(products[lane])
                if size > abs(scores[last]):
                    rank = last
                    while rank and size > abs(scores[np.uint64(rank - 1)]):
                        at, before = np.uint64(rank), np.uint64(rank - 1)
                        scores[at], found[at] = scores[before], found[before]
                        rank -= 1
                    scores[rank], found[rank] = products[lane], labels[block, lane]


def _search(
    lists: InvertedLists, queries: np.ndarray, groups: np.ndarray, count: int, threads: int | None
) -> tuple[np.ndarray, np.ndarray]:
    scores, found = np.zeros((len(queries), count), np.float32), np.zeros((len(queries), count), np.int64)
    order = np.argsort(groups, kind="stable")  # a group then stays in the cache
    scratch = np.empty((worker_count(threads), 4 * LANES), np.float32)
    step = bind(_search_band, lists, np.ascontiguousarray(queries), groups, order, scores, found, scratch)
    run_bands(ceil_div(len(queries), QUERIES_PER_BAND), step, threads=threads)
    return found, scores


def _closest(centres: np.ndarray, queries: np.ndarray, threads: int | None) -> np.ndarray:
    """For each query, the row of `centres` whose product with it is largest in size."""
    lists = _invert(centres, np.zeros(len(centres), np.int64), 1)
    return _search(lists, queries, np.zeros(len(queries), np.int64), 1, threads)[0][:, 0]


def cluster(vectors: np.ndarray, count: int, rounds: int, threads: int | None) -> np.ndarray:
    """`count` unit directions that `vectors` gather round, by Lloyd's method."""
    centres = vectors[np.linspace(0, len(vectors) - 1, count).astype(int)]
    for _ in range(rounds):
        centres = centres / (np.linalg.norm(centres, axis=1, keepdims=True) + 1e-12)
        groups = _closest(centres, vectors, threads)
        np.add.at(centres, groups, vectors * np.einsum("nd,nd->n", vectors, centres[groups])[:, None])
    return centres / (np.linalg.norm(centres, axis=1, keepdims=True) + 1e-12)


class Index:
    """Vectors `(N, D)` of length 1 or less, in cells. A search is exact within the query's own cell."""

    def __init__(self, vectors: np.ndarray, threads: int | None) -> None:
        count = ceil_div(len(vectors), CELL)
        self._centres = cluster(vectors[:: CELL // 50], count, 3, threads)
        self._lists = _invert(vectors, _closest(self._centres, vectors, threads), count)

    def search(self, queries: np.ndarray, count: int, threads: int | None) -> tuple[np.ndarray, np.ndarray]:
        """The rows of the best vectors and their products with the query, both `(len(queries), count)`.

        The best come first. Where a cell has too few, the products are zero.
        """
        return _search(self._lists, queries, _closest(self._centres, queries, threads), count, threads)
