"""WebP: lossy and lossless, still and animated."""

from collections.abc import Iterator
from io import BytesIO
from typing import BinaryIO

from PIL.WebPImagePlugin import WebPImageFile

from psyco_numba.imaging.damage import Damage
from psyco_numba.io.document import Document, Encoding
from psyco_numba.io.formats import pillow
from psyco_numba.io.limits import check_pixels
from psyco_numba.io.quantisers import vp8_damage

_QUALITY = 95
_FRAME_HEADER = 16


def read(file: BinaryIO, max_pixels: int) -> Document:
    data = file.read()
    image = WebPImageFile(BytesIO(data))
    check_pixels(image.height, image.width, max_pixels, image.n_frames)
    chunks = list(_chunks(memoryview(data)[12 : 8 + int.from_bytes(data[4:8], "little")]))
    frames = [body for name, body in chunks if name == b"ANMF"]
    chunks += [chunk for frame in frames for chunk in _chunks(frame[_FRAME_HEADER:])]
    durations: list[float] = [int.from_bytes(frame[12:15], "little") for frame in frames]
    damage = next((vp8_damage(bytes(body[:74])) for name, body in chunks if name == b"VP8 "), Damage())
    return Document(
        "webp",
        pillow.pages_of(image, image.mode, durations or [0], pillow.metadata_of(image), damage),
        lossless=any(name == b"VP8L" for name, _ in chunks),
        plays=image.info["loop"] if len(frames) > 1 else None,
    )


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
        quality=0 if lossless else encoding.quality or _QUALITY,  # when lossless, it means effort
        method=1 if lossless else 2,
        icc_profile=metadata.icc,
        exif=pillow.exif_record(metadata),
        xmp=metadata.xmp,
    )
    stamp = b"PSYC" + len(encoding.stamp).to_bytes(4, "little") + encoding.stamp if encoding.stamp else b""
    body = encoded.getbuffer()[8:]
    file.writelines([b"RIFF", (len(body) + len(stamp)).to_bytes(4, "little"), body, stamp])
