"""`psyco merge`."""

import json
import sys
from dataclasses import replace
from typing import Annotated

import typer
from typer import Argument, Option

from psyco_numba.cli import options
from psyco_numba.cli.console import announce_compiling, fail, note
from psyco_numba.cli.upscale import (
    check_streams,
    json_record,
    library_settings,
    print_report,
    progress_bar,
    stopping_cleanly,
)
from psyco_numba.io.limits import MAX_PIXELS
from psyco_numba.models.catalogue import DEFAULT


def merge(
    context: typer.Context,
    inputs: Annotated[
        list[str], Argument(metavar="FRAME", help="Images of one scene, a folder of them, or one clip.")
    ],
    output: Annotated[
        str, Option("--output", "-o", metavar="PICTURE", help="The file to write, or - for standard output.")
    ],
    scale: options.Scale = None,
    base: Annotated[
        int | None,
        Option(min=1, metavar="N", help="Keep the view and tones of frame N, from 1. Default: the sharpest."),
    ] = None,
    at: Annotated[
        str | None, Option(metavar="TIME", help="The moment of a clip: 90, or 1:30. Default: its middle.")
    ] = None,
    frames: Annotated[
        int | None, Option(min=1, metavar="N", help="Take N round the base. Default: all, or 15 of a clip.")
    ] = None,
    width: options.Width = None,
    height: options.Height = None,
    fit: options.Fit = None,
    print_size: options.PrintSize = None,
    dpi: options.Dpi = None,
    model: options.Model = DEFAULT,
    denoise: options.Denoise = None,
    sharpen: options.Sharpen = 0,
    format: Annotated[
        str | None, Option("--format", "-f", metavar="FORMAT", help="For standard output: png, jpg, tiff ...")
    ] = None,
    quality: options.Quality = None,
    depth: options.Depth = None,
    channels: options.Channels = "auto",
    nodata: options.Nodata = None,
    strip: options.Strip = False,
    overwrite: options.Overwrite = False,
    max_pixels: Annotated[
        int, Option(metavar="N", help="Refuse frames that have more pixels in all.")
    ] = MAX_PIXELS,
    threads: options.Threads = None,
    as_json: options.Json = False,
) -> None:
    """Merge several frames into one sharper picture.

    A burst, several scans of a print or a moment of a clip holds true detail that no one frame does. What
    moved is left out, and the result has the base frame's metadata.
    """
    check_streams(inputs, output, as_json)
    settings = library_settings(context)
    from psyco_numba.jobs.merging import merge_files

    announce_compiling()
    try:
        with stopping_cleanly(), progress_bar() as advance:
            report = merge_files(
                [sys.stdin.buffer if name == "-" else name for name in inputs],
                sys.stdout.buffer if output == "-" else output,
                base=None if base is None else base - 1,
                at=at,
                frames=frames,
                progress=advance,
                **settings,
            )
    except KeyboardInterrupt:
        fail("interrupted: nothing was written", 130)
    for index, (name, share, reason) in enumerate(report.coverage):
        verdict = f"was not used: {reason}" if reason else f"served {share:.0%}"
        note(f"psyco: {name} {'is the base' if index == report.base else verdict}")
    print_report(replace(report, coverage=()), named=not as_json)
    if as_json:
        print(json.dumps(json_record(report), indent=2, default=str))
