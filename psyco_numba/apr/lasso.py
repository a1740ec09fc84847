"""L1 codes, by greedy coordinate descent (Li and Osher)."""

from typing import Any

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


@band_kernel
def _code_band(
    band: int,
    worker: int,
    signals: Any,
    columns: Any,
    overlaps: Any,
    penalty: Any,
    used: Any,
    weights: Any,
    scratch: Any,
) -> None:
    """`aims[k]` is what atom `k`'s weight would be with no penalty and all the others held."""
    aims, code, moves, count = scratch[worker, 0], scratch[worker, 1], scratch[worker, 2], len(overlaps)
    for signal in range(band * SIGNALS_PER_BAND, min((band + 1) * SIGNALS_PER_BAND, len(signals))):
        for at in range(0, count, LANES):
            total = splat(0.0)
            store(pointer(code), at, total)
            for dimension in range(len(columns)):
                total = multiply_add(
                    total, splat(signals[signal, dimension]), load(pointer(columns), dimension * count + at)
                )
            store(pointer(aims), at, total)
        atom, change = 0, np.float32(0)
        for _ in range(MOST_STEPS):
            most = splat(0)
            for at in range(0, count, LANES):
                aim = multiply_add(
                    load(pointer(aims), at), splat(-change), load(pointer(overlaps), atom * count + at)
                )
                store(pointer(aims), at, aim)
                move = aim - smaller(larger(aim, splat(-penalty)), splat(penalty)) - load(pointer(code), at)
                store(pointer(moves), at, move)
                most = larger(
                    most, bits_like(abs(move), most)
                )  # floats from zero up are ordered as their bits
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
        overlaps = np.einsum("ad,bd->ab", padded, padded)
        np.fill_diagonal(overlaps, 0)
        self._tables = np.ascontiguousarray(padded.T), overlaps

    def __call__(self, signals: np.ndarray, threads: int | None) -> csr_array:
        """The sparse codes `(N, atoms)` of float32 `signals` `(N, D)`."""
        used, weights = (np.zeros((len(signals), MOST_USED), dtype) for dtype in (np.int32, np.float32))
        scratch = np.empty((worker_count(threads), 3, len(self._tables[1])), np.float32)
        step = bind(
            _code_band, np.ascontiguousarray(signals), *self._tables, self._penalty, used, weights, scratch
        )
        run_bands(ceil_div(len(signals), SIGNALS_PER_BAND), step, threads=threads)
        kept = weights != 0
        starts = np.concatenate([[0], np.cumsum(kept.sum(axis=1))])
        return csr_array((weights[kept], used[kept], starts), shape=(len(signals), self._count))
