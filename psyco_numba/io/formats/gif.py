"""GIF, still and animated."""

import struct
from typing import BinaryIO

import numpy as np
from PIL import GifImagePlugin, Image, ImageSequence

from psyco_numba.imaging.damage import Damage
from psyco_numba.io.document import Document, Encoding
from psyco_numba.io.formats import pillow
from psyco_numba.io.limits import check_pixels
from psyco_numba.io.metadata.record import Metadata

_KEEP, _CLEAR = 1, 2  # what becomes of a frame when the next is due
_SAMPLE = 20_000


def read(file: BinaryIO, max_pixels: int) -> Document:
    image = GifImagePlugin.GifImageFile(file)
    size, repeats, comment = image.size, image.info.get("loop"), image.info.get("comment")
    check_pixels(image.height, image.width, max_pixels, image.n_frames)
    durations, transparent = [], False
    for frame in ImageSequence.Iterator(image):
        if frame.size != size:
            raise ValueError("a frame lies outside the image")
        durations.append(frame.info.get("duration", 0))
        transparent = transparent or frame.convert("RGBA").getchannel("A").getextrema()[0] == 0
    metadata = Metadata(comments=(comment,) if comment else ())
    pages = pillow.pages_of(image, "RGBA" if transparent else "RGB", durations, metadata, Damage())
    plays = 1 if repeats is None else repeats and repeats + 1
    return Document("gif", pages, plays=plays if len(pages) > 1 else None)


def write(document: Document, file: BinaryIO, encoding: Encoding) -> None:
    """Frame by frame: Pillow's own loop would merge equal frames, and make still areas shimmer."""
    first = document.pages[0]
    file.write(b"GIF89a" + struct.pack("<HHBBB", first.shape[1], first.shape[0], 0xF0, 0, 0) + bytes(6))
    if document.plays not in (None, 1):
        repeats = min(max((document.plays or 0) - 1, 0), 0xFFFF)
        file.write(b"!\xff\x0bNETSCAPE2.0\x03\x01" + repeats.to_bytes(2, "little") + b"\0")
    for comment in first.metadata.comments:
        file.write(b"!\xfe" + _blocks(comment))
    previous, elapsed = None, 0.0
    for page in document.pages:
        pixels = page.pixels()
        colours = np.broadcast_to(pixels[..., : page.colour.samples], (*page.shape[:2], 3))
        if page.alpha is not None:
            drawn = pixels[..., page.alpha] >= 128
        elif previous is None:
            drawn = np.ones(page.shape[:2], bool)
        else:  # what has not changed shows through from the frame before
            drawn = (pixels != previous).any(axis=2)
        frame, clear = _quantised(colours, drawn, page.alpha is not None)
        hundredths = round((elapsed + page.duration) / 10) - round(elapsed / 10)
        file.writelines(
            GifImagePlugin.getdata(
                frame,
                duration=10 * min(hundredths, 0xFFFF),
                disposal=_KEEP if page.alpha is None else _CLEAR,
                transparency=clear,
                include_color_table=True,
            )
        )
        previous, elapsed = pixels, elapsed + page.duration
    if encoding.stamp:
        file.write(b"!\xff\x0bPSYCONUM1.0" + _blocks(encoding.stamp))
    file.write(b";")


def _blocks(data: bytes) -> bytes:
    parts = [data[start : start + 255] for start in range(0, len(data), 255)]
    return b"".join(bytes([len(part)]) + part for part in parts) + b"\0"


def _quantised(colours: np.ndarray, drawn: np.ndarray, alpha: bool) -> tuple[Image.Image, int | None]:
    """A palette image of the `drawn` pixels, and the index of the others."""
    needs_clear = alpha or not drawn.all()
    indices, palette = np.full(drawn.shape, 255, np.uint8), b""
    if drawn.any():
        indices[drawn], palette = _palettised(colours[drawn], 256 - needs_clear)
    frame = Image.fromarray(indices)
    frame.putpalette(palette.ljust(768, b"\0"))
    return frame, 255 if needs_clear else None


def _palettised(colours: np.ndarray, count: int) -> tuple[np.ndarray, bytes]:
    """Indices for `(N, 3)` colours, and their palette. Median cut is slow, so it sees just a sample."""
    picks = np.random.default_rng(0).integers(len(colours), size=_SAMPLE) if len(colours) > _SAMPLE else ...
    model = Image.fromarray(colours[picks][None]).quantize(count, Image.Quantize.MEDIANCUT)
    palette = np.array(model.getpalette(), np.uint8).reshape(-1, 3)
    if picks is ...:
        return np.asarray(model)[0], palette.tobytes()
    nearest = np.asarray(Image.fromarray(colours[None]).quantize(palette=model, dither=Image.Dither.NONE))[0]
    # That looks at six bits of each sample, which would shift flat colours that the palette has exactly.
    exact = np.zeros((256, 256, 256), np.int16)
    exact[tuple(palette.T)] = np.arange(1, len(palette) + 1)
    found = exact[tuple(colours.T)]
    return np.where(found, found - 1, nearest), palette.tobytes()
