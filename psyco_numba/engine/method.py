"""What a method must offer, and what it is given."""

from enum import Enum, auto
from typing import NamedTuple, Protocol

import numpy as np

from psyco_numba.engine.canvas import TOLD, Canvas
from psyco_numba.imaging.colour import BT601, EVEN, Shares
from psyco_numba.imaging.damage import WHITE_LUMA, Damage
from psyco_numba.runtime.driver import Step

STEP, CHROMA_STEP, DEBLOCKED_STEP, SUBSAMPLED, NOISE, CHROMA_NOISE, BLUR = range(7)
UNTOLD, GRID_ROW, GRID_COLUMN, CHROMA_GAIN, RED_SHARE, BLUE_SHARE = range(7, 13)
"""Where each fact stands among the numbers that `describe` gives."""


_CB_CR_GAIN = 2.4  # R - G and B - G vary about this many times as much as Cr and Cb


class Colour(Enum):
    """What the first three channels are."""

    BANDS = auto()
    RGB = auto()
    YCBCR = auto()


def luma_shares(damage: Damage | None, colour: Colour = Colour.RGB) -> Shares:
    """The luma that a restoring method works on.

    The plain mean of R, G and B has a seventh less white noise than BT.601, and none of chroma's.
    """
    return EVEN if colour is Colour.RGB and damage and damage.white else BT601


def describe(damage: Damage | None, colour: Colour = Colour.RGB) -> np.ndarray:
    """The numbers that kernels find at `Canvas.told`."""
    numbers = np.zeros(TOLD, np.float32)
    numbers[CHROMA_GAIN] = _CB_CR_GAIN if colour is Colour.YCBCR else 1
    numbers[[RED_SHARE, BLUE_SHARE]] = shares = luma_shares(damage, colour)
    if damage is None:
        numbers[UNTOLD] = 1
    else:
        numbers[:UNTOLD] = damage[:UNTOLD]
        numbers[[GRID_ROW, GRID_COLUMN]] = damage.grid
    if shares == EVEN:
        numbers[NOISE] *= 3**-0.5 / WHITE_LUMA
    return numbers


class Planes(NamedTuple):
    """Where a method finds its input and leaves its result. Luma, or a lone band, is in plane 0."""

    target: int
    """The first phase plane of that plane's result."""
    chroma: tuple[int, ...] = ()
    """For colour, the planes that hold R - G and B - G, or Cb and Cr."""
    chroma_targets: tuple[int, ...] = ()


class LocalMethod:
    """A method whose output pixels depend only on the input within `halo` of them."""

    scale: int
    halo: int
    planes: int
    """How many planes it needs for itself, from plane 0 on."""
    coarser: tuple[int, ...] = ()
    """How many it needs on the canvas's half, and on the half of that."""
    work: int = 0
    """How many numbers it needs for blocks."""
    period: int = 1
    """Its result is the same for any piece of an image that starts on a multiple of this."""
    restores: bool = False
    """Whether it reads the numbers that describe the damage."""

    def suited_to(self, damage: Damage | None, eight_bit: bool) -> LocalMethod:
        """This method, or a quicker one that serves such an image as well."""
        return self

    def steps(self, canvas: Canvas, planes: Planes) -> list[Step]:
        """The steps that fill the phase planes of every target."""
        raise NotImplementedError


class WholeImageMethod(Protocol):
    """A method that may read any part of a 2-D float32 plane for each output pixel."""

    halo: None

    def __call__(self, plane: np.ndarray, *, apr: bool, threads: int | None) -> np.ndarray: ...


Method = LocalMethod | WholeImageMethod
