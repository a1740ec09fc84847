"""Claiming and writing an output without losing anything that is already there."""

import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from psyco_numba.errors import InputError, PsycoError
from psyco_numba.io.metadata.stamps import read_stamp
from psyco_numba.runtime.atomic import atomic_path

if os.name == "posix":
    import fcntl

_PARTIAL = re.compile(r"\.psyco-[0-9a-f]{12}\.partial")


def refuse_inputs(destination: Path, inputs: Iterable[Path]) -> None:
    """Refuse a destination that is an input under any name, or that is not a regular file."""
    if not destination.exists():
        return
    if not destination.is_file():
        raise InputError(f"{destination} is not a regular file: name one, or use - for standard output")
    if any(path.exists() and destination.samefile(path) for path in inputs):
        raise InputError(f"{destination} is an input, and is never overwritten: choose another output")


def already_made(destination: Path, stamp: bytes) -> bool:
    """Whether `destination` holds the result with this stamp. Raises `InputError` if it holds another."""
    if not os.path.lexists(destination):
        return False
    found = read_stamp(destination)
    if stamp and found == stamp:
        return True
    origin = (
        "came from another input or other settings"
        if found and stamp
        else "is not known to come from this input"
    )
    raise InputError(f"conflict: {destination} already exists, and {origin}: pass --overwrite to replace it")


@contextmanager
def output_file(destination: Path, overwrite: bool) -> Iterator[BinaryIO]:
    """A file that takes the name `destination` once it is complete."""
    try:
        destination.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise PsycoError(f"cannot make the folder {destination.parent}: {error.strerror}") from error
    with atomic_path(destination, overwrite=overwrite) as partial, partial.open("x+b") as file:
        if os.name == "posix":  # tells `remove_abandoned` that its writer is alive
            with suppress(OSError):
                fcntl.flock(file, fcntl.LOCK_EX)
        yield file


@contextmanager
def output_stream(stream: BinaryIO) -> Iterator[BinaryIO]:
    """A file that can seek, and is copied to `stream` once it is complete."""
    with tempfile.NamedTemporaryFile(prefix="psyco-") as spool:
        yield spool.file  # type: ignore[misc]
        spool.seek(0)
        shutil.copyfileobj(spool, stream)
        stream.flush()


def remove_abandoned(folder: Path) -> None:
    """Delete the partial files that killed runs left in `folder`. Unlike those in use, they hold no lock."""
    with suppress(OSError):
        for path in folder.glob(".psyco-*.partial") if os.name == "posix" else ():
            with suppress(OSError), path.open("r+b") as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                just_made = not file.read(1) and time.time() - path.stat().st_mtime < 10  # and not yet locked
                if _PARTIAL.fullmatch(path.name) and not just_made:
                    path.unlink()
