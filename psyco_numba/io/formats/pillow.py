"""What the formats that go through Pillow share.

They build Pillow's class for the format directly: `Image.open` would try other formats, and apply a limit
on pixels that can only be changed for the whole process.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from PIL import Image

from psyco_numba.imaging.damage import Damage
from psyco_numba.io.document import Page
from psyco_numba.io.metadata.exif import Exif
from psyco_numba.io.metadata.record import Metadata, Resolution


def metadata_of(image: Image.Image) -> Metadata:
    exif = Exif.parse(image.info.get("exif", b""))
    return Metadata(
        icc=image.info.get("icc_profile") or b"",
        resolution=Resolution.in_exif(exif),
        exif=exif,
        xmp=image.info.get("xmp", b""),
    )


def pages_of(
    image: Image.Image, mode: str, durations: list[float], metadata: Metadata, damage: Damage | None
) -> list[Page]:
    """A page in `mode` for each frame."""

    def decode(index: int) -> np.ndarray:
        image.seek(index)
        return np.asarray(image.convert(mode))

    shape = image.height, image.width, len(mode)
    return [
        replace(
            Page.plain(shape, np.uint8, partial(decode, index)),
            duration=duration,
            metadata=metadata,
            damage=damage,
        )
        for index, duration in enumerate(durations)
    ]


def image_of(page: Page) -> Image.Image:
    pixels = page.pixels()
    return Image.fromarray(pixels[..., 0] if page.shape[2] == 1 else pixels)


def exif_record(metadata: Metadata) -> bytes:
    """The EXIF for a format that has no other place for the resolution."""
    exif, resolution = metadata.exif, metadata.resolution
    if resolution and resolution != (1, 1, 1):
        exif = exif.updated(None, resolution.as_tags())
    return exif.record() if exif else b""
