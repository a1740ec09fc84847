"""Which input pixels an output pixel depends on, along one axis."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from psyco_numba.imaging.resample import KERNELS, axis_weights
from psyco_numba.imaging.separable import Table
from psyco_numba.runtime.integers import ceil_div

_FIT_KERNEL = "lanczos"
_WHOLE_FILL_RADIUS = 32


class Step(NamedTuple):
    """What the geometry needs to know of a model."""

    scale: int
    halo: int | None
    period: int
    """A piece of its input must start on a multiple of this."""


class Axis(NamedTuple):
    """A side that grows from `before` to `after` pixels through `steps`. With none, pixels are copied."""

    before: int
    after: int
    steps: tuple[Step, ...]

    @property
    def whole(self) -> bool:
        """Whether a model reads the whole image."""
        return any(step.halo is None for step in self.steps)

    @property
    def enlarged(self) -> int:
        """The length that the last model gives."""
        return self.before * math.prod([step.scale for step in self.steps])

    @property
    def _fit_radius(self) -> int:
        if self.enlarged == self.after or not self.steps:
            return 0
        return math.ceil(KERNELS[_FIT_KERNEL][0] * self.enlarged / self.after) + 1

    @property
    def reach(self) -> int:
        """Input pixels beyond its own that the models and the resize read for one output pixel."""
        reach = self._fit_radius
        for step in reversed(self.steps):
            reach = ceil_div(reach, step.scale) + (step.halo or 0)
        return reach

    @property
    def margin(self) -> int:
        """The most by which a window exceeds the pixels under its outputs."""
        return self.reach + self.fill_radius + sum(step.period - 1 for step in self.steps)

    @property
    def fill_radius(self) -> int:
        """How far colours are carried into holes, so that no visible pixel reads one that was left empty."""
        return _WHOLE_FILL_RADIUS if self.whole else self.reach + bool(self.steps)

    def own(self, outputs: np.ndarray, length: int | None = None) -> np.ndarray:
        """The pixel under the centre of each of `outputs`, in the input or in a line of `length`."""
        return (2 * outputs + 1) * (length or self.before) // (2 * self.after)

    def between(self, outputs: np.ndarray) -> np.ndarray:
        """The two input pixels whose centres lie either side of each of `outputs`, as `(N, 2)`."""
        position = (2 * outputs + 1) * self.before - self.after
        pairs = np.stack([position // (2 * self.after), ceil_div(position, 2 * self.after)], axis=1)
        return pairs.clip(0, self.before - 1)

    def spans(self, outputs: range, *, holes: bool) -> list[range]:
        """What `outputs` need of the input (with context to fill `holes`), and of each model's input."""
        length = self.enlarged
        first, last = self.own(np.array([outputs[0], outputs[-1]], object), length)
        spans = [_widen(range(first, last + 1), self._fit_radius, length)]
        for scale, halo, period in reversed(self.steps):
            length //= scale
            own = range(spans[0].start // scale, ceil_div(spans[0].stop, scale))
            read = _widen(own, length if halo is None else max(halo, 1), length)
            spans.insert(0, range(read.start - read.start % period, read.stop))
        return [_widen(spans[0], self.fill_radius if holes else 0, length), *spans[:-1]]

    def fit_weights(self, outputs: range, start: int) -> Table:
        """The resize that gives `outputs` from the last model's pixels, counted from `start`."""
        first, weights = _fit_table(self.enlarged, self.after, outputs)
        return first - start, weights


@lru_cache(maxsize=32)
def _fit_table(enlarged: int, after: int, outputs: range) -> Table:
    """Kept for the other tiles of a row or a column, and for the next frame: making it is serial work."""
    indices = np.arange(outputs.start, outputs.stop)
    if enlarged == after:
        return indices, np.ones((len(indices), 1), np.float32)
    first, weights = axis_weights((indices + 0.5) * enlarged / after - 0.5, after / enlarged, _FIT_KERNEL)
    return first, weights.astype(np.float32)


def _widen(span: range, margin: int, length: int) -> range:
    return range(max(span.start - margin, 0), min(span.stop + margin, length))
