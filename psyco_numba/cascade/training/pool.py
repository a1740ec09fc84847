"""Examples end to end in memory, and a way to draw tiles of them that favours detail."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from psyco_numba.engine.learning import Example
from psyco_numba.engine.method import GRID_COLUMN, GRID_ROW, describe
from psyco_numba.errors import InputError

PICK = np.dtype([(name, np.int64) for name in ("example", "low", "high", "height", "width", "top", "left")])
"""A tile: its example, where that starts in the pool, its size, and the tile's corner in it, in cells."""

_PLAIN = 20.0  # a tile whose neighbours' squared differences are below this is drawn less often


class Batch(NamedTuple):
    picks: np.ndarray
    numbers: np.ndarray
    """What each tile is told."""


class Pool:
    """`low[channel]` and `high[channel]` hold the planes of `(C, H, W)` examples, in whole cells.

    A tile's loss covers a square of `side` cells, which starts `margin` cells into it.
    """

    def __init__(self, examples: Iterable[Example], cell: int, side: int, margin: int) -> None:
        self._cell, self._side, self._margin = cell, side, margin
        lows, highs, numbers, cells, chances, starts = [], [], [], [], [], np.zeros(2, np.int64)
        for index, (low, high, damage) in enumerate(examples):
            # Noise is not detail, so at scale 1 the truth decides.
            plane = high[0, ::cell, ::cell] if cell > 1 else low[0]
            energy = (plane[1:, 1:] - plane[:-1, 1:]) ** 2 + (plane[1:, 1:] - plane[1:, :-1]) ** 2
            tops, lefts = (np.arange(max(round(length / side), 1)) * side for length in plane.shape)
            detail = np.add.reduceat(np.add.reduceat(energy, tops), lefts, axis=1).ravel() / side**2 + 1e-6
            detail += (
                (damage.noise**2 + damage.step) / 8 if damage else 0
            )  # damage shows most where all is plain
            cells += [(index, *starts, *plane.shape, top, left) for top in tops for left in lefts]
            chances.append(np.sqrt(detail / (detail + _PLAIN)))
            starts += low[0].size, high[0].size
            lows.append(low.reshape(len(low), -1))
            highs.append(high.reshape(len(high), -1))
            numbers.append(describe(damage))
        if not cells:
            raise InputError("the images are too small to train on")
        self.low, self.high = (np.concatenate(planes, axis=1, dtype=np.float32) for planes in (lows, highs))
        self.cells, self._numbers = np.array(cells, PICK), np.array(numbers)
        self._chances = np.cumsum(np.concatenate(chances), dtype=np.float64)

    def draw(self, count: int, rng: np.random.Generator) -> Batch:
        """`count` random tiles."""
        picks = self.cells[np.searchsorted(self._chances, rng.random(count) * self._chances[-1])]
        for corner, length in (("top", "height"), ("left", "width")):
            moved = picks[corner] + rng.integers(-self._side // 2, self._side // 2, count)
            picks[corner] = moved.clip(0, np.maximum(picks[length] - self._side, 0)) - self._margin
        return self.batch(picks)

    def batch(self, picks: np.ndarray) -> Batch:
        """`picks`, with JPEG's grid told from each tile's own corner."""
        numbers = self._numbers[picks["example"]]
        for index, corner in ((GRID_ROW, "top"), (GRID_COLUMN, "left")):
            numbers[:, index] = (numbers[:, index] - picks[corner] * self._cell) % 8
        return Batch(picks, numbers)
