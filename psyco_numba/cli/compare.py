"""`psyco compare`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from psyco_numba.cli.console import announce_compiling, check_output, note, plain
from psyco_numba.cli.options import Apr, Denoise, Models, Overwrite, Sharpen, Threads, WholeScale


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
    denoise: Denoise = None,
    sharpen: Sharpen = 0,
    apr: Apr = False,
    threads: Threads = None,
    overwrite: Overwrite = False,
) -> None:
    """Draw labelled close-ups of several models, side by side.

    Without --model, they are lanczos, photo and best. Those that restore are told the file's damage.
    """
    from psyco_numba import comparison, io
    from psyco_numba.pipeline.diagnosis import describe, diagnose
    from psyco_numba.pipeline.options import Options

    check_output(output, [image], overwrite)
    picture = io.read_image(image)
    announce_compiling()
    pixels = picture.pixels
    meaning: dict[str, Any] = {"channels": picture.channels, "nodata": picture.nodata}
    options = Options(denoise=denoise, sharpen=sharpen)
    damage = diagnose([pixels], pixels.shape, picture.damage, options, dtype=pixels.dtype, **meaning)
    if found := describe(damage):
        note(f"{image}: found {found}")
    sheet = comparison.compare(
        pixels,
        scale,
        models=models or None,
        centre=centre,
        side=side,
        damage=damage,
        apr=apr,
        threads=threads,
        **meaning,
    )
    io.write_image(output, sheet, overwrite=overwrite, originals=[image])
    print(plain(output))
