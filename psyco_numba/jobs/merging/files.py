"""The path of a merge: read the frames, choose the base, and deliver the result as that file's own."""

import math
from collections.abc import Generator, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from io import BytesIO
from os import PathLike as OsPathLike
from typing import Any, BinaryIO

import numpy as np

from psyco_numba.align.photograph import Photograph
from psyco_numba.errors import InputError, LimitError, UsageError
from psyco_numba.io.document import Colour, Page
from psyco_numba.io.samples import narrowed, working_dtype
from psyco_numba.jobs import tasks
from psyco_numba.jobs.batch import naming
from psyco_numba.jobs.merging.frames import Frame, Selection, blaming, expand, select
from psyco_numba.jobs.options import FileOptions, seconds
from psyco_numba.jobs.records import PathLike, Place, Progress, Report, Task, Work, part_of, path_of, tell
from psyco_numba.jobs.sources import as_place
from psyco_numba.jobs.still.deciding import Still, decide_still
from psyco_numba.jobs.still.pages import enlarge_region, finding, found_damage
from psyco_numba.jobs.still.work import carry_sidecars, still_work
from psyco_numba.merging.burst import Burst
from psyco_numba.merging.tiling import workers
from psyco_numba.pipeline.checks import check_count
from psyco_numba.pipeline.merging import REGISTERED, at_scale, check_options
from psyco_numba.runtime.atomic import file_ids, refuse_input

_NOT_FOR_MERGING = "references", "confidence", "refocus", "codec", "start", "duration"
_DECODED, _MERGED = 0.03, 0.95  # rough shares of the time


@dataclass(frozen=True)
class MergeReport(Report):
    """A `Report` whose `source` is the base frame's file, and whose `coverage` lists the frames."""

    base: int = 0
    """The index in `coverage` of the frame whose geometry, tones and metadata the result has."""


def merge_files(
    sources: PathLike | BinaryIO | bytes | Iterable[PathLike | BinaryIO | bytes],
    destination: PathLike | BinaryIO | None = None,
    scale: float | None = None,
    *,
    base: int | None = None,
    at: float | str | None = None,
    frames: int | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> MergeReport:
    """Merge the frames in image files, a folder or a clip into one picture, with the base frame's metadata.

    Parameters
    ----------
    sources
        Paths, folders, binary streams or the bytes of files; or one clip. Each page of a stack or an
        animation is a frame.
    destination
        A path or a binary stream. By default the result is the report's `data`.
    base
        The index, from 0, of the frame whose geometry and tones the result has. By default the sharpest.
    at
        For a clip: the time, in seconds or as text such as "1:30". The base is the sharpest frame within
        two of it. By default it is the middle.
    frames
        How many to take round the base. By default all the images, or 15 frames of a clip.
    scale, progress, options
        As for `upscale_file`, without references and video's options. `max_pixels` limits the sum of the
        frames' pixels.

    Raises
    ------
    PsycoError
        If the result cannot be made or written; `InputError` if a source or an option is the cause.
    """
    settings = FileOptions(scale=scale, **options)
    try:
        check_options(settings)
        check_count("frames", frames)
        at = seconds("time", at)
        if refused := [name for name in _NOT_FOR_MERGING if getattr(settings, name)]:
            raise InputError(f"{refused[0]} does not apply to a merge")
        if base is not None and at is not None:
            raise InputError("give a base frame or a time, not both")
    except InputError as error:
        raise UsageError(error) from error
    alone = isinstance(sources, str | OsPathLike | bytes | bytearray | memoryview) or hasattr(sources, "read")
    places = expand([as_place(each) for each in ([sources] if alone else sources)])  # type: ignore[arg-type, union-attr]
    target = _destination(destination, places, settings)
    with ExitStack() as stack:
        selection = select(places, base, at, frames, settings.max_pixels, stack)
        report = _merge(selection, target, settings, progress)
    return (
        replace(report, data=target.getvalue())
        if isinstance(target, BytesIO) and destination is None
        else report
    )


def _destination(destination: PathLike | BinaryIO | None, places: list[Place], options: FileOptions) -> Place:
    target = BytesIO() if destination is None else as_place(destination)
    if path := path_of(target):
        if path.is_dir() or naming.ends_as_folder(destination):
            raise UsageError(f"{path} is a folder: name the picture to write")
        if path.suffix:
            naming.check_file_name(path, options)
        refuse_input(path, file_ids(filter(None, map(path_of, places))))
    return target


def _merge(
    selection: Selection, target: Place, options: FileOptions, progress: Progress | None
) -> MergeReport:
    frames = selection.frames
    total = sum(math.prod(frame.document.pages[0].shape[:2]) for frame in frames)
    if total > options.max_pixels:
        raise LimitError(
            f"the frames have {total:,} pixels in all, over the limit of {options.max_pixels:,}: "
            "choose fewer, or raise --max-pixels (max_pixels=)"
        )
    stills = [_decide(frame, target, options, selection.aspect, may_pass=True) for frame in frames]
    arrays = _decode(frames, stills, options.threads, part_of(progress, 0, _DECODED))
    photographs = [
        _photograph(still.source.pages[0], pixels, options)
        for still, pixels in zip(stills, arrays, strict=True)
    ]
    registering = part_of(progress, _DECODED, REGISTERED)
    burst = Burst(
        photographs, selection.base, options.threads, lambda share: tell(registering, share), selection.moment
    )

    base = frames[burst.base]
    still = _decide(base, target, options, selection.aspect, may_pass=False)
    paths = [path for frame in frames if (path := path_of(frame.place)) and path.is_file()]
    work = replace(still_work(still), memory=math.inf, inputs=tuple(dict.fromkeys(paths)))
    work.identity = "merge", work.identity, burst.base, burst.digests
    work.enlarge = lambda _, done: _enlarge(burst, frames, still, arrays[burst.base], work, done)
    if (path := path_of(base.place)) in paths and path:
        carry_sidecars(work, still, path, path_of(target))
    with tasks.file_errors(base.place):
        report = tasks.deliver(work, Task(base.place, target), options, part_of(progress, REGISTERED, 1))
    return MergeReport(**vars(report), base=burst.base)


def _decode(
    frames: Sequence[Frame], stills: Sequence[Still], threads: int | None, progress: Progress | None
) -> list[np.ndarray]:
    """Each frame's pixels. Threads take a file each, since its pages share one stream."""

    def pages_of(place: Place) -> dict[int, np.ndarray]:
        found = {}
        for index in (index for index, frame in enumerate(frames) if frame.place == place):
            page = stills[index].source.pages[0]
            with blaming(frames[index].name, place):
                found[index] = page.pixels().astype(working_dtype(page.dtype), copy=False)
        return found

    arrays: dict[int, np.ndarray] = {}
    with workers(threads) as each:
        for found in each(pages_of, [*dict.fromkeys(frame.place for frame in frames)]):
            arrays |= found
            tell(progress, len(arrays) / len(frames))
    return [arrays[index] for index in range(len(frames))]


def _decide(frame: Frame, target: Place, options: FileOptions, aspect: float, *, may_pass: bool) -> Still:
    """What the result would be with `frame` as its base. Its pixels are square."""
    if aspect != 1:
        height, width, _ = frame.document.pages[0].shape
        square = round(height * max(1 / aspect, 1)), round(width * max(aspect, 1))
        size = options.result_size(square)
        options = replace(options, scale=None, fit=None, print_size=None, dpi=None, size=size)
    with blaming(frame.name, frame.place):
        format = tasks.output_format(frame.format, target, options)
        return decide_still(frame.document, format, options, may_pass=may_pass)


def _order(page: Page, options: FileOptions) -> list[int] | slice:
    """The page's samples, with any alpha last."""
    if options.channels == "bands" or page.alpha in (None, page.shape[2] - 1):
        return slice(None)
    return sorted(range(page.shape[2]), key=lambda index: index == page.alpha)


def _photograph(page: Page, pixels: np.ndarray, options: FileOptions) -> Photograph:
    tagged = options.channels != "bands"
    alpha = tagged and page.alpha is not None
    rgb = tagged and page.colour is Colour.RGB and page.shape[2] == 3 + alpha
    return Photograph(pixels[..., _order(page, options)], rgb=rgb, alpha=alpha, nodata=page.nodata)


def _enlarge(
    burst: Burst,
    frames: Sequence[Frame],
    still: Still,
    pixels: np.ndarray,
    work: Work,
    progress: Progress | None,
) -> Generator[np.ndarray]:
    """The result's one page. Fills the findings and the coverage of `work`."""
    (page,), (plan,), options = still.source.pages, still.plans, still.options
    damage, order = found_damage(page, plan, [pixels]), _order(page, options)
    work.findings += filter(None, [finding(damage, plan)])

    def enlarge(scale: int | None) -> np.ndarray:
        enlarged = enlarge_region(page, at_scale(plan, scale), pixels, damage, options.threads)
        return enlarged.astype(pixels.dtype, copy=False)[..., order]

    image, coverage, reasons = burst.merge(enlarge, damage, lambda share: tell(progress, _MERGED * share))
    work.coverage += zip((frame.name for frame in frames), coverage, reasons, strict=True)
    image = image if isinstance(order, slice) else image[..., np.argsort(order)]
    yield (
        narrowed(image, page.dtype, page.white, page.nodata)
        if image.dtype != page.dtype or page.packed_bits
        else image
    )
