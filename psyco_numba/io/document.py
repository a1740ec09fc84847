"""What an image file holds, whatever its format: pages whose pixels are decoded only on demand."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import NamedTuple

import numpy as np

from psyco_numba.errors import InputError, LimitError, PsycoError
from psyco_numba.imaging.damage import Damage
from psyco_numba.io.limits import check_memory
from psyco_numba.io.metadata.record import Metadata
from psyco_numba.io.quantisers import turned

_STREAMED_BYTES = 256 * 2**20
_LARGE_CANVAS, _EMPTIEST = 4096 * 4096, 64


class Colour(Enum):
    """What the first samples of a pixel mean. Any further samples are alpha, or bands of their own."""

    GREY = "grey"
    INVERTED = "white-is-zero grey"
    RGB = "RGB"
    CMYK = "CMYK"
    LAB = "Lab"
    """CIELAB. Integers are unsigned, with a and b 0 at 128 of 255; floats are L*, a* and b* themselves."""
    MASK = "mask"

    @property
    def samples(self) -> int:
        return {Colour.RGB: 3, Colour.LAB: 3, Colour.CMYK: 4}.get(self, 1)


@dataclass(frozen=True)
class Page:
    """One image of a file: a still, a page of a stack, or a whole frame of an animation."""

    shape: tuple[int, int, int]
    dtype: np.dtype
    colour: Colour
    strips: Callable[[], Iterable[np.ndarray]]
    """Decodes the page from the top, as `(rows, W, C)` arrays with straight alpha."""
    alpha: int | None = None
    """Which sample is alpha."""
    packed_bits: int | None = None
    """The depth, where it is less than that of `dtype`."""
    nodata: float | None = None
    duration: float = 0
    """Milliseconds, in an animation."""
    metadata: Metadata = field(default_factory=Metadata)
    damage: Damage | None = None
    """What the header says of its compression: `Damage()` if that lost nothing, None if it is not known."""
    labels: bool = False
    """Whether its values name classes, so that a blend of two means nothing."""
    palette: np.ndarray | None = field(default=None, compare=False)
    """The RGB or RGBA of every value that a page of one sample can hold."""
    light: bool = False
    """Whether its values are linear light, where a highlight can be thousands of times its surroundings."""
    orientation: int = 1
    """The EXIF orientation by which the stored pixels have been turned."""
    memory: int = 0
    """The bytes that decoding it takes at most."""

    @classmethod
    def plain(
        cls, shape: tuple[int, int, int], dtype: type | np.dtype, decode: Callable[[], np.ndarray]
    ) -> Page:
        """A page of grey or RGB, with or without alpha, that `decode` gives in one piece."""
        samples = shape[2]
        return cls(
            shape,
            np.dtype(dtype),
            Colour.GREY if samples < 3 else Colour.RGB,
            lambda: [decode().reshape(shape)],
            alpha=None if samples % 2 else samples - 1,
        )

    @property
    def bits(self) -> int:
        return self.packed_bits or 8 * self.dtype.itemsize

    @property
    def white(self) -> int:
        """The value of full intensity, and of opaque alpha."""
        return 1 if self.dtype.kind == "f" else 2 ** (self.bits - (self.dtype.kind == "i")) - 1

    @property
    def nbytes(self) -> int:
        return self.shape[0] * self.shape[1] * self.shape[2] * self.dtype.itemsize

    @property
    def huge(self) -> bool:
        """Whether a TIFF should take it a row of tiles at a time."""
        return self.nbytes > _STREAMED_BYTES

    def pixels(self) -> np.ndarray:
        """The whole page, `(H, W, C)`."""
        check_memory(self.nbytes, "holding it")
        return Rows(self).take(0, self.shape[0])

    def mapped(self, function: Callable[[np.ndarray], np.ndarray]) -> Page:
        """The page with `function` applied to each strip."""
        return replace(self, strips=lambda: map(function, self.strips()))

    def through_palette(self) -> Page:
        """The page with colours in place of a palette's numbers, and clear where it had no data."""
        table = self.palette
        if table is None:
            return self
        if self.nodata is not None:
            opaque = (np.arange(len(table)) != self.nodata) * np.iinfo(table.dtype).max
            table = np.column_stack([table[:, :3], opaque.astype(table.dtype)])
        return replace(
            self.mapped(lambda strip: table.take(strip[..., 0], axis=0)),
            shape=(*self.shape[:2], table.shape[1]),
            dtype=table.dtype,
            colour=Colour.RGB,
            alpha=3 if table.shape[1] == 4 else None,
            packed_bits=None,
            nodata=None,
            palette=None,
            memory=self.memory * (8 + table[0].nbytes),  # `take` widens the numbers to 8 bytes
        )

    def with_iso(self) -> Page:
        """An 8-bit page whose damage has the camera's ISO speed, which guides the measuring of noise."""
        iso = self.metadata.exif.iso
        if iso <= 0 or self.dtype != np.uint8:
            return self
        return replace(self, damage=(self.damage or Damage())._replace(iso=iso))

    def upright(self) -> Page:
        """The page turned as its orientation asks."""
        orientation = self.metadata.orientation
        if orientation == 1:
            return self
        down = -1 if orientation in (3, 4, 6, 7) else 1
        across = -1 if orientation in (2, 3, 7, 8) else 1
        axes = (1, 0, 2) if orientation > 4 else (0, 1, 2)
        return replace(
            self,
            shape=(self.shape[axes[0]], self.shape[axes[1]], self.shape[2]),
            strips=lambda: [np.ascontiguousarray(self.pixels()[::down, ::across].transpose(axes))],
            metadata=self.metadata.upright(),
            orientation=orientation,
            memory=max(self.memory, 2 * self.nbytes),
            damage=self.damage and turned(self.damage, self.shape, down, across, orientation > 4),
        )


class Rows:
    """Hands out ranges of a page's rows, from the top down, holding no more of it than they need."""

    def __init__(self, page: Page) -> None:
        self._strips = iter(page.strips())
        self._held = np.empty((0, *page.shape[1:]), page.dtype)
        self._top = 0

    def take(self, start: int, stop: int) -> np.ndarray:
        """Rows `start` to `stop`. Each range starts inside the one before, or where that ended."""
        held, self._top = self._held[start - self._top :], start
        if not len(held):
            held = self._held = self._held[:0].copy()  # frees the last strip before the next is made
            held = next(self._strips)
        if len(held) < stop - start:
            joined = np.empty((stop - start, *held.shape[1:]), held.dtype)
            filled = len(held)
            joined[:filled] = held
            while filled + len(strip := next(self._strips)) < len(joined):
                joined[filled : filled + len(strip)] = strip
                filled += len(strip)
            joined[filled:] = strip[: len(joined) - filled]
            rest = strip[len(joined) - filled :]
            held = np.concatenate([joined, rest]) if len(rest) else joined
        self._held = held
        return held[: stop - start]


@dataclass(frozen=True)
class Document:
    """The pages of a file, and what they share."""

    format: str
    pages: list[Page]
    lossless: bool = True
    plays: int | None = None
    """How often an animation plays, with 0 for ever. None if the pages are not an animation."""
    notes: tuple[str, ...] = ()
    """Sentences on what the file holds that its pages leave out, and on any harmless damage."""
    left_out: tuple[str, ...] = ()
    """A reader's names for what is left out. `read_document` makes a note of them."""
    named_by_others: bool = False
    """Whether it is one of a set of files that refer to each other by name."""


class Encoding(NamedTuple):
    """How to write a document."""

    quality: int | None = None
    """From 1 to 100. None keeps a lossless document lossless, where the format can."""
    stamp: bytes = b""
    threads: int = 1
    suffix: str = ""
    """That of the format, which `write_document` sets for modules that write several."""


def check_canvas(height: int, width: int, drawn: int) -> None:
    """Refuse an animation's canvas if it is vast and its frames, of `drawn` pixels in all, leave it bare."""
    if height * width > max(_LARGE_CANVAS, _EMPTIEST * drawn):
        raise LimitError(
            f"its header claims a canvas of {width}x{height} pixels, but its frames hold only {drawn:,}: "
            "crop it to them"
        )


def check_filled(coded: bytes, most_zeros: int) -> None:
    """Refuse coded data that ends in the zeros of an unfinished download, which some codecs decode."""
    if coded.endswith(bytes(most_zeros + 1)):
        raise EOFError


def frames_of(decode: Callable[[], Iterator[np.ndarray]], count: int) -> list[Callable[[], np.ndarray]]:
    """A decoder for each frame of an animation that can only be decoded in order."""
    frames: Iterator[np.ndarray] = iter(())
    position, current = count, np.empty(0)

    def seek(index: int) -> np.ndarray:
        nonlocal frames, position, current
        if index < position:
            frames, position = decode(), -1
        while position < index:
            position, current = position + 1, next(frames)
        return current

    return [lambda index=index: seek(index) for index in range(count)]  # type: ignore[misc]


@contextmanager
def decoding(what: str) -> Iterator[None]:
    """Turn whatever a codec raises on damaged data into an `InputError`."""
    try:
        yield
    except PsycoError, MemoryError:
        raise
    except Exception as error:  # each library has its own ways to say this, down to IndexError
        cause = " ".join(str(getattr(error, "strerror", None) or error).split()) or "it ends early"
        if type(error).__name__ == "DecompressionBombError":  # by name, since Pillow may not be loaded
            raise LimitError(f"it has more pixels than Pillow decodes as {what}") from error
        if isinstance(error, NotImplementedError) or cause.startswith("Unsupported"):
            raise InputError(f"this kind of {what} is not supported ({cause})") from error
        raise InputError(f"the {what} data is damaged or cut short ({cause})") from error
