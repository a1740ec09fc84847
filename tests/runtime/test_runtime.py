import math

import numpy as np
import pytest

from psyco_numba import InputError, PsycoError
from psyco_numba.runtime.atomic import atomic_path
from psyco_numba.runtime.cpu import cgroup_quota
from psyco_numba.runtime.driver import bind, run_bands, worker_count
from psyco_numba.runtime.jit import allocating_band_kernel, band_kernel
from psyco_numba.runtime.products import PEAK, quantise


def test_every_band_runs_each_step_once_in_order():
    @band_kernel
    def append_digit(band, worker, values, digit):
        values[band] = 10 * values[band] + digit

    values = np.zeros(1001, np.int64)
    run_bands(1000, bind(append_digit, values, 1), bind(append_digit, values, 2))
    assert values.tolist() == [12] * 1000 + [0]


@band_kernel
def fail_in_one_band(band, worker, done, bad):
    if band == bad:
        raise ValueError("a bad band")
    done[band] = 1


@allocating_band_kernel
def allocate(band, worker, sizes):
    numbers = np.ones(sizes[band])
    if len(numbers) == 7:
        raise IndexError(band, len(numbers))
    sizes[band] = numbers.sum() + 1


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("bad", [0, 1, 200, 999])
def test_an_exception_in_a_band_reaches_the_caller(threads, bad):
    done = np.zeros(1000, np.int64)
    with pytest.raises(ValueError, match="a bad band"):
        run_bands(1000, bind(fail_in_one_band, done, bad), threads=threads)
    assert not done[bad + 128 :].any()
    run_bands(1000, bind(fail_in_one_band, done, -1), threads=threads)
    assert done.all()


def test_a_kernel_that_allocates_can_fail_with_values_or_for_want_of_memory():
    with pytest.raises(MemoryError):
        run_bands(2, bind(allocate, np.array([1, 2**56])))
    with pytest.raises(IndexError) as caught:
        run_bands(3, bind(allocate, np.array([1, 2, 7])))
    assert caught.value.args == (2, 7)
    run_bands(3, bind(allocate, sizes := np.array([1, 2, 3])))
    assert sizes.tolist() == [2, 3, 4]


@pytest.mark.parametrize("threads", [0, -1, 1.5, "2"])
def test_a_bad_thread_count_is_refused(threads):
    with pytest.raises(InputError, match="threads"):
        worker_count(threads)


@pytest.mark.parametrize("rectified", [False, True])
@pytest.mark.parametrize("inputs", [2, 36, 256])
def test_no_input_overflows_a_quantised_sum(rng, inputs, rectified):
    weights = rng.standard_cauchy((50, inputs))
    weights[0], weights[1] = 1, 0
    pairs, steps = quantise(weights, rectified=rectified)
    whole = pairs.view(np.int16).astype(np.int64)
    assert (abs(whole * steps[:, None] - weights) <= 0.51 * steps[:, None]).all()
    for sign in (1, -1):
        worst = np.where(sign * whole > 0, PEAK, 0 if rectified else -PEAK)
        assert abs((whole * worst).sum(axis=1)).max() + 2**15 < 2**31


@pytest.mark.parametrize(
    ("files", "quota"),
    [
        ({}, math.inf),
        ({"cpu.max": "max 100000"}, math.inf),
        ({"a/cpu.max": "150000 100000", "a/b/cpu.max": "400000 100000"}, 1.5),
        ({"cpu/cpu.cfs_quota_us": "200000", "cpu/cpu.cfs_period_us": "100000"}, 2),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, math.inf),
    ],
)
def test_cgroup_quota(tmp_path, files, quota):
    for name, text in (files | {"membership": "0::/a/b"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert cgroup_quota(tmp_path, tmp_path / "membership") == quota


def test_a_failed_write_leaves_the_old_file_alone(tmp_path):
    path = tmp_path / "kept"
    path.write_text("old")
    with pytest.raises(InputError, match="already exists"), atomic_path(path):
        pass
    with pytest.raises(PsycoError, match="No space"), atomic_path(path, overwrite=True) as partial:
        partial.write_text("half")
        raise OSError(28, "No space left on device")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("kept", "old")]
