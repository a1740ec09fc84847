"""`psyco upscale`."""

import json
import os
import signal
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, fields
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from psyco_numba.cli import options
from psyco_numba.cli.console import announce_compiling, fail, note, plain, progress, report_error
from psyco_numba.io.limits import MAX_PIXELS

if TYPE_CHECKING:
    from psyco_numba.jobs import Report


def upscale(
    context: typer.Context,
    inputs: Annotated[
        list[str], Argument(metavar="INPUT", help="Images, videos and folders, or - for standard input.")
    ],
    output: Annotated[
        str | None,
        Option(
            "--output",
            "-o",
            metavar="OUT",
            help="A file, a folder, or - for standard output. Default: NAME_x2.EXT beside each input.",
        ),
    ] = None,
    scale: options.Scale = None,
    width: options.Width = None,
    height: options.Height = None,
    fit: options.Fit = None,
    print_size: options.PrintSize = None,
    dpi: options.Dpi = None,
    model: Annotated[
        str | None,
        Option(
            "--model",
            "-m",
            metavar="MODEL",
            autocompletion=options.complete_model,
            help="A name from 'psyco models', or a model file. Default: photo, or photo-fast for video.",
        ),
    ] = None,
    denoise: options.Denoise = None,
    sharpen: options.Sharpen = 0,
    references: Annotated[
        list[Path] | None,
        Option(
            "--reference",
            metavar="IMAGE",
            help="A sharper photo of the same scene to take detail from, or a folder of them. Repeatable.",
        ),
    ] = None,
    confidence: Annotated[
        Path | None, Option(metavar="FILE", help="Write a map that is white where references were trusted.")
    ] = None,
    refocus: Annotated[
        bool, Option("--refocus", help="Sharpen an out-of-focus input all the way to its reference.")
    ] = False,
    apr: options.Apr = False,
    recursive: Annotated[
        bool, Option("--recursive", "-r", help="Take subfolders too, and mirror them.")
    ] = False,
    format: Annotated[
        str | None,
        Option(
            "--format",
            "-f",
            metavar="FORMAT",
            help="An extension such as png, jpg, tiff, webp, avif, mp4 or mkv. Default: the input's.",
        ),
    ] = None,
    quality: options.Quality = None,
    depth: options.Depth = None,
    channels: options.Channels = "auto",
    nodata: options.Nodata = None,
    codec: Annotated[
        str | None, Option(metavar="NAME", help="A video's codec, such as h264, hevc or ffv1.")
    ] = None,
    start: Annotated[str | None, Option(metavar="TIME", help="Start a video here: 90, or 1:30.")] = None,
    duration: Annotated[str | None, Option(metavar="TIME", help="Take only this much of a video.")] = None,
    steady: Annotated[
        bool, Option(help="Keep the model from sharpening a video's noise into flicker.")
    ] = True,
    strip: options.Strip = False,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace existing outputs, though never an input.")
    ] = False,
    max_pixels: Annotated[
        int, Option(metavar="N", help="Refuse an input that claims more pixels.")
    ] = MAX_PIXELS,
    threads: options.Threads = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on a Dask cluster that shares this file system.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Upscale images, folders and video.

    Keeps their format and metadata, and prints the name of each file written. A file that fails is reported
    and the rest go on; running the same command again resumes.
    """
    if output is None and inputs == ["-"]:
        output = "-"
    check_streams(inputs, output, as_json)
    settings = library_settings(context)
    from psyco_numba.jobs import upscale_files

    announce_compiling()
    try:
        with stopping_cleanly(), progress_bar() as advance:
            reports = upscale_files(
                [sys.stdin.buffer if name == "-" else name for name in inputs],
                sys.stdout.buffer if output == "-" else output,
                recursive=recursive,
                scheduler=scheduler,
                progress=advance,
                on_report=partial(print_report, named=not as_json),
                **settings,
            )
    except KeyboardInterrupt:
        fail("interrupted: finished files are kept, and the same command resumes", 130)
    _print_summary(reports)
    if as_json:
        print(json.dumps([json_record(report) for report in reports], indent=2, default=str))
    if any(report.status == "failed" for report in reports):
        raise typer.Exit(1)


def check_streams(inputs: list[str], output: str | None, as_json: bool) -> None:
    """Refuse a use of standard input or output that cannot be what was meant."""
    if output == "-" and as_json:
        fail("the result and --json both need standard output: name a file with -o", 2)
    if output == "-" and sys.stdout.isatty():
        fail("standard output is a terminal: redirect it, or name a file with -o", 2)
    if "-" in inputs and sys.stdin.isatty():
        fail("standard input is a terminal: pipe an image or Y4M into it, or name a file", 2)
    if "" in (*inputs, output):
        fail("a file name is empty", 2)


def library_settings(context: typer.Context) -> dict[str, Any]:
    """A command's parameters that have the name of one of the library's options. Imports the library."""
    given = context.params
    if sum(given[name] is not None for name in ("scale", "width", "height", "fit", "print_size")) > 1:
        fail("give only one of --scale, --width, --height, --fit and --print", 2)
    # Idle OpenMP threads would spin on the cores that encoders, or ffmpeg in a pipe, are waiting for.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    from psyco_numba.jobs.options import FileOptions

    sides = given["height"], given["width"]
    settings = {field.name: given[field.name] for field in fields(FileOptions) if field.name in given}
    return settings | {"size": None if sides == (None, None) else sides}


def json_record(report: Report) -> dict[str, object]:
    coverage = [dict(zip(("name", "share", "reason"), each, strict=True)) for each in report.coverage]
    return {key: value for key, value in asdict(report).items() if key != "data"} | {"coverage": coverage}


def print_report(report: Report, *, named: bool = True) -> None:
    """Say what became of an input. If it is `named`, the name of its output goes to standard output."""
    source = report.source or "standard input"
    for text in (*(f"found {each}" for each in report.findings), *report.notes):
        note(f"psyco: {source}: {text}")
    for name, share, reason in report.coverage:
        note(
            f"psyco: {source}: reference {name} "
            + (f"was not used: {reason}" if reason else f"served {share:.0%}")
        )
    if report.status == "failed":
        report_error(f"{source}: {report.reason}")
    elif report.status == "skipped":
        note(f"psyco: skipped {report.destination}: {report.reason}")
    elif report.status == "written" and report.destination and named:
        print(plain(report.destination), flush=True)


def _print_summary(reports: list[Report]) -> None:
    ignored: dict[str, list[Report]] = {}
    for report in reports:
        if report.status == "ignored":
            ignored.setdefault(report.reason, []).append(report)
    for reason, (first, *others) in ignored.items():
        note(f"psyco: ignored {first.source}{f' and {len(others)} more' if others else ''}: {reason}")
    for advice in dict.fromkeys(report.advice for report in reports if report.advice):
        note(f"psyco: {advice}")
    counts = Counter(report.status for report in reports if report.status != "ignored")
    if counts.total() > 1:
        note(
            "psyco: "
            + ", ".join(f"{counts[each]} {each}" for each in ("written", "skipped", "failed") if counts[each])
        )


@contextmanager
def progress_bar() -> Iterator[Callable[[float], None] | None]:
    if not sys.stderr.isatty():
        yield None  # and Rich is never imported
        return
    with progress() as bar:
        task = bar.add_task("Upscaling", total=1)
        yield lambda share: bar.update(task, completed=share)


@contextmanager
def stopping_cleanly() -> Iterator[None]:
    """Treat `kill` as Ctrl-C, which removes the partial outputs."""
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
