"""`psyco train`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from psyco_numba.cli.console import announce_compiling, fail, note, plain, progress

_AXES = ("sign", "horizontal", "vertical", "transpose")


def train(
    folders: Annotated[list[Path], typer.Argument(metavar="FOLDER...", help="Sharp images to learn from.")],
    output: Annotated[Path, Option("-o", "--output", help="The model file to write (.npz).")],
    scale: Annotated[int, Option("-s", "--scale", min=2, max=4)] = 2,
    recipe: Annotated[
        str | None,
        Option(help="A shipped model whose settings to use. [default: psyco-32, or those of --from]"),
    ] = None,
    start: Annotated[
        str | None, Option("--from", metavar="MODEL", help="Fine-tune this cascade: a name or a file.")
    ] = None,
    seed: Annotated[int, Option(min=0, help="The same seed gives the same model.")] = 0,
    minutes: Annotated[float | None, Option(help="Cascades: train for this long.")] = None,
    steps: Annotated[int | None, Option(min=1, help="Cascades: train for this many steps.")] = None,
    kernels: Annotated[
        list[str] | None,
        Option("--kernel", help="Cascades: reduce by bicubic, lanczos, bilinear or box. Repeatable."),
    ] = None,
    blur: Annotated[
        float | None, Option(min=0, help="Cascades: the widest extra blur, as a sigma in input pixels.")
    ] = None,
    noise: Annotated[
        float | None, Option(min=0, help="Cascades: the strongest noise, as a sigma out of 255.")
    ] = None,
    jpeg: Annotated[
        int | None, Option(min=0, max=100, help="Cascades: the lowest JPEG quality; 0 for no JPEG.")
    ] = None,
    atoms: Annotated[int | None, Option(min=1, help="PSyCo and sc: the size of the dictionary.")] = None,
    neighbourhood: Annotated[
        int | None, Option(min=1, help="PSyCo: the patches that fit each regressor.")
    ] = None,
    regularisation: Annotated[float | None, Option("--lambda", min=0, help="PSyCo: regularisation.")] = None,
    unfolded: Annotated[
        list[str] | None,
        Option("--no-symmetry", metavar="AXIS", help=f"PSyCo: do not fold {', '.join(_AXES)}. Repeatable."),
    ] = None,
    apr: Annotated[bool, Option("--apr", help="sc: add warped patches to the training pool.")] = False,
    threads: Annotated[int | None, Option("-j", "--threads", min=1, help="[default: every core]")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the model file if it exists.")] = False,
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
        "apr": apr or None,
    }
    from psyco_numba import training
    from psyco_numba.runtime.files import check_writable

    check_writable(output, overwrite)
    checkpoint = output.with_name(f"{output.stem}.checkpoint.npz")
    if checkpoint.exists():
        note(f"resuming from {checkpoint}")
    announce_compiling()
    with progress() as bar:
        task = bar.add_task("", total=1)
        model = training.train(
            folders,
            scale,
            recipe=recipe,
            seed=seed,
            start=start,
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
        after, before = record["psnr_after"], record["psnr_before"]
        rival = start or ("its starting point" if "start" in record else "bicubic")
        print(
            plain(
                f"{after:.2f} dB on {record['held_out']} held-out images: {after - before:+.2f} dB over {rival}"
            )
        )
