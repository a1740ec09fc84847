"""What a job is asked to do, and what it reports."""

import importlib.util
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple

from psyco_numba.errors import InputError, PsycoError

PathLike = str | os.PathLike[str]
Place = Path | BinaryIO
"""A file, or a stream such as standard input."""


class UsageError(InputError):
    """The options make no sense, whatever the input."""


class Task(NamedTuple):
    source: Place
    destination: Place


@dataclass(frozen=True)
class Report:
    """What became of one input."""

    source: Path | None
    destination: Path | None
    """None for a stream, like `source`, and for an input that was never given one."""
    status: Literal["written", "skipped", "ignored", "failed"]
    """Skipped: the same input and settings had already made the destination. Ignored: not an input."""
    reason: str = ""
    """Why it was not written."""
    size: tuple[int, int] | None = None
    """The height and width of the result, or of its first page."""
    notes: tuple[str, ...] = ()
    """What the result leaves out."""
    coverage: tuple[tuple[str, float, str], ...] = ()
    """For each reference: its name, the share of the image that it served, and why not if it served none."""


@dataclass
class Work:
    """A result that has been checked, and is ready to be computed."""

    size: tuple[int, int]
    identity: object
    """All that decides its pixels, beyond the input and the options."""
    memory: float
    """About how many bytes it takes; infinite for work that should have the machine to itself."""
    write: Callable[[BinaryIO, bytes], None]
    """Computes the result into a file, with a stamp."""
    notes: tuple[str, ...] = ()
    coverage: list[tuple[str, float, str]] = field(default_factory=list)
    factors: tuple[float, float] = (1, 1)


def path_of(place: Place) -> Path | None:
    return place if isinstance(place, Path) else None


def require_extra(module: str, extra: str, purpose: str) -> None:
    """Name the command that installs an extra, if `module` is missing."""
    if importlib.util.find_spec(module) is None:
        raise PsycoError(
            f'{purpose} needs the {extra} extra: run `pip install ".[{extra}]"` in the psyco-numba checkout'
        )
