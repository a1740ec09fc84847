"""A tile's input pixels, the finer grid of its result, and the linear maps between them.

A fine plane is stored as `scale * scale` phases: phase `(i, j)` holds fine pixel `(scale * y + i,
scale * x + j)` of every input pixel `(y, x)`, row after row, between two guards of zeros. So a neighbour
lies at the same offset for all the pixels of a phase, and every pass reads whole vectors with no gather and
no test for borders. The end of a row runs into the start of the next, which spoils only a tile's rim.
"""

from collections.abc import Sequence

import numpy as np

from psyco_numba.merging import kernels
from psyco_numba.runtime.driver import Step, bind, run_bands, worker_count
from psyco_numba.runtime.integers import ceil_div, round_up
from psyco_numba.runtime.products import aligned_zeros
from psyco_numba.runtime.vectors import LANES

BAND_ROWS = 4
"""Enough that two bands with one between them never write to the same fine pixel."""
ROW_MULTIPLE, COLUMN_MULTIPLE = BAND_ROWS, 8
"""What a tile's sides must be multiples of, for bands of whole vectors."""
DIRECTIONS = (0, 1), (1, 0), (1, 1), (1, -1)
"""The steps, down and across, from a fine pixel to the neighbours that the prior ties it to."""


def filter_radius(scale: int) -> int:
    """How many fine pixels a filter may reach."""
    return 2 * scale + 2


def rim(scale: int) -> int:
    """How many input pixels at a tile's edge cannot be predicted from what is inside it."""
    return ceil_div(filter_radius(scale) + 2, scale)


class Grid:
    """A tile of `shape` input pixels at a whole `scale`. Coarse planes are C-ordered float32 `(h, w)`."""

    def __init__(self, shape: tuple[int, int], scale: int, threads: int | None) -> None:
        self.shape, self.scale, self._threads = shape, scale, threads
        self.bands, guard = shape[0] // BAND_ROWS, round_up((rim(scale) + 1) * shape[1], LANES)
        self._pixels = slice(guard, guard + shape[0] * shape[1])
        # An odd number of vectors keeps the phases from competing for the same sets of the cache.
        self._length = ((self._pixels.stop + guard) // LANES | 1) * LANES
        side, radius = np.arange(-2, scale + 2), filter_radius(scale)
        self.layout = kernels.Layout(
            (0,) * len(side), guard, BAND_ROWS * shape[1], self._offsets(side[:, None], side)[0].ravel()
        )
        line = np.arange(-radius, radius + 1)
        self._across, self._down = self._offsets(0 * line, line), self._offsets(line, 0 * line)
        self._neighbours = self._offsets(*np.transpose(DIRECTIONS)[..., None] * np.array([1, -1]))
        self._scratch = aligned_zeros(
            worker_count(threads), (len(side) + 2 * kernels.GROUP) * len(side) * LANES
        )
        self._between = self.zeros()

    def _offsets(self, down: np.ndarray, across: np.ndarray) -> np.ndarray:
        """For each phase, where the fine pixels at these steps are, from the input pixel's index."""
        rows, columns = np.divmod(np.arange(self.scale**2), self.scale)
        y, row = np.divmod(np.add.outer(rows, down + 0 * across), self.scale)
        x, column = np.divmod(np.add.outer(columns, across + 0 * down), self.scale)
        return np.ascontiguousarray((row * self.scale + column) * self._length + y * self.shape[1] + x)

    def zeros(self, *count: int) -> np.ndarray:
        """A fine plane, or `count` of them."""
        rows = int(np.prod(count)) * self.scale**2
        return aligned_zeros(rows, self._length).reshape(*count, self.scale**2, self._length)

    def phases(self, fine: np.ndarray) -> np.ndarray:
        """A view of fine planes as `(..., scale * scale, h, w)`."""
        return fine[..., self._pixels].reshape(*fine.shape[:-1], *self.shape)

    def split(self, picture: np.ndarray, fine: np.ndarray | None = None) -> np.ndarray:
        """An ordinary `(scale * h, scale * w)` array as a fine plane, which may be given."""
        fine = self.zeros() if fine is None else fine
        for index, phase in enumerate(self.phases(fine)):
            phase[:] = picture[index // self.scale :: self.scale, index % self.scale :: self.scale]
        return fine

    def join(self, fine: np.ndarray) -> np.ndarray:
        """The inverse of `split`."""
        picture = np.empty((self.shape[0] * self.scale, self.shape[1] * self.scale), np.float32)
        for index, phase in enumerate(self.phases(fine)):
            picture[index // self.scale :: self.scale, index % self.scale :: self.scale] = phase
        return picture

    def run(self, *steps: Step) -> None:
        """Run each band kernel over the whole tile, one after the other."""
        for step in steps:
            run_bands(self.bands, step, threads=self._threads)

    def filtering(self, fine: np.ndarray, taps: np.ndarray, result: np.ndarray) -> list[Step]:
        """The steps that overwrite `result` with `fine` filtered both ways. That is its own transpose.

        `taps` are float32, symmetric and `2 * filter_radius(scale) + 1` long.
        """
        return [
            bind(kernels.filter_band, self.layout, fine, self._down, taps, self._between),
            bind(kernels.filter_band, self.layout, self._between, self._across, taps, result),
        ]

    def filter(self, fine: np.ndarray, taps: np.ndarray) -> np.ndarray:
        """The result of `filtering`."""
        result = self.zeros()
        self.run(*self.filtering(fine, taps, result))
        return result

    def sample(self, spline: np.ndarray, shifts: np.ndarray, *, gradient: bool = False) -> np.ndarray:
        """The cubic B-spline with coefficients `spline`, at `shifts` `(2, h, w)` from each input pixel.

        Shifts are `x` and `y` in input pixels, and at most a half. The result is `(1, h, w)`, or with
        `gradient` `(3, h, w)`: the value and its derivatives by the two shifts.
        """
        result = np.empty((3 if gradient else 1, *self.shape), np.float32)
        self.run(bind(kernels.sample_band, self.layout, spline, shifts, self._scratch, result))
        return result

    def pack(self, shifts: Sequence[np.ndarray], amounts: Sequence[np.ndarray]) -> np.ndarray:
        """Each frame's shifts and amounts, interleaved so that `spreading` reads one stream of memory."""
        packed = aligned_zeros(amounts[0].size // LANES, round_up(len(amounts), kernels.GROUP), 3, LANES)
        for frame, (shift, amount) in enumerate(zip(shifts, amounts, strict=True)):
            for index, plane in enumerate((*shift, amount)):
                packed[:, frame, index] = plane.reshape(-1, LANES)
        return packed

    def spreading(self, samples: np.ndarray, spline: np.ndarray | None, total: np.ndarray) -> list[Step]:
        """The steps that add to `total` the transpose of `sample`, summed over the frames in `samples`.

        Their amounts must be zero on the rim. If `spline` is given, each is first multiplied by its sample.
        """
        source = total[:0] if spline is None else spline
        return [
            bind(kernels.spread_band, parity, self.layout, source, samples, self._scratch, total)
            for parity in range(2)
        ]

    def smoothing(
        self, fine: np.ndarray, stiffness: np.ndarray, total: np.ndarray, products: np.ndarray
    ) -> Step:
        """The step that adds to `total` the gradient of half the weighted squares of the steps in `fine`.

        `stiffness` has a fine plane of weights for each of `DIRECTIONS`. `products` gets each band's part of
        the product of `fine` and `total`.
        """
        return bind(kernels.smoothness_band, self.layout, fine, self._neighbours, stiffness, total, products)
