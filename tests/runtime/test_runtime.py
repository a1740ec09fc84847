import math

import numpy as np
import pytest

from psyco_numba import InputError, PsycoError
from psyco_numba.runtime import cache
from psyco_numba.runtime.atomic import atomic_path
from psyco_numba.runtime.cpu import cgroup_quota
from psyco_numba.runtime.driver import bind, run_bands, worker_count
from psyco_numba.runtime.jit import band_kernel
from psyco_numba.runtime.products import PEAK, quantise


def test_every_band_runs_each_step_once_in_order():
    @band_kernel
    def append_digit(band, worker, values, digit):
        values[band] = 10 * values[band] + digit

    values = np.zeros(1001, np.int64)
    run_bands(1000, bind(append_digit, values, 1), bind(append_digit, values, 2))
    assert values.tolist() == [12] * 1000 + [0]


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


def test_a_cache_folder_that_others_can_write_is_not_used(tmp_path, monkeypatch):
    monkeypatch.setattr(cache.config, "CACHE_DIR", str(tmp_path))
    folder = cache.cache_folder.__wrapped__()
    assert folder == (tmp_path / "psyco-numba").resolve()
    folder.chmod(0o777)
    assert cache.cache_folder.__wrapped__() is None


def test_a_kernel_is_stamped_with_its_callees_in_other_files(tmp_path, monkeypatch):
    from psyco_numba.cascade import stages
    from psyco_numba.runtime import vectors

    before = cache._source_stamp.__wrapped__(stages.__name__)
    (tmp_path / "edited.py").write_text("")
    monkeypatch.setattr(vectors, "__file__", str(tmp_path / "edited.py"))
    assert cache._source_stamp.__wrapped__(stages.__name__) != before


def test_a_failed_write_leaves_the_old_file_alone(tmp_path):
    path = tmp_path / "kept"
    path.write_text("old")
    with pytest.raises(InputError, match="already exists"), atomic_path(path):
        pass
    with pytest.raises(PsycoError, match="No space"), atomic_path(path, overwrite=True) as partial:
        partial.write_text("half")
        raise OSError(28, "No space left on device")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("kept", "old")]
