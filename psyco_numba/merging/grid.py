"""A tile's input pixels, the finer grid of its result, and the linear maps between them.

A fine plane is stored as `scale * scale` phases: phase `(i, j)` holds fine pixel `(scale * y + i,
scale * x + j)` of every input pixel `(y, x)`, row after row, between two guards of zeros. So a neighbour
lies at the same offset for all the pixels of a phase, and every pass reads whole vectors with no gather and
no test for borders. The end of a row runs into the start of the next, which spoils only a tile's rim.

What a frame records within half a pixel of an input pixel's centre is a smooth function of the shift. It is
held as a *patch*: a polynomial of `n` terms each way, whose coefficient of `y**i * x**j` is in plane
`n * i + j`. The blur is applied once, to make the patches, and each frame then costs only their evaluation.
"""

from collections.abc import Sequence
from itertools import zip_longest

import numpy as np

from psyco_numba.merging import kernels
from psyco_numba.merging.kernels import ROUGH_TERMS, TERMS
from psyco_numba.runtime.driver import Step, bind, run_bands, worker_count
from psyco_numba.runtime.products import aligned_empty, aligned_zeros
from psyco_numba.runtime.vectors import LANES

ROW_MULTIPLE, COLUMN_MULTIPLE = 4, 32
"""What a tile's sides must be multiples of, so that a row is whole vectors on any processor."""
DIRECTIONS = (0, 1), (1, 0), (1, 1), (1, -1)
"""The steps, down and across, from a fine pixel to the neighbours that the prior ties it to."""
RIM = 3
"""How many input pixels at a tile's edge cannot be predicted from what is inside it."""

Pass = tuple[Step, ...]
"""Steps that are run together on one row after another."""


def reach(scale: int) -> int:
    """How many input pixels on each side a patch depends on. Interpolating a frame's own takes more."""
    return RIM if scale == 1 else 2


class Grid:
    """A tile of `shape` input pixels at a whole `scale` up to 4. Coarse planes are float32 `(h, w)`.

    A `blur` comes from `camera.blur_taps`.
    """

    def __init__(self, shape: tuple[int, int], scale: int, threads: int | None) -> None:
        self.shape, self.scale, self._threads = shape, scale, threads
        guard = (RIM + 1) * shape[1]
        self.layout = kernels.Layout(guard, shape[1])
        self._pixels = slice(guard, guard + shape[0] * shape[1])
        # An odd number of vectors keeps the phases from competing for the same sets of the cache.
        self._length = ((self._pixels.stop + guard) // LANES | 1) * LANES
        self._window = np.arange(-reach(scale), reach(scale) + 1)
        self._neighbours = self._offsets(*np.transpose(DIRECTIONS)[..., None] * np.array([1, -1]))
        self._cells = (self._neighbours[..., 1] + guard) % self._length - guard
        # A worker's rows have a vector of zeros before and after each.
        self._pitch = shape[1] + LANES
        size = TERMS * TERMS * self._pitch + LANES
        self._row_halfway, self._row_patches = (aligned_zeros(worker_count(threads), size) for _ in range(2))
        self._ones = np.ones(shape, np.float32)
        self._halfway = aligned_zeros(ROUGH_TERMS * scale, self._length)

    def _offsets(self, down: np.ndarray, across: np.ndarray) -> np.ndarray:
        """For each phase, where the fine pixels at these steps are, from the input pixel's index."""
        rows, columns = np.divmod(np.arange(self.scale**2), self.scale)
        y, row = np.divmod(np.add.outer(rows, down), self.scale)
        x, column = np.divmod(np.add.outer(columns, across), self.scale)
        return np.ascontiguousarray((row * self.scale + column) * self._length + y * self.shape[1] + x)

    def zeros(self) -> np.ndarray:
        """A fine plane."""
        return self.coarse_zeros(self.scale**2)

    def coarse_zeros(self, count: int) -> np.ndarray:
        """Planes with one value for each input pixel, stored as phases are."""
        return aligned_zeros(count, self._length)

    def phases(self, fine: np.ndarray) -> np.ndarray:
        """A view of stored planes as `(count, h, w)`."""
        return fine[..., self._pixels].reshape(*fine.shape[:-1], *self.shape)

    def split(self, picture: np.ndarray) -> np.ndarray:
        """An ordinary `(scale * h, scale * w)` array as a fine plane."""
        fine = self.zeros()
        for index, phase in enumerate(self.phases(fine)):
            phase[:] = picture[index // self.scale :: self.scale, index % self.scale :: self.scale]
        return fine

    def join(self, fine: np.ndarray) -> np.ndarray:
        """The inverse of `split`."""
        picture = np.empty((self.shape[0] * self.scale, self.shape[1] * self.scale), np.float32)
        for index, phase in enumerate(self.phases(fine)):
            picture[index // self.scale :: self.scale, index % self.scale :: self.scale] = phase
        return picture

    def run(self, *passes: Pass, rows: int = 1) -> None:
        """Run each pass over the whole tile, one after the other, in bands of `rows`."""
        for steps in passes:
            run_bands(self.shape[0] // rows, *steps, threads=self._threads)

    def _filter(
        self, blur: np.ndarray, fine: np.ndarray, terms: np.ndarray, *, down: bool, back: bool
    ) -> Step:
        """One way of the blur, from `fine` to a polynomial's `terms`; or with `back`, its transpose."""
        sides = []
        for planes, count in (fine, self.scale), (terms, blur.shape[2]):
            scratch = planes is self._row_halfway or planes is self._row_patches
            order = np.arange(count * (self.scale if down else blur.shape[2]))
            numbers = order.reshape(count, -1).T if down else order.reshape(-1, count)
            places = LANES + numbers * self._pitch if scratch else numbers * self._length
            sides.append((planes, scratch, np.ascontiguousarray(places)))
        (source, source_scratch, inputs), target = sides[::-1] if back else sides
        window = self._window * (self.shape[1] if down else 1) * (-1 if back else 1)
        inputs = (inputs[:, None] + window[:, None]).reshape(len(inputs), -1)
        taps = np.zeros((inputs.shape[1], 4), np.float32)
        taps[:, : target[2].shape[1]] = (blur.swapaxes(1, 2) if back else blur).reshape(len(taps), -1)
        job = kernels.Filter(source, source_scratch, inputs, taps, *target)
        return bind(kernels.filter_band, self.layout, job)

    def _blurring(self, fine: np.ndarray, blur: np.ndarray, patches: np.ndarray) -> Pass:
        return (
            self._filter(blur, fine, self._row_halfway, down=True, back=False),
            self._filter(blur, self._row_halfway, patches, down=False, back=False),
        )

    def patches(self, fine: np.ndarray, blur: np.ndarray) -> np.ndarray:
        """What frames would record of a fine plane, for `sample`."""
        patches = aligned_empty(TERMS * TERMS, self._length)  # whose guards nothing reads
        self.run(self._blurring(fine, blur, patches))
        return patches

    def centres(self, patches: np.ndarray) -> np.ndarray:
        """A view of the value of `patches` at no shift, which is what the base frame records."""
        return self.phases(patches)[0]

    def sample(
        self, patches: np.ndarray, shifts: Sequence[np.ndarray], *, gradient: bool = False
    ) -> list[np.ndarray]:
        """The value of `patches` at each frame's `shifts` `(2, h, w)` from the input pixels.

        Shifts are `x` and `y` in input pixels, and at most a half. A result is `(1, h, w)`, or with
        `gradient` `(3, h, w)`: the value and its derivatives by the two shifts. All frames read a row of
        patches while it is in the cache.
        """
        results = [np.empty((3 if gradient else 1, *self.shape), np.float32) for _ in shifts]
        pairs = zip(shifts, results, strict=True)
        self.run(tuple(bind(kernels.sample_band, self.layout, patches, *pair) for pair in pairs))
        return results

    def pack(self, shifts: Sequence[np.ndarray]) -> np.ndarray:
        """Each frame's shifts, and room for its amounts, in the order in which they are read.

        It is `(h, w / LANES, frames, 3 * LANES)`. As separate streams they defeat the prefetcher, and take
        three times as long.
        """
        samples = aligned_empty(self.shape[0], self.shape[1] // LANES, len(shifts), 3 * LANES)
        planes = ((frame, *each) for frame, shift in enumerate(shifts) for each in enumerate(shift))
        self.run(tuple(bind(kernels.pack_band, samples, *each, self._ones) for each in planes))
        return samples

    def set_amounts(
        self, samples: np.ndarray, amounts: Sequence[np.ndarray], factors: Sequence[np.ndarray] = ()
    ) -> None:
        """Put a coarse plane for each frame into packed `samples`, times any `factors`."""
        pairs = enumerate(zip_longest(amounts, factors, fillvalue=self._ones))
        self.run(tuple(bind(kernels.pack_band, samples, frame, 2, *pair) for frame, pair in pairs))

    def spreading(
        self, samples: np.ndarray, blur: np.ndarray, fine: np.ndarray | None, total: np.ndarray
    ) -> list[Pass]:
        """The passes that overwrite `total` with the transpose of `patches` and `sample`, over all frames.

        `blur` must be rough, and the amounts zero on the rim. If `fine` is given, each is first
        multiplied by its sample.
        """
        return [
            (
                *(() if fine is None else self._blurring(fine, blur, self._row_patches)),
                bind(kernels.spread_band, self.layout, samples, fine is not None, self._row_patches),
                self._filter(blur, self._halfway, self._row_patches, down=False, back=True),
            ),
            (self._filter(blur, total, self._halfway, down=True, back=True),),
        ]

    def steps(self, fine: np.ndarray) -> np.ndarray:
        """For each of `DIRECTIONS`, the mean square of the steps from an input pixel's fine pixels."""
        result = np.empty((len(DIRECTIONS), *self.shape), np.float32)
        self.run((bind(kernels.steps_band, self.layout, fine, self._neighbours, result),))
        return np.divide(result, 2 * self.scale**2, out=result)

    def smoothing(
        self, fine: np.ndarray, stiffness: np.ndarray, total: np.ndarray, products: np.ndarray
    ) -> Step:
        """The step that adds to `total` the gradient of half the weighted squares of the steps in `fine`.

        `stiffness` is from `coarse_zeros`, with weights for each of `DIRECTIONS`. `products` gets each row's
        part of the product of `fine` and `total`.
        """
        tables = self._neighbours, self._cells
        return bind(kernels.smoothness_band, self.layout, fine, *tables, stiffness, total, products)
