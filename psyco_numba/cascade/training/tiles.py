"""What the gradients of luma and chroma share: reading random tiles of a pool into a canvas of cells."""

from typing import NamedTuple

import numpy as np

from psyco_numba.cascade.training.pool import Batch, Pool
from psyco_numba.engine.canvas import TOLD, Canvas
from psyco_numba.engine.pixels import tell
from psyco_numba.imaging.separable import mirror
from psyco_numba.runtime.driver import Step, bind, run_bands
from psyco_numba.runtime.jit import band_kernel, inline
from psyco_numba.runtime.products import own_scratch
from psyco_numba.runtime.vectors import advance, pointer


class Loss(NamedTuple):
    """The sum over tiles of `(mean squared error + floor) ** power`.

    Below `floor`, in grey levels squared, an error counts linearly, so flat tiles cannot dominate. What a
    tile scores worse than interpolation counts `1 + caution` times.
    """

    power: float
    floor: float = 2.0
    caution: float = 0.0


@inline
def loss_gradient(loss: Loss, error: float) -> float:
    """The derivative of a tile's loss by its mean squared error."""
    return loss.power * (error + loss.floor) ** (loss.power - 1)


class Grid(NamedTuple):
    """The shape of a canvas's planes."""

    side: int
    halo: int
    plane_size: int


class TileGradient:
    """Call with a `Batch` for the gradient of its loss. The weights are read at each call."""

    steps: list[Step]

    def __init__(self, canvas: Canvas, pool: Pool, count: int, batch: int, threads: int | None) -> None:
        self.canvas, self._pool, self._threads = canvas, pool, threads
        self.grid = Grid(canvas.stride, canvas.halo, canvas.plane_size)
        self.picks, self._numbers = np.zeros(batch, pool.cells.dtype), np.zeros((batch, TOLD), np.float32)
        self.gradients, self.errors = np.zeros((batch, count), np.float32), np.zeros(batch)
        self.steps = [tell(canvas, self._numbers)]

    def read(self, plane: int, high: bool, channel: int, zoom: int) -> Step:
        """Fill the `zoom ** 2` phase planes from `plane` on with one channel of each tile."""
        canvas, pixels = self.canvas, self._pool.high if high else self._pool.low
        return bind(
            _read, canvas.scratch, canvas.at(plane), self.grid, self.picks, pixels[channel], int(high), zoom
        )

    def __call__(self, batch: Batch) -> np.ndarray:
        self.picks[:], self._numbers[:], self.gradients[:] = batch.picks, batch.numbers, 0
        run_bands(len(self.picks), *self.steps, threads=self._threads)
        return self.gradients.sum(axis=0)  # in tile order, so the thread count changes nothing


@band_kernel
def _read(
    tile: int,
    worker: int,
    scratch: np.ndarray,
    plane: int,
    grid: Grid,
    picks: np.ndarray,
    pixels: np.ndarray,
    high: int,
    zoom: int,
) -> None:
    pick, planes = picks[tile], advance(own_scratch(scratch, worker), plane)
    image, height, width = (
        advance(pointer(pixels), pick.high if high else pick.low),
        pick.height * zoom,
        pick.width * zoom,
    )
    top, left = (pick.top - grid.halo) * zoom, (pick.left - grid.halo) * zoom
    for y in range(grid.side * zoom):
        row = advance(image, mirror(top + y, height) * width)
        for phase in range(zoom):
            line = advance(planes, (y % zoom * zoom + phase) * grid.plane_size + y // zoom * grid.side)
            for x in range(grid.side):
                line[x] = row[mirror(left + x * zoom + phase, width)]
