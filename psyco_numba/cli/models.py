"""`psyco models`."""

import json

from psyco_numba.cli.console import print_table
from psyco_numba.cli.options import Json
from psyco_numba.models.catalogue import DEFAULT, describe


def models(as_json: Json = False) -> None:
    """List the shipped models and what each is for."""
    entries = describe()
    if as_json:
        records = [
            {"name": name, "scales": scales, "default": name == DEFAULT, "purpose": purpose}
            for name, scales, purpose in entries
        ]
        print(json.dumps(records, indent=2))
        return
    rows = [
        (name + " (default)" * (name == DEFAULT), " ".join(f"x{scale}" for scale in scales), purpose)
        for name, scales, purpose in entries
    ]
    print_table(("Model", "Scales", "For"), rows)
