"""`psyco evaluate`."""

import json
import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from psyco_numba.cli.console import announce_compiling, plain, print_table, progress
from psyco_numba.cli.options import Apr, Json, Models, Threads, WholeScale
from psyco_numba.models.catalogue import DEFAULT

if TYPE_CHECKING:
    from psyco_numba.evaluation import Score, Scores

_MEASURES = ("psnr", "ssim", "ifc", "seconds")


def evaluate(
    folders: Annotated[
        list[Path], typer.Argument(metavar="FOLDER", help="Folders or files of sharp images.")
    ],
    pairs: Annotated[
        list[Path] | None,
        typer.Option(metavar="FOLDER", help="Real small images with the same names, to upscale instead."),
    ] = None,
    scale: WholeScale = None,
    models: Models = None,
    protocol: Annotated[
        Literal["paper", "rounded"],
        typer.Option(help="Keep the reduced image in floating point, as the PSyCo paper does, or round it."),
    ] = "paper",
    apr: Apr = False,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Score models on your images: PSNR, SSIM, IFC and time.

    Each image is reduced, upscaled again and compared with the original. Only --pairs tells how a model
    does on your own small files. Higher scores are better. Without --model, photo is scored.
    """
    from psyco_numba import evaluation
    from psyco_numba.pipeline.planning import apr_for_each, common_scale

    announce_compiling()
    names = list(dict.fromkeys(models or [DEFAULT]))
    common = common_scale(names, scale)
    results: dict[str, Scores] = {}
    with progress() as bar:
        task = bar.add_task("", total=len(names))

        def show(share: float, image: str) -> None:
            bar.update(task, completed=len(results) + share, description=plain(Path(image).name))

        for name, affine in zip(names, apr_for_each(names, apr), strict=True):
            results[name] = evaluation.evaluate(
                folders,
                scale if pairs else common,
                pairs=pairs or None,
                model=name,
                protocol=protocol,
                apr=affine,
                threads=threads,
                progress=show,
            )
    first = results[names[0]]
    if as_json:
        entries = [
            {
                "model": name,
                "mean": _numbers(scores),
                "images": [{"name": score.name, **_numbers(score)} for score in scores.images],
            }
            for name, scores in results.items()
        ]
        method = {"protocol": "pairs" if pairs else protocol, "measured_on": first.measured_on}
        print(json.dumps({"scale": first.scale, **method, "models": entries}, indent=2))
        return
    rows = [_row(name, score.name, score) for name, scores in results.items() for score in scores.images]
    rows += [_row(name, "mean", scores) for name, scores in results.items()]
    print(f"Measured on {first.measured_on}.")
    print_table(("Model", "Image", "PSNR", "SSIM", "IFC", "Time (ms)"), rows, numbers=range(2, 6))


def _numbers(score: Score | Scores) -> dict[str, float | None]:
    """JSON has no infinity, which is the PSNR of a perfect result."""
    values = {measure: getattr(score, measure) for measure in _MEASURES}
    return {measure: value if math.isfinite(value) else None for measure, value in values.items()}


def _row(model: str, image: str, score: Score | Scores) -> tuple[str, ...]:
    return (
        model,
        image,
        f"{score.psnr:.2f}",
        f"{score.ssim:.4f}",
        f"{score.ifc:.3f}",
        f"{score.seconds * 1e3:.1f}",
    )
