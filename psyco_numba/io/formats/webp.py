"""WebP: lossy and lossless, still and animated."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from io import BytesIO
from typing import BinaryIO

import imagecodecs
import numpy as np
from PIL.WebPImagePlugin import WebPImageFile

from psyco_numba.imaging.damage import Damage
from psyco_numba.io.document import Document, Encoding, Page, check_canvas, check_filled
from psyco_numba.io.formats import pillow
from psyco_numba.io.limits import check_pixels
from psyco_numba.io.quantisers import vp8_damage

_QUALITY = 95
_FRAME_HEADER = 16
_KNOWN = (b"VP8X", b"VP8 ", b"VP8L", b"ALPH", b"ANIM", b"ANMF", b"ICCP", b"EXIF", b"XMP ", b"PSYC")


def read(file: BinaryIO, max_pixels: int) -> Document:
    data = file.read()
    image = WebPImageFile(BytesIO(data))
    check_pixels(image.height, image.width, max_pixels, image.n_frames)
    chunks = _all_chunks(data)
    frames = [body for name, body in chunks if name == b"ANMF"]
    if frames:
        sides = ([int.from_bytes(frame[at : at + 3], "little") + 1 for at in (6, 9)] for frame in frames)
        check_canvas(image.height, image.width, sum(width * height for width, height in sides))
    for coded in (body for name, body in chunks if name == b"VP8 "):
        # Flat blocks are coded as zeros too, but take under 2 bytes for each 16x16 pixels of the image.
        check_filled(bytes(coded), 256 + image.height * image.width // 128)
    durations = [int.from_bytes(frame[12:15], "little") for frame in frames]
    damage = _damage_in(chunks)
    shape, metadata = (image.height, image.width, len(image.mode)), pillow.metadata_of(image)

    def decode(index: int) -> np.ndarray:
        if not frames:  # Pillow takes a still for an animation, and copies it four times
            return imagecodecs.webp_decode(data, hasalpha=shape[2] == 4)
        image.seek(index)
        return np.asarray(image)

    pages = [
        replace(
            Page.plain(shape, np.uint8, partial(decode, index)),
            duration=duration,
            metadata=metadata,
            damage=damage,
            memory=24 * image.height * image.width if frames else 0,
        )
        for index, duration in enumerate(durations or [0])
    ]
    return Document(
        "webp",
        pages,
        lossless=any(name == b"VP8L" for name, _ in chunks),
        plays=image.info["loop"] if len(frames) > 1 else None,
        left_out=tuple("other chunks" for name, _ in chunks if name not in _KNOWN),
    )


def damage_of(data: bytes) -> Damage:
    """What the first lossy frame's header tells."""
    return _damage_in(_all_chunks(data))


def _damage_in(chunks: list[tuple[bytes, memoryview]]) -> Damage:
    coded = (body for name, body in chunks if name == b"VP8 ")
    return next((vp8_damage(bytes(body[:74])) for body in coded), Damage())


def _all_chunks(data: bytes) -> list[tuple[bytes, memoryview]]:
    """Those of the file, then those inside its frames."""
    chunks = list(_chunks(memoryview(data)[12 : 8 + int.from_bytes(data[4:8], "little")]))
    return chunks + [
        each for name, body in chunks if name == b"ANMF" for each in _chunks(body[_FRAME_HEADER:])
    ]


def _chunks(data: memoryview) -> Iterator[tuple[bytes, memoryview]]:
    while len(data) >= 8:
        length = int.from_bytes(data[4:8], "little")
        yield bytes(data[:4]), data[8 : 8 + length]
        data = data[8 + length + length % 2 :]


def write(document: Document, file: BinaryIO, encoding: Encoding) -> None:
    metadata, encoded = document.pages[0].metadata, BytesIO()
    lossless = document.lossless and encoding.quality is None
    first, *others = map(pillow.image_of, document.pages)
    first.save(
        encoded,
        "WEBP",
        save_all=True,
        append_images=others,
        duration=[page.duration for page in document.pages],
        loop=min(document.plays or 0, 0xFFFF),
        lossless=lossless,
        exact=lossless,  # keeps the colour under clear pixels
        quality=0 if lossless else encoding.quality or _QUALITY,  # when lossless, it means effort
        method=1 if lossless else 2,
        icc_profile=metadata.icc,
        exif=metadata.exif_record(),
        xmp=metadata.xmp,
    )
    stamp = b"PSYC" + len(encoding.stamp).to_bytes(4, "little") + encoding.stamp if encoding.stamp else b""
    body = encoded.getbuffer()[8:]
    file.writelines([b"RIFF", (len(body) + len(stamp)).to_bytes(4, "little"), body, stamp])
