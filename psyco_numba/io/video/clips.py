"""What a video holds, whatever its container: planar frames, in order."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from psyco_numba.errors import InputError
from psyco_numba.runtime.integers import ceil_div

CENTRED, LEFT, TOP_LEFT = (0.5, 0.5), (0.5, 0.0), (0.0, 0.0)
"""Where a chroma sample lies, down and across, from the first luma sample that it covers to the last."""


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


class Frame(NamedTuple):
    planes: list[np.ndarray]
    time: int
    duration: int
    """In ticks of the clip, like `time`."""


@dataclass(frozen=True)
class Clip:
    format: str
    raster: Raster
    rate: Fraction
    """Frames a second, on average."""
    tick: Fraction
    """The unit of time, in seconds."""
    items: Iterator[Any]
    """Each `Frame`, and between them the packets of the other streams, which pass through untouched."""
    count: int | None = None
    """About how many frames there are."""
    lossless: bool = True
    origin: Any = None
    """The container that it came from, for a writer to copy tags and streams from."""
    y4m_extras: tuple[bytes, ...] = ()


def refuse_interlaced() -> None:
    raise InputError(
        "it is interlaced: deinterlace it first, as in "
        "`ffmpeg -i IN -vf bwdif -f yuv4mpegpipe - | psyco upscale - -o OUT.mp4`"
    )
