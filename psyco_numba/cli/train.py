"""`psyco train`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from psyco_numba.cli import options
from psyco_numba.cli.console import announce_compiling, fail, note, plain, progress

_AXES = ("sign", "horizontal", "vertical", "transpose")


def _model(name: str, text: str) -> Any:
    return Option(name, metavar="MODEL", autocompletion=options.complete_model, help=text)


def _number(text: str, *names: str, least: int = 1, most: int | None = None, metavar: str = "N") -> Any:
    return Option(*names, min=least, max=most, metavar=metavar, help=text)


def train(
    folders: Annotated[list[Path], Argument(metavar="FOLDER", help="Sharp images to learn from.")],
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The model file to write (.npz).")],
    scale: Annotated[
        int, _number("2, 3 or 4; also 1 for photo and photo-fast.", "--scale", "-s", least=1, most=4)
    ] = 2,
    recipe: Annotated[
        str | None, _model("--recipe", "Use this shipped model's settings. Default: psyco-32, or --from's.")
    ] = None,
    start: Annotated[str | None, _model("--from", "Fine-tune this cascade: a name or a file.")] = None,
    pairs: Annotated[
        list[Path] | None,
        Option("--pairs", metavar="FOLDER", help="Cascades: real small images, named as the sharp ones are."),
    ] = None,
    seed: Annotated[int, _number("The same seed gives the same model.", least=0)] = 0,
    minutes: Annotated[float | None, _number("Cascades: train for this long.", least=0)] = None,
    steps: Annotated[int | None, _number("Cascades: train for this many steps.")] = None,
    kernels: Annotated[
        list[str] | None,
        Option("--kernel", metavar="NAME", help="Cascades: bicubic, lanczos, bilinear or box. Repeatable."),
    ] = None,
    blur: Annotated[
        float | None, _number("Cascades: the most blur, in input pixels.", least=0, most=4, metavar="SIGMA")
    ] = None,
    noise: Annotated[
        float | None, _number("Cascades: the most noise, out of 255.", least=0, most=255, metavar="SIGMA")
    ] = None,
    jpeg: Annotated[
        int | None, _number("Cascades: the lowest JPEG quality; 0 for no JPEG.", least=0, most=100)
    ] = None,
    atoms: Annotated[int | None, _number("PSyCo and sc: the size of the dictionary.")] = None,
    neighbourhood: Annotated[int | None, _number("PSyCo: the patches that fit each regressor.")] = None,
    regularisation: Annotated[float | None, _number("PSyCo: regularisation.", "--lambda", least=0)] = None,
    unfolded: Annotated[
        list[str] | None,
        Option("--no-symmetry", metavar="AXIS", help=f"PSyCo: do not fold {', '.join(_AXES)}. Repeatable."),
    ] = None,
    apr: Annotated[
        bool | None, Option("--apr/--no-apr", help="sc: also learn from warped patches, for upscale --apr.")
    ] = None,
    paper_steps: Annotated[
        bool, Option("--paper-steps", help="es, nlm and sc: align patches exactly as the APR paper does.")
    ] = False,
    threads: options.Threads = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Train a model on your own images, or fine-tune a shipped one.

    If a cascade's training is interrupted, the same command resumes it.
    """
    if unknown := set(unfolded or ()) - set(_AXES):
        fail(f"there is no symmetry {min(unknown)!r}: choose from {', '.join(_AXES)}", 2)
    given: dict[str, Any] = {
        "steps": steps,
        "kernels": kernels or None,
        "blur": blur,
        "noise": noise,
        "jpeg": jpeg,
        "atoms": atoms,
        "neighbourhood": neighbourhood,
        "regularisation": regularisation,
        "symmetries": [axis for axis in _AXES if axis not in unfolded] if unfolded else None,
        "apr": apr,
        "paper_steps": paper_steps or None,
    }
    from psyco_numba import training
    from psyco_numba.runtime.atomic import check_writable

    check_writable(output, overwrite)
    checkpoint = output.with_name(f"{output.stem}.checkpoint.npz")
    if checkpoint.exists():
        note(f"psyco: found checkpoint {checkpoint}")
    announce_compiling()
    with progress() as bar:
        task = bar.add_task("", total=1)
        model = training.train(
            folders,
            scale,
            recipe=recipe,
            seed=seed,
            start=start,
            pairs=pairs or None,
            minutes=minutes,
            checkpoint=checkpoint,
            threads=threads,
            progress=lambda done, status: bar.update(task, completed=done, description=status),
            **{key: value for key, value in given.items() if value is not None},
        )
    model.save(output, overwrite=overwrite)
    record = model.recipe
    print(plain(f"{output}: x{scale}, trained on {record['images']} images"))
    if "psnr_after" in record:
        checkpoint.unlink(missing_ok=True)
        after, gain = record["psnr_after"], record["psnr_after"] - record["psnr_before"]
        rival = start or ("its starting point" if "start" in record else "bicubic")
        basis = "real pairs" if pairs else "images, as this training reduced and degraded them"
        print(plain(f"{after:.2f} dB, {gain:+.2f} dB over {rival}, on {record['held_out']} held-out {basis}"))
        if not pairs:
            note("psyco: real files may differ from those: score and train on your own with --pairs")
