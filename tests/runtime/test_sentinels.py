"""The sentinels that guard the kernels' twins do see a stray write or read."""

import numpy as np
import pytest

from psyco_numba.runtime import driver
from psyco_numba.runtime.jit import band_kernel
from psyco_numba.runtime.vectors import advance, pointer
from tests.sentinels import sentinels


@band_kernel
def move(band, worker, source, read, target, write, wanted):
    if wanted:
        advance(pointer(target), write)[0] = advance(pointer(source), read)[0]


def moved(read, write):
    source, target = np.ones(5, np.float32), np.zeros(5, np.float32)
    with sentinels():
        driver.run_bands(1, driver.bind(move, source, read, target, write, True))
    return target


def test_a_result_comes_back_and_a_stray_read_spoils_it():
    assert moved(4, 1).tolist() == [0, 1, 0, 0, 0]
    assert np.isnan(moved(5, 1)[1])


@pytest.mark.parametrize(("write", "side"), [(-1, "before"), (5, "past"), (1000, "past")])
def test_a_stray_write_fails(write, side):
    with pytest.raises(AssertionError, match=side):
        moved(0, write)
