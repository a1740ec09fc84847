"""What the formats that go through Pillow share.

They build Pillow's class for the format directly: `Image.open` would try other formats, and apply a limit
on pixels that can only be changed for the whole process.
"""

from PIL import Image

from psyco_numba.io.document import Page
from psyco_numba.io.metadata.record import Metadata


def metadata_of(image: Image.Image) -> Metadata:
    info = image.info
    return Metadata.of_records(info.get("icc_profile") or b"", info.get("exif", b""), info.get("xmp", b""))


def image_of(page: Page) -> Image.Image:
    pixels = page.pixels()
    return Image.fromarray(pixels[..., 0] if page.shape[2] == 1 else pixels)
