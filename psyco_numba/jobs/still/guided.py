"""Enlarging a page with detail from reference files."""

from collections.abc import Generator, Iterator
from pathlib import Path

import numpy as np

from psyco_numba.errors import InputError
from psyco_numba.io import read_image, write_image
from psyco_numba.jobs.records import Progress, Work, tell
from psyco_numba.jobs.still.deciding import Still
from psyco_numba.jobs.still.pages import channel_groups, enlarge_groups, finding, found_damage
from psyco_numba.pipeline.preparation import Prepared
from psyco_numba.pipeline.references import add_references


def check_guided(still: Still) -> None:
    """Refuse a file that references cannot serve."""
    page, *others = still.source.pages
    if others:
        raise InputError("references need a single image, not an animation or several pages")
    if page.labels:
        raise InputError("its values are classes, which take no detail from references")
    if len(channel_groups(page, still.options.channels)) > 1:
        raise InputError("references need a grey or RGB image, or one of bands with no alpha")


def enlarge_guided(
    still: Still,
    references: list[Path],
    source: Path | None,
    work: Work,
    threads: int,
    progress: Progress | None,
) -> Generator[np.ndarray]:
    """The result's one page. Fills the coverage of `work`, and writes any confidence map."""
    (page,), (plan,), options = still.source.pages, still.plans, still.options
    unreadable: dict[Path, str] = {}

    def arrays() -> Iterator[np.ndarray]:
        """One at a time, so that a folder of them takes no more memory than one."""
        for index, path in enumerate(references):
            tell(progress, (index + 1) / (len(references) + 2))
            try:
                yield read_image(path, max_pixels=options.max_pixels).pixels
            except InputError as error:
                unreadable[path] = str(error.__cause__)

    def enlarge(pixels: np.ndarray, channels: str, group: int) -> np.ndarray:
        result = add_references(
            Prepared(pixels, -1, plan, damage),
            arrays(),
            refocus=options.refocus,
            channels=channels,
            nodata=page.nodata,
            threads=threads,
        )
        verdicts = zip(result.coverage, result.reasons, strict=True)
        for path in references:
            work.coverage.append(
                (str(path), *((0.0, unreadable[path]) if path in unreadable else next(verdicts)))
            )
        if options.confidence:
            grey = np.rint(255 * result.confidence).astype(np.uint8)
            originals = [*filter(None, [source]), *references]
            write_image(options.confidence, grey, overwrite=options.overwrite, originals=originals)
        return result.image

    tell(progress, 0)
    whole = page.pixels()
    damage = found_damage(page, plan, [whole])
    work.findings += filter(None, [finding(damage, plan)])
    yield enlarge_groups(page, whole, options.channels, enlarge)
