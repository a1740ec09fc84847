"""How far to believe a reference's detail, judged by how well it explains what the input does show."""

from typing import NamedTuple

import numpy as np

from psyco_numba.align.statistics import TINY, high_pass, local_mean, typical
from psyco_numba.align.warp import BAND_ROWS
from psyco_numba.runtime.driver import bind, run_bands
from psyco_numba.runtime.integers import ceil_div
from psyco_numba.runtime.jit import band_kernel

SURPRISING = 3.5
FLAT = 4.0  # energy, in 8-bit levels squared


class Verdict(NamedTuple):
    """Maps on the input's grid."""

    confidence: np.ndarray
    """How far the reference is to be believed, from 0 to 1."""
    flat: np.ndarray
    """Where neither has anything to show."""
    error: np.ndarray
    """The local energy of what the reference leaves unexplained."""
    surprise: np.ndarray
    floor: float
    """An energy too small to tell anything by."""


@band_kernel
def _verify_band(
    band: int, worker: int, nearest_error: np.ndarray, shared: np.ndarray, verdict: Verdict
) -> None:
    error, floor = verdict.error, verdict.floor
    for y in range(band * BAND_ROWS, min((band + 1) * BAND_ROWS, len(error))):
        for x in range(error.shape[1]):
            agreement = np.log((max(shared[y, x], 0) + floor) / (error[y, x] + floor))
            # Below zero where the error is heaped on this very pixel, as under a small foreign object.
            calm = np.log((error[y, x] + floor) / (nearest_error[y, x] + floor))
            # Log-odds, near the least-squares fit to the benchmark's tuning pairs and a little more wary.
            believed = 1 / (1 + np.exp(-1.8 * agreement - 1.5 * calm))
            verdict.confidence[y, x] *= believed / (1 + (verdict.surprise[y, x] / SURPRISING) ** 3)


def _surprise(error: np.ndarray, signal: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """How many times `error` exceeds what this pair has elsewhere at such a `signal`, and nearby.

    An object too small to spoil the agreement round it still stands out here.
    """
    middle = typical(signal, inside)
    noise = typical(error, inside * (signal <= middle))
    rate = typical(error / (signal + TINY), inside * (signal > middle))
    excess = error / (noise + rate * signal + 1e-3)
    # Capped, so that a line of foreign writing does not excuse itself.
    return excess * np.exp(-2.5 * local_mean(np.log(excess.clip(1, 4)), 8))


def verify(low: np.ndarray, seen: np.ndarray, inside: np.ndarray, threads: int | None) -> Verdict:
    """Compare the input with the reference as it would have been `seen` at the input's size and exposure."""
    target, guide = high_pass(low, 1.5), high_pass(seen, 1.5)
    misses = (target - guide) ** 2
    nearest_error, error, shared = (
        local_mean(misses, 0.8),
        local_mean(misses, 2),
        local_mean(target * guide, 2),
    )
    floor = 0.02 * typical(nearest_error, inside) + 1e-4
    surprise = _surprise(nearest_error, local_mean(target * target, 1.5), inside)
    verdict = Verdict(inside.copy(), (error + 2 * shared < FLAT) & (inside > 0), error, surprise, floor)
    run_bands(
        ceil_div(len(low), BAND_ROWS), bind(_verify_band, nearest_error, shared, verdict), threads=threads
    )
    return verdict
