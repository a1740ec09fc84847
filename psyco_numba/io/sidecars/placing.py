"""Keeping a map in its place as its pixels are turned and shrink: world files and RPCs.

Positions are `(x, y)` from the top left corner of the first pixel, unless a format counts from its centre.
"""

import re
from typing import NamedTuple

import numpy as np

TO_CORNER = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])
"""Takes a position that counts from the first pixel's centre to one that counts from its corner."""

_RPC_ITEM = re.compile(rb"(?im)^(\s*(line|samp)_?(off|scale)(?:set)?\s*[=:]\s*)([^\s;]+)")


class Regridding(NamedTuple):
    """How a stored image became the result: it was turned upright, then enlarged."""

    before: tuple[int, ...]
    after: tuple[int, ...]
    """Both are heights and widths when upright."""
    orientation: int = 1
    """As EXIF numbers it. Sidecars describe the pixels as stored."""

    @property
    def factors(self) -> np.ndarray:
        """Across, then down."""
        return np.array([self.after[1] / self.before[1], self.after[0] / self.before[0]])

    @property
    def to_stored(self) -> np.ndarray:
        """The 3x3 matrix that takes `(x, y, 1)` in the result to the same point in the stored image."""
        matrix, size = np.diag([*1 / self.factors, 1]), self.before[1::-1]
        if self.orientation > 4:
            matrix, size = matrix[[1, 0, 2]], size[::-1]
        for axis, flipped in enumerate([(2, 3, 7, 8), (3, 4, 6, 7)]):
            if self.orientation in flipped:
                matrix[axis] = size[axis] * matrix[2] - matrix[axis]
        return matrix

    @property
    def centres_to_stored(self) -> np.ndarray:
        """The same for positions that count from the first pixel's centre."""
        return np.linalg.inv(TO_CORNER) @ self.to_stored @ TO_CORNER


def number_text(value: float) -> str:
    """The shortest digits that give `value` back, with no exponent."""
    return np.format_float_positional(value + 0.0, trim="0")


def regridded_world_file(document: bytes, regridding: Regridding) -> bytes:
    """A world file, whose six lines place the first pixel's centre. Raises `ValueError` if it is not one."""
    lines = [line.strip() for line in document.decode("utf-8-sig", "replace").splitlines()]
    lines = [line for line in lines if line]
    words = [line.split()[0] for line in lines[:6]] if len(lines) >= 6 else " ".join(lines).split()
    if len(words) != 6:
        raise ValueError(f"it holds {len(words)} values, and not six")
    decimal = "." if any("." in word for word in words) else ","
    values = []
    for word in words:
        if not re.fullmatch(rf"[-+]?(\d+\{decimal}?\d*|\{decimal}\d+)([eE][-+]?\d+)?", word):
            raise ValueError(f"{word[:30]!r} is not a plain number")
        values.append(float(word.replace(",", ".")))
    if not np.isfinite(values).all():
        raise ValueError("a number is too large")
    ground = np.reshape(values, (3, 2)).T @ regridding.centres_to_stored
    return "".join(f"{number_text(value)}\n" for value in ground.T.flat).encode()


def regridded_rpc_value(axis: str, kind: str, value: float, regridding: Regridding) -> str:
    """The offset or scale ("off" or "scale") of RPCs' "line" or "samp", which count from the first centre."""
    if regridding.orientation != 1:
        raise ValueError("RPCs cannot follow a turned image")
    factor = regridding.factors[int(axis.lower() == "line")]
    return number_text((value + 0.5) * factor - 0.5 if kind.lower() == "off" else value * factor)


def regridded_rpc_file(document: bytes, regridding: Regridding) -> bytes:
    """An .RPB or _RPC.TXT file. Raises `ValueError` if it is not one."""

    def regrid(item: re.Match[bytes]) -> bytes:
        return (
            item[1]
            + regridded_rpc_value(item[2].decode(), item[3].decode(), float(item[4]), regridding).encode()
        )

    result, count = _RPC_ITEM.subn(regrid, document.removeprefix(b"\xef\xbb\xbf"))
    if count != 4:
        raise ValueError("it does not give the offset and scale of both line and sample")
    return result
