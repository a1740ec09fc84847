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
        "--scale", "-s", min=2, metavar="N", help="Enlarge N times. Default: the models' own, or 2."
    ),
]
Apr = Annotated[bool, typer.Option("--apr", help="Give es, nlm or sc affine-transformed patches too.")]
Threads = Annotated[
    int | None, typer.Option("--threads", "-j", min=1, metavar="N", help="Use at most N cores. Default: all.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace an existing output.")]
