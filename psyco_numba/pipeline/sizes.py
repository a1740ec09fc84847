"""The size of a result: from a scale, a size, a box to fit or a print size. Sizes are (height, width)."""

import re
from fractions import Fraction
from typing import NamedTuple

from psyco_numba.errors import InputError
from psyco_numba.pipeline.checks import check_count

Size = tuple[int, int]
Sides = tuple[int | None, int | None]
"""A size of which one side may be left to follow the other."""

MAX_SIDE = 2**31 - 1

_NUMBER = r"\s*([0-9]{1,12}(?:[.,][0-9]{1,12})?)\s*"
_BY = r"[x\N{MULTIPLICATION SIGN}]"
_FIT = re.compile(rf"\s*([0-9]{{1,12}})\s*{_BY}\s*([0-9]{{1,12}})\s*(?:px\s*)?", re.IGNORECASE)
_PRINT = re.compile(rf"{_NUMBER}{_BY}{_NUMBER}((?a:in|cm|mm))(?:ch|ches)?\s*", re.IGNORECASE)
_PER_INCH = {"in": Fraction(1), "cm": Fraction(254, 100), "mm": Fraction(254, 10)}


class AlreadyLargeEnough(InputError):
    """The image has at least the size that was asked for."""


class PrintSize(NamedTuple):
    """A sheet of paper, either way up."""

    first: Fraction
    second: Fraction
    unit: str

    @classmethod
    def parse(cls, text: object) -> PrintSize:
        """Read a form such as `8x10in`, `10.5x15cm` or `210x297mm`."""
        if isinstance(text, PrintSize):
            return text
        found = _PRINT.fullmatch(text) if isinstance(text, str) else None
        sides = [Fraction(side.replace(",", ".")) for side in found.groups()[:2]] if found else []
        if not found or 0 in sides:
            raise InputError(
                f"the print size is {text!r}: expected two sides and in, cm or mm, such as 8x10in or 10x15cm"
            )
        return cls(sides[0], sides[1], found[3].lower())

    def __str__(self) -> str:
        return f"{float(self.first):g}x{float(self.second):g}{self.unit}"

    def inches(self, picture: Size) -> tuple[Fraction, Fraction]:
        """Its height and width when it is turned to suit a picture of that size."""
        short, long = sorted(side / _PER_INCH[self.unit] for side in (self.first, self.second))
        return (long, short) if picture[0] > picture[1] else (short, long)

    def box(self, picture: Size, dpi: float) -> Size:
        """The same in pixels."""
        height, width = (max(_nearest(side * Fraction(dpi)), 1) for side in self.inches(picture))
        return height, width

    def resolution(self, picture: Size) -> float:
        """The pixels to an inch at which a picture of that size just fills it."""
        return float(max(pixels / side for pixels, side in zip(picture, self.inches(picture), strict=True)))


def check_sides(name: str, sides: object) -> Sides:
    """Return `sides` as a tuple of two whole numbers, one of which may be None."""
    if not isinstance(sides, tuple | list) or len(sides) != 2 or all(side is None for side in sides):
        raise InputError(f"{name} is {sides!r}: expected (height, width), one of which may be None")
    check_count("the height", sides[0])
    check_count("the width", sides[1])
    height, width = (side and int(side) for side in sides)
    return height, width


def parse_box(box: object) -> Sides:
    """A box in pixels, from `(height, width)` or from text such as `1920x1080`, which has the width first."""
    if isinstance(box, str):
        found = _FIT.fullmatch(box)
        if not found:
            raise InputError(f"the box to fit is {box!r}: expected a width and a height, such as 1920x1080")
        box = int(found[2]), int(found[1])
    return check_sides("the box to fit", box)


def scaled(before: Size, scale: float | Fraction) -> Size:
    """Each side times `scale`, to the nearest pixel."""
    return max(_nearest(before[0] * scale), 1), max(_nearest(before[1] * scale), 1)


def completed(before: Size, sides: Sides) -> Size:
    """`sides`, with one that is None keeping the shape of `before`."""
    kept = fitted(before, sides)
    return sides[0] or kept[0], sides[1] or kept[1]


def fitted(before: Size, box: Sides) -> Size:
    """The largest size inside `box` that has the shape of `before`."""
    return scaled(before, min(Fraction(new, old) for new, old in zip(box, before, strict=True) if new))


def _nearest(length: float | Fraction) -> int:
    return int(length + Fraction(1, 2))
