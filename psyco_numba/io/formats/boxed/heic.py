"""HEIC, which libheif reads. Its encoder is under the GPL, so results take another format."""

from dataclasses import replace
from typing import BinaryIO

import numpy as np
import pi_heif

from psyco_numba.io.colours import SRGB, code_points
from psyco_numba.io.document import Document, Page
from psyco_numba.io.formats.boxed import items
from psyco_numba.io.limits import check_pixels
from psyco_numba.io.metadata.record import Metadata
from psyco_numba.io.quantisers import damage_by_size
from psyco_numba.io.samples import straightened

_AUXILIARY = {"hdrgainmap": "HDR gain map", "matte": "portrait mattes"}


def read(file: BinaryIO, max_pixels: int) -> Document:
    images = pi_heif.open_heif(data := file.read(), convert_hdr_to_8bit=False, hdr_to_16bit=False)
    image = images[images.primary_index]
    (width, height), info = image.size, image.info
    check_pixels(height, width, max_pixels)
    items.check_media(data, info["exif"] or b"", info.get("xmp", b""))
    bits, coding = info["bit_depth"], info.get("nclx_profile")
    shape = height, width, (3 if image.mode.startswith("RGB") else 1) + image.has_alpha
    metadata = Metadata.of_records(info.get("icc_profile", b""), info["exif"] or b"", info.get("xmp", b""))
    primaries, transfer = (coding["color_primaries"], coding["transfer_characteristics"]) if coding else SRGB
    # libheif has turned and cropped it as its boxes ask. Phones repeat that in EXIF, which must not count.
    metadata = replace(metadata, cicp=code_points(primaries, transfer)).oriented(1)

    def decode() -> np.ndarray:
        pixels = np.asarray(image)[:, :width].reshape(shape)
        return straightened(pixels, shape[2] - 1, 2**bits - 1) if image.premultiplied_alpha else pixels

    page = Page.plain(shape, np.uint8 if bits == 8 else np.uint16, decode)
    damage = damage_by_size(len(data), shape, page.dtype, subsampled=info.get("chroma") in (420, 422))
    left_out = [
        next((name for word, name in _AUXILIARY.items() if word in kind), "auxiliary images")
        for kind in info.get("aux", ())
    ]
    others = {
        "other images": len(images) > 1,
        "depth map": info["depth_images"],
        "thumbnail": info["thumbnails"],
    }
    return Document(
        "heic",
        [replace(page, packed_bits=bits if bits % 8 else None, metadata=metadata, damage=damage)],
        lossless=False,
        left_out=(*left_out, *(name for name, present in others.items() if present)),
    )
