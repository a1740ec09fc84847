"""Start-up, and each command's time and memory, with a cold kernel cache and a warm one."""

import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

from bench.images import ROOT, SHARED, T91, mosaic, read
from bench.report import heading, table, verdict, wants_full
from bench.timing import PSYCO, run_command

HELP_SECONDS, FIRST_SECONDS = 0.3, 20
BATCH, FRAMES = 20, 60


def start_up(folder: Path) -> Iterator[list[str]]:
    cache = {"NUMBA_CACHE_DIR": str(folder / "kernels")}
    small = (*PSYCO, "upscale", ROOT / "data/astronaut.png", "-o", folder / "small.png", "--overwrite")
    first = run_command(small, **cache)
    if "compiling" not in first.stderr:
        raise SystemExit("the first run did not say that it was compiling")
    Image.open(ROOT / "data/astronaut.png").save(folder / "small.jpg")
    jpeg = (*PSYCO, "upscale", folder / "small.jpg", "--overwrite")
    pairs = [
        (run_command(jpeg, **cache).seconds, run_command((sys.executable, "-c", "import numba")).seconds)
        for _ in range(7)
    ]
    ours, numba = np.min(pairs, axis=0)
    yield [
        "A 256x256 JPEG, warm",
        f"{ours:.2f} s",
        f"{ours / numba:.2f} times `import numba`, {verdict(ours <= 2 * numba)}",
    ]
    for name, seconds, limit in (
        ("`psyco --help`", min(run_command((*PSYCO, "--help")).seconds for _ in range(5)), HELP_SECONDS),
        ("A 256x256 PNG, the very first run", first.seconds, FIRST_SECONDS),
    ):
        yield [name, f"{seconds:.2f} s", f"{limit} s, {verdict(seconds < limit)}"]


def jobs(folder: Path) -> dict[str, tuple[object, ...]]:
    """Write the inputs, and return each command's arguments. All write under `folder / "out"`."""
    graf, out = SHARED / "datasets/pairs/graf", folder / "out"
    photo = mosaic(1080, 1920, [read(graf / "img1.png"), read(graf / "img3.png")])
    (folder / "batch").mkdir()
    for index in range(BATCH):
        Image.fromarray(np.roll(photo, 50 * index, axis=1)).save(folder / f"batch/{index}.jpg", quality=90)
    Image.fromarray(read(graf / "img2.png")).reduce(4).save(folder / "overview.png")
    with (folder / "clip.y4m").open("wb") as clip:
        clip.write(b"YUV4MPEG2 W960 H540 F30:1 Ip A1:1 C420jpeg\n")
        for left in range(FRAMES):
            view = photo[:540, left : left + 960]
            clip.writelines(
                [b"FRAME\n", *(plane.tobytes() for plane in (view[..., 1], *[view[::2, ::2, 0]] * 2))]
            )
    one, overview, reference = folder / "batch/0.jpg", folder / "overview.png", graf / "img1.png"
    return {
        "A 1080p JPEG": ("upscale", one, "-o", out / "one.jpg"),
        f"{BATCH} such JPEGs": ("upscale", folder / "batch", "-o", out),
        f"{FRAMES} frames of 540p Y4M": (
            "upscale",
            folder / "clip.y4m",
            "-m",
            "fast",
            "-o",
            out / "clip.y4m",
        ),
        "200x160 at x4, with a reference": (
            "upscale",
            overview,
            "-s",
            4,
            "--reference",
            reference,
            "-o",
            out,
        ),
        "`match`": ("match", graf / "img2.png", reference),
        "`compare`, 1080p": ("compare", one, "-o", out / "sheet.png"),
        "`evaluate`, Set14": ("evaluate", SHARED / "datasets/test/Set14"),
        "`train --from fast --steps 1000`, T91": (
            "train",
            T91,
            "--from",
            "fast",
            "--steps",
            1000,
            "-o",
            out / "m.npz",
        ),
    }


def commands(folder: Path, apart: bool) -> Iterator[list[str]]:
    for name, arguments in jobs(folder).items():
        if apart:
            shutil.rmtree(folder / "kernels")
        runs = []
        for _ in range(2):
            (folder / "out").mkdir()
            runs.append(run_command((*PSYCO, *arguments), NUMBA_CACHE_DIR=str(folder / "kernels")))
            shutil.rmtree(folder / "out")
        yield [name, f"{runs[0].seconds:.1f} s", f"{runs[1].seconds:.2f} s", f"{runs[1].megabytes:.0f} MB"]


def main() -> None:
    apart = wants_full("empty the kernel cache before each command")
    with TemporaryDirectory() as scratch:
        heading("Start-up", "Wall time of the whole process, with the default model.")
        table(["", "Time", "Target"], start_up(Path(scratch)))
        compiled = "all its kernels" if apart else "the kernels that no command above it has used"
        heading("The commands", f"A first run compiles {compiled}. Memory is the peak resident size, warm.")
        table(["Job", "First run", "Warm", "Memory"], commands(Path(scratch), apart))


if __name__ == "__main__":
    main()
