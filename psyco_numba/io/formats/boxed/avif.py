"""AVIF at 8, 10 and 12 bits. Pillow reads the metadata, and imagecodecs the pixels."""

import re
import struct
from collections.abc import Iterator
from dataclasses import replace
from io import BytesIO
from typing import BinaryIO

import imagecodecs
import numpy as np
from PIL.AvifImagePlugin import AvifImageFile

from psyco_numba.imaging.damage import Damage
from psyco_numba.io.colours import SRGB, code_points
from psyco_numba.io.document import Document, Encoding, Page, frames_of
from psyco_numba.io.formats import pillow
from psyco_numba.io.formats.boxed import items
from psyco_numba.io.formats.boxes import box, find
from psyco_numba.io.limits import check_pixels
from psyco_numba.io.metadata.exif import ORIENTATION
from psyco_numba.io.quantisers import damage_by_size
from psyco_numba.runtime.integers import ceil_div

_QUALITY, _LOSSLESS, _SPEED = 90, 100, 9
_UNSPECIFIED = 2
_FORMATS = imagecodecs.AVIF.PIXEL_FORMAT
_PRIMARIES, _TRANSFERS = imagecodecs.AVIF.COLOR_PRIMARIES, imagecodecs.AVIF.TRANSFER_CHARACTERISTICS
_IDENTITY_MATRIX, _BT601_MATRIX = 0, 6


def read(file: BinaryIO, max_pixels: int) -> Document:
    data, left_out = file.read(), []
    try:
        image = AvifImageFile(BytesIO(data))
    except ValueError, SyntaxError, RuntimeError, OSError, struct.error:
        # A broken EXIF item makes libavif refuse the whole file.
        data = re.sub(rb"(?s)(infe.{8,10})Exif", rb"\1skip", data, count=1)
        image, left_out = AvifImageFile(BytesIO(data)), ["unreadable EXIF"]
    check_pixels(image.height, image.width, max_pixels, image.n_frames)
    if not left_out:  # or the length of its EXIF is not known
        items.check_media(data, image.info.get("exif", b""), image.info.get("xmp", b""))
    own, every = items.properties(data)
    info = imagecodecs.avif_info(data)
    bits, lossless = info["bitspersample"], info["matrix"] == _IDENTITY_MATRIX
    metadata = replace(pillow.metadata_of(image), cicp=code_points(info["primaries"], info["transfer"]))
    # Pillow puts the container's own orientation into the EXIF.
    metadata = metadata.oriented(int(metadata.exif.number(ORIENTATION)) or 1)
    stored = (
        image.height,
        image.width,
        (1 if info["pixelformat"] == _FORMATS.YUV400 else 3) + info["hasalpha"],
    )
    rows, columns = _clean_aperture(dict(own).get(b"clap"), image.height, image.width)
    durations, plays = _timing(find(data, b"moov", b"trak"), image.n_frames)

    def decode() -> Iterator[np.ndarray]:
        return iter(imagecodecs.avif_decode(data).reshape(len(durations), *stored)[:, rows, columns])

    shape = rows.stop - rows.start, columns.stop - columns.start, stored[2]
    halved = info["pixelformat"] in (_FORMATS.YUV420, _FORMATS.YUV422)
    damage = Damage() if lossless else damage_by_size(len(data), stored, info["dtype"], subsampled=halved)
    pages = [
        replace(
            Page.plain(shape, info["dtype"], frame),
            packed_bits=bits if bits % 8 else None,
            duration=duration,
            metadata=metadata,
            damage=damage,
            memory=(len(durations) + 4) * stored[0] * stored[1] * max(stored[2], 3) * (1 + (bits > 8)),
        )
        for frame, duration in zip(frames_of(decode, len(durations)), durations, strict=True)
    ]
    if b"tmap" in find(data, b"meta", b"iinf"):
        left_out.append("HDR gain map")
    if any(name == b"auxC" and b"alpha" not in body for name, body in every):
        left_out.append("depth map")
    return Document("avif", pages, lossless, plays, left_out=tuple(left_out))


def _clean_aperture(crop: bytes | None, height: int, width: int) -> tuple[slice, slice]:
    """The rows and columns that are shown. The box holds their counts, and their offset from the centre."""
    if crop is None:
        return slice(0, height), slice(0, width)
    ratios = struct.iter_unpack(">iI", crop[:32])
    across, down, right, lower = (numerator / denominator for numerator, denominator in ratios)
    top, left = round(lower + (height - down) / 2), round(right + (width - across) / 2)
    if not (1 <= down <= height - top and 1 <= across <= width - left and min(top, left) >= 0):
        raise ValueError("its crop lies outside the image")
    return slice(top, top + int(down)), slice(left, left + int(across))


def _timing(track: bytes, frames: int) -> tuple[list[float], int | None]:
    """Each frame's milliseconds and the count of plays. Pillow would decode every frame to tell the first."""
    if frames == 1:
        return [0], None
    media, header, edits = find(track, b"mdia", b"mdhd"), find(track, b"tkhd"), find(track, b"edts", b"elst")
    (ticks,) = struct.unpack_from(">I", media, 20 if media[0] else 12)
    durations: list[float] = []
    for count, length in struct.iter_unpack(">II", find(track, b"mdia", b"minf", b"stbl", b"stts")[8:]):
        durations += [1000 * length / ticks] * min(count, frames - len(durations))
    durations += [durations[-1]] * (frames - len(durations))
    if not edits or not edits[3] & 1:  # which says that it repeats, for as long as the track lasts
        return durations, 1 if edits else 0
    total = int.from_bytes(header[28:36] if header[0] else header[20:24])
    plays = ceil_div(total, int.from_bytes(edits[8:16] if edits[0] else edits[8:12]))
    return durations, 0 if plays > 0xFFFF or total == 2**32 - 1 else plays


def write(document: Document, file: BinaryIO, encoding: Encoding) -> None:
    page = document.pages[0]
    metadata, exif = page.metadata, page.metadata.exif_record()
    primaries, transfer = metadata.cicp or ((_UNSPECIFIED, _UNSPECIFIED) if metadata.icc else SRGB)
    quality = encoding.quality or (_LOSSLESS if document.lossless else _QUALITY)
    if len(document.pages) == 1:
        pixels = page.pixels()
        data = imagecodecs.avif_encode(
            np.ascontiguousarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels),
            quality,
            speed=_SPEED,
            bitspersample=page.bits,
            pixelformat=_FORMATS.YUV444,
            primaries=primaries if primaries in _PRIMARIES else _UNSPECIFIED,  # the others are reserved
            transfer=transfer if transfer in _TRANSFERS else _UNSPECIFIED,
            matrix=None if quality == _LOSSLESS else _BT601_MATRIX,
            iccprofile=metadata.icc or None,
            numthreads=encoding.threads,
        )
        file.write(items.with_metadata(bytes(data), exif, metadata.xmp))
    else:
        first, *others = map(pillow.image_of, document.pages)
        first.save(
            file,
            "AVIF",
            save_all=True,
            append_images=others,
            duration=[max(round(frame.duration), 1) for frame in document.pages],
            quality=quality,
            subsampling="4:4:4",
            speed=_SPEED,
            max_threads=encoding.threads,
            icc_profile=metadata.icc,
            exif=exif,
            xmp=metadata.xmp,
        )
    if encoding.stamp:
        file.write(box(b"free", encoding.stamp))
