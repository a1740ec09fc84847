"""Upscaling one file."""

from dataclasses import replace
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO

from psyco_numba.errors import InputError, LimitError
from psyco_numba.jobs import tasks
from psyco_numba.jobs.batch import naming
from psyco_numba.jobs.options import FileOptions
from psyco_numba.jobs.records import PathLike, Progress, Report, Task
from psyco_numba.jobs.sources import as_place


def upscale_file(
    source: PathLike | BinaryIO | bytes,
    destination: PathLike | BinaryIO | None = None,
    scale: float | None = None,
    *,
    progress: Progress | None = None,
    **options: Any,
) -> Report:
    """Upscale an image or video file, keeping its depth, pages, colour and metadata.

    Parameters
    ----------
    source
        A path, a binary stream, or the bytes of a file.
    destination
        A path or a binary stream. A file appears whole or not at all, and a folder takes the source's name.
        By default it is `NAME_x2.EXT` beside a source that is a path, and otherwise the report's `data`.
    progress
        Called with the share done, from 0 to 1. It may raise to stop the work.
    scale, size, fit, print_size, dpi, apr, threads, sharpen
        As for `upscale`. A print size also sets the file's resolution.
    model
        By default `photo`, or `photo-fast` for video. Pages whose values are classes get `nearest`.
    denoise
        The noise's sigma in the file's own units, or "auto". By default 8-bit pictures are measured, and
        the noise of bands, deeper data and microscopy is kept.
    references
        Files, or folders, of sharper photographs of the same scene.
    confidence
        An image to write, which is white where the references were trusted.
    refocus
        As for `transfer`.
    channels
        "auto" follows the file's tags; "bands" upscales each sample alone, alpha too.
    nodata
        The value that marks missing samples, in place of any that the file declares.
    format
        By default that of the destination's extension, or else of the source.
    quality
        From 1 to 100, for lossy formats. By default it is high, and a lossless source stays lossless
        where the format allows.
    depth
        8 or 16: rescale the result to that many bits.
    strip
        Leave out EXIF, XMP, IPTC and comments. Colour profiles, resolution and georeferencing stay.
    overwrite
        Replace the destination. Without it, one made from the same source and settings is skipped, and
        any other is an error. An input is never replaced.
    max_pixels
        Refuse a page, frame or whole animation whose header claims more.
    max_result_pixels
        Refuse a result with more, in all its pages or in one frame of a video.
    steady
        For video: keep the model from sharpening noise into flicker. False upscales each frame alone.
    codec, start, duration
        For video: the encoder, and the part to take, in seconds or as text such as "1:30".

    Raises
    ------
    PsycoError
        If the result cannot be made or written; `InputError` if the source or an option is the cause.
    """
    settings, start = FileOptions(scale=scale, **options), as_place(source)
    if destination is None and not isinstance(start, Path):
        report = tasks.run(Task(start, result := BytesIO()), settings, progress)
        return replace(report, data=result.getvalue())
    task = Task(start, naming.destination_of(start, destination, settings))
    try:
        return tasks.run(task, settings, progress)
    except InputError as error:
        if not isinstance(start, Path):
            raise
        raise (LimitError if isinstance(error, LimitError) else InputError)(f"{start}: {error}") from error
