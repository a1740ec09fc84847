"""The work of upscaling an image file: its pages, its metadata and its sidecars."""

import math
from collections.abc import Generator
from dataclasses import replace
from functools import partial
from pathlib import Path

from psyco_numba.errors import InputError
from psyco_numba.io.formats.codecs import read_document
from psyco_numba.io.formats.table import Format
from psyco_numba.io.sidecars.placing import Regridding
from psyco_numba.jobs.options import FileOptions
from psyco_numba.jobs.records import Progress, Task, Work, path_of, tell
from psyco_numba.jobs.sources import Source
from psyco_numba.jobs.still import sidecars
from psyco_numba.jobs.still.deciding import Still, decide_still
from psyco_numba.jobs.still.enlarging import enlarge_pages


def image_work(source: Source, task: Task, format: Format, options: FileOptions) -> Work:
    """Read the headers of `source`, and return the work of writing it as `format`."""
    document = sidecars.described(read_document(source.file, options.max_pixels), source.path)
    destination = path_of(task.destination)
    if document.named_by_others and not (
        source.path and destination and source.path.name == destination.name
    ):
        raise InputError(
            "it is one of a set of OME-TIFF files that name each other: use -o FOLDER to keep the names"
        )
    still = decide_still(document, format, options, may_pass=task.in_batch)
    if still.large_enough and not options.asks_to_restore:
        work = _passed_through(source, still)
    elif options.references:
        work = _guided(source, still)
    else:
        work = still_work(still)
    if source.path:
        carry_sidecars(work, still, source.path, destination)
    return work


def still_work(still: Still) -> Work:
    """The work of enlarging each page by its plan."""
    findings: list[str] = []
    return Work(
        still.format,
        still.plans[0].size,
        [(plan.size, [model.digest for model in plan.models]) for plan in still.plans],
        still.memory,
        partial(enlarge_pages, still, findings),
        still.encode,
        notes=list(still.notes),
        findings=findings,
        advice="" if still.source.lossless or still.plans[0].copies else still.options.lossy_advice,
    )


def carry_sidecars(work: Work, still: Still, source: Path, destination: Path | None) -> None:
    """Add to `work` the files that lie beside `source`, and a note on each that cannot follow it."""
    page = still.source.pages[0]
    regridding = Regridding(page.shape, work.size, 1 if work.copy else getattr(page, "orientation", 1))
    work.sidecars, notes = sidecars.carried(source, destination, page, regridding, strip=still.options.strip)
    work.notes += notes


def _guided(source: Source, still: Still) -> Work:
    from psyco_numba.jobs.still.guided import check_guided, enlarge_guided  # loads OpenCV

    check_guided(still)
    references = [
        path for path in still.options.references if not (source.path and path.samefile(source.path))
    ]
    work = replace(still_work(still), memory=math.inf)
    work.enlarge = partial(enlarge_guided, still, references, source.path, work)
    return work


def _passed_through(source: Source, still: Still) -> Work:
    """A file that is large enough is copied, unless something else about it is to change."""
    options, work = still.options, replace(still_work(still), advice="")
    changes = options.strip or options.quality or options.nodata is not None
    changes = changes or any(options.depth not in (None, page.bits) for page in still.source.pages)
    if changes or still.format != source.format or (options.print_size and still.source.lossless):
        work.notes.append("it is already large enough, and keeps its size")
        return work

    def check(threads: int, progress: Progress | None) -> Generator[None, None, None]:
        """Decode it, so that a damaged file does not pass as whole."""
        for page in still.source.pages:
            for _ in page.strips():
                tell(progress, 0)
        yield

    note = "it is already large enough, and is copied as it is"
    if dpi := options.print_resolution(work.size):
        note += f": print it at {dpi:.0f} dpi"
    return replace(work, enlarge=check, encode=source.copy_to, notes=[note], copy=True)
