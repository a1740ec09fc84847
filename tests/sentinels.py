"""Sentinels round every array that a band kernel is given, wherever it was allocated.

For the length of a `run_bands`, each buffer is moved between two margins. Their bytes read as NaN, so a
stray read that matters spoils the result, and a stray write is seen.
"""

import ctypes
import sys
from contextlib import contextmanager

import numpy as np
from numpy.lib.array_utils import byte_bounds

from psyco_numba.runtime import driver

MARGIN, PATTERN = 4096, np.frombuffer(b"\xa5\xa5\xff\xff\xa5\xa5\xff\xff", np.uint8)


def arrays_in(value):
    if isinstance(value, np.ndarray):
        yield value
    elif isinstance(value, tuple):
        for item in value:
            yield from arrays_in(item)


def whole_buffer(array):
    """The first address of all the memory that `array` is a view of, and the one after its last."""
    owner = array
    while (array := getattr(array, "base", None)) is not None:
        owner = array if isinstance(array, np.ndarray) else owner
    return byte_bounds(owner)


class Moved:
    """A copy of some memory, with the same alignment."""

    def __init__(self, start, stop):
        self.original = np.frombuffer((ctypes.c_char * (stop - start)).from_address(start), np.uint8)
        self.room = np.tile(PATTERN, (stop - start + 2 * MARGIN) // 8 + 10)
        self.first = MARGIN + (start - self.room.ctypes.data) % 64
        self.copy = self.room[self.first :][: stop - start]
        self.shift, self.before = self.copy.ctypes.data - start, self.margins()
        self.copy[:] = self.original

    def margins(self):
        return self.room[: self.first].tobytes(), self.room[self.first + len(self.copy) :].tobytes()

    def put_back(self):
        assert self.margins()[0] == self.before[0], "a kernel wrote before the start of an array"
        assert self.margins()[1] == self.before[1], "a kernel wrote past the end of an array"
        if not np.array_equal(self.original, self.copy):
            self.original[:] = self.copy


def guarded(run_bands):
    def run(count, *steps, **options):
        moved, redirected = {}, []
        for step in steps:
            job = step.job.copy()
            for array in (array for array in arrays_in(step.arguments) if array.size):
                bounds = whole_buffer(array)
                moved[bounds] = moved.get(bounds) or Moved(*bounds)
                job[step.job == array.ctypes.data] = array.ctypes.data + moved[bounds].shift
            redirected.append(step._replace(addresses=(step.addresses[0], job.ctypes.data), job=job))
        run_bands(count, *redirected, **options)
        for buffer in moved.values():
            buffer.put_back()

    return run


def replace_everywhere(old, new):
    for name, module in list(sys.modules.items()):
        if name.startswith("psyco_numba.") and vars(module).get("run_bands") is old:
            module.run_bands = new


@contextmanager
def sentinels():
    """Guard all of the package's calls of `run_bands` within the block."""
    plain, checking = driver.run_bands, guarded(driver.run_bands)
    replace_everywhere(plain, checking)
    try:
        yield
    finally:
        replace_everywhere(checking, plain)
