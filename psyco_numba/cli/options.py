"""Options that several commands share."""

from typing import Annotated

import typer

from psyco_numba.models.catalogue import NAMES


def complete_model(incomplete: str) -> list[str]:
    """The shipped models whose names start so. With none, the shell offers files."""
    return [name for name in NAMES if name.startswith(incomplete)]


Model = Annotated[
    str,
    typer.Option(
        "--model",
        "-m",
        metavar="MODEL",
        autocompletion=complete_model,
        help="A name from 'psyco models', or a model file.",
    ),
]
Models = Annotated[
    list[str] | None,
    typer.Option(
        "--model",
        "-m",
        metavar="MODEL",
        autocompletion=complete_model,
        help="A name from 'psyco models', or a model file. Repeat it for several.",
    ),
]
WholeScale = Annotated[
    int | None,
    typer.Option(
        "--scale", "-s", min=1, metavar="N", help="Enlarge N times. Default: the models' own, or 2."
    ),
]
Apr = Annotated[bool, typer.Option("--apr", help="Give es, nlm or sc affine-transformed patches too.")]
Threads = Annotated[
    int | None, typer.Option("--threads", "-j", min=1, metavar="N", help="Use at most N cores. Default: all.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace an existing output.")]
Scale = Annotated[
    float | None,
    typer.Option(
        "--scale",
        "-s",
        metavar="SCALE",
        help="Any number from 1, which only cleans. Default: 2, or the model's own.",
    ),
]
Width = Annotated[int | None, typer.Option(metavar="N", help="The width of the result, in place of a scale.")]
Height = Annotated[int | None, typer.Option(metavar="N", help="Its height, in place of a scale.")]
Fit = Annotated[
    str | None, typer.Option(metavar="WxH", help="Fit inside a box such as 1920x1080, and keep the shape.")
]
PrintSize = Annotated[
    str | None,
    typer.Option(
        "--print", metavar="SIZE", help="Fit a print such as 8x10in, 10x15cm or 210x297mm, either way up."
    ),
]
Dpi = Annotated[float | None, typer.Option(metavar="N", help="The print's pixels to an inch. Default: 300.")]
Denoise = Annotated[
    str | None,
    typer.Option(
        metavar="auto|SIGMA",
        help="The noise to remove, in the image's units; 0 keeps the grain. Default: auto at 8 bits.",
    ),
]
Sharpen = Annotated[
    float, typer.Option(metavar="SIGMA", show_default=False, help="Undo a blur of so many input pixels.")
]
Quality = Annotated[
    int | None,
    typer.Option(
        "--quality",
        "-q",
        metavar="1-100",
        help="For lossy formats. Default: high, or lossless if the input is.",
    ),
]
Depth = Annotated[int | None, typer.Option(metavar="8|16", help="Rescale to this many bits.")]
Channels = Annotated[
    str,
    typer.Option(metavar="auto|bands", help="'bands' upscales red, green, blue and alpha apart, as data."),
]
Nodata = Annotated[
    float | None, typer.Option(metavar="VALUE", help="The value of missing samples. Default: the file's own.")
]
Strip = Annotated[bool, typer.Option("--strip", help="Leave out EXIF, XMP, IPTC and comments.")]
