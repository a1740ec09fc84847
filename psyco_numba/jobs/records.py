"""What a job is asked to do, and what it reports."""

import os
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, Literal, NamedTuple

from psyco_numba.io.formats.table import Format

if TYPE_CHECKING:
    from psyco_numba.io.document import Encoding

PathLike = str | os.PathLike[str]
Place = Path | BinaryIO
"""A file, or a stream such as standard input."""
Progress = Callable[[float], None]
"""Gets the share done, from 0 to 1, and may raise to stop the work."""


class Task(NamedTuple):
    """One input, and where its result goes."""

    source: Place
    destination: Place
    in_batch: bool = False
    """Whether it is one of several, or was found in a folder."""
    depth: int = 0
    """How many subfolders above the destination mirror those above the source."""
    among_originals: bool = False
    """Whether the destination is inside an input folder, where only our own outputs may be replaced."""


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
    """What the result leaves out, and what was wrong with the input."""
    coverage: tuple[tuple[str, float, str], ...] = ()
    """For each reference: its name, the share of the image that it served, and why not if it served none."""
    format: str | None = None
    """That of the result, as `format=` names it."""
    findings: tuple[str, ...] = ()
    """The compression and noise that the model was told of."""
    advice: str = ""
    """A better choice of options for this input, if there plainly is one."""
    data: bytes | None = field(default=None, repr=False)
    """The result itself, if the source was bytes or a stream and no destination was given."""


@dataclass
class Work:
    """A result that has been decided and checked, and is ready to be computed.

    Its lists may grow while it is.
    """

    format: Format
    size: tuple[int, int]
    identity: object
    """All that decides its pixels, beyond the source and the options. Its `repr` goes into the stamp."""
    memory: float
    """About how many bytes it takes; infinite for work that should have the machine to itself."""
    enlarge: Callable[[int, Progress | None], Generator[Any]]
    """Computes it on so many threads, a piece at a time: strips of pages, or frames and packets."""
    encode: Callable[[Iterator[Any], BinaryIO, Encoding], None]
    """Writes those pieces to a file."""
    notes: list[str] = field(default_factory=list)
    findings: list[str] = field(default_factory=list)
    advice: str = ""
    coverage: list[tuple[str, float, str]] = field(default_factory=list)
    sidecars: dict[Path, bytes] = field(default_factory=dict)
    inputs: tuple[Path, ...] = ()
    """The files that it is made from besides the source. It never replaces them, and is as private."""
    copy: bool = False
    """Whether it is the source's own bytes, which can carry no stamp."""


def path_of(place: Place) -> Path | None:
    return place if isinstance(place, Path) else None


def tell(progress: Progress | None, share: float) -> None:
    if progress:
        progress(share)


def part_of(progress: Progress | None, start: float, stop: float) -> Progress | None:
    """The progress of a step that takes the whole from `start` to `stop`."""
    if progress is None:
        return None
    return lambda share: progress(min(start + share * (stop - start), stop))
