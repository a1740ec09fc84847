"""`psyco match`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from psyco_numba.cli.console import announce_compiling, check_output
from psyco_numba.cli.options import Json, Overwrite, Threads


def match(
    image: Annotated[Path, typer.Argument(metavar="IMAGE", help="A photograph.")],
    reference: Annotated[Path, typer.Argument(metavar="REFERENCE", help="Another of the same scene.")],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="PICTURE", help="Draw the matches and the overlay here."),
    ] = None,
    as_json: Json = False,
    threads: Threads = None,
    overwrite: Overwrite = False,
) -> None:
    """Find where one photograph lies in another.

    The homography maps (x, y, 1) in IMAGE to REFERENCE, with (0, 0) at the centre of the top left pixel.
    """
    from psyco_numba import io
    from psyco_numba.pipeline import references

    if output:
        check_output(output, [image, reference], overwrite)
    first, second = io.read_image(image).pixels, io.read_image(reference).pixels
    found = references.match(first, second, threads=threads)
    if output:
        announce_compiling()
        io.write_image(
            output,
            references.draw_match(first, second, found),
            overwrite=overwrite,
            originals=[image, reference],
        )
    if as_json:
        print(
            json.dumps(
                {"homography": found.homography.tolist(), "inliers": found.inliers, "error": found.error}
            )
        )
        return
    print("homography")
    for row in found.homography:
        print("".join(f"{value:16.8g}" for value in row))
    print(f"inliers  {found.inliers}\nerror    {found.error:.2f} pixels of the image (root mean square)")
