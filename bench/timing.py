"""Measuring time and memory."""

import math
import os
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

THREADS = 2
PSYCO = (sys.executable, "-m", "psyco_numba")

# A child's peak memory starts from its parent's, so a small process stands between.
_LAUNCHER = """
import os, sys, time
start = time.perf_counter()
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet), 0)
print(time.perf_counter() - start, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024))
sys.exit(status != 0)
"""


class Usage(NamedTuple):
    seconds: float
    megabytes: float
    stderr: str


def turns[Key](calls: Mapping[Key, Callable[[], object]], rounds: int, turn: float) -> dict[Key, list[float]]:
    """The least seconds of each call in each round. They take turns, so that other load hurts all alike.

    A turn repeats its call for `turn` seconds, which outlasts the spinning threads of the one before.
    """
    times = {key: [] for key in calls}
    for _ in range(rounds):
        for key, call in calls.items():
            least, end = math.inf, time.perf_counter() + turn
            while (start := time.perf_counter()) < end:
                call()
                least = min(least, time.perf_counter() - start)
            times[key].append(least)
    return times


def interleaved[Key](
    calls: Mapping[Key, Callable[[], object]], rounds: int = 5, turn: float = 0.08
) -> dict[Key, float]:
    """The least seconds of each call over its `turns`."""
    return {key: min(times) for key, times in turns(calls, rounds, turn).items()}


def least_time(call: Callable[[], object], rounds: int = 3) -> float:
    """The least seconds of one call."""
    return interleaved({None: call}, rounds, turn=0.03)[None]


def peak_megabytes(call: Callable[[], object]) -> float:
    """The most that NumPy, Numba and Python hold during `call`, its result included.

    It runs in a new thread, which has no scratch space left from an earlier call.
    """
    tracemalloc.start()
    try:
        with ThreadPoolExecutor(1) as thread:
            thread.submit(call).result()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def run_command(command: Sequence[object], **environment: str) -> Usage:
    """The wall time and peak resident memory of a command, which must succeed."""
    done = subprocess.run(
        [sys.executable, "-S", "-c", _LAUNCHER, *map(str, command)],
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": ""} | environment,  # pip leaves users with bytecode
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise SystemExit(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
    seconds, megabytes = map(float, done.stdout.split())
    return Usage(seconds, megabytes, done.stderr)
