"""The one parallel driver.

A band kernel (see `jit.band_kernel`) is serial, and takes its band, its worker and the arguments given to
`bind`. The driver calls kernels by address, so its `prange` loop is compiled once, whatever they are.
"""

import os
import threading
from contextlib import nullcontext
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import types
from numba.core import callconv
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic
from numba.np.ufunc import parallel as threading_layer

from psyco_numba.errors import InputError
from psyco_numba.runtime.compiler import BAND_FUNCTION, UNRECORDED, WORD
from psyco_numba.runtime.cpu import available_cores
from psyco_numba.runtime.jit import Compiled, kernel, leaf_kernel, parallel

_NUMBERS = frozenset({bool, int, float, np.int64, np.float32, np.float64})
_BANDS_BETWEEN_SIGNALS = 64  # for each worker; Python handles Ctrl-C only between launches

# Numba's workqueue layer aborts when two threads enter it, and its OpenMP layer kills a forked child.
# Whoever cannot take this lock runs the same bands serially.
_pool = threading.Lock()


def _after_fork() -> None:
    global _pool
    _pool = threading.Lock()
    if threading_layer._is_initialized:
        _pool.acquire()  # for ever: the parent's threads did not come along


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)

_packers: dict[tuple[Any, ...], tuple[Any, int]] = {}


class Step(NamedTuple):
    """A band kernel with its arguments, which it keeps alive."""

    addresses: tuple[int, int]
    job: np.ndarray
    arguments: tuple[Any, ...]


@intrinsic
def _call(_: Any, address: Any, job: Any, band: Any, worker: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.call(builder.inttoptr(values[0], BAND_FUNCTION.as_pointer()), values[1:])

    return types.int64(types.int64, types.int64, types.int64, types.int64), generate


@intrinsic
def _raise(_: Any, record: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        convention, exception = context.call_conv, builder.inttoptr(values[0], callconv.excinfo_ptr_t)
        status = convention._get_return_status(builder, callconv.RETCODE_USEREXC, exception)
        convention.return_status_propagate(builder, status)

    return types.void(types.int64), generate


@intrinsic
def _take_next(_: Any, counter: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(counter)(context, builder, values[0]).data
        return builder.atomic_rmw("add", data, WORD(1), "monotonic")

    return types.int64(counter), generate


@kernel
def _rethrow(failure: int) -> None:
    if failure == UNRECORDED:
        raise RuntimeError("a kernel failed")
    _raise(failure)  # type: ignore[call-arg]


@leaf_kernel
def _drain(program: np.ndarray, counter: np.ndarray, failure: np.ndarray, stop: int, worker: int) -> None:
    while not failure[0]:
        band: int = _take_next(counter)  # type: ignore[call-arg]
        if band >= stop:
            return
        for step in range(len(program)):
            record: int = _call(program[step, 0], program[step, 1], band, worker)  # type: ignore[call-arg]
            if record:
                failure[0] = record
                return


@parallel
def _share(program: np.ndarray, counter: np.ndarray, failure: np.ndarray, stop: int, workers: int) -> None:
    for worker in numba.prange(workers):
        _drain(program, counter, failure, stop, np.int64(worker))


def _kind(value: Any) -> Any:
    """A key that tells Numba types apart, several times faster than `numba.typeof`."""
    if isinstance(value, np.ndarray):
        return value.dtype, value.ndim, value.flags.num
    if isinstance(value, tuple):
        return type(value), *[kind if (kind := type(item)) in _NUMBERS else _kind(item) for item in value]
    return type(value)


def bind(function: Compiled, *arguments: Any) -> Step:
    """Make a step of a band kernel and its arguments: arrays, numbers and tuples of those."""
    key = function, _kind(arguments)
    if key not in _packers:
        with global_compiler_lock:
            job_type, context = numba.typeof(arguments), function.targetctx
            size = context.get_abi_sizeof(context.get_value_type(job_type))
            _packers[key] = function.compile((types.int64[::1], job_type)), size // 8 + 1
    pack, words = _packers[key]
    job = np.empty(words, np.int64)
    return Step(pack(job, arguments), job, arguments)


def worker_count(threads: int | None = None) -> int:
    """How many workers `run_bands` uses at most for this request."""
    if threads is not None and (not isinstance(threads, int | np.integer) or threads < 1):
        raise InputError(f"threads must be a whole number from 1 up, not {threads!r}")
    return min(int(threads or available_cores()), numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]


def run_bands(count: int, *steps: Step, threads: int | None = None) -> None:
    """Run `steps` in order on each of `count` bands. Kernels get a `worker` below `worker_count(threads)`.

    An exception in a kernel stops every worker after its current band, and is raised here.
    """
    program = np.array([step.addresses for step in steps], np.int64)
    workers = min(worker_count(threads), count)
    launch = _BANDS_BETWEEN_SIGNALS * max(workers, 1)
    failure = np.zeros(1, np.int64)
    for start in range(0, count, launch):
        counter, stop = np.array([start], np.int64), min(start + launch, count)
        if workers > 1 and _pool.acquire(blocking=False):
            try:
                _launch(program, counter, failure, stop, workers)
            finally:
                _pool.release()
        else:
            _drain(program, counter, failure, stop, 0)
        if failure[0]:
            _rethrow(failure[0])


def _launch(program: np.ndarray, counter: np.ndarray, failure: np.ndarray, stop: int, workers: int) -> None:
    if not threading_layer._is_initialized:
        with global_compiler_lock:  # which a fork waits for
            # Numba's own lock against forks would start a second Python, to track its semaphore.
            threading_layer._backend_init_process_lock = nullcontext()  # type: ignore[assignment]
            threading_layer._launch_threads()
    callers_choice = numba.get_num_threads()
    numba.set_num_threads(workers)  # idle OpenMP threads would spin away a cgroup's quota
    try:
        _share(program, counter, failure, stop, workers)
    finally:
        numba.set_num_threads(callers_choice)
