"""From the inputs named to a list of tasks, in which no output is an input or has two sources."""

import filecmp
import os
import re
import sys
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from psyco_numba.errors import InputError, UsageError
from psyco_numba.io.folders import likely_format, walk, why_unreadable
from psyco_numba.io.formats import table as formats
from psyco_numba.io.metadata.stamps import read_stamp
from psyco_numba.jobs.options import FileOptions
from psyco_numba.jobs.records import PathLike, Place, Report, Task, path_of
from psyco_numba.jobs.sources import as_place, recognise
from psyco_numba.runtime.atomic import file_ids, refuse_input

_OWN_OUTPUT = "it is an output of an earlier run"
_TAG = re.compile(r"_(?:x[\d.e+]+|w\d+|h\d+|w\d+h\d+|[\d.]+x[\d.]+(?:in|cm|mm)?)$")


def destination_of(source: Place, destination: PathLike | BinaryIO | None, options: FileOptions) -> Place:
    """Where one source goes, given a file, a folder, a stream or nothing."""
    place = None if destination is None else as_place(destination)
    if place is None or (isinstance(place, Path) and (place.is_dir() or ends_as_folder(destination))):
        if not isinstance(source, Path):
            raise UsageError("a stream has no name: give a destination file")
        return (place or source.parent) / default_name(source, options, "" if place else options.tag)
    if isinstance(place, Path) and place.suffix:
        check_file_name(place, options)
    return place


def default_name(source: Path, options: FileOptions, tag: str, *, in_folder: bool = False) -> str:
    """The input's name with `tag`, and with the extension of the output's format if its own is not one.

    In a folder of both images and video, the format asked for applies to those of its kind.
    """
    found = None
    if source.is_file():
        with suppress(InputError, OSError), source.open("rb") as file:  # its task will say why
            found = recognise(file)
    format = found or formats.by_suffix(source.suffix)
    if format is not None:
        asked = formats.by_name(options.format) if options.format else None
        usual = formats.by_name(format.written_as) if format.written_as else format
        format = asked if asked and not (in_folder and asked.video != format.video) else usual
    return tagged_name(source, tag, format)


def tagged_name(source: Path, tag: str, format: formats.Format | None) -> str:
    """The name of `source` with `tag`, and with an extension of `format` if its own is not one."""
    stem, suffix = _split(source)
    return (
        stem
        + tag
        + (suffix if not format or source.suffix.lower() in format.suffixes else format.suffixes[0])
    )


def _split(path: Path) -> tuple[str, str]:
    suffix = path.suffix if formats.by_suffix(path.suffix) else ""
    if path.stem.lower().endswith(".ome") and suffix:
        suffix = path.stem[-4:] + suffix
    return path.name.removesuffix(suffix), suffix


def ends_as_folder(name: object) -> bool:
    """Whether a name ends with a slash, which `Path` would drop."""
    return isinstance(name, str) and name.endswith(("/", os.sep))


def check_file_name(destination: Path, options: FileOptions) -> None:
    """Refuse the name of an output file unless it agrees with the format asked for, or names one."""
    named = formats.by_suffix(destination.suffix) and formats.by_name(destination.suffix)
    asked = formats.by_name(options.format) if options.format else None
    if named and asked and named != asked:
        raise UsageError(f"the format is {asked}, but the name {destination} says {named}")
    if not (named or asked):
        raise UsageError(f"the name {destination} has no known format: change its extension, or give -f")
    if options.confidence and _key(options.confidence) == _key(destination):
        raise UsageError("the confidence map and the result need different names")


def list_tasks(
    inputs: Sequence[Place], output: Place | None, options: FileOptions, *, folder: bool, recursive: bool
) -> tuple[list[Task], list[Report]]:
    """The tasks to run, and a report on each file that is not to be. `folder` says that `output` is one."""
    single = len(inputs) == 1 and not (isinstance(inputs[0], Path) and inputs[0].is_dir())
    if isinstance(output, Path):
        folder = folder or output.is_dir() or not (output.suffix or output.exists())
        if not (folder or single):
            if output.exists() or formats.by_suffix(output.suffix):
                raise UsageError(f"{output} names one file, and there are several inputs: name a folder")
            folder = True
        if folder and output.exists() and not output.is_dir():
            raise UsageError(f"{output} is not a folder")
    if options.confidence and not single:
        raise UsageError("a confidence map is for one input")
    if output is not None and not folder:
        if not single:
            raise UsageError("standard output takes one input")
        if isinstance(output, Path) and not (output.exists() and not output.is_file()):
            check_file_name(output, options)
        return [Task(inputs[0], output)], []
    paths = [path for path in map(path_of, inputs) if path]
    if len(paths) < len(inputs):
        raise UsageError("standard input must be the only input, and its output a file or standard output")
    reports: list[Report] = []
    named = set(paths)
    into = path_of(output) if output else None
    folders = {_key(path) for path in paths if path.is_dir()}
    tag, tasks, seen = "" if into else options.tag, [], set()
    for source, relative in _sources(paths, into, recursive, reports):
        name = default_name(source, options, tag, in_folder=source not in named)
        destination = into / relative.with_name(name) if into else source.with_name(name)
        if (pair := (_key(source), _key(destination))) not in seen:
            seen.add(pair)
            among_originals = not folders.isdisjoint(pair[1].parents)
            tasks.append(Task(source, destination, not single, len(relative.parts) - 1, among_originals))
    return _without_clashes(tasks, options, reports), reports


def _sources(
    inputs: list[Path], output: Path | None, recursive: bool, reports: list[Report]
) -> Iterator[tuple[Path, Path]]:
    """Each input file and its name inside an output folder. Adds to `reports` what it passes over."""
    stems = {_key(path.parent) / _split(path)[0] for path in inputs}
    for place in inputs:
        if not place.is_dir():
            # A wildcard matches the outputs of the last run as well as its inputs.
            origin = _TAG.sub("", _split(place)[0])
            if origin != _split(place)[0] and _key(place.parent) / origin in stems and _is_output(place):
                reports.append(Report(place, None, "ignored", _OWN_OUTPUT))
            else:
                yield place, Path(place.name)
            continue
        inner = _key(output) if output and _key(place) in _key(output).parents else None
        count = 0
        for path in walk(place, recursive=recursive):
            if isinstance(path, OSError):
                reports.append(Report(Path(path.filename), None, "failed", str(path.strerror)))
            elif inner and _key(path).is_relative_to(inner):
                continue
            elif likely_format(path) is None:
                if reason := why_unreadable(path):
                    count += 1
                    reports.append(Report(path, None, "failed", reason))
                else:
                    reports.append(Report(path, None, "ignored", "it is not an image or a video"))
            elif _is_output(path):
                reports.append(Report(path, None, "ignored", _OWN_OUTPUT))
            else:
                count += 1
                yield path, path.relative_to(place)
        if not count:
            hint = "" if recursive else "; -r looks in its subfolders too"
            reports.append(Report(place, None, "failed", f"there is nothing to upscale in this folder{hint}"))


def _is_output(path: Path) -> bool:
    """Whether an earlier run wrote it: it has a stamp, or is a file that was passed through under a tag."""
    stem, suffix = _split(path)
    with suppress(OSError):
        if _TAG.search(stem) and filecmp.cmp(
            path, path.with_name(_TAG.sub("", stem) + suffix), shallow=False
        ):
            return True
    return bool(read_stamp(path))


def _without_clashes(tasks: list[Task], options: FileOptions, reports: list[Report]) -> list[Task]:
    """Each task checks its own files. This finds those whose output is another's input or output."""
    inputs, kept = file_ids(Path(task.source) for task in tasks), []  # type: ignore[arg-type]
    taken = {_key(options.confidence): options.confidence} if options.confidence else {}
    for task in tasks:
        source, destination = Path(task.source), Path(task.destination)  # type: ignore[arg-type]
        try:
            refuse_input(destination, inputs)
            if (first := taken.setdefault(_key(destination), source)) != source:
                raise InputError(
                    f"conflict: {first} also goes to {destination}: upscale this one to another name"
                )
            kept.append(task)
        except InputError as error:
            reports.append(Report(source, destination, "failed", str(error)))
    return kept


def _key(path: Path) -> Path:
    """The same for any two names of one entry in a folder."""
    real = Path(os.path.realpath(path) if path.is_dir() else Path(os.path.realpath(path.parent), path.name))
    return Path(unicodedata.normalize("NFC", str(real)).casefold()) if sys.platform == "darwin" else real
