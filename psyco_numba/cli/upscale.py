"""`psyco upscale`."""

from pathlib import Path
from typing import Annotated

import typer

from psyco_numba.cli.console import announce_compiling, plain
from psyco_numba.models.catalogue import DEFAULT


def upscale(
    inputs: Annotated[list[Path], typer.Argument(metavar="INPUT...")],
    output: Annotated[Path | None, typer.Option("--output", "-o")] = None,
    scale: Annotated[float, typer.Option("--scale", "-s")] = 2,
    model: Annotated[str, typer.Option("--model", "-m")] = DEFAULT,
    apr: Annotated[bool, typer.Option("--apr")] = False,
    threads: Annotated[int | None, typer.Option("--threads", "-j")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite")] = False,
) -> None:
    """Upscale images, folders and video."""
    from psyco_numba import io, pipeline

    announce_compiling()
    for source in inputs:
        picture = io.read_image(source)
        pixels = pipeline.upscale(
            picture.pixels, scale, model=model, channels=picture.channels, apr=apr, threads=threads
        )
        destination = output or source.with_stem(f"{source.stem}_x{scale:g}")
        io.write_image(destination, pixels, overwrite=overwrite)
        print(plain(destination))
