"""Claiming and writing an output without losing or exposing anything."""

import filecmp
import hashlib
import os
import shutil
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, cast

from psyco_numba.errors import InputError, PsycoError
from psyco_numba.io.metadata.stamps import make_stamp, read_stamp, shortened
from psyco_numba.io.sidecars.finding import sidecars_of
from psyco_numba.jobs.options import FileOptions, digest_of
from psyco_numba.jobs.records import Task, Work, path_of
from psyco_numba.runtime.atomic import (
    AlreadyExistsError,
    atomic_path,
    file_ids,
    refuse_existing,
    refuse_input,
    shared_access,
)


class _ConflictError(AlreadyExistsError):
    def __str__(self) -> str:
        return f"conflict: {self.args[0]}: pass --overwrite to replace it"


class Output:
    """Where a task's result goes, with its sidecars."""

    def __init__(self, task: Task, work: Work, options: FileOptions) -> None:
        self._task, self._work, self._options = task, work, options
        self.path, source = path_of(task.destination), path_of(task.source)
        self._source = source if source and source.is_file() else None
        self._inputs = [*filter(None, [source]), *options.references, *work.inputs]
        self._overwrite = options.overwrite
        self.stamp = b""
        """Marks it as made from this input and these settings. Empty for a pipe, which is gone."""
        if self.path and self._source:
            settings: tuple[object, ...] = (
                work.identity,
                work.format.name,
                options.identity,
                list(work.sidecars.values()),
            )
            if work.format.video and any(options.video_identity):
                settings += options.video_identity
            content = repr((digest_of(self._source), settings))
            self.stamp = make_stamp(hashlib.sha256(content.encode()).hexdigest())

    def is_made(self) -> bool:
        """Whether this very result is there."""
        if not (self.path and self._source and self.path.is_file()):
            return False
        if self._work.copy:
            return filecmp.cmp(self._source, self.path, shallow=False)
        return read_stamp(self.path) in (self.stamp, shortened(self.stamp))

    def check(self) -> bool:
        """Refuse to write over what must stay. Returns whether there is nothing left to do."""
        inputs, confidence = file_ids(self._inputs), self._options.confidence
        for path in filter(None, (self.path, confidence)):
            refuse_input(path, inputs)
            if path.exists() and not path.is_file():
                raise InputError(f"{path} is not a regular file: name one, or use - for standard output")
        if (not self._overwrite or self._work.copy) and self.is_made():
            if not confidence or confidence.exists():
                return True
            self._overwrite = True  # for the sake of the map
        if self.path:
            self._check_place(self.path)
        if confidence:
            refuse_existing(confidence, self._options.overwrite)
        return False

    def _check_place(self, destination: Path) -> None:
        if self._overwrite and not self._task.among_originals:
            return
        exists, stamp = os.path.lexists(destination), read_stamp(destination)
        changed = [*([destination] if exists else []), *self._changed_sidecars(destination)]
        if not changed or (self._overwrite and (stamp or self.is_made())):
            return
        if self._task.among_originals and not stamp:
            raise InputError(
                f"conflict: {changed[0]} is in an input folder and is not an earlier output, so it is never "
                "replaced: move it, or choose another output"
            )
        if not exists:
            raise _ConflictError(f"{changed[0]} already exists, and would misplace the result")
        known = stamp and self.stamp
        origin = (
            "came from another input, or other settings or weights"
            if known
            else "is not known to come from this input"
        )
        raise _ConflictError(f"{destination} already exists, and {origin}")

    def _changed_sidecars(self, destination: Path) -> list[Path]:
        """The files that readers would apply to the result, and that hold something else."""
        wanted = self._work.sidecars
        present = {
            *([] if self._work.format.video else sidecars_of(destination, own=True)),
            *filter(os.path.lexists, wanted),
        }
        return sorted(path for path in present if not (path in wanted and _holds(path, wanted[path])))

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """An empty file that can seek, and becomes the destination once it is complete."""
        destination = self._task.destination
        if isinstance(destination, Path):
            self._make_folders(destination.parent)
            with output_file(destination, self._overwrite, self._inputs) as file:
                yield file
                file.flush()
                self._write_sidecars(destination)  # first, so that an output that exists is complete
        elif self._work.format.name == "y4m":
            yield destination
        else:
            with tempfile.NamedTemporaryFile(prefix="psyco-") as spool:
                yield cast(BinaryIO, spool.file)
                spool.seek(0)
                shutil.copyfileobj(spool, destination)
                destination.flush()

    def _make_folders(self, folder: Path) -> None:
        """Each new folder is as private as the one that it mirrors."""
        missing = [each for each in (folder, *folder.parents) if not os.path.lexists(each)]
        mirrored = self._source.absolute().parents if self._source else ()
        try:
            for level, each in reversed(list(enumerate(missing))):
                level = min(level, self._task.depth)
                each.mkdir(shared_access(mirrored[level : level + 1], each.parent) | 0o700, exist_ok=True)
            folder.mkdir(exist_ok=True)
        except OSError as error:
            raise PsycoError(f"cannot make the folder {folder}: {error.strerror}") from error

    def _write_sidecars(self, destination: Path) -> None:
        wanted = self._work.sidecars
        for path in self._changed_sidecars(destination) if self._overwrite else ():
            if path not in wanted:
                path.unlink(missing_ok=True)
        originals = [*self._inputs, *sidecars_of(self._source)] if self._source and wanted else []
        for path, data in wanted.items():
            if not _holds(path, data):
                with output_file(path, self._overwrite, originals) as file:
                    file.write(data)


def _holds(path: Path, data: bytes) -> bool:
    with suppress(OSError):
        return path.is_file() and path.read_bytes() == data
    return False


@contextmanager
def output_file(path: Path, overwrite: bool, originals: Collection[Path]) -> Iterator[BinaryIO]:
    """A file that takes the name `path` once it is complete, and is as private as `originals`."""
    with atomic_path(path, overwrite=overwrite, originals=originals) as partial, partial.open("w+b") as file:
        yield file
