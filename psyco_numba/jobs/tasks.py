"""Running one task: recognise the input, check the output, compute, and write."""

import hashlib
import shutil
import tempfile
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from psyco_numba.errors import InputError, PsycoError
from psyco_numba.io.formats import table as formats
from psyco_numba.io.formats.table import Format
from psyco_numba.io.metadata.stamps import make_stamp
from psyco_numba.io.video import y4m
from psyco_numba.jobs import outputs
from psyco_numba.jobs.options import Options, digest_of
from psyco_numba.jobs.pace import Pace
from psyco_numba.jobs.records import Place, Report, Task, Work, path_of, require_extra
from psyco_numba.jobs.still import images
from psyco_numba.jobs.still.sidecars import sidecars
from psyco_numba.jobs.video import clip as video
from psyco_numba.runtime.atomic import refuse_existing


def attempt(task: Task, options: Options, pace: Pace) -> Report:
    """Run a task of a batch, and report its failure rather than raise it."""
    try:
        return run(task, options, pace)
    except PsycoError as error:
        reason = str(error)
    except MemoryError:
        reason = "out of memory: use a smaller scale, or -f tiff, which is streamed"
    except BrokenPipeError:
        raise
    except Exception as error:  # whatever one file sets off must not end the batch
        reason = f"unexpected {type(error).__name__}: {error}"
    return Report(path_of(task.source), path_of(task.destination), "failed", reason)


def run(task: Task, options: Options, pace: Pace) -> Report:
    """Raises `PsycoError` with a message that does not name the source."""
    try:
        with ExitStack() as stack:
            work, format = _prepare(task, options, pace, stack)
            return _deliver(task, work, format, options, pace)
    except BrokenPipeError:
        raise
    except OSError as error:
        name = f"{error.filename}: " if error.filename and error.filename != str(task.source) else ""
        raise InputError(f"{name}{error.strerror or error}") from error


def _prepare(task: Task, options: Options, pace: Pace, stack: ExitStack) -> tuple[Work, Format]:
    source, destination = path_of(task.source), path_of(task.destination)
    file = stack.enter_context(task.source.open("rb")) if isinstance(task.source, Path) else task.source
    regular = source is not None and source.is_file()
    head = file.read(len(y4m.SIGNATURE))
    if head == y4m.SIGNATURE:
        format = _output_format(formats.FORMATS["y4m"], task.destination, options)
        clip = y4m.read(file, options.max_pixels, source.stat().st_size if source and regular else None)
        return video.prepare(clip, format, options, pace), format
    if not regular:
        file = _spooled(head, file, stack)
    file.seek(0)
    found = formats.recognise(file.read(formats.HEAD))
    format = _output_format(found, task.destination, options)
    file.seek(0)
    if found.video:
        require_extra("av", "video", f"reading {found}")
        from psyco_numba.io.video import reader as video_reader

        clip = stack.enter_context(video_reader.read(file, found, options.max_pixels))
        return video.prepare(clip, format, options, pace), format
    references = [path for path in options.references if not (source and path.samefile(source))]
    renamed = not (source and destination and source.name == destination.name)
    return images.prepare(file, format, references, renamed, options, pace), format


def _spooled(head: bytes, stream: BinaryIO, stack: ExitStack) -> BinaryIO:
    """A copy of a stream that can seek."""
    spool = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    spool.write(head)
    shutil.copyfileobj(stream, spool)
    return spool


def _output_format(found: Format, destination: Place, options: Options) -> Format:
    named = formats.by_suffix(destination.suffix) if isinstance(destination, Path) else None
    format = named or (formats.by_name(options.format) if options.format else found)
    if format.video != found.video:
        kind = "a video" if found.video else "an image"
        raise InputError(f"it is {kind}, which cannot be written as {format}")
    return format


def _deliver(task: Task, work: Work, format: Format, options: Options, pace: Pace) -> Report:
    source, destination = path_of(task.source), task.destination
    report = Report(source, path_of(destination), "written", size=work.size, notes=work.notes)
    inputs = [*options.references, *([source] if source else [])]
    if options.confidence:
        outputs.refuse_inputs(options.confidence, inputs)
    if not isinstance(destination, Path):
        _refuse_existing_map(options)
        with pace.working(work.memory):
            if format.name == "y4m":
                work.write(destination, b"")
            else:
                with outputs.output_stream(destination) as file:
                    work.write(file, b"")
        return replace(report, coverage=tuple(work.coverage))
    outputs.refuse_inputs(destination, inputs)
    extras = sidecars(source, destination, work.factors) if source and not format.video else {}
    stamp = _stamp(source, (work.identity, format.name, options.identity, list(extras.values())))
    made = not options.overwrite and outputs.already_made(destination, stamp)
    if made and not (options.confidence and not options.confidence.exists()):
        return replace(
            report, status="skipped", reason="it was made from the same input and settings", notes=()
        )
    _refuse_existing_map(options)
    extras = {
        path: data for path, data in extras.items() if not (path.is_file() and path.read_bytes() == data)
    }
    for path in extras:
        refuse_existing(path, options.overwrite)
    with pace.working(work.memory), outputs.output_file(destination, options.overwrite or made) as file:
        work.write(file, stamp)
        for path, data in extras.items():  # first, so that an output that exists is complete
            with outputs.output_file(path, options.overwrite) as sidecar:
                sidecar.write(data)
    return replace(report, coverage=tuple(work.coverage))


def _refuse_existing_map(options: Options) -> None:
    if options.confidence:
        refuse_existing(options.confidence, options.overwrite)


def _stamp(source: Path | None, settings: object) -> bytes:
    """What marks the output as made from this input and these settings. A pipe cannot be told again."""
    content = digest_of(source) if source and source.is_file() else None
    return make_stamp(hashlib.sha256(repr((content, settings)).encode()).hexdigest()) if content else b""
