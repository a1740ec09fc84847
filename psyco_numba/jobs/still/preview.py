"""An image file held in memory, of whose result any region can be had at once."""

from collections.abc import Hashable
from contextlib import ExitStack
from dataclasses import replace
from typing import BinaryIO

import numpy as np

from psyco_numba.errors import InputError
from psyco_numba.imaging.damage import Damage
from psyco_numba.io.document import Document, Page
from psyco_numba.io.formats.table import Format
from psyco_numba.jobs.options import FileOptions
from psyco_numba.jobs.records import PathLike
from psyco_numba.jobs.sources import as_place, open_source
from psyco_numba.jobs.still import pages, sidecars
from psyco_numba.jobs.still.deciding import decide_still
from psyco_numba.jobs.tasks import file_errors, output_format


def open_preview(source: PathLike | BinaryIO | bytes, options: FileOptions) -> Preview:
    """Decode and diagnose the first page of an image file. Raises `InputError` as `upscale_file` does."""
    place = as_place(source)
    with file_errors(place), ExitStack() as stack:
        opened = open_source(place, stack)
        if opened.format.video:
            raise InputError("it is a video, not an image")
        document = sidecars.read_with_sidecars(opened, options)
        first, *others = document.pages
        document = replace(document, pages=[pages.holding(first, first.pixels()), *others])
    return Preview(document, opened.format, options, {})


class Preview:
    """The first page of what `upscale_file` writes without references. Any thread may use it."""

    def __init__(
        self, document: Document, found: Format, options: FileOptions, measured: dict[Hashable, Damage]
    ) -> None:
        self.document, self.source_format, self._measured = document, found, measured
        """The input. Only its first page has pixels."""
        self.still = decide_still(document, output_format(found, None, options), options)
        self._page, self._plan = self.still.source.pages[0], self.still.plans[0]
        self._pixels = self._page.pixels()
        self.damage = self._page.damage
        """What its header and pixels show, before the strengths that the options give."""
        if pages.needs_measuring(self._page, self._plan):
            key = options.channels, self._page.shape, self._page.colour, self._page.nodata
            if key not in measured:
                measured[key] = pages.measured(self._page, self._plan, [self._pixels])
            self.damage = measured[key]

    def with_options(self, options: FileOptions) -> Preview:
        """The same file with other options. Nothing is decoded or measured a second time."""
        return Preview(self.document, self.source_format, options, self._measured)

    @property
    def source(self) -> Page:
        """The input's first page, upright."""
        return self.document.pages[0]

    @property
    def size(self) -> tuple[int, int]:
        """The height and width of the result."""
        return self._plan.size

    @property
    def finding(self) -> str:
        """The compression and noise that were found, in words."""
        return pages.finding(self.damage, self._plan)

    def region(self, rows: slice, cols: slice, threads: int | None = None) -> Page:
        """These rows and columns of the result, as a page with the samples that its encoder is given."""
        down, across = self._plan.window(rows, cols)
        block, origin = self._pixels[down, across], (down.start, across.start)
        threads = threads or self.still.options.threads
        pixels = pages.enlarge_region(
            self._page, self._plan, block, self.damage, threads, None, (rows, cols), origin
        )
        return self.still.fitted([pages.holding(self.still.pages[0], np.atleast_3d(pixels))]).pages[0]
