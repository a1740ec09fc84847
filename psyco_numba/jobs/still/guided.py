"""Upscaling a page with detail from reference files."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from psyco_numba.errors import InputError
from psyco_numba.io import read_image, write_image
from psyco_numba.io.document import Page
from psyco_numba.jobs.options import Options
from psyco_numba.jobs.pace import Pace
from psyco_numba.jobs.still.pages import channel_groups, enlarge_block, resized
from psyco_numba.pipeline import Plan
from psyco_numba.pipeline.references import transfer


def guided(
    page: Page,
    plan: Plan,
    references: list[Path],
    options: Options,
    pace: Pace,
    coverage: list[tuple[str, float, str]],
) -> Page:
    """The upscaled page. Reading its pixels fills `coverage` and writes any confidence map."""
    if len(channel_groups(page, options.channels)) > 1:
        raise InputError("references need a grey or RGB image, or one of bands with no alpha")
    unreadable: dict[Path, str] = {}

    def arrays() -> Iterator[np.ndarray]:
        """One at a time, so that a folder of them takes no more memory than one."""
        for index, path in enumerate(references):
            pace.progress(index / len(references))
            try:
                yield read_image(path, max_pixels=options.max_pixels).pixels
            except InputError as error:
                unreadable[path] = str(error.__cause__)

    def enlarge(pixels: np.ndarray, channels: str) -> np.ndarray:
        result = transfer(
            pixels,
            arrays(),
            options.scale,
            model=options.model,
            channels=channels,
            nodata=page.nodata,
            apr=options.apr,
            threads=pace.threads,
            size=options.size,
            refocus=options.refocus,
        )
        verdicts = zip(result.coverage, result.reasons, strict=True)
        for path in references:
            coverage.append((str(path), *((0.0, unreadable[path]) if path in unreadable else next(verdicts))))
        if options.confidence:
            grey = np.rint(255 * result.confidence).astype(np.uint8)
            write_image(options.confidence, grey, overwrite=options.overwrite)
        return result.image

    return resized(page, plan, lambda: iter([enlarge_block(page, page.pixels(), options.channels, enlarge)]))
