"""Compiler flags, chosen once.

No kernel gets fast-math: results must not depend on how an image is cut, so the order of every sum is
the one written. Multiply-adds fuse only where `vectors.multiply_add` asks for it.
"""

from collections.abc import Callable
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

lean = _compiler(cached=True, _nrt=False)
"""An entry point with no reference counting, which would halve the speed of a tight loop."""

parallel = _compiler(cached=True, parallel=True)
"""The driver's `prange` loop."""

routine = _compiler(cached=False, **_PRIVATE)
"""A loop that only kernels call."""

inline = _compiler(cached=False, forceinline=True, **_PRIVATE)
"""A few operations that melt into the calling kernel."""
