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

MODELS = ("psyco-32", "psyco-1024", "fast", "balanced", "best")
JOBS = {
    "_read": "Read",
    "_choose": "DCT tests",
    "_mix": "Interpolate, copy",
    "_run_stage": "Stages",
    "_add_detail": "Stages",
    "_restore": "Write",
    "_write": "Write",
}


def row(name: str, image: np.ndarray, peak_rate: float) -> Iterator[str]:
    with mock.patch.object(tiles, "run_bands", wraps=driver.run_bands) as launch:
        psyco.upscale(image, 2, model=name, threads=THREADS)
    count, *steps = launch.call_args.args
    kernels = {address: key[0].__name__ for key, (address, _, _) in driver._entry_points.items()}
    seconds = Counter()
    for step in steps:
        seconds[JOBS[kernels[step.addresses[0]]]] += least_time(
            partial(driver.run_bands, count, step, threads=THREADS)
        )
    yield f"`{name}`"
    yield from (milliseconds(seconds[job]) for job in dict.fromkeys(JOBS.values()))
    work = multiply_adds(psyco.load_model(name, 2)) * image.shape[0] * image.shape[1]
    yield f"{work / seconds['Stages'] / peak_rate:.0%}"


def main() -> None:
    heading(
        "Kernels",
        f"Each kernel alone, on the 960x540 RGB frame at x2 with {THREADS} threads. A stage's time "
        "includes its fold, overlap-add and halo; its share of the int16 peak counts only its products.",
    )
    image, rate = frame(colour=True), peak(np.int32)
    header = ["Model", *dict.fromkeys(JOBS.values()), "Stages' share of peak"]
    table(header, (list(row(name, image, rate)) for name in MODELS))


if __name__ == "__main__":
    main()
