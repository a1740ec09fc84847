"""Where a call's time goes, kernel by kernel."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from unittest import mock

import numpy as np

import psyco_numba as psyco
from bench.arithmetic import multiply_adds, peak
from bench.images import frame
from bench.report import heading, milliseconds, table
from bench.timing import THREADS, least_time
from psyco_numba.engine import tiles
from psyco_numba.runtime import driver

MODELS = ("psyco-32", "psyco-1024", "fast", "balanced", "best", "photo-fast", "photo")
JOBS = {
    "pixels": "Read, write",
    "symmetry": "DCT tests",
    "mixing": "Interpolate, copy",
    "stage": "Stages",
    "method": "Stages",
    "filters": "Chroma",
    "": "The rest",
}
"""By the module that a kernel is in."""


def module_of(step: driver.Step) -> str:
    kind = driver._kind(step.arguments)
    kernels = (kernel for kernel, each in driver._packers if each == kind)
    own = next(
        each for each in kernels if driver.bind(each, *step.arguments).addresses[0] == step.addresses[0]
    )
    return own.__module__.rpartition(".")[2]


def row(name: str, image: np.ndarray, peak_rate: float) -> Iterator[str]:
    with mock.patch.object(tiles, "run_bands", wraps=driver.run_bands) as launch:
        psyco.upscale(image, 2, model=name, threads=THREADS)
    count, *steps = launch.call_args.args
    seconds = Counter()
    for step in steps:
        job = JOBS.get(module_of(step), JOBS[""])
        seconds[job] += least_time(partial(driver.run_bands, count, step, threads=THREADS))
    yield f"`{name}`"
    yield from (milliseconds(seconds[job]) for job in dict.fromkeys(JOBS.values()))
    work = multiply_adds(psyco.load_model(name, 2)) * image.shape[0] * image.shape[1]
    yield f"{work / seconds['Stages'] / peak_rate:.0%}"


def main() -> None:
    heading(
        "Kernels",
        f"Each kernel alone, on the detailed 960x540 RGB frame at x2 with {THREADS} threads. A stage's time "
        "includes its fold, overlap-add and halo; its share of the int16 peak counts only its products, "
        "of which those in bytes can pass it.",
    )
    image, rate = frame(colour=True, detailed=True), peak(np.int32)
    header = ["Model", *dict.fromkeys(JOBS.values()), "Stages' share of peak"]
    table(header, (list(row(name, image, rate)) for name in MODELS))


if __name__ == "__main__":
    main()
