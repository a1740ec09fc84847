"""What a lossy file's header says of its damage."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from psyco_numba.imaging.damage import WHITE_CHROMA, WHITE_LUMA, Damage, mean_step

if TYPE_CHECKING:
    from PIL import Image

# VP8's luma AC quantiser at some indices (RFC 6386, 14.1). It is within 1 of linear between them.
_VP8_INDICES, _VP8_QUANTISERS = (0, 54, 83, 97, 102, 114, 119, 127), (4, 58, 116, 158, 173, 221, 245, 284)


class Component(NamedTuple):
    """A component in a JPEG's frame header."""

    name: int
    across: int
    down: int
    table: int


def jpeg_damage(
    components: Sequence[Component], tables: Mapping[int, Sequence[int]], adobe_transform: int | None
) -> Damage | None:
    """The damage of a JPEG whose `tables` are given row by row. None if one is missing."""
    if not components or any(len(tables.get(each.table, ())) != 64 for each in components):
        return None
    first, *others = (tuple(map(float, tables[each.table])) for each in components)
    step = mean_step(first)
    if not others:
        return Damage(step=step, table=first)
    subsampled = len({(each.across, each.down) for each in components}) > 1
    if len(components) != 3:  # inks
        return Damage(step=step, subsampled=subsampled)
    if adobe_transform == 0 or bytes(each.name for each in components) == b"RGB":
        # Each of R, G and B has its own errors. Cb and Cr are about half of a colour difference.
        return Damage(step=WHITE_LUMA * step, chroma_step=WHITE_CHROMA / 2 * step, subsampled=subsampled)
    chroma_step = sum(map(mean_step, others)) / 2
    return Damage(step=step, chroma_step=chroma_step, subsampled=subsampled, table=first)


def damage_by_size(
    length: int, shape: Sequence[int], dtype: DTypeLike, *, subsampled: bool = False
) -> Damage | None:
    """For a lossy file of `length` bytes whose steps are not read. Only 8-bit pixels are measured for them.

    Whatever else the file holds makes the steps seem finer, which is the safe side.
    """
    rate = 8 * length / max(shape[0] * shape[1], 1)
    return Damage(rate=rate, subsampled=subsampled and shape[2] > 2) if np.dtype(dtype) == np.uint8 else None


def pillow_damage(image: Image.Image) -> Damage | None:
    """The damage of a JPEG that Pillow has opened, for its pixels as stored. None for any other image."""
    reduced = getattr(image, "decoderconfig", ())[:1] not in ((), (1,))  # by `draft` or `thumbnail`
    if image.format not in ("JPEG", "MPO") or reduced:
        return None
    components = [Component(*each) for each in getattr(image, "layer", ())]
    return jpeg_damage(components, getattr(image, "quantization", {}), image.info.get("adobe_transform"))


def turned(damage: Damage, shape: Sequence[int], down: int, across: int, transposed: bool) -> Damage:
    """The damage of `image[::down, ::across]`, then transposed or not, for an image of this shape."""
    if not damage.step:
        return damage
    row = damage.grid[0] if down > 0 else (shape[0] - damage.grid[0]) % 8
    column = damage.grid[1] if across > 0 else (shape[1] - damage.grid[1]) % 8
    if not transposed:
        return damage._replace(grid=(row, column))
    return damage._replace(grid=(column, row), table=sum((damage.table[at::8] for at in range(8)), ()))


class _Bools:
    """VP8's arithmetic decoder (RFC 6386, 7), for the even odds that a frame's header is coded with."""

    def __init__(self, data: bytes) -> None:
        self._value, self._range, self._spare = int.from_bytes(data.ljust(64, b"\0")[:64]), 255, 8 * 63

    def take(self, bits: int = 1) -> int:
        number = 0
        for _ in range(bits):
            split = (self._range + 1) // 2
            bit = self._value >= split << self._spare
            self._value -= bit * split << self._spare
            self._range = self._range - split if bit else split
            shift = 8 - self._range.bit_length()
            self._range, self._spare = self._range << shift, self._spare - shift
            number = 2 * number + bit
        return number

    def optional_signed(self, bits: int) -> int:
        return self.take(bits) * (1 - 2 * self.take()) if self.take() else 0


def vp8_damage(frame: bytes) -> Damage:
    """The damage of a key frame, from its first 74 bytes (RFC 6386, 19.2)."""
    bools = _Bools(frame[10:])
    bools.take(2)  # colour space and clamping
    absolute, indices, odds = 0, [0] * 4, [1.0] * 3
    if bools.take():  # up to four segments, each with a quantiser of its own
        has_map, has_data = bools.take(), bools.take()
        if has_data:
            absolute, indices = bools.take(), [bools.optional_signed(7) for _ in range(4)]
            for _ in range(4):
                bools.optional_signed(6)
        if has_map:
            odds = [bools.take(8) / 255 if bools.take() else 1 for _ in range(3)]
    bools.take(10)  # the loop filter
    if bools.take() and bools.take():
        for _ in range(8):
            bools.optional_signed(6)
    bools.take(2)  # partitions
    base = 0 if absolute else bools.take(7)
    low, first, third = odds  # those of the tree that codes the map give each segment's share of the blocks
    shares = low * first, low * (1 - first), (1 - low) * third, (1 - low) * (1 - third)
    quantisers = np.interp(np.add(indices, base), _VP8_INDICES, _VP8_QUANTISERS)
    # Its transform has twice the gain of an orthonormal one.
    return Damage(deblocked_step=math.exp(np.log(quantisers) @ shares) / 2, subsampled=True)
