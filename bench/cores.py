"""Scaling to two threads, the serial share of a call, and what that implies for 64 cores."""

import heapq
import time
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from unittest import mock

import numba
import numpy as np

import psyco_numba as psyco
from bench.images import frame, mosaic, variant
from bench.report import heading, milliseconds, table, verdict
from bench.timing import interleaved
from psyco_numba.runtime import driver

CORES, TWO_THREAD_TARGET = 64, 1.7
MODELS = ("psyco-32", "psyco-1024", "fast", "balanced", "best", "photo")
CASES = (
    ("fast", 2, (540, 960), "grey"),
    ("photo", 2, (1080, 1920), "rgb"),
    ("photo", 2, (32, 60_000), "grey"),
    ("photo-fast", 2, (3000, 4000), "rgba"),
    ("photo-fast", 1.5, (3000, 4000), "rgb"),
    ("psyco-1024", 2, (1080, 1920), "grey"),
)


def simulate(call: Callable[..., object]) -> tuple[float, float]:
    """Cut the work for `CORES` workers, and time each band alone.

    Returns the seconds outside the bands, and those that the bands would take on that many workers.
    """
    spent = {"bands": 0.0, "slowest workers": 0.0}

    def launch(
        program: np.ndarray, counter: np.ndarray, failure: np.ndarray, stop: int, workers: int
    ) -> None:
        began, finishes = time.thread_time(), [0.0] * workers
        for band in range(counter[0], stop):
            counter[0], start = band, time.thread_time()
            driver._drain(program, counter, failure, band + 1, 0)
            heapq.heapreplace(finishes, finishes[0] + time.thread_time() - start)
        spent["bands"] += time.thread_time() - began
        spent["slowest workers"] += max(finishes)

    with (
        mock.patch.object(driver, "_launch", launch),
        mock.patch.object(numba.config, "NUMBA_NUM_THREADS", CORES),
    ):
        start = time.thread_time()
        call(threads=CORES)
        return time.thread_time() - start - spent["bands"], spent["slowest workers"]


def two_threads() -> Iterator[list[str]]:
    for model in MODELS:
        call = partial(psyco.upscale, frame(), 2, model=model)
        one, two = interleaved({count: partial(call, threads=count) for count in (1, 2)}).values()
        goal = f"{TWO_THREAD_TARGET}x, {verdict(one / two >= TWO_THREAD_TARGET)}"
        yield [f"`{model}`", milliseconds(one), milliseconds(two), f"{one / two:.2f}x", goal]


def many_cores() -> Iterator[list[str]]:
    for model, scale, size, channels in CASES:
        call = partial(psyco.upscale, variant(mosaic(*size), channels, "uint8"), scale, model=model)
        one = min(timeit.repeat(partial(call, threads=1), timer=time.thread_time, repeat=2, number=1))
        serial, parallel = np.min([simulate(call) for _ in range(3)], axis=0)
        case = f"`{model}` x{scale}, {size[1]}x{size[0]} {channels}"
        yield [
            case,
            milliseconds(one),
            milliseconds(serial),
            f"{serial / one:.2%}",
            f"{one / (serial + parallel):.0f}x",
        ]


def main() -> None:
    heading("Two threads", "The 960x540 luma frame at x2.")
    table(["Model", "1 thread", "2 threads", "Speed-up", "Target"], two_threads())
    heading(
        "Many cores",
        "The serial part is the measured time outside the bands. The speed-up is an **estimate**: "
        f"the work is cut for {CORES} workers, each band is timed alone, and the times are shared out "
        "as the driver would. It leaves out memory bandwidth, contended page faults and waking threads.",
    )
    table(["Call", "1 thread", "Serial part", "Serial share", f"On {CORES} cores"], many_cores())


if __name__ == "__main__":
    main()
