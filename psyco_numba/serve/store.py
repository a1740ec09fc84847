"""Uploads and results on disk: private, bounded in total, and deleted when they are no longer used.

Everything here runs on the event loop's thread. No path is ever made from a client's text.
"""

import secrets
import shutil
import tempfile
import time
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from psyco_numba.serve.limits import Limits, Refusal

_OVERHEAD = 8192  # a folder and a file's last block, so that empty files are bounded too
_LONGEST_NAME = 200


def clean_name(name: str) -> str:
    """A client's name for a file, as one printable line that names no folder on any system."""
    last = name.replace("\\", "/").rpartition("/")[2]
    printable = "".join(letter if letter.isprintable() and letter != ":" else "_" for letter in last)
    return printable[-_LONGEST_NAME:].strip(". ") or "image"


@dataclass(eq=False)
class Stored:
    """A file in a folder of its own, where a job may also write its partial file."""

    id: str
    name: str
    path: Path
    size: int = 0
    pixels: int = 0
    """Of a result, which may have more than an upload is allowed."""
    kept: bool = False
    """Whether it outlives the request that made it."""
    users: int = 0
    used: float = field(default_factory=time.monotonic)


class Store:
    def __init__(self, limits: Limits) -> None:
        self._limits, self._files, self.total = limits, dict[str, Stored](), 0
        self._folder: Path | None = None

    def __contains__(self, id: object) -> bool:
        return id in self._files

    @contextmanager
    def create(self, name: str) -> Iterator[Stored]:
        """The place for a new file, which is deleted afterwards unless it has been marked as kept."""
        if self._folder is None or not self._folder.is_dir():  # the system may tidy away an idle one
            self._folder = Path(tempfile.mkdtemp(prefix="psyco-serve-"))
            weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        self._reserve(_OVERHEAD)
        id = secrets.token_hex(16)
        file = self._files[id] = Stored(id, clean_name(name), self._folder / id / "file")
        with self._using(file):
            file.path.parent.mkdir(mode=0o700)
            yield file

    @contextmanager
    def hold(self, id: str) -> Iterator[Stored]:
        """A kept file, which stays on disk meanwhile even if it is discarded."""
        file = self._files.get(id)
        if file is None or not file.kept:
            raise Refusal(404, "there is no such file: it may have expired, so send it again")
        with self._using(file):
            yield file

    @contextmanager
    def _using(self, file: Stored) -> Iterator[None]:
        file.users += 1
        try:
            yield
        finally:
            file.users, file.used = file.users - 1, time.monotonic()
            if not (file.users or file.kept):
                self._delete(file)

    def resize(self, file: Stored, size: int) -> None:
        """Count `file` as `size` bytes, if there is room."""
        if size + _OVERHEAD > self._limits.max_stored:
            raise Refusal(413, f"the file is larger than all {self._limits.max_stored:,} bytes of storage")
        self._reserve(size - file.size)
        file.size = size

    def measure(self, file: Stored) -> None:
        """Count what a job has written so far."""
        size = 0
        for path in file.path.parent.iterdir():
            try:
                size += path.stat().st_size
            except FileNotFoundError:  # a partial file has just taken its final name
                continue
        self.resize(file, size)

    def _reserve(self, size: int) -> None:
        if self.total + size > self._limits.max_stored:
            self.expire()
        if self.total + size > self._limits.max_stored:
            raise Refusal(503, "the server's storage is full: remove some files, or try again later")
        self.total += size

    def expire(self) -> None:
        deadline = time.monotonic() - self._limits.expiry
        for file in [file for file in self._files.values() if not file.users and file.used < deadline]:
            self._delete(file)

    def _delete(self, file: Stored) -> None:
        if self._files.pop(file.id, None):
            self.total -= file.size + _OVERHEAD
            shutil.rmtree(file.path.parent, ignore_errors=True)

    def close(self) -> None:
        self._files.clear()
        self.total = 0
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)


def with_names(text: object, files: Iterable[Stored]) -> str:
    """One of the library's messages, with the clients' names for `files` in place of their paths."""
    text = str(text)
    for file in files:
        text = text.replace(str(file.path), file.name)
    return text
