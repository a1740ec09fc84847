"""AVIF at 8, 10 and 12 bits. Pillow reads the metadata and delays, and imagecodecs the pixels."""

import struct
from collections.abc import Iterator
from dataclasses import replace
from io import BytesIO
from typing import BinaryIO

import imagecodecs
import numpy as np
from PIL import ImageSequence
from PIL.AvifImagePlugin import AvifImageFile

from psyco_numba.errors import InputError
from psyco_numba.imaging.damage import Damage
from psyco_numba.io.document import Document, Encoding, Page, frames_of
from psyco_numba.io.formats import boxes, pillow
from psyco_numba.io.limits import check_pixels

_QUALITY, _LOSSLESS, _SPEED = 90, 100, 9
_SRGB, _UNSPECIFIED = (1, 13), (2, 2)
_HIGH_DEPTH, _TWELVE_BITS, _MONOCHROME = 0x40, 0x20, 0x10
_IDENTITY_MATRIX, _BT601_MATRIX = 0, 6


def read(file: BinaryIO, max_pixels: int) -> Document:
    data = file.read()
    image, properties = AvifImageFile(BytesIO(data)), boxes.properties(data)
    check_pixels(image.height, image.width, max_pixels, image.n_frames)
    if any(name == b"clap" for name, _ in properties):
        raise InputError("it is cropped by a clean aperture, which is not supported: export it uncropped")
    flags = next((body[2] for name, body in properties if name == b"av1C"), 0)
    bits = 12 if flags & _TWELVE_BITS else 10 if flags & _HIGH_DEPTH else 8
    coding = next((body for name, body in properties if name == b"colr" and body[:4] == b"nclx"), None)
    primaries, transfer, matrix = struct.unpack_from(">HHH", coding, 4) if coding else (*_SRGB, None)
    cicp = None if (primaries, transfer) in (_SRGB, _UNSPECIFIED) else (primaries % 256, transfer % 256)
    metadata = replace(pillow.metadata_of(image), cicp=cicp)
    shape = image.height, image.width, (1 if flags & _MONOCHROME else 3) + (image.mode == "RGBA")
    durations = [0]
    if image.n_frames > 1:
        durations = [frame.copy().info["duration"] for frame in ImageSequence.Iterator(image)]

    def decode() -> Iterator[np.ndarray]:
        return iter(imagecodecs.avif_decode(data).reshape(len(durations), *shape))

    pages = [
        replace(
            Page.plain(shape, np.uint8 if bits == 8 else np.uint16, frame),
            packed_bits=bits if bits > 8 else None,
            duration=duration,
            metadata=metadata,
            damage=Damage() if matrix == _IDENTITY_MATRIX else None,
        )
        for frame, duration in zip(frames_of(decode, len(durations)), durations, strict=True)
    ]
    return Document("avif", pages, lossless=matrix == _IDENTITY_MATRIX, plays=0 if len(pages) > 1 else None)


def write(document: Document, file: BinaryIO, encoding: Encoding) -> None:
    page = document.pages[0]
    metadata, exif = page.metadata, pillow.exif_record(page.metadata)
    primaries, transfer = metadata.cicp or (_UNSPECIFIED if metadata.icc else _SRGB)
    if len(document.pages) == 1:
        quality = encoding.quality or (_LOSSLESS if document.lossless else _QUALITY)
        data = imagecodecs.avif_encode(
            np.ascontiguousarray(page.pixels()),
            quality,
            speed=_SPEED,
            bitspersample=page.bits,
            pixelformat=None if page.shape[2] < 3 else "444",
            primaries=primaries,
            transfer=transfer,
            matrix=None if quality == _LOSSLESS else _BT601_MATRIX,
            numthreads=encoding.threads,
        )
        file.write(boxes.with_metadata(bytes(data), metadata.icc, exif, metadata.xmp))
    else:
        first, *others = map(pillow.image_of, document.pages)
        first.save(
            file,
            "AVIF",
            save_all=True,
            append_images=others,
            duration=[max(round(frame.duration), 1) for frame in document.pages],
            quality=encoding.quality or (_LOSSLESS if document.lossless else _QUALITY),
            subsampling="4:4:4",
            speed=_SPEED,
            max_threads=encoding.threads,
            icc_profile=metadata.icc,
            exif=exif,
            xmp=metadata.xmp,
        )
    if encoding.stamp:
        file.write(boxes.box(b"free", encoding.stamp))
