"""The path of one file: open, decide, enlarge, write."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path

from psyco_numba.errors import InputError, PsycoError
from psyco_numba.io.document import Encoding
from psyco_numba.io.formats import table as formats
from psyco_numba.io.formats.table import Format
from psyco_numba.jobs.cores import Cores
from psyco_numba.jobs.encoder import Encoder
from psyco_numba.jobs.options import FileOptions
from psyco_numba.jobs.outputs import Output
from psyco_numba.jobs.records import Place, Progress, Report, Task, Work, path_of, tell
from psyco_numba.jobs.sources import Source, open_source
from psyco_numba.jobs.still.work import image_work
from psyco_numba.runtime.atomic import AlreadyExistsError
from psyco_numba.runtime.driver import worker_count


def run(
    task: Task, options: FileOptions, progress: Progress | None = None, cores: Cores | None = None
) -> Report:
    """Upscale one file. Raises `PsycoError` with a message that does not name the source."""
    with file_errors(task.source), ExitStack() as stack:
        source = open_source(task.source, stack)
        work = decide(source, task, options, stack)
        return deliver(work, task, options, progress, cores)


def decide(source: Source, task: Task, options: FileOptions, stack: ExitStack) -> Work:
    """Settle the result's format, size and models, and refuse all that the headers show to be impossible."""
    format = output_format(source.format, task.destination, options)
    if source.format.video:
        from psyco_numba.jobs.video import clip

        work = clip.decide(source, format, options.for_video(), stack, task.in_batch)
        options.check_result(work.size[0] * work.size[1])
    elif any(options.video_identity) and not task.in_batch:
        raise InputError("--codec, --start and --duration are for video, not images")
    else:
        work = image_work(source, task, format, options)
    if source.format.written_as == format.name and not options.format:
        kind = "its format" if source.format is formats.OTHER_VIDEO else source.format
        work.notes.append(f"{kind} is read but not written: the result is {format}")
    return work


def deliver(
    work: Work, task: Task, options: FileOptions, progress: Progress | None = None, cores: Cores | None = None
) -> Report:
    """Compute `work` and write it, unless it is there already. A batch's tasks share their `cores`."""
    output = Output(task, work, options)
    report = Report(path_of(task.source), output.path, "written", size=work.size, format=work.format.name)
    skipped = replace(report, status="skipped", reason="it was made from the same input and settings")
    try:
        if output.check():
            return skipped
        with (
            (cores or Cores(worker_count(options.threads))).claim(work.memory) as threads,
            output.open() as file,
        ):
            encoding = Encoding(options.quality, output.stamp, threads)
            with (
                Encoder(lambda pieces: work.encode(pieces, file, encoding)) as encoder,
                closing(work.enlarge(threads, progress)) as pieces,
            ):
                for piece in pieces:
                    encoder.write(piece)
                    del piece  # before the next is made
            tell(progress, 1)
    except AlreadyExistsError:
        if output.is_made() and not options.confidence:  # by another run, since this one looked
            return skipped
        raise
    return replace(
        report,
        notes=tuple(work.notes),
        findings=tuple(work.findings),
        advice=work.advice,
        coverage=tuple(work.coverage),
    )


def attempt(task: Task, options: FileOptions, progress: Progress | None, cores: Cores) -> Report:
    """Run a task of a batch, and report its failure rather than raise it."""
    try:
        return run(task, options, progress, cores)
    except PsycoError as error:
        reason = str(error)
    except MemoryError:
        reason = "out of memory: use a smaller scale, or -f tiff, which is streamed"
    except BrokenPipeError:
        raise
    except Exception as error:  # whatever one file sets off must not end the batch
        reason = f"unexpected {type(error).__name__}: {error}"
    return Report(path_of(task.source), path_of(task.destination), "failed", reason)


def output_format(found: Format, destination: Place | None, options: FileOptions) -> Format:
    """The format that the destination's name or the options ask for, or else the nearest to the source's."""
    named = formats.by_suffix(destination.suffix) if isinstance(destination, Path) else None
    format = named or formats.by_name(options.format or found.written_as or found.name)
    if format.video != found.video:
        kind = "a video" if found.video else "an image"
        raise InputError(f"it is {kind}, which cannot be written as {format}")
    return format


@contextmanager
def file_errors(source: Place) -> Iterator[None]:
    """Turn what the operating system refuses into an `InputError`, which names any file but `source`."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        name = f"{error.filename}: " if error.filename and error.filename != str(source) else ""
        raise InputError(f"{name}{error.strerror or error}") from error
