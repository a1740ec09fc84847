"""The time and memory of training."""

from pathlib import Path
from tempfile import TemporaryDirectory

from bench.images import T91
from bench.report import heading, table, verdict
from bench.timing import PSYCO, THREADS, run_command

STEPS, TILES, TILE_PIXELS = 8000, 16, 32 * 32


def main() -> None:
    heading("Training", f"The whole command, on T91 with {THREADS} threads. x4 is PSyCo's costliest scale.")
    with TemporaryDirectory() as folder:
        command = (*PSYCO, "train", T91, "-o", Path(folder) / "model.npz", "--overwrite", "-j", THREADS)
        paper = run_command((*command, "--recipe", "psyco-1024", "-s", 4))
        run_command((*command, "--recipe", "fast", "--steps", 1))  # compiles
        fast = run_command((*command, "--recipe", "fast", "--steps", STEPS))
    rate = STEPS * TILES * TILE_PIXELS / fast.seconds / 1e6
    rows = [
        (
            "`psyco-1024` x4",
            paper,
            f"300 s and 6 GB, {verdict(paper.seconds < 300 and paper.megabytes < 6000)}",
        ),
        (
            f"`fast` x2, {STEPS} steps: {rate:.1f} million input pixels a second",
            fast,
            f"2, {verdict(rate >= 2)}",
        ),
    ]
    table(
        ["Job", "Time", "Peak memory", "Target"],
        ([job, f"{usage.seconds:.0f} s", f"{usage.megabytes:.0f} MB", goal] for job, usage, goal in rows),
    )


if __name__ == "__main__":
    main()
