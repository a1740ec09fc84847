"""Holding OpenCV and BLAS to a caller's thread limit."""

from collections.abc import Iterator
from contextlib import contextmanager

import cv2
from threadpoolctl import threadpool_limits

from psyco_numba.runtime.cpu import available_cores
from psyco_numba.runtime.driver import worker_count


@contextmanager
def library_threads(threads: int | None) -> Iterator[None]:
    """Limit both within the block. Their settings are global, so they are touched only if need be."""
    workers, before = worker_count(threads), cv2.getNumThreads()
    if workers >= available_cores():
        yield
        return
    cv2.setNumThreads(min(workers, before))
    try:
        with threadpool_limits(workers, "blas"):
            yield
    finally:
        cv2.setNumThreads(before)
