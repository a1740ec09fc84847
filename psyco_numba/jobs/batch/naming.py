"""From the inputs named to a list of tasks, in which no output is an input or has two sources."""

# Path.exists and its kin raise on a name that is too long or may not be searched, and would end a batch.
# ruff: noqa: PTH110, PTH112, PTH113

import os
import re
import sys
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from psyco_numba.errors import InputError
from psyco_numba.io.folders import find_images, likely_format, walk
from psyco_numba.io.formats import table as formats
from psyco_numba.io.metadata.stamps import read_stamp
from psyco_numba.jobs.options import Options
from psyco_numba.jobs.records import PathLike, Place, Report, Task, UsageError, path_of

_OWN_OUTPUT = "it is an output of an earlier run"
_TAG = re.compile(r"_(?:x[\d.e+]+|w\d+|h\d+|w\d+h\d+)$")


def find_references(places: Iterable[PathLike] | PathLike) -> tuple[Path, ...]:
    """The files named, and the images in the folders named, less any that an earlier run wrote there."""
    found: list[Path] = []
    for place in map(Path, [places] if isinstance(places, str | os.PathLike) else places):
        images = [path for path in find_images([place]) if path == place or not read_stamp(path)]
        if not images:
            raise InputError(f"there are no reference images in {place}")
        found += images
    return tuple(dict.fromkeys(found))


def default_name(source: Path, options: Options, tag: str, *, in_folder: bool = False) -> str:
    """The input's name with `tag`, and with the extension of the output's format if its own is not one.

    In a folder of both images and video, the format asked for applies to those of its kind.
    """
    stem, suffix = _split(source)
    try:
        found = formats.format_of(source) if os.path.isfile(source) else None
    except InputError:
        found = None  # its task will say why
    format = found or formats.by_suffix(source.suffix)
    if format is None:
        return stem + tag + suffix
    asked = formats.by_name(options.format) if options.format else format
    format = format if in_folder and asked.video != format.video else asked
    return stem + tag + (suffix if source.suffix.lower() in format.suffixes else format.suffixes[0])


def _split(path: Path) -> tuple[str, str]:
    suffix = path.suffix if formats.by_suffix(path.suffix) else ""
    if path.stem.lower().endswith(".ome") and suffix:
        suffix = path.stem[-4:] + suffix
    return path.name.removesuffix(suffix), suffix


def ends_as_folder(name: object) -> bool:
    """Whether a name ends with a slash, which `Path` would drop."""
    return isinstance(name, str) and name.endswith(("/", os.sep))


def check_file_name(destination: Path, options: Options) -> None:
    """Refuse the name of an output file unless it agrees with the format asked for, or names one."""
    named = formats.by_suffix(destination.suffix)
    asked = formats.by_name(options.format) if options.format else None
    if named and asked and named != asked:
        raise UsageError(f"the format is {asked}, but the name {destination} says {named}")
    if not (named or asked):
        raise UsageError(f"the name {destination} has no known format: change its extension, or give -f")
    if options.confidence and _key(options.confidence) == _key(destination):
        raise UsageError("the confidence map and the result need different names")


def list_tasks(
    inputs: Sequence[Place], output: Place | None, options: Options, *, folder: bool, recursive: bool
) -> tuple[list[Task], list[Report]]:
    """The tasks to run, and a report on each file that is not to be. `folder` says that `output` is one."""
    single = len(inputs) == 1 and not (isinstance(inputs[0], Path) and os.path.isdir(inputs[0]))
    if isinstance(output, Path):
        folder = folder or os.path.isdir(output) or not (output.suffix or os.path.exists(output))
        if not (folder or single):
            if os.path.exists(output) or formats.by_suffix(output.suffix):
                raise UsageError(f"{output} names one file, and there are several inputs: name a folder")
            folder = True
        if folder and os.path.exists(output) and not os.path.isdir(output):
            raise UsageError(f"{output} is not a folder")
    if options.confidence and not single:
        raise UsageError("a confidence map is for one input")
    if output is not None and not folder:
        if not single:
            raise UsageError("standard output takes one input")
        if isinstance(output, Path) and not (os.path.exists(output) and not os.path.isfile(output)):
            check_file_name(output, options)
        return [Task(inputs[0], output)], []
    paths = [path for path in map(path_of, inputs) if path]
    if len(paths) < len(inputs):
        raise UsageError("standard input must be the only input, and its output a file or standard output")
    reports: list[Report] = []
    named = set(paths)
    into = path_of(output) if output else None
    tag, pairs, seen = "" if into else options.tag, [], set()
    for source, relative in _sources(paths, into, recursive, reports):
        name = default_name(source, options, tag, in_folder=source not in named)
        destination = into / relative.with_name(name) if into else source.with_name(name)
        if (pair := (_key(source), _key(destination))) not in seen:
            seen.add(pair)
            pairs.append((source, destination))
    return _without_clashes(pairs, options, reports), reports


def _sources(
    inputs: list[Path], output: Path | None, recursive: bool, reports: list[Report]
) -> Iterator[tuple[Path, Path]]:
    """Each input file and its name inside an output folder. Adds to `reports` what it passes over."""
    stems = {_key(path.parent) / _split(path)[0] for path in inputs}
    for place in inputs:
        if not os.path.isdir(place):
            # A wildcard matches the outputs of the last run as well as its inputs.
            origin = _TAG.sub("", _split(place)[0])
            if origin != _split(place)[0] and _key(place.parent) / origin in stems and read_stamp(place):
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
                reports.append(Report(path, None, "ignored", "it is not a supported image or video"))
            elif read_stamp(path):
                reports.append(Report(path, None, "ignored", _OWN_OUTPUT))
            else:
                count += 1
                yield path, path.relative_to(place)
        if not count:
            hint = "" if recursive else "; -r looks in its subfolders too"
            reports.append(Report(place, None, "failed", f"there is nothing to upscale in this folder{hint}"))


def _without_clashes(pairs: list[tuple[Path, Path]], options: Options, reports: list[Report]) -> list[Task]:
    sources = {_key(source) for source, _ in pairs} | {
        _key(Path(os.path.realpath(source))) for source, _ in pairs
    }
    tasks, taken = [], {_key(options.confidence): options.confidence} if options.confidence else {}
    for source, destination in pairs:
        key = _key(destination)
        if key in sources:
            reason = f"{destination} is an input, and is never overwritten: choose another output"
        elif key in taken:
            reason = f"conflict: {taken[key]} also goes to {destination}: upscale this one to another name"
        else:
            taken[key] = source
            tasks.append(Task(source, destination))
            continue
        reports.append(Report(source, destination, "failed", reason))
    return tasks


def _key(path: Path) -> Path:
    """The same for any two names of one entry in a folder."""
    real = Path(
        os.path.realpath(path) if os.path.isdir(path) else Path(os.path.realpath(path.parent), path.name)
    )
    return Path(unicodedata.normalize("NFC", str(real)).casefold()) if sys.platform == "darwin" else real
