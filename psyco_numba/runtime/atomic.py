"""Writing a file so that it appears whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from psyco_numba.errors import InputError, PsycoError


def refuse_existing(path: Path, overwrite: bool) -> None:
    """Raise `InputError` if writing `path` would replace a file without leave."""
    if not overwrite and os.path.lexists(path):
        raise InputError(f"{path} already exists: choose another name, or pass --overwrite (overwrite=True)")


@contextmanager
def atomic_path(path: Path, *, overwrite: bool = False) -> Iterator[Path]:
    """Yield a hidden sibling of `path` to write to, and give it that name if the block succeeds."""
    refuse_existing(path, overwrite)
    partial = path.with_name(f".psyco-{secrets.token_hex(6)}.partial")
    try:
        try:
            yield partial
            refuse_existing(path, overwrite)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise PsycoError(f"cannot write {path}: {error.strerror or error}") from error


def check_writable(path: Path, overwrite: bool) -> None:
    """Raise now what writing `path` would raise after a long job."""
    refuse_existing(path, overwrite)
    if path.is_dir() or not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise InputError(f"cannot write {path}: it must be a file in a folder that exists and is writable")
