"""The one parallel driver.

A band kernel (see `jit.band_kernel`) is serial, and takes its band, its worker and the arguments given to
`bind`. The driver calls kernels by address, so its `prange` loop is compiled once, whatever they are.
"""

import os
import threading
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.types.function_type import CompileResultWAP
from numba.extending import intrinsic
from numba.np.ufunc import parallel as threading_layer

from psyco_numba.errors import InputError
from psyco_numba.runtime.cpu import available_cores
from psyco_numba.runtime.jit import Compiled, kernel, leaf_kernel, parallel

_BANDS_BETWEEN_SIGNALS = 64  # for each worker; Python handles Ctrl-C only between launches

# Numba's workqueue layer aborts when two threads enter it, and its OpenMP layer kills a forked child.
# Whoever cannot take this lock runs the same bands serially.
_pool = threading.Lock()


def _after_fork() -> None:
    global_compiler_lock.release()
    if threading_layer._is_initialized:
        _pool.acquire(blocking=False)  # for ever: the parent's threads did not come along


if hasattr(os, "register_at_fork"):
    # A fork waits for any compilation, or the child would inherit a lock that no thread of its own holds.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=_after_fork,
    )

_entry_points: dict[tuple[Any, ...], tuple[int, int, Any]] = {}


class Step(NamedTuple):
    """A band kernel with its arguments, which it keeps alive."""

    addresses: tuple[int, int]
    job: np.ndarray
    arguments: tuple[Any, ...]


@intrinsic
def _place(_: Any, job: Any, arguments: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(job)(context, builder, values[0]).data
        slot = builder.bitcast(data, context.get_value_type(arguments).as_pointer())
        builder.store(values[1], slot)
        return builder.ptrtoint(data, ir.IntType(64))

    return types.int64(job, arguments), generate


@intrinsic
def _call(_: Any, address: Any, job: Any, band: Any, worker: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer, index = ir.IntType(8).as_pointer(), ir.IntType(64)
        function = ir.FunctionType(pointer, [pointer, index, index]).as_pointer()
        builder.call(
            builder.inttoptr(values[0], function), [builder.inttoptr(values[1], pointer), *values[2:]]
        )

    return types.void(types.int64, types.int64, types.int64, types.int64), generate


@intrinsic
def _take_next(_: Any, counter: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(counter)(context, builder, values[0]).data
        return builder.atomic_rmw("add", data, ir.IntType(64)(1), "monotonic")

    return types.int64(counter), generate


@kernel
def _pack(job: np.ndarray, arguments: tuple[Any, ...]) -> int:
    return _place(job, arguments)  # type: ignore[call-arg]


@leaf_kernel
def _drain(program: np.ndarray, counter: np.ndarray, stop: int, worker: int) -> None:
    while True:
        band: int = _take_next(counter)  # type: ignore[call-arg]
        if band >= stop:
            return
        for step in range(len(program)):
            _call(program[step, 0], program[step, 1], band, worker)  # type: ignore[call-arg]


@parallel
def _share(program: np.ndarray, counter: np.ndarray, stop: int, workers: int) -> None:
    for worker in numba.prange(workers):
        _drain(program, counter, stop, np.int64(worker))


def _kind(value: Any) -> Any:
    """A key that tells Numba types apart, several times faster than `numba.typeof`."""
    if isinstance(value, np.ndarray):
        return value.dtype, value.ndim, value.flags.num
    if isinstance(value, tuple):
        return type(value), *map(_kind, value)
    return type(value)


def bind(function: Compiled, *arguments: Any) -> Step:
    """Make a step of a band kernel and its arguments: arrays, numbers and tuples of those."""
    key = function, _kind(arguments)
    if key not in _entry_points:
        job_type = numba.typeof(arguments)
        compiled = function.get_compile_result(types.void(types.CPointer(job_type), types.int64, types.int64))
        size = function.targetctx.get_abi_sizeof(function.targetctx.get_value_type(job_type))
        _entry_points[key] = (
            CompileResultWAP(compiled).__wrapper_address__(),
            size // 8 + 1,
            _pack.compile((types.int64[::1], job_type)),
        )
    address, words, pack = _entry_points[key]
    job = np.empty(words, np.int64)
    return Step((address, pack(job, arguments)), job, arguments)


def worker_count(threads: int | None = None) -> int:
    """How many workers `run_bands` uses at most for this request."""
    if threads is not None and (not isinstance(threads, int | np.integer) or threads < 1):
        raise InputError(f"threads must be a whole number from 1 up, not {threads!r}")
    return min(int(threads or available_cores()), numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]


def run_bands(count: int, *steps: Step, threads: int | None = None) -> None:
    """Run `steps` in order on each of `count` bands. Kernels get a `worker` below `worker_count(threads)`."""
    program = np.array([step.addresses for step in steps], np.int64)
    workers = min(worker_count(threads), count)
    launch = _BANDS_BETWEEN_SIGNALS * max(workers, 1)
    for start in range(0, count, launch):
        counter, stop = np.array([start], np.int64), min(start + launch, count)
        if workers > 1 and _pool.acquire(blocking=False):
            try:
                _launch(program, counter, stop, workers)
            finally:
                _pool.release()
        else:
            _drain(program, counter, stop, 0)


def _launch(program: np.ndarray, counter: np.ndarray, stop: int, workers: int) -> None:
    callers_choice = numba.get_num_threads()
    numba.set_num_threads(workers)  # idle OpenMP threads would spin away a cgroup's quota
    try:
        _share(program, counter, stop, workers)
    finally:
        numba.set_num_threads(callers_choice)
