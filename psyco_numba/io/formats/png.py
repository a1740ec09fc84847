"""PNG and APNG. libpng decodes and ISA-L compresses; this module handles the chunks round them."""

import struct
from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from typing import BinaryIO, NamedTuple

import imagecodecs
import numpy as np
from isal import isal_zlib

from psyco_numba.imaging.damage import Damage
from psyco_numba.io.document import Document, Encoding, Page, check_canvas, frames_of
from psyco_numba.io.limits import check_pixels
from psyco_numba.io.metadata import png_chunks
from psyco_numba.io.metadata.png_chunks import Chunk

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_HEADER = struct.Struct(">IIBBBBB")
_CONTROL = struct.Struct(">IIIIIHHBB")
_SAMPLES = {0: 1, 2: 3, 3: 3, 4: 2, 6: 4}
_COLOUR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}
_PALETTE = 3
_VITAL = frozenset({b"IHDR", b"PLTE", b"IDAT", b"acTL", b"fcTL", b"fdAT"})
_STORAGE = frozenset({b"IEND", b"tRNS", b"tIME", b"sBIT", b"hIST", b"sPLT", b"iDOT", b"vpAg", b"psYC"})
_KEPT = _VITAL | _STORAGE | png_chunks.NAMES
_MOST_INFLATION = 1032
_DISPOSE_TO_CLEAR, _DISPOSE_TO_PREVIOUS = 1, 2
_FILTER_UP, _FILTER_AVERAGE = 2, 3
_BLOCK_BYTES = 2**18  # stays in the cache


class _Control(NamedTuple):
    """An APNG frame's fcTL chunk."""

    sequence: int
    width: int
    height: int
    left: int
    top: int
    delay: int
    ticks: int
    dispose: int
    blend: int


def read(file: BinaryIO, max_pixels: int) -> Document:
    chunks, notes = _chunks(file.read())
    named = dict(reversed(chunks))
    width, height, depth, colour_type, *_ = _HEADER.unpack(named[b"IHDR"])
    check_pixels(height, width, max_pixels)
    if not _usable_transparency(named, colour_type):
        del named[b"tRNS"]
        notes.append("its tRNS chunk is damaged, and left out")
    shape = height, width, _SAMPLES[colour_type] + (b"tRNS" in named)
    dtype, (metadata, left_out) = np.uint16 if depth == 16 else np.uint8, png_chunks.read_metadata(chunks)
    unkept = named.keys() - _KEPT - ({b"bKGD"} if shape[2] % 2 else set())  # it shows only through alpha
    left_out += [f"{_printable(name)} chunk" for name in sorted(unkept)[:8]]
    frames: list[tuple[_Control, list[bytes]]] = []
    for name, body in chunks if b"acTL" in named else ():
        if name == b"fcTL":
            frames.append((_Control(*_CONTROL.unpack(body)), []))
        elif name in (b"IDAT", b"fdAT") and frames:  # an IDAT before any frame is a stand-in for old viewers
            frames[-1][1].append(body[4 * (name == b"fdAT") :])
    if frames:
        check_pixels(height, width, max_pixels, len(frames))
        if len(frames) < int.from_bytes(named[b"acTL"][:4]):
            raise EOFError
        check_canvas(height, width, sum(at.height * at.width for at, _ in frames))
        names = [name for name, _ in chunks]
        left_out += ["stand-in image for old viewers"] * (names.index(b"IDAT") < names.index(b"fcTL"))
        decoders = frames_of(lambda: _composite(named, frames, np.zeros(shape, dtype)), len(frames))
        pages = [
            replace(
                Page.plain(shape, dtype, decode),
                duration=1000 * at.delay / (at.ticks or 100),
                memory=80 * height * width,
            )
            for decode, (at, _) in zip(decoders, frames, strict=True)
        ]
    else:
        pages = [_still(named, [body for name, body in chunks if name == b"IDAT"], shape, dtype)]
    return Document(
        "png",
        [replace(page, metadata=metadata, damage=Damage()) for page in pages],
        plays=int.from_bytes(named[b"acTL"][4:8]) if frames else None,
        notes=tuple(notes),
        left_out=tuple(left_out),
    )


def _still(named: dict[bytes, bytes], parts: list[bytes], shape: tuple[int, int, int], dtype: type) -> Page:
    header = named[b"IHDR"]
    depth, colour_type = header[8:10]
    if shape[0] * shape[1] * depth > 8 * _MOST_INFLATION * sum(map(len, parts)):
        raise EOFError
    if colour_type != _PALETTE:
        bare = _bare_file(named, header, parts)
        return Page.plain(shape, dtype, lambda: imagecodecs.png_decode(bare))
    colours = np.frombuffer(named[b"PLTE"].ljust(768, b"\0"), np.uint8, 768).reshape(256, 3)
    alpha = np.frombuffer(named.get(b"tRNS", b"").ljust(256, b"\xff"), np.uint8, 256)
    # As grey it decodes to the palette's numbers, spread over 8 bits.
    bare, spread = _bare_file({}, header[:9] + b"\0" + header[10:], parts), 255 // (2**depth - 1)
    page = Page.plain((*shape[:2], 1), np.uint8, lambda: imagecodecs.png_decode(bare) // spread)
    return replace(page, palette=np.column_stack([colours, alpha]) if b"tRNS" in named else colours)


def _usable_transparency(named: dict[bytes, bytes], colour_type: int) -> bool:
    """Whether libpng will use the tRNS chunk, if there is one."""
    lengths = {0: [2], 2: [6], _PALETTE: range(1, len(named.get(b"PLTE", b"")) // 3 + 1)}
    return b"tRNS" not in named or len(named[b"tRNS"]) in lengths.get(colour_type, ())


def _chunks(data: bytes) -> tuple[list[Chunk], list[str]]:
    """The sound chunks, and notes on damage that leaves the pixels whole."""
    broken: dict[bytes, str] = {}
    chunks, position, name = [], len(_SIGNATURE), b""
    while name != b"IEND" and position + 12 <= len(data):
        length, name = struct.unpack_from(">I4s", data, position)
        body, position = data[position + 8 : position + 8 + length], position + 12 + length
        if _checksum(name, body) == data[position - 4 : position]:
            chunks.append((name, body))
        elif name in _VITAL:
            raise EOFError if position > len(data) else ValueError(f"wrong checksum in chunk {name.decode()}")
        elif len(broken) < 8:
            broken[name] = f"its {_printable(name)} chunk is damaged, and left out"
    # libpng refuses data that lacks a row.
    return chunks, [*broken.values()] + ["it has no end chunk, but every row is there"] * (name != b"IEND")


def _printable(name: bytes) -> str:
    return name.decode() if name.isalpha() else name.hex()


def _checksum(name: bytes, body: bytes) -> bytes:
    return isal_zlib.crc32(body, isal_zlib.crc32(name)).to_bytes(4)


def _chunk(name: bytes, body: bytes) -> bytes:
    return b"".join([len(body).to_bytes(4), name, body, _checksum(name, body)])


def _bare_file(named: dict[bytes, bytes], header: bytes, parts: list[bytes]) -> bytes:
    """A PNG of just these pixels, so that libpng has no metadata to act on or complain about."""
    palette = [(name, named[name]) for name in (b"PLTE", b"tRNS") if name in named]
    chunks = [(b"IHDR", header), *palette, *((b"IDAT", part) for part in parts), (b"IEND", b"")]
    return b"".join([_SIGNATURE, *(_chunk(*chunk) for chunk in chunks)])


def _composite(
    named: dict[bytes, bytes], frames: list[tuple[_Control, list[bytes]]], canvas: np.ndarray
) -> Iterator[np.ndarray]:
    """Whole frames. Pillow drops 16 bits here, and imagecodecs holds every frame at once."""
    for control, parts in frames:
        region = canvas[control.top :, control.left :][: control.height, : control.width]
        if region.shape[:2] != (control.height, control.width):
            raise ValueError("a frame lies outside the image")
        header = struct.pack(">II", control.width, control.height) + named[b"IHDR"][8:]
        frame = imagecodecs.png_decode(_bare_file(named, header, parts)).reshape(region.shape)
        previous = region.copy()
        region[:] = _over(frame, region) if control.blend and canvas.shape[2] % 2 == 0 else frame
        yield canvas.copy()
        if control.dispose in (_DISPOSE_TO_CLEAR, _DISPOSE_TO_PREVIOUS):
            region[:] = previous if control.dispose == _DISPOSE_TO_PREVIOUS else 0


def _over(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    opaque = np.float32(np.iinfo(top.dtype).max)
    cover = top[..., -1:] / opaque
    showing = bottom[..., -1:] / opaque * (1 - cover)
    colour = (top[..., :-1] * cover + bottom[..., :-1] * showing) / np.maximum(cover + showing, 1e-9)
    return np.rint(np.dstack([colour, (cover + showing) * opaque]))


def write(document: Document, file: BinaryIO, encoding: Encoding) -> None:
    first = document.pages[0]
    height, width, samples = first.shape
    colour_type = _COLOUR_TYPES[samples] if first.palette is None else _PALETTE
    file.write(_SIGNATURE)
    file.write(_chunk(b"IHDR", _HEADER.pack(width, height, first.bits, colour_type, 0, 0, 0)))
    if encoding.stamp:
        file.write(_chunk(b"psYC", encoding.stamp))  # private, and not to be copied by editors
    file.writelines(_chunk(*chunk) for chunk in png_chunks.metadata_chunks(first.metadata))
    if first.palette is not None:
        file.write(_chunk(b"PLTE", first.palette[:, :3].tobytes()))
        if first.palette.shape[1] == 4:
            file.write(_chunk(b"tRNS", first.palette[:, 3].tobytes()))
    if document.plays is not None:
        file.write(_chunk(b"acTL", struct.pack(">II", len(document.pages), document.plays)))
    sequence = 0
    for page in document.pages:
        if document.plays is not None:
            seconds = min(page.duration / 1000, 0xFFFF)
            delay = Fraction(seconds).limit_denominator(int(0xFFFF / max(seconds, 1))).as_integer_ratio()
            file.write(_chunk(b"fcTL", _CONTROL.pack(sequence, width, height, 0, 0, *delay, 0, 0)))
            sequence += 1
        for part in _compress(page):
            if page is first:
                file.write(_chunk(b"IDAT", part))
            else:
                file.write(_chunk(b"fdAT", sequence.to_bytes(4) + part))
                sequence += 1
    file.write(_chunk(b"IEND", b""))


def _compress(page: Page) -> Iterator[bytes]:
    """The filtered rows, deflated by ISA-L: near the size that libpng gives, in a tenth of its time."""
    pixels, compressor = page.pixels(), isal_zlib.compressobj(1)
    step, stride = max(_BLOCK_BYTES // pixels[0].nbytes, 1), pixels[0, 0].nbytes
    padded = np.zeros((1 + step, stride + pixels[0].nbytes), np.uint8)  # a row above, and a pixel to the left
    for top in range(0, len(pixels), step):
        block = np.ascontiguousarray(pixels[top : top + step], page.dtype.newbyteorder(">"))
        count = len(block)
        padded[0] = padded[-1]
        padded[1 : 1 + count, stride:] = block.reshape(count, -1).view(np.uint8)
        rows, above, left = (
            padded[1 : 1 + count, stride:],
            padded[:count, stride:],
            padded[1 : 1 + count, :-stride],
        )
        filtered = np.empty((count, 1 + rows.shape[1]), np.uint8)
        if np.count_nonzero(rows[::4] == above[::4]) > 0.7 * rows[::4].size:  # a drawing or a screenshot
            filtered[:, 0], predicted = _FILTER_UP, above
        else:
            filtered[:, 0], predicted = _FILTER_AVERAGE, (above & left) + ((above ^ left) >> 1)
        np.subtract(rows, predicted, out=filtered[:, 1:])
        if part := compressor.compress(filtered.data):
            yield part
    yield compressor.flush()
