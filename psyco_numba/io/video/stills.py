"""Consecutive frames of a clip as upright RGB pictures, for merging."""

from collections import deque
from fractions import Fraction
from typing import BinaryIO, NamedTuple

import numpy as np

from psyco_numba.errors import InputError
from psyco_numba.imaging.damage import Damage
from psyco_numba.io.formats.table import Format
from psyco_numba.io.video.clips import Clip, Colour, Excerpt, Frame
from psyco_numba.io.video.planes import ACCURATE, frame_of
from psyco_numba.io.video.reading import reader


class Stills(NamedTuple):
    images: list[np.ndarray]
    """`(H, W, 3)` RGB over the whole range of uint8, or of uint16 for deeper video."""
    times: list[float]
    base: int
    """Which of them is nearest to the time asked for."""
    damage: Damage
    """In the units of `images`."""
    aspect: Fraction
    """The width of a pixel over its height."""
    colour: Colour
    """The clip's tags, of which the primaries and the transfer still apply."""
    notes: list[str]


def frames_near(file: BinaryIO, format: Format, at: float | None, count: int, max_pixels: int) -> Stills:
    """Up to `count` frames round `at` seconds, or round the middle. Each field of interlaced video is one."""
    with reader.read(file, format, max_pixels) as clip:
        period, seconds = float(1 / clip.rate), clip.seconds
    at = (seconds or 0) / 2 if at is None else at
    start = max(min(at, seconds or at) - (count + 1) * period, 0)
    frames: deque[Frame] = deque(maxlen=count)
    with reader.read(file, format, max_pixels, Excerpt(start)) as clip:
        later = 0
        for frame in (item for item in clip.items if isinstance(item, Frame)):
            frames.append(frame)
            later += start + frame.time * clip.tick > at + period / 2
            if (
                len(frames) == count
                and later >= (count - 1) // 2
                and start + frame.time * clip.tick > at - period / 2
            ):
                break
    times = [start + float(frame.time * clip.tick) for frame in frames]
    if at > times[-1] + float(frames[-1].duration * clip.tick) + period:
        raise InputError(f"it has no frame at {at:g} seconds: its last is at {times[-1]:.2f}")
    base, raster = int(np.abs(np.subtract(times, at)).argmin()), clip.raster
    images = [_upright(_rgb(frame, clip), clip.display_matrix) for frame in frames]
    span = 2**raster.bits - 1 if raster.full_range or raster.rgb else 219 << raster.bits - 8
    damage = (frames[base].damage or Damage()).scaled(np.iinfo(images[0].dtype).max / span)
    aspect = raster.aspect or Fraction(1)
    damage = damage._replace(subsampled=raster.planes > 1 and raster.subsampling != (1, 1))
    return Stills(images, times, base, damage, 1 / aspect if clip.turned else aspect, clip.colour, clip.notes)


def _rgb(frame: Frame, clip: Clip) -> np.ndarray:
    picture = frame_of(frame.planes, clip.raster)
    picture.colorspace = clip.colour.as_shown(clip.raster.size).matrix
    format = "rgb24" if clip.raster.bits == 8 else "rgb48le"
    return picture.to_ndarray(format=format, interpolation=ACCURATE, dst_color_range="JPEG", threads=1)


def _upright(image: np.ndarray, matrix: tuple[int, ...] | None) -> np.ndarray:
    """The matrix shows pixel (x, y) at (a x + c y, b x + d y)."""
    a, b, _, c, d = (matrix or (1, 0, 0, 0, 1))[:5]
    if abs(b) > abs(a):
        image, a, d = image.swapaxes(0, 1), c, b
    return np.ascontiguousarray(image[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1])
