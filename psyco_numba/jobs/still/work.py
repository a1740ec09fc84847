"""The work of upscaling an image file: its pages, its metadata and its sidecars."""

import math
from dataclasses import replace
from functools import partial
from pathlib import Path

from psyco_numba.errors import InputError
from psyco_numba.io.formats.table import Format
from psyco_numba.io.sidecars.placing import Regridding
from psyco_numba.jobs.options import FileOptions
from psyco_numba.jobs.records import Task, Work, path_of
from psyco_numba.jobs.sources import Source
from psyco_numba.jobs.still import passing, sidecars
from psyco_numba.jobs.still.deciding import Still, decide_still
from psyco_numba.jobs.still.enlarging import enlarge_pages


def image_work(source: Source, task: Task, format: Format, options: FileOptions) -> Work:
    """Read the headers of `source`, and return the work of writing it as `format`."""
    document = sidecars.read_with_sidecars(source, options)
    destination = path_of(task.destination)
    if document.named_by_others and not (
        source.path and destination and source.path.name == destination.name
    ):
        raise InputError(
            "it is one of a set of OME-TIFF files that name each other: use -o FOLDER to keep the names"
        )
    still = decide_still(document, format, options, may_pass=task.in_batch)
    stored = None
    if still.large_enough and not options.asks_to_restore:
        stored = passing.as_stored(source, still, still_work(still))
        work = stored or still_work(passing.recoded(source, still))
    elif options.references:
        work = _guided(source, still)
    else:
        work = still_work(still)
    if source.path:
        carry_sidecars(work, still, source.path, destination, upright=stored is None)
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


def carry_sidecars(
    work: Work, still: Still, source: Path, destination: Path | None, *, upright: bool = True
) -> None:
    """Add to `work` the files that lie beside `source`, and a note on each that cannot follow it."""
    page = still.source.pages[0]
    regridding = Regridding(page.shape, work.size, page.orientation if upright else 1)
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
