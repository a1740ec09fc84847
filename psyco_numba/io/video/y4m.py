"""YUV4MPEG2: a line of text, then raw planes. It needs no extra, and never seeks, so it suits pipes."""

import itertools
import math
import re
from collections.abc import Iterator
from fractions import Fraction
from typing import BinaryIO

import numpy as np

from psyco_numba.errors import InputError
from psyco_numba.io.document import decoding
from psyco_numba.io.limits import check_pixels
from psyco_numba.io.metadata.stamps import shortened
from psyco_numba.io.video.clips import CENTRED, LEFT, TOP_LEFT, WHOLE, Clip, Excerpt, Frame, Raster, no_frames

SIGNATURE = b"YUV4MPEG2 "

_FRAME = b"FRAME\n"
_LONGEST_LINE = 1024
_LONGEST_HEADER = 96  # that FFmpeg 5 reads
_PARITIES = {"p": None, "?": None, "t": "tff", "b": "bff"}
_SUBSAMPLINGS = {"420": (2, 2), "422": (1, 2), "444": (1, 1), "411": (1, 4), "mono": (1, 1)}
_SITINGS = {"jpeg": CENTRED, "mpeg2": LEFT, "paldv": TOP_LEFT}
_RANGES = {b"XCOLORRANGE=FULL": True, b"XCOLORRANGE=LIMITED": False}


def read(file: BinaryIO, max_pixels: int, size: int | None = None, excerpt: Excerpt = WHOLE) -> Clip:
    """The clip in `file`, which has been read up to the end of `SIGNATURE` and holds `size` bytes.

    It reads no frame yet. An interlaced clip needs PyAV.
    """
    words = file.readline(_LONGEST_LINE).split()
    fields = {word[:1].decode("latin-1"): word[1:].decode("latin-1") for word in words}
    sampling = fields.get("C", "420jpeg")
    found = re.fullmatch(r"(420|422|444|411|mono)(jpeg|mpeg2|paldv|alpha)?(?:p?(9|1[0246]))?", sampling)
    if not found:
        raise InputError(f"its colour space, C{sampling}, is not supported")
    if fields.get("I", "p") not in _PARITIES:
        raise InputError(f"its interlacing, I{fields['I']}, is not supported")
    with decoding("Y4M"):
        frame_size, rate = (int(fields["H"]), int(fields["W"])), _ratio(fields.get("F", "")) or Fraction(25)
        aspect = _ratio(fields.get("A", ""))
    check_pixels(*frame_size, max_pixels)
    raster = Raster(
        frame_size,
        planes=1 if found[1] == "mono" else 4 if found[2] == "alpha" else 3,
        subsampling=_SUBSAMPLINGS[found[1]],
        siting=_SITINGS.get(found[2], CENTRED if sampling == "420" else LEFT),
        bits=int(found[3] or 8),
        full_range=next((_RANGES[word] for word in words if word in _RANGES), None),
        aspect=aspect,
    )
    if size is not None and size < raster.frame_bytes:
        raise _cut_short(1)
    ours = (b"XYSCSS", b"XCOLORRANGE", b"Xpsyco")
    extras = tuple(word for word in words if word.startswith(b"X") and not word.startswith(ours))
    seconds = excerpt.share_of(float(size // (raster.frame_bytes + len(_FRAME)) / rate) if size else math.inf)
    frames, parity = _frames(file, raster, float(1 / rate), excerpt, seconds), _PARITIES[fields.get("I", "p")]
    if parity:
        frames, rate = _deinterlaced(frames, raster, parity), 2 * rate
    known = seconds if 0 < seconds < math.inf else None
    return Clip("y4m", raster, rate, 1 / rate, frames, known, deinterlaced=bool(parity), y4m_extras=extras)


def _deinterlaced(frames: Iterator[Frame], raster: Raster, parity: str) -> Iterator[Frame]:
    from psyco_numba.io.video.reading.deinterlacing import deinterlaced_planes

    with decoding("Y4M"):
        yield from deinterlaced_planes(frames, raster, parity)


def _ratio(text: str) -> Fraction:
    numerator, denominator = map(int, (text or "0:0").split(":"))
    if not (0 <= numerator < 2**31 and 0 <= denominator < 2**31):
        raise ValueError(f"the ratio {text}")
    return Fraction(numerator, denominator) if denominator else Fraction(0)


def _cut_short(frame: int) -> InputError:
    return InputError(f"the Y4M data is damaged or cut short at frame {frame}")


def _frames(
    file: BinaryIO, raster: Raster, period: float, excerpt: Excerpt, seconds: float
) -> Iterator[Frame]:
    count = 0
    for index in itertools.count():
        if (index + 0.5) * period > excerpt.end or (not (line := file.readline(_LONGEST_LINE)) and index):
            break
        planes = [np.empty(shape, raster.dtype) for shape in raster.shapes]
        if not line.startswith(b"FRAME") or any(file.readinto(plane.data) < plane.nbytes for plane in planes):  # type: ignore[attr-defined]
            raise _cut_short(index + 1)
        if excerpt.holds(index * period, period):
            yield Frame(planes, count, 1, done=count * period / (seconds or math.inf))
            count += 1
    if not count:
        raise no_frames(excerpt)


def sampling_name(raster: Raster) -> str:
    """The header's C field. Raises `InputError` for planes that have none."""
    name = next((name for name, each in _SUBSAMPLINGS.items() if each == raster.subsampling), None)
    if raster.rgb or name is None or (raster.planes == 4 and (name, raster.bits) != ("444", 8)):
        raise InputError("Y4M cannot hold its pixel format: use -f mkv")
    if raster.planes != 3:
        return "444alpha" if raster.planes == 4 else "mono" + (str(raster.bits) if raster.bits > 8 else "")
    if raster.bits > 8:
        return f"{name}p{raster.bits}"
    return name + next(key for key, each in _SITINGS.items() if each == raster.siting) * (name == "420")


def write(clip: Clip, file: BinaryIO, stamp: bytes) -> None:
    raster = clip.raster
    aspect = raster.aspect.as_integer_ratio() if raster.aspect else (0, 0)
    words = [
        b"W%d H%d F%d:%d Ip A%d:%d" % (*raster.size[::-1], *clip.rate.as_integer_ratio(), *aspect),
        b"C" + sampling_name(raster).encode(),
        *(word for word, full in _RANGES.items() if full == raster.full_range),
        *clip.y4m_extras,
    ]
    header = SIGNATURE + b" ".join(words)
    # Frames are found by their number only if each has a bare header, so the stamp goes in the stream's.
    if stamp and len(stamped := header + b" X" + shortened(stamp)) < _LONGEST_HEADER:
        header = stamped
    file.write(header + b"\n")
    written, first = 0, None
    for frame in (item for item in clip.items if isinstance(item, Frame)):
        first = frame.time if first is None else first
        # Progressive stretches of an interlaced clip have half its rate.
        due = round((frame.time + frame.duration - first) * clip.tick * clip.rate) - written
        for _ in range(min(max(due, 1), 3) if clip.deinterlaced else 1):
            file.writelines([_FRAME, *(np.ascontiguousarray(plane).data for plane in frame.planes)])
            written += 1
        file.flush()  # the next program in a pipe is waiting for it
