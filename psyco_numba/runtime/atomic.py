"""Writing a file so that it appears whole or not at all, spares the inputs, and is as private as they are."""

import os
import secrets
import stat
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from psyco_numba.errors import InputError, PsycoError

if os.name == "posix":
    import fcntl

_PARTIALS = f".psyco-{'[0-9a-f]' * 12}.partial"
_SECONDS_TO_LOCK = 10


class AlreadyExistsError(InputError):
    """Writing would replace a file without leave."""

    def __str__(self) -> str:
        return f"{self.args[0]} already exists: choose another name, or pass --overwrite (overwrite=True)"


def file_ids(paths: Iterable[Path]) -> set[tuple[int, int]]:
    """What tells those of `paths` that exist from other files, under whatever name or link."""
    ids = set()
    for path in paths:
        with suppress(OSError):
            status = path.stat()
            ids.add((status.st_dev, status.st_ino))
    return ids


def refuse_input(path: Path, inputs: set[tuple[int, int]]) -> None:
    """Raise `InputError` if writing `path` would replace a file whose id is among `inputs`."""
    if file_ids([path]) & inputs:
        raise InputError(f"{path} is an input, and is never overwritten: choose another output")


def refuse_existing(path: Path, overwrite: bool) -> None:
    """Raise `InputError` if writing `path` would replace a file without leave."""
    if not overwrite and os.path.lexists(path):
        raise AlreadyExistsError(path)


def check_writable(path: Path, overwrite: bool) -> None:
    """Raise now what writing `path` would raise after a long job."""
    refuse_existing(path, overwrite)
    if path.is_dir() or not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise InputError(f"cannot write {path}: it must be a file in a folder that exists and is writable")


def shared_access(originals: Iterable[Path], folder: Path) -> int:
    """The permissions that let nobody into a new entry of `folder` whom any of `originals` keeps out."""
    mode = 0o777
    for path in originals if os.name == "posix" else ():
        with suppress(FileNotFoundError):
            status = path.stat()
            if stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode):
                mode &= status.st_mode
                if mode >> 3 & 7 != mode & 7 and not _same_group(path, folder):
                    both = mode >> 3 & mode & 7
                    mode = mode & 0o700 | both << 3 | both
    return mode


def _same_group(original: Path, folder: Path) -> bool:
    """Whether the group's bits would mean the same people on a new entry of `folder`."""
    with suppress(OSError, AttributeError):
        if "system.posix_acl_access" in os.listxattr(original):  # the bits are then a mask, for named users
            return False
    parent = folder.stat()
    inherited = parent.st_mode & stat.S_ISGID or os.uname().sysname != "Linux"
    return original.stat().st_gid == (parent.st_gid if inherited else os.getegid())


@contextmanager
def atomic_path(path: Path, *, overwrite: bool = False, originals: Collection[Path] = ()) -> Iterator[Path]:
    """Yield an empty hidden sibling of `path` to write to, and give it that name if the block succeeds.

    From the start it is no more open than the file that it replaces, or the `originals` that it is made from.
    """
    refuse_existing(path, overwrite)
    partial = path.with_name(f".psyco-{secrets.token_hex(6)}.partial")
    try:
        mode = shared_access([*originals, path], path.parent) & 0o666
        try:
            with _claimed(partial, mode | 0o600):
                yield partial
                if not mode & 0o200:
                    partial.chmod(partial.stat().st_mode & ~0o200)
                _publish(partial, path, overwrite)
        finally:
            partial.unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise PsycoError(f"cannot write {path}: {error.strerror or error}") from error


@contextmanager
def _claimed(partial: Path, mode: int) -> Iterator[None]:
    """Create a file, and hold the lock that tells `remove_abandoned` that its writer is alive."""
    with os.fdopen(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
        if os.name == "posix":
            with suppress(OSError):
                fcntl.flock(file, fcntl.LOCK_EX)
        else:
            file.close()  # Windows renames no file that is open
        yield


def _publish(partial: Path, path: Path, overwrite: bool) -> None:
    if not overwrite:
        with suppress(OSError):  # the name is taken, or the file system has no hard links
            path.hardlink_to(partial)  # unlike a rename, it cannot replace what another run has just written
            return
    refuse_existing(path, overwrite)
    partial.replace(path)


def remove_abandoned(folder: Path) -> None:
    """Delete the partial files that killed runs left in `folder`. Unlike those in use, they hold no lock."""
    with suppress(OSError):
        for path in folder.glob(_PARTIALS) if os.name == "posix" else ():
            with suppress(OSError), path.open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                if file.read(1) or time.time() - path.stat().st_mtime > _SECONDS_TO_LOCK:
                    path.unlink()
