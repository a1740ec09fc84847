"""The shape of a cascade: its stages, their windows and their matrices.

Every stage folds a window, passes it through rectified layers with no biases, and overlap-adds the
unfolded result. The first reads the input. The rest read the *state*, which lives at x2 whatever the
scale: the current estimate, and any further images that carry features between stages. The last stage
adds to the estimate once that is interpolated to the output's grid, so every scale can start from the
same trained stages.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from psyco_numba.errors import InputError
from psyco_numba.fold.windows import Window, window
from psyco_numba.runtime.integers import round_up

STATE_SCALE = 2
_MOST = 256  # units in a layer


class Stage(NamedTuple):
    name: str
    reads: Window
    writes: Window
    hidden: tuple[int, ...]

    @property
    def sizes(self) -> list[int]:
        """Features before and after each layer. Products work on four outputs at once."""
        return [self.reads.size, *self.hidden, round_up(self.writes.size)]

    def matrices(self) -> Iterator[tuple[str, tuple[int, int]]]:
        """The name and `(outputs, inputs)` of each layer."""
        for layer, (inputs, outputs) in enumerate(pairwise(self.sizes)):
            yield f"{self.name}_{layer}", (outputs, inputs)


@dataclass(frozen=True)
class Design:
    scale: int
    widths: tuple[int, ...]
    """For each stage, the units in each of its two hidden layers."""
    sides: tuple[int, ...]
    """Of the window on the input, on each image of the state, and on the output."""

    def __post_init__(self) -> None:
        if not 2 <= len(self.widths) <= 16 or any(
            width % 4 or not 0 < width <= _MOST for width in self.widths
        ):
            raise InputError(
                f"a cascade has 2 to 16 widths, each a multiple of 4 up to {_MOST}, not {self.widths}"
            )
        sides, outputs = self.sides, list(range(self.scale, 3 * self.scale + 1, 2))
        state = sides[1:-1]
        if not (state[:1] in ((4,), (6,)) and len(state) <= 6 and set(state) <= {2, 4, 6}):
            raise InputError(f"a cascade's inner sides are 4 or 6, then up to five of 2, 4 or 6, not {state}")
        if sides[0] not in (3, 5, 7) or sides[-1] not in outputs:
            raise InputError(f"a cascade's sides start with 3, 5 or 7 and end with one of {outputs}: {sides}")

    @classmethod
    def of(cls, source: Mapping[str, np.ndarray], scale: int) -> "Design":
        """The design that a model's arrays, or a recipe, describe."""
        return cls(scale, tuple(map(int, source["widths"])), tuple(map(int, source["sides"])))

    @property
    def state(self) -> Window:
        return window(STATE_SCALE, *self.sides[1:-1])

    @cached_property
    def stages(self) -> list[Stage]:
        reads = [window(1, self.sides[0], centre=False)] + [self.state] * (len(self.widths) - 1)
        writes = [self.state] * (len(self.widths) - 1) + [window(self.scale, self.sides[-1])]
        return [
            Stage(f"stage{k}", reads[k], writes[k], (width, width)) for k, width in enumerate(self.widths)
        ]

    @cached_property
    def shapes(self) -> dict[str, tuple[int, int]]:
        """Every matrix, in the order that it is applied."""
        return {name: shape for stage in self.stages for name, shape in stage.matrices()}

    @cached_property
    def margins(self) -> list[int]:
        """How far beyond a tile each stage must run, for the stages after it."""
        margins, needed = [], 0
        for stage in reversed(self.stages):
            margins.append(needed + stage.writes.radius)
            needed = margins[-1] + stage.reads.radius
        return margins[::-1]

    @property
    def halo(self) -> int:
        return self.margins[0] + max(self.stages[0].reads.radius, 2)
