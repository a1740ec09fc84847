"""The kernel cache. A fresh import of a small package stands for a new process."""

import importlib
import itertools
import sys

import numpy as np
import pytest

from psyco_numba.runtime import cache
from psyco_numba.runtime.driver import bind, run_bands

SOURCES = {
    "__init__": "",
    "constants": "import numpy as np\nGAIN = 2\nOFFSET = 10\nTABLE = np.array([100, 200])\nEXTRA = 0",
    "records": "from typing import NamedTuple\nclass Pair(NamedTuple):\n    low: int\n    high: int",
    "routines": """
from numba.extending import overload
from psyco_numba.runtime.jit import routine
from sample.constants import EXTRA, GAIN

def extra(): ...

@overload(extra)
def _extra():
    return lambda: EXTRA

@routine
def amplify(value):
    return value * GAIN + extra()
""",
    "kernels": """
from psyco_numba.runtime.jit import band_kernel, leaf_kernel
from sample import constants
from sample.constants import TABLE
from sample.routines import amplify

@band_kernel
def fill(band, worker, result, pair):
    result[band] = amplify(pair.high) + constants.OFFSET + TABLE[band]

@leaf_kernel
def first(values):
    return values[0]
""",
}


class Sample:
    def __init__(self, folder, monkeypatch):
        self.folder, self._monkeypatch = folder, monkeypatch
        (folder / "sample").mkdir()
        for name, source in SOURCES.items():
            (folder / "sample" / f"{name}.py").write_text(source)
        monkeypatch.syspath_prepend(folder)
        monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def forget(self):
        for name in [name for name in sys.modules if name.partition(".")[0] == "sample"]:
            del sys.modules[name]

    def start(self, kernels="kernels"):
        self.forget()
        self.kernels = self.folder / kernels
        self.kernels.mkdir(exist_ok=True)
        self._monkeypatch.setattr(cache, "cache_folder", lambda: self.kernels)
        return importlib.import_module("sample.kernels")

    def edit(self, name, old, new):
        path = self.folder / "sample" / f"{name}.py"
        path.write_text(path.read_text().replace(old, new))

    def fill(self):
        """The kernel's result in a new process, and whether it had to be compiled."""
        kernel, result = self.start().fill, np.zeros(1, np.int64)
        pair = importlib.import_module("sample.records").Pair(low=1, high=3)
        run_bands(1, bind(kernel, result, pair))
        return result[0], bool(kernel.stats.cache_misses)

    def files(self):
        return {path.relative_to(self.kernels): path.read_bytes() for path in self.kernels.rglob("*.*")}


@pytest.fixture
def sample(tmp_path, monkeypatch):
    sample = Sample(tmp_path, monkeypatch)
    yield sample
    sample.forget()


def test_a_kernel_is_compiled_again_when_anything_that_it_reaches_changes(sample):
    assert sample.fill() == (116, True)
    for module, old, new, expected in [
        ("constants", "GAIN = 2", "GAIN = 3", 119),
        ("constants", "OFFSET = 10", "OFFSET = 20", 129),
        ("constants", "[100,", "[300,", 329),
        ("constants", "EXTRA = 0", "EXTRA = 1", 330),
        ("routines", "value * GAIN", "value + GAIN", 327),
        ("records", "low: int\n    high: int", "high: int\n    low: int", 327),
    ]:
        sample.edit(module, old, new)
        assert sample.fill() == (expected, True), new
    sample.edit("kernels", "@band_kernel", "UNUSED = 1\n@band_kernel")
    assert sample.fill() == (327, False)


@pytest.mark.parametrize(
    "spoil",
    [lambda data: b"", lambda data: data[: len(data) // 2], lambda data: data[:500] + bytes(len(data) - 500)],
    ids=["empty", "cut short", "zeroed"],
)
def test_a_damaged_file_is_compiled_again_and_mended(sample, spoil):
    values = np.array([5])
    sample.start().first(values)
    for name, data in sample.files().items():
        (sample.kernels / name).write_bytes(spoil(data))
    for hits in (0, 1):
        kernel = sample.start().first
        assert (kernel(values), len(kernel.stats.cache_hits)) == (5, hits)


def test_two_cold_processes_may_write_in_any_order(sample):
    inputs, written = [np.array([5]), np.array([2.5])], []
    for index, values in enumerate(inputs):  # each finds the cache empty
        sample.start(f"process{index}").first(values)
        written.append(sample.files())
    contested = sorted(written[0].keys() & written[1].keys())
    for winners in itertools.product(written, repeat=len(contested)):
        kernel = sample.start().first
        last = {name: files[name] for name, files in zip(contested, winners, strict=True)}
        for name, data in (written[0] | written[1] | last).items():
            (sample.kernels / name).write_bytes(data)
        assert [kernel(values) for values in inputs] == [5, 2.5]
        assert not kernel.stats.cache_misses


def test_a_cache_folder_that_others_can_write_is_not_used(tmp_path, monkeypatch):
    monkeypatch.setattr(cache.config, "CACHE_DIR", str(tmp_path))
    folder = cache.cache_folder.__wrapped__()
    assert folder == (tmp_path / "psyco-numba").resolve()
    folder.chmod(0o777)
    assert cache.cache_folder.__wrapped__() is None
