"""Enlarging the pages of an image file in order, whole or a strip at a time."""

from collections.abc import Generator, Iterator

import numpy as np

from psyco_numba.imaging.damage import Damage
from psyco_numba.io.document import Page, Rows
from psyco_numba.io.samples import working_dtype
from psyco_numba.jobs.records import Progress, part_of, tell
from psyco_numba.jobs.still.deciding import Still
from psyco_numba.jobs.still.pages import enlarge_region, finding, found_damage, holding
from psyco_numba.pipeline.planning import Plan

_STRIP_BYTES = 64 * 2**20
_DECODED, _ENLARGED = 0.05, 0.9  # rough shares of the time for a page in memory; encoding takes the rest


def enlarge_pages(
    still: Still, findings: list[str], threads: int, progress: Progress | None
) -> Generator[np.ndarray]:
    """The strips of every page of the result. Adds to `findings` what the first damaged page shows."""
    count, damage = len(still.pages), None
    for index, (page, plan) in enumerate(zip(still.source.pages, still.plans, strict=True)):
        done = part_of(progress, index / count, (index + 1) / count)
        tell(done, 0)
        if not still.streams(index):
            page = holding(page, page.pixels())
        if index == 0 or still.source.plays is None:  # an animation would flicker if each frame had its own
            damage = found_damage(page, plan, _strips_of(page, done))
            if not findings and (found := finding(damage, plan)):
                findings.append(
                    found if count == 1 or still.source.plays is not None else f"{found} on page {index + 1}"
                )
        if still.streams(index):
            yield from _streamed(page, plan, _strip_rows(still.pages[index]), damage, threads, done)
        else:
            yield _whole(page, plan, damage, threads, done)


def _strips_of(page: Page, progress: Progress | None) -> Iterator[np.ndarray]:
    for strip in page.strips():
        tell(progress, 0)  # a chance to cancel
        yield strip


def _whole(
    page: Page, plan: Plan, damage: Damage | None, threads: int, progress: Progress | None
) -> np.ndarray:
    tell(progress, _DECODED)
    result = enlarge_region(
        page, plan, page.pixels(), damage, threads, part_of(progress, _DECODED, _ENLARGED)
    )
    tell(progress, _ENLARGED)
    return result


def _streamed(
    page: Page, plan: Plan, step: int, damage: Damage | None, threads: int, progress: Progress | None
) -> Iterator[np.ndarray]:
    source, height = Rows(page), plan.size[0]
    for top in range(0, height, step):
        tell(progress, top / height)
        region = slice(top, min(top + step, height)), slice(None)
        rows = plan.window(*region)[0]
        block = source.take(rows.start, rows.stop)
        yield enlarge_region(page, plan, block, damage, threads, None, region, (rows.start, 0))


def _strip_rows(result: Page) -> int:
    """A whole number of rows of the TIFF's tiles."""
    from psyco_numba.io.formats.tiff.writer import tile_side

    side = tile_side(result)
    row_bytes = result.shape[1] * result.shape[2] * working_dtype(result.dtype).itemsize
    return side * max(_STRIP_BYTES // (side * row_bytes), 1)
