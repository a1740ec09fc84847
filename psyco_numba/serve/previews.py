"""Stored pictures held decoded, so that any part of one, or of its result, comes at once."""

import threading
from collections.abc import Container
from contextlib import ExitStack
from typing import Any, NamedTuple

from psyco_numba.errors import InputError, LimitError
from psyco_numba.imaging.damage import WHITE_LUMA
from psyco_numba.io.document import Colour
from psyco_numba.io.formats.codecs import read_document
from psyco_numba.jobs.options import FileOptions
from psyco_numba.jobs.sources import open_source
from psyco_numba.jobs.still.pages import holding
from psyco_numba.jobs.still.preview import Preview, open_preview
from psyco_numba.jobs.tasks import file_errors
from psyco_numba.models.catalogue import NEAREST
from psyco_numba.serve.display import Levels, encoded
from psyco_numba.serve.query import Region
from psyco_numba.serve.store import Stored

_HELD_BYTES = 2**30
_MOST_INPUT = 4_000_000  # pixels behind one preview: a screenful at scale 1, and more
_MOST_COMPUTED = 40_000_000  # pixels of the result in one preview
_MOST_SHOWN = 64_000_000  # pixels in one answer


class _Held(NamedTuple):
    preview: Preview
    levels: Levels

    @property
    def unit(self) -> float:
        """One of the 255 steps that are shown, in the picture's own units."""
        return (self.levels.high - self.levels.low) * self.preview.source.white / 255


class Previews:
    """The most recently used pictures, up to a bound in bytes. Any thread may use it."""

    def __init__(self, max_pixels: int) -> None:
        self._max_pixels, self._held = max_pixels, dict[str, _Held]()
        self._table, self._decoding = threading.Lock(), threading.Lock()

    def keep_only(self, ids: Container[str]) -> None:
        with self._table:
            self._held = {id: held for id, held in self._held.items() if id in ids}

    def _recall(self, file: Stored) -> _Held | None:
        with self._table:
            if held := self._held.pop(file.id, None):
                self._held[file.id] = held
            return held

    def _open(self, file: Stored) -> _Held:
        if held := self._recall(file):
            return held
        with self._decoding:  # one at a time: a view asks for several parts at once
            return self._recall(file) or self._decode(file)

    def _decode(self, file: Stored) -> _Held:
        most = file.pixels or self._max_pixels
        with file.path.open("rb") as source:
            needed = read_document(source, most).pages[0].nbytes
        if needed > _HELD_BYTES:
            raise LimitError("it is too large to show")
        with self._table:
            while needed + sum(held.preview.source.nbytes for held in self._held.values()) > _HELD_BYTES:
                del self._held[next(iter(self._held))]
        preview = open_preview(file.path, FileOptions(scale=1, model=NEAREST, format="tiff", max_pixels=most))
        held = _Held(preview, Levels.of(preview.source))
        with self._table:
            self._held[file.id] = held
        return held

    def describe(self, file: Stored) -> dict[str, Any]:
        """What a new upload is. Raises `InputError` if it cannot be read."""
        with file_errors(file.path), ExitStack() as stack:
            source = open_source(file.path, stack)
            facts = {"id": file.id, "format": str(source.format), "video": source.format.video}
            if source.format.video:
                return facts | {"viewable": False, "unit": 1}
            page = read_document(source.file, self._max_pixels).pages[0]
        viewable = page.nbytes <= _HELD_BYTES
        unit = self._open(file).unit if viewable else page.white / 255
        return facts | {"height": page.shape[0], "width": page.shape[1], "viewable": viewable, "unit": unit}

    def plan(self, file: Stored, options: FileOptions) -> dict[str, Any]:
        """What a picture would become."""
        held = self._open(file)
        preview = held.preview.with_options(options)
        noise = preview.damage.noise if preview.damage else 0
        stretched = ("it is shown with its contrast stretched",) if held.levels != Levels() else ()
        return {
            "height": preview.size[0],
            "width": preview.size[1],
            "format": str(preview.still.format),
            "findings": preview.finding,
            "noise": noise / (WHITE_LUMA if preview.source.colour is Colour.RGB else 1) / held.unit,
            "notes": [*preview.still.notes, *stretched],
            "preview_share": _share_at_once(preview),
        }

    def pixels(self, file: Stored, region: Region) -> bytes:
        """A part of a picture, as PNG."""
        preview, levels = self._open(file)
        part = preview.source.pixels()[_slices(region, preview.source.shape)]
        return encoded(holding(preview.source, part), levels, region.shrink)

    def result(self, file: Stored, options: FileOptions, region: Region) -> tuple[bytes, str]:
        """A part of a picture's result, and its format: PNG, or JPEG to show what that encoder will do."""
        held = self._open(file)
        preview = held.preview.with_options(options)
        rows, cols = _slices(region, preview.size)
        share = (rows.stop - rows.start) * (cols.stop - cols.start) / preview.size[0] / preview.size[1]
        if share > 1.5 * _share_at_once(preview):  # the page rounds its view outwards
            raise LimitError("that is more than a preview computes at once: ask for a smaller region")
        page = preview.region(rows, cols)
        plain = page.bits == 8 and page.colour is not Colour.CMYK and page.nodata is None
        lossless = preview.document.format == "jpeg" and preview.document.lossless and not options.quality
        if preview.still.format.name == "jpeg" and plain and not lossless and region.shrink == 1:
            return encoded(page, held.levels, 1, "jpeg", options.quality), "jpeg"
        return encoded(page, held.levels, region.shrink), "png"


def _share_at_once(preview: Preview) -> float:
    """How much of the result a preview may cover: none, for a method that reads the whole picture."""
    if preview.still.plans[0].halo is None:
        return 0
    (height, width, _), (rows, cols) = preview.source.shape, preview.size
    return min(_MOST_INPUT / (height * width), _MOST_COMPUTED / (rows * cols))


def _slices(region: Region, size: tuple[int, ...]) -> tuple[slice, slice]:
    if not (region.top < region.bottom <= size[0] and region.left < region.right <= size[1]):
        raise InputError(f"the region is empty, or outside the {size[1]}x{size[0]} pixels of the picture")
    if (region.bottom - region.top) * (region.right - region.left) > _MOST_SHOWN * region.shrink**2:
        raise LimitError("the region is too large to show: ask for a smaller one, or shrink it")
    return slice(region.top, region.bottom), slice(region.left, region.right)
