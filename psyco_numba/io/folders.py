"""Finding the images and videos in folders."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from psyco_numba.errors import InputError
from psyco_numba.io.formats.table import (
    RAW_ADVICE,
    RAW_SUFFIXES,
    Format,
    UnsupportedPicture,
    by_suffix,
    format_of,
)

# Text, sound and camera raw files use these as well, or can start in the same way.
_AMBIGUOUS_SUFFIXES = (".ts", ".mts", ".hdr", ".dif")
_AMBIGUOUS_FORMATS = ("tiff", "tga", "ico", "pnm", "pbm", "mp4", "mkv", "mov", "webm", "asf", "rm")
_OTHER_PICTURES = re.compile(
    r"\.(?:afphoto|astc|bpg|cb[7rz]|cin|cur|czi|ecw|flif|iff|jng|kra|ktx2?|lbm|lif|miff|mng|mrxs|nd2|ntf|ora"
    r"|pcd|pct|pcx|pict|pspimage|ras|rgba?|sgi|sid|sun|wbmp|xbm|xpm|xwd)",
    re.IGNORECASE,
)


def walk(folder: Path, *, recursive: bool) -> Iterator[Path | OSError]:
    """The files in `folder` that are not hidden, in order, and the error for each unreadable folder.

    Links to folders are not followed.
    """
    errors: list[OSError] = []
    for parent, folders, names in os.walk(folder, onerror=errors.append):
        folders[:] = sorted(name for name in folders if recursive and not name.startswith((".", "@eaDir")))
        yield from (Path(parent, name) for name in sorted(names) if not name.startswith("."))
    yield from errors


def likely_format(path: Path) -> Format | None:
    """What a file found in a folder is, or claims to be. None for one that is neither image nor video."""
    claimed = by_suffix(path.suffix)
    if path.exists() and not path.is_file():
        return None
    try:
        found = format_of(path)
    except InputError:
        return None if path.suffix.lower() in _AMBIGUOUS_SUFFIXES else claimed
    return None if path.suffix and not claimed and found.name in _AMBIGUOUS_FORMATS else found


def why_unreadable(path: Path) -> str:
    """For a file with no `likely_format`: why it cannot be read if it is a picture, and otherwise nothing."""
    if not path.is_file():
        return ""
    if path.suffix.lower() in RAW_SUFFIXES:
        return RAW_ADVICE
    try:
        format_of(path)
    except UnsupportedPicture as error:
        return str(error)
    except InputError:
        if _OTHER_PICTURES.fullmatch(path.suffix):
            return "its format is not supported: export it as TIFF, PNG or JPEG"
    return ""


def find_images(folders: Iterable[str | os.PathLike[str]]) -> list[Path]:
    """List the images in and under `folders`; a file stands for itself."""
    found: list[Path] = []
    for folder in map(Path, folders):
        if not folder.exists():
            raise InputError(f"{folder} does not exist")
        if not folder.is_dir():
            found.append(folder)
            continue
        for path in walk(folder, recursive=True):
            if isinstance(path, OSError):
                raise InputError(f"cannot read {path.filename}: {path.strerror}")
            if (format := likely_format(path)) and not format.video:
                found.append(path)
    return found
