"""What the commands share for talking to a terminal. Results go to stdout, all else to stderr."""

import sys
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import typer

from psyco_numba.errors import InputError
from psyco_numba.runtime.atomic import check_writable, file_ids, refuse_input

if TYPE_CHECKING:
    from rich.progress import Progress


def plain(text: object) -> str:
    """Return `text` as one printable line, with control characters and undecodable bytes escaped."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in str(text))


def note(text: object) -> None:
    """Write one line to stderr."""
    print(plain(text), file=sys.stderr, flush=True)


def report_error(error: object) -> None:
    """Write one line about an error to stderr, and go on."""
    note(f"psyco: error: {error}")


def fail(error: object, status: int = 1) -> NoReturn:
    """Write one line about an error and end the command. Status 2 means wrong usage."""
    report_error(error)
    raise typer.Exit(status)


def check_output(output: Path, inputs: Iterable[Path], overwrite: bool) -> None:
    """Refuse, before any work, an `output` that is one of `inputs` or cannot be written."""
    try:
        refuse_input(output, file_ids(inputs))
    except InputError as error:
        fail(error, 2)
    check_writable(output, overwrite)


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[object]], *, numbers: range = range(0)
) -> None:
    """Print aligned columns to stdout. Those whose index is in `numbers` are aligned right."""
    lines = [[plain(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = (
            cell.rjust(width) if index in numbers else cell.ljust(width)
            for index, (cell, width) in enumerate(zip(line, widths, strict=True))
        )
        print("  ".join(cells).rstrip())


def progress() -> Progress:
    """Return a Rich progress bar with time left, drawn on stderr only if that is a terminal.

    Descriptions are shown without markup; pass users' text through `plain`.
    """
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        TextColumn("left"),
        console=Console(stderr=True, markup=False, emoji=False, highlight=False),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
        disable=not sys.stderr.isatty(),
    )


@cache
def announce_compiling() -> None:
    """Say so, once, if Numba has to compile. Imports Numba: call it just before computing."""
    from numba.core import event

    class Announcer(event.Listener):
        said = False

        def on_start(self, _: event.Event) -> None:
            if not self.said:
                self.said = True
                note("psyco: compiling kernels for this CPU; later runs reuse them")

        def on_end(self, _: event.Event) -> None:
            pass

    event.register("numba:compile", Announcer())
