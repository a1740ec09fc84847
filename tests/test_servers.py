"""The library inside a server. Each case runs in its own process, since a failure would abort it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import psyco_numba as psyco

PRELUDE = """
import os, numpy as np, psyco_numba as psyco
image = np.random.default_rng(0).integers(0, 256, (150, 200), np.uint8)
def work(threads=2):
    return psyco.upscale(image, model="fast", threads=threads).tobytes()
"""
THREADS_THEN_FORKS = """
import multiprocessing, numba, threading
from concurrent.futures import ThreadPoolExecutor

with ThreadPoolExecutor(8) as pool:  # first use comes from all of them at once
    results = set(pool.map(work, [2] * 64))
assert results == {work(1)}
assert multiprocessing.get_start_method(allow_none=True) is None  # still the caller's to choose
assert numba.threading_layer() == os.environ["NUMBA_THREADING_LAYER"]

stop = threading.Event()
def keep_busy():
    while not stop.is_set():
        work()
threading.Thread(target=keep_busy, daemon=True).start()
with multiprocessing.get_context("fork").Pool(2) as children:
    assert set(children.map_async(work, [2] * 4).get(60)) == results
stop.set()
assert {work()} == results
"""


def run(script, folder=None, **environment):
    done = subprocess.run(
        [sys.executable, "-c", PRELUDE + script],
        env={key: value for key, value in (os.environ | environment).items() if value is not None},
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("layer", ["workqueue", "omp", "tbb"])
def test_eight_threads_and_forks_under_each_layer(layer):
    if layer != "workqueue":
        pytest.importorskip(f"numba.np.ufunc.{layer}pool", exc_type=ImportError)
    run(THREADS_THEN_FORKS, NUMBA_THREADING_LAYER=layer, NUMBA_NUM_THREADS="2")


@pytest.mark.parametrize("model", ["fast", "psyco-1024"])
@pytest.mark.parametrize("scale", [2, 1.5])
def test_the_result_does_not_depend_on_the_thread_count(photo, model, scale):
    one, *others = (psyco.upscale(photo[:, :201], scale, model=model, threads=count) for count in (1, 2, 64))
    for other in others:
        np.testing.assert_array_equal(other, one)


@pytest.mark.skipif(os.name != "posix", reason="needs a home folder that cannot be made")
def test_an_install_with_nowhere_to_write(tmp_path):
    # Root ignores permissions, so a file stands wherever a cache folder would have to be made.
    package = tmp_path / "psyco_numba"
    shutil.copytree(
        Path(psyco.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__", "*.npz")
    )
    for module in list(package.rglob("__init__.py")):
        module.with_name("__pycache__").touch()
    before = set(tmp_path.rglob("*"))
    script = "print(psyco.__file__, psyco.upscale(image, model='bicubic', threads=1).shape)"
    out = run(script, tmp_path, HOME=os.devnull, XDG_CACHE_HOME=None, NUMBA_CACHE_DIR=None)
    assert out == f"{package / '__init__.py'} (300, 400)\n"
    assert set(tmp_path.rglob("*")) == before


def test_a_quota_of_one_core_starts_no_thread_pool(tmp_path):
    (tmp_path / "cpu.max").write_text("100000 100000\n")
    run(f"""
import functools, numba.np.ufunc.parallel, pathlib
from psyco_numba.runtime import cpu
cpu.cgroup_quota = functools.partial(cpu.cgroup_quota, pathlib.Path({str(tmp_path)!r}))
work(None)
assert not numba.np.ufunc.parallel._is_initialized
""")
