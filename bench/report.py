"""Markdown on stdout."""

import argparse
import platform
import sys
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from typing import TYPE_CHECKING

from llvmlite.binding import get_host_cpu_name

from bench.images import PICTURES
from psyco_numba.runtime.cpu import available_cores

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def heading(title: str, method: str = "") -> None:
    print(f"## {title}\n\n{method}\n" if method else f"## {title}\n", flush=True)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print each row as soon as it is measured."""
    print(_line(header), _line(["---"] * len(header)), sep="\n")
    for row in rows:
        print(_line(row), flush=True)
    print()


def _line(cells: Sequence[object]) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def save_figure(figure: Figure, name: str) -> None:
    """Write a plot into docs/images, and print the line that shows it on a page of docs/."""
    figure.savefig(PICTURES / name, dpi=110, metadata={"Software": None})
    print(f"![{name.partition('.')[0]}](images/{name})\n")


def verdict(met: bool) -> str:
    return "met" if met else "**missed**"


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:.{2 if seconds < 0.01 else 1 if seconds < 0.1 else 0}f} ms"


def machine() -> str:
    return (
        f"{available_cores()} cores ({get_host_cpu_name()}), {platform.system()}, "
        f"Python {platform.python_version()}, Numba {version('numba')}"
    )


def wants_full(what: str) -> bool:
    """Parse a benchmark's command line, whose one option is `--full`."""
    parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
    parser.add_argument("--full", action="store_true", help=what)
    return parser.parse_args().full
