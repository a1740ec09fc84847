"""Compiler flags, chosen once.

No kernel gets fast-math: results must not depend on how an image is cut, so the order of every sum is
the one written. Multiply-adds fuse only where `vectors.multiply_add` asks for it.
"""

from collections.abc import Callable
from typing import Any

import numba

from psyco_numba.runtime.cache import KernelCache
from psyco_numba.runtime.compiler import KernelCompiler, RoutineCompiler, packer

Compiled = Any
"""A Numba dispatcher."""


def _compiler(*, cached: bool, **flags: Any) -> Callable[[Callable[..., Any]], Compiled]:
    flags |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    flags |= {
        "pipeline_class": KernelCompiler if cached else RoutineCompiler,
        "no_cpython_wrapper": not cached,
    }

    def compile_lazily(function: Callable[..., Any]) -> Compiled:
        dispatcher: Compiled = numba.njit(**flags)(function)  # type: ignore[call-overload]
        if cached:
            dispatcher._cache = KernelCache(dispatcher)
        return dispatcher

    return compile_lazily


kernel = _compiler(cached=True)
"""An entry point that may allocate."""

leaf_kernel = _compiler(cached=True, _nrt=False)
"""An entry point with no reference counting, which would halve the speed of a tight loop."""

parallel = _compiler(cached=True, parallel=True)
"""The driver's `prange` loop."""

routine = _compiler(cached=False, _nrt=False)
"""A loop that only kernels call."""

inline = _compiler(cached=False, _nrt=False, forceinline=True)
"""A few operations that melt into the calling kernel."""

_allocating_routine = _compiler(cached=False, _nrt=True)


def band_kernel(function: Callable[..., None]) -> Compiled:
    """A serial `function(band, worker, ...)` for the driver, whose other arguments are given to `bind`."""
    return leaf_kernel(packer(routine(function)))


def allocating_band_kernel(function: Callable[..., None]) -> Compiled:
    """A `band_kernel` that may allocate.

    Its arguments are packed with no reference counts, which would not outlive the packing.
    """
    return leaf_kernel(packer(_allocating_routine(function)))
