"""`psyco match`."""

import json
from pathlib import Path
from typing import Annotated

import typer


def match(
    image: Annotated[Path, typer.Argument(metavar="IMAGE")],
    reference: Annotated[Path, typer.Argument(metavar="REFERENCE")],
) -> None:
    """Find where one photograph lies in another."""
    from psyco_numba import io
    from psyco_numba.pipeline import references

    found = references.match(io.read_image(image).pixels, io.read_image(reference).pixels)
    print(
        json.dumps({"homography": found.homography.tolist(), "inliers": found.inliers, "error": found.error})
    )
