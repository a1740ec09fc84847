"""The shape of a cascade: its stages, their windows and their matrices.

Every stage folds a window, passes it through rectified layers with no biases, and overlap-adds the
unfolded result. The first reads the input. The rest read the *state*, which lives at x2 whatever the
scale: the current estimate, and any further images that carry features between stages. The last stage
adds to the estimate once that is interpolated to the output's grid, so every scale can start from the
same trained stages.

Stages work on *cells*. A cell is an input pixel, but at scale 1 it is 2x2 of them, so that the image
itself is the x2 state.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

from psyco_numba.errors import InputError
from psyco_numba.fold.windows import Window, window
from psyco_numba.runtime.integers import round_up

STATE_SCALE = 2
DAMAGE_FEATURES, GRID_FEATURES, CHROMA_FEATURES = 4, 4, 8
_MOST = 256  # units in a layer

Shapes = dict[str, tuple[int, int]]


class Stage(NamedTuple):
    name: str
    reads: Window
    writes: Window
    hidden: tuple[int, ...]
    conditions: int = 0
    """Features that describe the damage, and follow those of the window."""

    @property
    def byte_shapes(self) -> Shapes:
        """The arrays that let it run in bytes: its hidden units' peaks, and its matrices as int8."""
        rounded = {f"{name}_bytes": shape for name, shape in self.matrices()}
        return {f"{self.name}_peaks": (2, self.hidden[0])} | rounded

    @property
    def sizes(self) -> list[int]:
        """Features before and after each layer. Products work on four outputs at once."""
        return [self.reads.size + self.conditions, *self.hidden, round_up(self.writes.size)]

    def matrices(self) -> Iterator[tuple[str, tuple[int, int]]]:
        """The name and `(outputs, inputs)` of each layer."""
        for layer, (inputs, outputs) in enumerate(pairwise(self.sizes)):
            yield f"{self.name}_{layer}", (outputs, inputs)


class Filter(NamedTuple):
    """A stage for chroma: see `chroma.py`."""

    name: str
    window: Window
    rank: int

    def matrices(self) -> Iterator[tuple[str, tuple[int, int]]]:
        """The name and `(outputs, inputs)` of each matrix."""
        size, width = round_up(self.window.size), 2 * self.rank
        yield f"{self.name}_project", (self.rank, size)
        yield f"{self.name}_hidden", (width, width + CHROMA_FEATURES)
        yield f"{self.name}_gates", (width, width)
        yield f"{self.name}_restore", (size, self.rank)


def shapes_of(parts: Sequence[Stage | Filter]) -> Shapes:
    """Every matrix, in the order that it is applied."""
    return {name: shape for part in parts for name, shape in part.matrices()}


@dataclass(frozen=True)
class Design:
    scale: int
    widths: tuple[int, ...]
    """For each stage, the units in each of its two hidden layers."""
    sides: tuple[int, ...]
    """Of the window on the input, on each image of the state, and on the output."""
    restores: bool = False
    """Whether the stages are told of the damage."""
    coarse_ranks: tuple[int, ...] = ()
    """For each chroma filter that runs on 2x2 cells, steered by the input's luma: its projections."""
    fine_ranks: tuple[int, ...] = ()
    """The same for those that run on the output, steered by the result's luma."""
    fine_side: int = 0
    quiet: float = 0.0
    """The detail, in grey levels, below which 8-bit input is left to bicubic: see `quiet.py`."""

    def __post_init__(self) -> None:
        ranks = self.coarse_ranks + self.fine_ranks
        if not 2 <= len(self.widths) <= 16 or any(
            width % 4 or not 0 < width <= _MOST for width in self.widths
        ):
            raise InputError(
                f"a cascade has 2 to 16 widths, each a multiple of 4 up to {_MOST}, not {self.widths}"
            )
        if len(ranks) > 16 or any(rank % 4 or not 0 < rank <= _MOST for rank in ranks):
            raise InputError(f"a cascade has up to 16 ranks, each a multiple of 4 up to {_MOST}, not {ranks}")
        if self.quiet < 0 or (self.quiet and self.restores):
            raise InputError("quiet is a number from 0 up, and 0 for a cascade that restores")
        if not self.restores and (ranks or self.scale == 1):
            raise InputError("only a cascade that restores works at scale 1 or filters chroma")
        sides, outputs = self.sides, list(range(self.zoom, 3 * self.zoom + 1, 2))
        state, inputs = sides[1:-1], [3, 5, 7] if self.cell == 1 else [4, 6]
        if not (state[:1] in ((4,), (6,)) and len(state) <= 6 and set(state) <= {2, 4, 6}):
            raise InputError(f"a cascade's inner sides are 4 or 6, then up to five of 2, 4 or 6, not {state}")
        if sides[0] not in inputs or sides[-1] not in outputs:
            raise InputError(
                f"a cascade's sides start with one of {inputs} and end with one of {outputs}: {sides}"
            )
        if self.fine_ranks and self.fine_side not in outputs[1:]:
            raise InputError(f"fine_side is one of {outputs[1:]}, not {self.fine_side}")

    @classmethod
    def of(cls, source: Mapping[str, Any], scale: int) -> Design:
        """The design that a model's arrays, or a recipe, describe."""
        coarse, fine = (tuple(map(int, source.get(key, ()))) for key in ("coarse_ranks", "fine_ranks"))
        widths, sides = (tuple(map(int, source[key])) for key in ("widths", "sides"))
        return cls(
            scale,
            widths,
            sides,
            bool(source.get("restores")),
            coarse,
            fine,
            int(source.get("fine_side", 0)),
            float(source.get("quiet", 0)),
        )

    @property
    def settings(self) -> dict[str, Any]:
        """The inverse of `of`."""
        keys = ["widths", "sides"] + ["restores", "coarse_ranks", "fine_ranks", "fine_side"] * self.restores
        return {key: getattr(self, key) for key in keys + ["quiet"] * bool(self.quiet)}

    @property
    def cell(self) -> int:
        """Input pixels along a cell's side."""
        return 2 if self.scale == 1 else 1

    @property
    def zoom(self) -> int:
        """Output pixels along a cell's side."""
        return self.scale * self.cell

    @property
    def conditions(self) -> int:
        """How many features tell each stage of the damage. Only at scale 1 does JPEG's grid matter."""
        return self.restores * (DAMAGE_FEATURES + GRID_FEATURES * (self.scale == 1))

    @property
    def state(self) -> Window:
        return window(STATE_SCALE, *self.sides[1:-1])

    @cached_property
    def stages(self) -> list[Stage]:
        reads = [window(self.cell, self.sides[0], centre=False)] + [self.state] * (len(self.widths) - 1)
        writes = [self.state] * (len(self.widths) - 1) + [window(self.zoom, self.sides[-1])]
        return [
            Stage(f"stage{k}", reads[k], writes[k], (width, width), self.conditions)
            for k, width in enumerate(self.widths)
        ]

    @cached_property
    def coarse(self) -> list[Filter]:
        return [Filter(f"coarse{k}", window(2, 6), rank) for k, rank in enumerate(self.coarse_ranks)]

    @cached_property
    def fine(self) -> list[Filter]:
        return [
            Filter(f"fine{k}", window(self.zoom, self.fine_side), rank)
            for k, rank in enumerate(self.fine_ranks)
        ]

    @cached_property
    def shapes(self) -> Shapes:
        return shapes_of([*self.stages, *self.coarse, *self.fine])

    def margins(self, needed: int = 0) -> list[int]:
        """How many cells beyond a tile each stage must run, for a result that reaches `needed` beyond it."""
        margins = []
        for stage in reversed(self.stages):
            margins.append(needed + stage.writes.radius)
            needed = margins[-1] + stage.reads.radius
        return margins[::-1]

    def halo(self, needed: int = 0) -> int:
        """The cells that such a result depends on."""
        return self.margins(needed)[0] + max(self.stages[0].reads.radius, 2)
