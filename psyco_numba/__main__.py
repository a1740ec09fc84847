"""`python -m psyco_numba` is the `psyco` command."""

from psyco_numba.cli import run

run()
