"""Each worker's scratch space: flat planes that hold one tile with its halo.

An image at scale `s` is kept as `s * s` *phase planes* on the input's grid: plane `p * s + q` holds
output pixel `(s * y + p, s * x + q)` at `(y, x)`. Neighbouring lanes are then neighbours in memory at
any scale. Kernels sweep a plane as one line, halo columns included; what they leave outside the margin
asked for is meaningless, and no lane that matters reads it.
"""

from typing import Any, NamedTuple

import numpy as np

from psyco_numba.runtime.integers import ceil_div, round_up
from psyco_numba.runtime.products import BLOCK, aligned_zeros

RUN = BLOCK // 2
TOLD = 16
"""Numbers at the end of a worker's room for blocks, which describe the tile. See `Canvas.told`."""
_SPARE = 2


class Span(NamedTuple):
    """Blocks of positions in a plane."""

    first: int
    blocks: int
    jump: int
    """From each run of `RUN` positions to the next."""


class Canvas:
    """`planes` planes of `(height, width)` plus `halo` all round, after `work` numbers for blocks.

    With `coarser`, `half` is a canvas of that many planes whose pixels are 2x2 of these, and so on down.
    All of them share one scratch.
    """

    half: Canvas

    def __init__(
        self,
        height: int,
        width: int,
        halo: int,
        planes: int,
        work: int,
        workers: int,
        coarser: tuple[int, ...] = (),
        start: int = 0,
    ) -> None:
        self.height, self.width, self.halo = height, width, halo
        self.stride = width + 2 * halo
        self.area = (height + 2 * halo) * self.stride
        # Room for the last block to overshoot. An odd count of cache lines spreads planes over cache sets.
        self.plane_size = round_up(self.area + 2 * BLOCK, 32) + 16
        self.told = round_up(work, 16)
        self._start = start or self.told + TOLD + BLOCK
        self.spare = planes  # and the next, which interpolation overwrites
        end = self.at(planes + _SPARE)
        if coarser:
            self.half = Canvas(
                height // 2, width // 2, halo // 2, coarser[0], work, workers, coarser[1:], end
            )
        self.scratch: np.ndarray = self.half.scratch if coarser else aligned_zeros(workers, end)

    def at(self, plane: Any) -> Any:
        """Where a plane, or each of an array of planes, starts in a worker's scratch."""
        return self._start + plane * self.plane_size

    def span(self, margin: int) -> Span:
        """The blocks that cover the tile and `margin` pixels of its halo."""
        first = (self.halo - margin) * (self.stride + 1)
        return Span(first, ceil_div(self.area - 2 * first, BLOCK), RUN)

    def view(self, plane: int, count: int = 1, worker: int = 0) -> np.ndarray:
        """`count` planes as a `(count, rows, columns)` array, halo included."""
        planes = self.scratch[worker, self.at(plane) : self.at(plane + count)].reshape(count, -1)
        return planes[:, : self.area].reshape(count, -1, self.stride)
