"""Undoing the input's own damage, as far as a reference shows what it took away."""

from typing import NamedTuple

import numpy as np

from psyco_numba.align.flow import misfit
from psyco_numba.align.statistics import TINY, local_mean
from psyco_numba.imaging.damage import Damage
from psyco_numba.imaging.quantisation import BLOCK, blocks_of, dct, find_steps, inverse_dct

ROUNDS = 2
MOST_BLOCKS = 20000


class Comparison(NamedTuple):
    """The input beside the reduced reference, on the input's grid."""

    dequantised: np.ndarray
    """The input, moved towards the reference as far as JPEG's rounding allows."""
    cleaned: np.ndarray
    """That, less its noise."""
    seen: np.ndarray
    """The reference at the input's exposure."""
    gain: np.ndarray
    """The input's local contrast over the reference's."""


def noise_variance(damage: Damage) -> float:
    """Of the damage that follows no known grid. A codec's deblocking takes away about half of its error."""
    return damage.noise**2 + damage.deblocked_step**2 / 24


def error_variance(damage: Damage) -> float:
    """Of all the damage, in the low frequencies. Rounding to a step errs by a twelfth of its square."""
    return damage.step**2 / 12 + noise_variance(damage)


def with_table(damage: Damage, plane: np.ndarray) -> Damage:
    """`damage` with the steps that `plane` shows, if it names an earlier JPEG coding and not its table."""
    if damage.table or not damage.step or min(plane.shape) < 2 * BLOCK:
        return damage
    blocks = blocks_of(plane, damage.grid).reshape(-1, BLOCK, BLOCK)
    steps = find_steps(blocks[:: len(blocks) // MOST_BLOCKS + 1])
    return damage if steps is None else damage._replace(table=tuple(steps.ravel().tolist()))


def within_steps(change: np.ndarray, damage: Damage) -> np.ndarray:
    """As much of `change` as JPEG's rounding could have taken away. It starts on a multiple of 8."""
    steps = np.resize(np.array(damage.table or damage.step, np.float32), (BLOCK, BLOCK))
    top, left = (-start % BLOCK for start in damage.grid)
    margins = (top, -(top + change.shape[0]) % BLOCK), (left, -(left + change.shape[1]) % BLOCK)
    whole = np.pad(change, margins, "edge")
    blocks = inverse_dct(dct(blocks_of(whole)).clip(-steps / 2, steps / 2))
    return blocks.swapaxes(1, 2).reshape(whole.shape)[top:, left:][: change.shape[0], : change.shape[1]]


def compare(low: np.ndarray, reduced: np.ndarray, weights: np.ndarray, damage: Damage) -> Comparison:
    """Lay as much of the difference between `low` and the `reduced` reference to `damage` as it explains."""
    dequantised = low
    residual, gain = misfit(low, reduced, weights)
    # Rounding lowers the contrast that is measured, so each round finds a truer gain.
    for _ in range(ROUNDS if damage.step else 0):
        dequantised = low - within_steps(low - dequantised + residual, damage)
        residual, gain = misfit(dequantised, reduced, weights)
    cleaned = dequantised
    if noise := noise_variance(damage):
        cleaned = cleaned - residual * np.minimum(noise / (local_mean(residual**2, 2) + TINY), 1)
    return Comparison(dequantised, cleaned, dequantised - residual, gain)
