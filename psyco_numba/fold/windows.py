"""Which pixels a patch holds, in the order that the fold needs.

A window is a square of one enlarged image, centred on an input pixel. Its pixels are listed by *orbit*,
the set that the eight dihedral transforms carry into each other. With `(y, x)` measured from the centre:

- general, `0 < y < x`: `(y, x), (y, -x), (-y, x), (-y, -x)`, then the same four with `y` and `x` exchanged;
- diagonal: the first four of those, with `y == x`;
- axial: `(0, x), (0, -x), (x, 0), (-x, 0)`;
- the centre.

Orbits come in that order of kinds. This order is the order of features in every saved model.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from psyco_numba.engine.canvas import Canvas
from psyco_numba.runtime.integers import ceil_div
from psyco_numba.runtime.products import BLOCK

ABSENT = -1


class Orbits(NamedTuple):
    """How many of each kind a window has."""

    general: int
    diagonal: int
    axial: int
    centres: int


@dataclass(frozen=True, eq=False)
class Window:
    """Row `k` of `pixels` is the image number, row and column of feature `k`, from that image's corner."""

    scale: int
    sides: tuple[int, ...]
    pixels: np.ndarray
    orbits: Orbits

    @property
    def size(self) -> int:
        return len(self.pixels)

    @property
    def radius(self) -> int:
        """How many input pixels it reaches beyond its own."""
        return ceil_div(max(self.sides) - self.scale, 2 * self.scale)

    @cached_property
    def _layout(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The plane, row and column of each feature and of each line's middle, and the rest of each line."""
        image, rows, columns = self.pixels.T
        corner = (np.array(self.sides)[image] - self.scale) // 2
        (dy, down), (dx, across) = divmod(rows - corner, self.scale), divmod(columns - corner, self.scale)
        planes = (image * self.scale + down) * self.scale + across
        _, first, line = np.unique(np.stack([-dy, planes]), True, True, axis=1)
        members = np.full((len(first), 3), ABSENT)
        members[line, 1 + dx.clip(-1, 1)] = np.arange(self.size) * BLOCK  # a wider window is only read
        return np.stack([planes, dy, dx], axis=1), np.stack([planes, dy, 0 * dx], axis=1)[first], members

    def taps(self, canvas: Canvas, plane: int) -> Taps:
        """Where it lies in a canvas whose phase planes, image after image, start at `plane`."""
        features, middles, members = self._layout
        start, steps = canvas.at(plane), np.array([canvas.plane_size, canvas.stride, 1])
        lines = np.column_stack([start + middles @ steps, members])
        return Taps(start + features @ steps, np.arange(self.size) * BLOCK, lines, self.orbits)


class Taps(NamedTuple):
    """A window on a canvas."""

    offsets: np.ndarray
    """Of each feature from its input pixel."""
    rows: np.ndarray
    """Where each feature starts in a block."""
    lines: np.ndarray
    """For each line of a plane, lowest first: its offset, and the `rows` of its left, middle and right."""
    orbits: Orbits


def _quad(y: int, x: int) -> list[tuple[int, int]]:
    return [(y, x), (y, -x), (-y, x), (-y, -x)]


@cache
def window(scale: int, *sides: int, centre: bool = True) -> Window:
    """Squares of `sides`, one in each of several images at `scale`. A side is odd if the scale is."""
    kinds: list[list[list[tuple[int, int, int]]]] = [[], [], [], []]
    for image, side in enumerate(sides):
        distances = range(1 + side % 2, side, 2)  # doubled, so that half pixels are whole numbers
        orbits = [(0, _quad(y, x) + _quad(x, y)) for y in distances for x in distances if y < x]
        orbits += [(1, _quad(x, x)) for x in distances]
        if side % 2:
            orbits += [(2, [(0, x), (0, -x), (x, 0), (-x, 0)]) for x in distances]
            orbits += [(3, [(0, 0)])] * centre
        for kind, orbit in orbits:
            kinds[kind].append([(image, (y + side - 1) // 2, (x + side - 1) // 2) for y, x in orbit])
    pixels = np.array([pixel for kind in kinds for orbit in kind for pixel in orbit], np.int64)
    return Window(scale, sides, pixels, Orbits(*map(len, kinds)))
