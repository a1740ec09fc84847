"""Holding OpenCV and BLAS to a caller's thread limit.

Their settings belong to the whole process, and calls overlap in any order. So the least limit of those in
force applies, and the last call to end puts back what the first one found.
"""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import cv2
from threadpoolctl import ThreadpoolController

from psyco_numba.runtime.cpu import available_cores
from psyco_numba.runtime.driver import worker_count

_lock = threading.Lock()
_limits: dict[object, int] = {}
_found: list[
    tuple[Callable[[int], object], int]
] = []  # how to set each library's count, and the program's own


def _apply_limits() -> None:
    if not _found:
        _found.append((cv2.setNumThreads, cv2.getNumThreads()))
        libraries = ThreadpoolController().select(user_api="blas").lib_controllers
        _found.extend((library.set_num_threads, library.num_threads) for library in libraries)
    for set_count, own in _found:
        set_count(min([own, *_limits.values()]))
    if not _limits:
        _found.clear()


def _after_fork() -> None:
    global _lock
    _lock = threading.Lock()
    _limits.clear()  # those calls go on in the parent alone


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


@contextmanager
def library_threads(threads: int | None) -> Iterator[None]:
    """Limit both within the block. They are touched only if the limit is below the count of cores."""
    workers, call = worker_count(threads), object()
    if workers >= available_cores():
        yield
        return
    try:
        with _lock:
            _limits[call] = workers
            _apply_limits()
        yield
    finally:
        with _lock:
            _limits.pop(call, None)
            _apply_limits()
