"""What a video holds, whatever its container: planar frames, in order."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from psyco_numba.errors import InputError
from psyco_numba.imaging.damage import Damage
from psyco_numba.runtime.integers import ceil_div

if TYPE_CHECKING:
    from psyco_numba.io.video.reading.reader import Origin

CENTRED, LEFT, TOP_LEFT = (0.5, 0.5), (0.5, 0.0), (0.0, 0.0)
"""Where a chroma sample lies, down and across, from the first luma sample that it covers to the last."""
UNSPECIFIED = 2


@dataclass(frozen=True)
class Raster:
    """The planes of each frame: luma, then chroma and alpha if there are any; or green, blue and red."""

    size: tuple[int, int]
    planes: int = 3
    subsampling: tuple[int, int] = (2, 2)
    """Luma samples for each chroma sample, down and across."""
    siting: tuple[float, float] = CENTRED
    bits: int = 8
    rgb: bool = False
    full_range: bool | None = None
    aspect: Fraction = Fraction(0)
    """The width of a pixel over its height, or 0 if that is unknown."""

    @property
    def dtype(self) -> np.dtype:
        return np.dtype("u1" if self.bits == 8 else "<u2")

    @property
    def shapes(self) -> list[tuple[int, int]]:
        chroma = ceil_div(self.size[0], self.subsampling[0]), ceil_div(self.size[1], self.subsampling[1])
        return [self.size, chroma, chroma, self.size][: self.planes]

    @property
    def frame_bytes(self) -> int:
        return sum(rows * columns for rows, columns in self.shapes) * self.dtype.itemsize


class Colour(NamedTuple):
    """A clip's colour tags, as the code points of ITU-T H.273."""

    primaries: int = UNSPECIFIED
    transfer: int = UNSPECIFIED
    matrix: int = UNSPECIFIED

    def as_shown(self, size: tuple[int, int]) -> Colour:
        """The tags, with those that are missing guessed from the frame's size, as players do."""
        if is_high_definition(size):
            guess = BT709
        elif size[0] == 576:
            guess = Colour(5, 1, 5)  # BT.601 with 625 lines, whose transfer is that of BT.709
        else:
            guess = Colour(6 if size[0] in (480, 486) else 1, 1, 6)
        return Colour(*(new if own == UNSPECIFIED else own for own, new in zip(self, guess, strict=True)))


UNTAGGED, BT709 = Colour(), Colour(1, 1, 1)


def is_high_definition(size: tuple[int, int]) -> bool:
    return size[0] > 576 or size[1] >= 1280


class Excerpt(NamedTuple):
    """The part of a clip to read, in seconds from its beginning."""

    start: float = 0.0
    end: float = math.inf

    def holds(self, time: float, duration: float) -> bool:
        """Whether the middle of a frame or packet lies within it."""
        return (not self.start or self.start < time + duration / 2) and time + duration / 2 <= self.end

    def share_of(self, seconds: float) -> float:
        """How many of a clip's `seconds` it covers."""
        return max(min(self.end, seconds) - self.start, 0)


WHOLE = Excerpt()


def no_frames(excerpt: Excerpt) -> InputError:
    if excerpt == WHOLE:
        return InputError("it has no frames that can be decoded")
    until = f"to {excerpt.end:g} seconds" if excerpt.end < math.inf else "seconds on"
    return InputError(f"it has no frames from {excerpt.start:g} {until}")


class Frame(NamedTuple):
    planes: list[np.ndarray]
    time: int
    duration: int
    """In ticks of the clip, like `time`."""
    damage: Damage | None = None
    """What its codec did to it, in the units of its planes. None if the stream does not say."""
    done: float = 0
    """About what share of the clip comes before it, or 0 if that is not known."""


@dataclass(frozen=True)
class Clip:
    format: str
    raster: Raster
    rate: Fraction
    """Frames a second, on average."""
    tick: Fraction
    """The unit of time, in seconds."""
    items: Iterator[Any]
    """Each `Frame`, always progressive, and between them the packets of the other streams."""
    seconds: float | None = None
    """About how long it is."""
    samples: tuple[Frame, ...] = ()
    """A few frames to measure it by. Of an interlaced frame, one field."""
    lossless: bool = True
    deinterlaced: bool = False
    """Whether fields were made into frames, which `rate` counts."""
    colour: Colour = UNTAGGED
    display_matrix: tuple[int, ...] | None = None
    """How players turn or mirror it: FFmpeg's nine fixed-point numbers."""
    origin: Origin | None = None
    """The container that it came from, for a writer to copy tags and streams from."""
    y4m_extras: tuple[bytes, ...] = ()
    notes: list[str] = field(default_factory=list)
    """Harmless damage. The list grows as `items` is read."""

    @property
    def turned(self) -> bool:
        """Whether players show its rows as columns."""
        return bool(self.display_matrix and abs(self.display_matrix[1]) > abs(self.display_matrix[0]))
