"""Real pairs of a small image and a sharp one of the same view, for training and evaluation."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from psyco_numba.errors import InputError
from psyco_numba.imaging.damage import Damage
from psyco_numba.pipeline.diagnosis import diagnose
from psyco_numba.pipeline.image_sets import Sample, Source, list_sources, read_sample
from psyco_numba.pipeline.options import Options

Named = tuple[str, Path | np.ndarray]


class Pair(NamedTuple):
    """`(H, W, C)` pixels of one dtype, without alpha. `sharp` is `scale` times as wide and high."""

    name: str
    small: np.ndarray
    sharp: np.ndarray
    scale: int
    rgb: bool
    damage: Damage | None
    """What `psyco upscale` would tell a restoring model of the small file. An array is told nothing."""


def match_pairs(
    small: Source | Iterable[Source], sharp: Source | Iterable[Source]
) -> list[tuple[Named, Named]]:
    """Each small image with its sharp one, unread.

    Files match by name, without the suffix and, if that is not enough, with their folders below those that
    all of their kind share. Arrays, and one file with one file, match by order. Raises `InputError` if any
    image has no partner, or several.
    """
    sides = list_sources(small), list_sources(sharp)
    if any(not isinstance(source, Path) for side in sides for _, source in side) or max(map(len, sides)) == 1:
        if len(sides[0]) != len(sides[1]):
            raise InputError(f"there are {len(sides[0])} small images and {len(sides[1])} sharp ones")
        return list(zip(*sides, strict=True))
    nested = any(len({Path(name).stem for name, _ in side}) < len(side) for side in sides)
    smalls, sharps = (_by_name(side, nested) for side in sides)
    for own, others, kind in ((smalls, sharps, "sharp"), (sharps, smalls, "small")):
        if alone := [name for key, (name, _) in own.items() if key not in others]:
            more = f", nor have {len(alone) - 1} more" if alone[1:] else ""
            raise InputError(f"{alone[0]} has no {kind} image of the same name{more}")
    return [(smalls[key], sharps[key]) for key in sharps]


def _by_name(sources: list[Named], nested: bool) -> dict[Path, Named]:
    paths = [Path(os.path.abspath(name)) for name, _ in sources]  # noqa: PTH100 - a link keeps its own name
    top = os.path.commonpath([path.parent for path in paths]) if nested else None
    named: dict[Path, Named] = {}
    for path, source in zip(paths, sources, strict=True):
        key = path.relative_to(top or path.parent).with_suffix("")
        if named.setdefault(key, source) is not source:
            raise InputError(f"{named[key][0]} and {source[0]} have one name, so neither can be paired")
    return named


def read_pair(small: Named, sharp: Named, scale: int | None = None) -> Pair:
    """Read a match. Raises `InputError` unless the sizes differ by `scale`, or by some whole factor."""
    low, high = read_sample(*small), read_sample(*sharp)
    (height, width, bands), wanted = low.pixels.shape, high.pixels.shape
    scale = scale or max(round(wanted[1] / width), 1)
    if (height * scale, width * scale) != wanted[:2]:
        raise InputError(
            f"{small[0]} is {width}x{height} and {sharp[0]} is {wanted[1]}x{wanted[0]}, "
            f"not {scale} times that: crop them to the same view, pixel for pixel"
        )
    if (bands, low.rgb) != (wanted[2], high.rgb):
        raise InputError(f"{small[0]} and {sharp[0]} have different channels: make both grey or both colour")
    dtypes = low.pixels.dtype, high.pixels.dtype
    if dtypes[0] != dtypes[1] and {dtype.kind for dtype in dtypes} not in ({"u"}, {"f"}):
        raise InputError(
            f"{small[0]} holds {dtypes[0]} and {sharp[0]} {dtypes[1]}: save both in the same units"
        )
    damage = _damage(low) if isinstance(small[1], Path) else None
    return Pair(small[0], low.pixels, _converted(high.pixels, dtypes[0]), scale, low.rgb, damage)


def _damage(sample: Sample) -> Damage | None:
    pixels, channels = sample.pixels, "rgb" if sample.rgb else "bands"
    return diagnose([pixels], pixels.shape, sample.damage, Options(), dtype=pixels.dtype, channels=channels)


def _converted(pixels: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """White stays white between 8 and 16 bits."""
    if dtype.kind == "u" and dtype != pixels.dtype:
        pixels = np.rint(pixels * np.float32(np.iinfo(dtype).max / np.iinfo(pixels.dtype).max))
    return pixels.astype(dtype, copy=False)
