"""Compiler flags, chosen once.

No kernel gets fast-math: results must not depend on how an image is cut, so the order of every sum is
the one written. Multiply-adds fuse only where `vectors.multiply_add` asks for it.
"""

from collections.abc import Callable
from types import FunctionType
from typing import Any

import numba

from psyco_numba.runtime.cache import KernelCache, cache_folder

Compiled = Any
"""A Numba dispatcher."""


def _compiler(*, cached: bool, **flags: bool) -> Callable[[Callable[..., Any]], Compiled]:
    def compile_lazily(function: Callable[..., Any]) -> Compiled:
        dispatcher: Compiled = numba.njit(nogil=True, error_model="numpy", **flags)(function)  # type: ignore[call-overload]
        if cached and cache_folder():
            dispatcher._cache = KernelCache(function)
        return dispatcher

    return compile_lazily


_PRIVATE = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}

kernel = _compiler(cached=True)
"""An entry point that may allocate."""

leaf_kernel = _compiler(cached=True, _nrt=False)
"""An entry point with no reference counting, which would halve the speed of a tight loop."""

parallel = _compiler(cached=True, parallel=True)
"""The driver's `prange` loop."""

routine = _compiler(cached=False, **_PRIVATE)
"""A loop that only kernels call."""

inline = _compiler(cached=False, forceinline=True, **_PRIVATE)
"""A few operations that melt into the calling kernel."""

_allocating_routine = _compiler(cached=False, no_cpython_wrapper=True, no_cfunc_wrapper=True)


def _enter(job: Any, band: int, worker: int) -> None:
    _body(band, worker, *job[0])  # type: ignore[name-defined]  # noqa: F821


def _entry(function: Callable[..., None], body: Compiled) -> FunctionType:
    """`_enter` under the name of `function`, calling `body`. The driver gives every kernel this signature."""
    entry = FunctionType(_enter.__code__, {"_body": body, "__name__": function.__module__})
    entry.__name__, entry.__doc__ = function.__name__, function.__doc__
    entry.__qualname__ = f"{function.__qualname__}_entry"
    return entry


def band_kernel(function: Callable[..., None]) -> Compiled:
    """A serial `function(band, worker, ...)` for the driver, whose other arguments are given to `bind`."""
    return leaf_kernel(_entry(function, routine(function)))


def allocating_band_kernel(function: Callable[..., None]) -> Compiled:
    """A `band_kernel` that may allocate."""
    return kernel(_entry(function, _allocating_routine(function)))
