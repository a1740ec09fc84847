"""Anchors by k-SVD with one atom for each patch, and the shortlists that prune their search."""

from concurrent.futures import Executor

import numpy as np
from scipy import sparse

from psyco_numba.anchored.lookup import SHORTLIST

_ROUNDS, _POWER_STEPS = 20, 2
_SCORES_AT_ONCE = 1 << 19


def similarity(first: np.ndarray, second: np.ndarray, antipodal: bool) -> np.ndarray:
    """The cosine between each unit row of `first` and each of `second`; its size if the sign is folded."""
    cosines = first @ second.T
    return np.abs(cosines, out=cosines) if antipodal else cosines


def assign(codes: np.ndarray, atoms: np.ndarray, antipodal: bool, workers: Executor) -> np.ndarray:
    """The number of each code's most similar atom."""
    parts = np.array_split(codes, len(codes) * len(atoms) // _SCORES_AT_ONCE + 1)
    return np.concatenate(
        list(workers.map(lambda part: similarity(part, atoms, antipodal).argmax(axis=1), parts))
    )


def k_svd(
    codes: np.ndarray, count: int, antipodal: bool, rng: np.random.Generator, workers: Executor
) -> np.ndarray:
    """`count` unit atoms. Each round turns one to the first singular vector of the codes that chose it."""
    atoms = codes[rng.choice(len(codes), count, replace=False)]
    for _ in range(_ROUNDS):
        chosen = assign(codes, atoms, antipodal, workers)
        for _ in range(_POWER_STEPS):
            weights = np.einsum("ij,ij->i", codes, atoms[chosen])
            atoms = (
                sparse.csc_array((weights, chosen, np.arange(len(codes) + 1)), (count, len(codes))) @ codes
            )
            unused = ~atoms.any(axis=1)
            atoms[unused] = codes[rng.integers(len(codes), size=unused.sum())]
            atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    return atoms


def shortlists(
    codes: np.ndarray, anchors: np.ndarray, cells: np.ndarray, antipodal: bool, workers: Executor
) -> np.ndarray:
    """For each cell, the anchors that its codes choose most often; among equals, the nearest to it."""
    votes = (similarity(cells, anchors, antipodal) + 1.0) / 4
    np.add.at(votes, tuple(assign(codes, atoms, antipodal, workers) for atoms in (cells, anchors)), 1)
    return np.argsort(-votes, axis=1, kind="stable")[:, :SHORTLIST].astype(np.int16)
