"""`python -m psyco_numba` is the `psyco` command."""

import sys

from psyco_numba.cli import main

sys.exit(main())
