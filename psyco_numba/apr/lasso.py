"""L1 codes, by greedy coordinate descent (Li and Osher)."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from psyco_numba.runtime.driver import bind, run_bands, worker_count
from psyco_numba.runtime.integers import ceil_div
from psyco_numba.runtime.jit import band_kernel
from psyco_numba.runtime.vectors import (
    LANES,
    bits_like,
    labelled,
    larger,
    largest_of,
    load,
    multiply_add,
    pointer,
    smaller,
    splat,
    store,
)

MOST_ATOMS = 4096
MOST_USED = 25  # a code needs no more atoms than its signal has dimensions
MOST_STEPS = 200
TOLERANCE = 0.005
SIGNALS_PER_BAND = 256


class _Scratch(NamedTuple):
    """For each worker, a row with one number for each atom."""

    correlations: np.ndarray
    """What the atom's weight would be with no penalty and all the others held."""
    code: np.ndarray
    moves: np.ndarray


@band_kernel
def _code_band(
    band: int,
    worker: int,
    signals: np.ndarray,
    columns: np.ndarray,
    gram: np.ndarray,
    penalty: float,
    used: np.ndarray,
    weights: np.ndarray,
    scratch: _Scratch,
) -> None:
    correlations, code, moves, count = (
        scratch.correlations[worker],
        scratch.code[worker],
        scratch.moves[worker],
        len(gram),
    )
    for signal in range(band * SIGNALS_PER_BAND, min((band + 1) * SIGNALS_PER_BAND, len(signals))):
        for at in range(0, count, LANES):
            total = splat(0.0)
            store(pointer(code), at, total)
            for dimension in range(len(columns)):
                total = multiply_add(
                    total, splat(signals[signal, dimension]), load(pointer(columns), dimension * count + at)
                )
            store(pointer(correlations), at, total)
        atom, change = 0, np.float32(0)
        for _ in range(MOST_STEPS):
            most = splat(0)
            for at in range(0, count, LANES):
                correlation = multiply_add(
                    load(pointer(correlations), at), splat(-change), load(pointer(gram), atom * count + at)
                )
                store(pointer(correlations), at, correlation)
                move = (
                    correlation
                    - smaller(larger(correlation, splat(-penalty)), splat(penalty))
                    - load(pointer(code), at)
                )
                store(pointer(moves), at, move)
                # Floats from zero up are ordered as their bits.
                most = larger(most, bits_like(abs(move), most))
            atom = lane = largest_of(labelled(most, 0)) & 0xFF
            for other in range(lane, count, LANES):
                if abs(moves[other]) > abs(moves[atom]):
                    atom = other
            change = moves[atom]
            if abs(change) < TOLERANCE:
                break
            code[atom] += change
        filled = 0
        for atom in range(count):
            if code[atom] != 0 and filled < MOST_USED:
                used[signal, filled], weights[signal, filled] = atom, code[atom]
                filled += 1


class Coder:
    """Minimises `|signal - code @ atoms|^2 / 2 + penalty |code|_1`, for atoms and signals of length 1."""

    def __init__(self, atoms: np.ndarray, penalty: float) -> None:
        self._count, self._penalty = len(atoms), float(penalty)
        padded = np.pad(atoms.astype(np.float32), ((0, -len(atoms) % LANES), (0, 0)))
        gram = np.einsum("ad,bd->ab", padded, padded)
        np.fill_diagonal(gram, 0)
        self._columns, self._gram = np.ascontiguousarray(padded.T), gram

    def __call__(self, signals: np.ndarray, threads: int | None) -> csr_array:
        """The sparse codes `(N, atoms)` of float32 `signals` `(N, D)`."""
        used, weights = (np.zeros((len(signals), MOST_USED), dtype) for dtype in (np.int32, np.float32))
        scratch = _Scratch(*np.empty((3, worker_count(threads), len(self._gram)), np.float32))
        step = bind(
            _code_band,
            np.ascontiguousarray(signals),
            self._columns,
            self._gram,
            self._penalty,
            used,
            weights,
            scratch,
        )
        run_bands(ceil_div(len(signals), SIGNALS_PER_BAND), step, threads=threads)
        kept = weights != 0
        starts = np.concatenate([[0], np.cumsum(kept.sum(axis=1))])
        return csr_array((weights[kept], used[kept], starts), shape=(len(signals), self._count))
