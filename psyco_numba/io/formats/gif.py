"""GIF, still and animated. Pillow codes each frame; this module lays them on the canvas, as browsers do."""

import struct
from collections.abc import Iterator
from dataclasses import replace
from io import BytesIO
from itertools import pairwise
from typing import BinaryIO, NamedTuple

import numpy as np
from PIL import GifImagePlugin, Image

from psyco_numba.imaging.damage import Damage
from psyco_numba.io.document import Document, Encoding, Page, check_canvas, frames_of
from psyco_numba.io.limits import check_memory, check_pixels
from psyco_numba.io.metadata.record import Metadata

_KEEP, _CLEAR, _RESTORE = 1, 2, 3  # what becomes of a frame when the next is due
_HAS_PALETTE, _INTERLACED = 0x80, 0x40
_CONTROL, _COMMENT, _APPLICATION = b"\xf9", b"\xfe", b"\xff"
_LOOPS, _PROFILE, _STAMP = (b"NETSCAPE2.0", b"ANIMEXTS1.0"), b"ICCRGBG1012", b"PSYCONUM1.0"
_MOST_PIXELS_A_BYTE = 2731  # a code of 12 bits stands for at most 4096
_SAMPLE = 20_000


class _Frame(NamedTuple):
    top: int
    left: int
    height: int
    width: int
    flags: int
    palette: bytes
    coded: bytes
    duration: int
    disposal: int
    transparent: int | None

    def covers(self, top: int, left: int, height: int, width: int) -> bool:
        down, across = top - self.top, left - self.left
        return 0 <= down <= self.height - height and 0 <= across <= self.width - width

    def indices(self) -> np.ndarray:
        size = struct.pack("<HH", self.width, self.height)
        bare = b"GIF89a%b\0\0\0,\0\0\0\0%b%c%b;" % (size, size, self.flags & _INTERLACED, self.coded)
        return np.asarray(GifImagePlugin.GifImageFile(BytesIO(bare)))

    def colours(self) -> np.ndarray:
        """The RGBA of all 256 indices."""
        table = np.full((256, 4), 255, np.uint8)
        table[:, :3] = np.frombuffer(self.palette.ljust(768, b"\0"), np.uint8).reshape(256, 3)
        if self.transparent is not None:
            table[self.transparent, 3] = 0
        return table

    def has_holes(self) -> bool:
        return self.transparent is not None and bool((self.indices() == self.transparent).any())


def read(file: BinaryIO, max_pixels: int) -> Document:
    width, height, flags = struct.unpack("<6xHHB2x", file.read(13))
    frames, extensions = _frames(file, _palette(file, flags))
    # Browsers widen the canvas to the first frame, and clip the later ones.
    height, width = (
        max(height, frames[0].top + frames[0].height),
        max(width, frames[0].left + frames[0].width),
    )
    check_pixels(height, width, max_pixels, len(frames))
    for frame in frames:
        check_pixels(frame.height, frame.width, max_pixels)
        if frame.height * frame.width > _MOST_PIXELS_A_BYTE * len(frame.coded):
            raise EOFError
    check_canvas(height, width, sum(frame.height * frame.width for frame in frames))
    comments, profile, plays, left_out = [], b"", 1, []
    for label, name, body in extensions:
        if label == _COMMENT:
            comments.append(name + body)
        elif name in _LOOPS:
            plays = (repeats := int.from_bytes(body[1:3], "little")) and repeats + 1
        elif name == _PROFILE:
            profile = body
        elif name not in (_STAMP, b"ImageMagick"):
            left_out.append("XMP" if name == b"XMP DataXMP" else "other extension blocks")
    memory = 24 * max(height * width, *(frame.height * frame.width for frame in frames))
    check_memory(memory, "decoding it")
    shape = height, width, 4 if _shows_through(frames, height, width) else 3
    metadata = Metadata(icc=profile, comments=tuple(comments))
    if len(frames) == 1 and frames[0][:4] == (0, 0, height, width):
        page = Page.plain((height, width, 1), np.uint8, frames[0].indices)
        pages = [replace(page, palette=frames[0].colours()[:, : shape[2]], memory=2 * page.nbytes)]
    else:
        decoders = frames_of(lambda: _composite(frames, shape), len(frames))
        pages = [
            replace(Page.plain(shape, np.uint8, decode), duration=frame.duration, memory=memory)
            for frame, decode in zip(frames, decoders, strict=True)
        ]
    pages = [replace(page, metadata=metadata, damage=Damage()) for page in pages]
    return Document("gif", pages, plays=plays if len(pages) > 1 else None, left_out=tuple(left_out))


def _palette(file: BinaryIO, flags: int) -> bytes:
    return file.read(6 << (flags & 7)) if flags & _HAS_PALETTE else b""


def _parts(file: BinaryIO) -> Iterator[bytes]:
    while length := file.read(1)[0]:
        yield file.read(length)


def _frames(file: BinaryIO, shared_palette: bytes) -> tuple[list[_Frame], list[tuple[bytes, bytes, bytes]]]:
    """The frames, and the label, first part and remainder of each extension that is not a frame's control."""
    frames, extensions, control = [], [], b""
    while (kind := file.read(1)) not in (b";", b""):
        if kind == b"!":
            label, (first, *others) = file.read(1), [*_parts(file), b""]
            if label == _CONTROL:
                control = first
            else:
                extensions.append((label, first, b"".join(others)))
        elif kind == b",":
            left, top, width, height, flags = struct.unpack("<4HB", file.read(9))
            palette = _palette(file, flags) or shared_palette
            coded = file.read(1) + _blocks(b"".join(_parts(file)))
            options, hundredths, index = struct.unpack_from("<BHB", control.ljust(4, b"\0"))
            timing = 10 * hundredths, options >> 2 & 7, index if options & 1 else None
            frames.append(_Frame(top, left, height, width, flags, palette, coded, *timing))
            control = b""
    if not frames or control:
        raise EOFError
    return frames, extensions


def _shows_through(frames: list[_Frame], height: int, width: int) -> bool:
    """Whether some pixel may be clear. Only frames drawn on a clear canvas are decoded to find out."""
    bared = [(frames[0], (0, 0, height, width))]
    for index, (frame, following) in enumerate(pairwise(frames)):
        if frame.disposal == _CLEAR or (
            frame.disposal == _RESTORE and frames[max(index - 1, 0)].disposal > 1
        ):
            bared.append((following, frame[:4]))
    return not all(frame.covers(*area) for frame, area in bared) or any(
        frame.has_holes() for frame, _ in bared
    )


def _composite(frames: list[_Frame], shape: tuple[int, int, int]) -> Iterator[np.ndarray]:
    """Whole frames. Pillow clears to a colour of the frame's own palette, and not to nothing."""
    canvas = np.zeros(shape, np.uint8)
    for frame in frames:
        region = canvas[frame.top :, frame.left :][: frame.height, : frame.width]
        indices = frame.indices()[: region.shape[0], : region.shape[1]]
        table = frame.colours()[:, : shape[2]]
        previous = region.copy() if frame.disposal == _RESTORE else 0
        drawn = frame.transparent is None or (indices != frame.transparent)[..., None]
        np.copyto(region, table.take(indices, axis=0), where=drawn)
        yield canvas.copy()
        if frame.disposal in (_CLEAR, _RESTORE):
            region[:] = previous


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
        frame, clear = (
            _quantised(page, pixels, previous) if page.palette is None else _indexed(pixels, page.palette)
        )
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
        file.write(b"!\xff\x0b" + _STAMP + _blocks(encoding.stamp))
    file.write(b";")


def _blocks(data: bytes) -> bytes:
    parts = [data[start : start + 255] for start in range(0, len(data), 255)]
    return b"".join(bytes([len(part)]) + part for part in parts) + b"\0"


def _indexed(pixels: np.ndarray, palette: np.ndarray) -> tuple[Image.Image, int | None]:
    """A palette image of these very numbers, and the one that is clear."""
    frame = Image.fromarray(pixels[..., 0])
    frame.putpalette(palette[:, :3].tobytes())
    return frame, next(iter(np.flatnonzero(palette[:, 3:] == 0).tolist()), None)


def _quantised(page: Page, pixels: np.ndarray, previous: np.ndarray | None) -> tuple[Image.Image, int | None]:
    """A palette image of the pixels that have to be drawn, and the index of the others."""
    colours = np.broadcast_to(pixels[..., : page.colour.samples], (*page.shape[:2], 3))
    if page.alpha is not None:
        drawn = pixels[..., page.alpha] >= 128
    elif previous is None:
        drawn = np.ones(page.shape[:2], bool)
    else:  # what has not changed shows through from the frame before
        drawn = (pixels != previous).any(axis=2)
    needs_clear = page.alpha is not None or not drawn.all()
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
