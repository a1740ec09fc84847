"""Upscaling one file."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import BinaryIO

from psyco_numba.errors import InputError
from psyco_numba.io.limits import MAX_PIXELS
from psyco_numba.jobs import tasks
from psyco_numba.jobs.batch import naming
from psyco_numba.jobs.options import Options
from psyco_numba.jobs.pace import Cores, Pace
from psyco_numba.jobs.records import PathLike, Place, Report, Task, UsageError
from psyco_numba.models import catalogue
from psyco_numba.pipeline.planning import ModelChoice
from psyco_numba.runtime.driver import worker_count


def upscale_file(
    source: PathLike | BinaryIO,
    destination: PathLike | BinaryIO | None = None,
    scale: float | None = None,
    *,
    size: tuple[int | None, int | None] | None = None,
    model: ModelChoice = catalogue.DEFAULT,
    apr: bool = False,
    references: Iterable[PathLike] = (),
    confidence: PathLike | None = None,
    refocus: bool = False,
    channels: str = "auto",
    nodata: float | None = None,
    format: str | None = None,
    quality: int | None = None,
    depth: int | None = None,
    steady: bool = True,
    strip: bool = False,
    overwrite: bool = False,
    max_pixels: int = MAX_PIXELS,
    threads: int | None = None,
    progress: Callable[[float], None] | None = None,
) -> Report:
    """Upscale an image or video file, keeping its depth, pages, colour and metadata.

    Parameters
    ----------
    source, destination
        Paths or binary streams. The default destination is `NAME_x2.EXT` beside the source, and one that
        is a folder takes the source's name. A file appears whole or not at all.
    scale, size, model, apr, threads
        As for `upscale`.
    references
        Files, or folders, of sharper photographs of the same scene.
    confidence
        An image to write, which is white where the references were trusted.
    refocus
        As for `transfer`.
    channels
        "auto" follows the file's tags; "bands" upscales red, green and blue apart, with no crosstalk.
    nodata
        The value that marks missing samples, in place of any that the file declares.
    format
        By default that of the destination's extension, or else of the source.
    quality
        From 1 to 100, for lossy formats. By default it is high, and a lossless source stays lossless
        where the format allows.
    depth
        8 or 16: rescale the result to that many bits.
    steady
        For video: keep the model from sharpening noise into flicker. False upscales each frame alone.
    strip
        Leave out EXIF, XMP, IPTC and comments. Colour profiles, resolution and georeferencing stay.
    overwrite
        Replace the destination. Without it, one made from the same source and settings is skipped, and
        any other is an error. An input is never replaced.
    max_pixels
        Refuse a page, frame or whole animation whose header claims more.
    progress
        Called with the share done, from 0 to 1. It may raise to stop the work.

    Raises
    ------
    PsycoError
        If the result cannot be made or written; `InputError` if the source or an option is the cause.
    """
    options = Options(
        scale=scale,
        size=size,
        model=model,
        apr=apr,
        references=naming.find_references(references),
        confidence=Path(confidence) if confidence else None,
        refocus=refocus,
        channels=channels,
        nodata=nodata,
        format=format,
        quality=quality,
        depth=depth,
        steady=steady,
        strip=strip,
        overwrite=overwrite,
        max_pixels=max_pixels,
        threads=threads,
    )
    start, end = as_place(source), None if destination is None else as_place(destination)
    if end is None or (isinstance(end, Path) and (end.is_dir() or naming.ends_as_folder(destination))):
        if not isinstance(start, Path):
            raise UsageError("a stream has no name: give a destination file")
        end = (end or start.parent) / naming.default_name(start, options, "" if end else options.tag)
    if isinstance(end, Path) and end.suffix and destination is not None:
        naming.check_file_name(end, options)
    try:
        return tasks.run(Task(start, end), options, Pace(Cores(worker_count(threads), 1), progress))
    except InputError as error:
        raise InputError(f"{start}: {error}" if isinstance(start, Path) else error) from error


def as_place(place: PathLike | BinaryIO) -> Place:
    if isinstance(place, str | os.PathLike):
        return Path(place)
    if not hasattr(place, "read"):
        raise UsageError(
            f"expected a path or a binary stream, got {type(place).__name__}; arrays go to upscale"
        )
    return place
