"""The table of commands, and the entry point that turns errors into one line and an exit status."""

import gc
import logging
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from io import TextIOWrapper
from typing import Annotated, NoReturn

import typer

from psyco_numba.cli.console import report_error
from psyco_numba.errors import PsycoError, UsageError

# Command NAME is the function NAME in the module cli.NAME. Those modules import the library inside the
# function, so that help and completion do not wait for it.
COMMANDS = ("upscale", "merge", "compare", "match", "evaluate", "train", "models", "serve", "warm")
_OBJECTS_BETWEEN_COLLECTIONS = 20_000


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"psyco {version('psyco-numba')}")
        raise typer.Exit


def _psyco(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Upscale images and video on the CPU. Start with: psyco upscale photo.jpg"""


def build_app(commands: Sequence[str] = COMMANDS) -> typer.Typer:
    """Return the Typer application with the named commands."""
    app = typer.Typer(
        callback=_psyco,
        rich_markup_mode=None,  # Rich's help formatter takes longer to import than all the rest.
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name in commands:
        app.command(name)(getattr(import_module(f"psyco_numba.cli.{name}"), name))
    return app


@contextmanager
def _quiet_codecs() -> Iterator[None]:
    """Codecs log what they find wrong with a file, and then either cope or raise."""
    handler = logging.NullHandler()
    logging.getLogger().addHandler(handler)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="PIL|tifffile")
            yield
    finally:
        logging.getLogger().removeHandler(handler)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line and return its status: 0 done, 1 some input failed, 2 wrong usage."""
    if isinstance(sys.stdout, TextIOWrapper):  # as standard error does, for a name that its encoding lacks
        sys.stdout.reconfigure(errors="backslashreplace")
    given = list(sys.argv[1:] if arguments is None else arguments)
    chosen = [name for name in given[:1] if name in COMMANDS]
    app = build_app(chosen or COMMANDS)
    try:
        # With no list, Typer reads sys.argv itself and expands wildcards on Windows.
        parsed = (arguments and given) if given else ["--help"]
        with _quiet_codecs():
            return app(parsed, prog_name="psyco", standalone_mode=False) or 0
    except typer.TyperException as error:
        report_error(f"{error.format_message().rstrip('.')} (see '{' '.join(['psyco', *chosen])} --help')")
        return error.exit_code
    except UsageError as error:
        report_error(error)
        return 2
    except (PsycoError, OSError) as error:
        report_error(error)
    except MemoryError:
        report_error("out of memory: use a smaller image or scale, or a TIFF, which is streamed")
    return 1


def run() -> NoReturn:
    """Be the whole process. Start-up and shut-down would each spend a tenth of a second seeking garbage."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    status = main()
    gc.freeze()
    sys.exit(status)
