"""`psyco compare`."""

from pathlib import Path
from typing import Annotated

import typer

from psyco_numba.cli.console import announce_compiling, check_output, plain
from psyco_numba.cli.options import Apr, Models, Overwrite, Threads, WholeScale


def compare(
    image: Annotated[Path, typer.Argument(metavar="IMAGE", help="The image to upscale.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="PICTURE", help="The picture to write, such as cmp.png.")
    ],
    scale: WholeScale = None,
    models: Models = None,
    centre: Annotated[
        tuple[int, int] | None,
        typer.Option(
            "--at", metavar="X Y", help="The close-up's centre. Default: where there is most detail."
        ),
    ] = None,
    side: Annotated[int, typer.Option(min=1, metavar="N", help="The close-up's side, in input pixels.")] = 64,
    apr: Apr = False,
    threads: Threads = None,
    overwrite: Overwrite = False,
) -> None:
    """Draw labelled close-ups of several models, side by side.

    Without --model, they are bicubic, photo and best.
    """
    from psyco_numba import comparison, io

    check_output(output, [image], overwrite)
    picture = io.read_image(image)
    announce_compiling()
    sheet = comparison.compare(
        picture.pixels,
        scale,
        models=models or comparison.MODELS,
        centre=centre,
        side=side,
        channels=picture.channels,
        nodata=picture.nodata,
        apr=apr,
        threads=threads,
    )
    io.write_image(output, sheet, overwrite=overwrite, originals=[image])
    print(plain(output))
