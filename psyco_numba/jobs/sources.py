"""Opening an input, and telling what it is."""

import importlib.util
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from io import BytesIO
from pathlib import Path
from typing import BinaryIO, NamedTuple

from psyco_numba.errors import InputError, UsageError
from psyco_numba.io.formats import table as formats
from psyco_numba.io.formats.table import Format
from psyco_numba.jobs.records import PathLike, Place

_Y4M = formats.FORMATS["y4m"]


class Source(NamedTuple):
    """An open input."""

    file: BinaryIO
    """It can seek and is at its start, but a Y4M is just past its signature, and may be a pipe."""
    format: Format
    path: Path | None
    """None unless it is a regular file."""
    size: int | None
    """In bytes, if that is known."""

    def copy_to(self, checked: Iterator[None], file: BinaryIO, encoding: object) -> None:
        """The `encode` of work whose result is the source itself, once its one piece says it is whole."""
        next(checked)
        self.file.seek(0)
        shutil.copyfileobj(self.file, file)


def as_place(place: PathLike | BinaryIO | bytes) -> Place:
    if isinstance(place, str | os.PathLike):
        return Path(place)
    if isinstance(place, bytes | bytearray | memoryview):
        return BytesIO(place)
    if not hasattr(place, "read"):
        raise UsageError(
            f"expected a path, bytes or a binary stream, got {type(place).__name__}; "
            "arrays go to upscale, and Pillow images to upscale_image"
        )
    return place


def open_source(place: Place, stack: ExitStack) -> Source:
    """Recognise an input by its content. It stays open until `stack` closes."""
    file = stack.enter_context(place.open("rb")) if isinstance(place, Path) else place
    path = place if isinstance(place, Path) and place.is_file() else None
    head = file.read(len(_Y4M.signature))
    if not isinstance(head, bytes):
        raise UsageError("the stream gives text: open it in binary mode")
    if head == _Y4M.signature:
        return Source(file, _Y4M, path, path.stat().st_size if path else None)
    if not (path or (isinstance(file, BytesIO) and file.tell() == len(head))):
        pipe, file = file, stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        file.write(head)
        shutil.copyfileobj(pipe, file)
    size = file.seek(0, os.SEEK_END)
    format = recognise(file)
    file.seek(0)
    return Source(file, format, path, size)


def recognise(file: BinaryIO) -> Format:
    """By the table of formats, or else by FFmpeg, which knows many more kinds of video."""
    file.seek(0)
    try:
        return formats.recognise(file.read(formats.HEAD))
    except InputError:
        if importlib.util.find_spec("av"):
            from psyco_numba.io.video.containers import is_video

            if is_video(file):
                return formats.OTHER_VIDEO
        raise
