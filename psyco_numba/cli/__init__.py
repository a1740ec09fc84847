"""The `psyco` command: it parses, calls the library and prints."""

from psyco_numba.cli.app import main, run

__all__ = ["main", "run"]
