"""Fixtures for every test."""

import gc
import os
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from PIL import Image

# Idle threads would spin on the other test process's core.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
gc.set_threshold(100_000)  # compiling makes millions of objects

ROOT = Path(__file__).resolve().parents[1]
TWINS = (
    "align",
    "apr/test_search",
    "cascade",
    "fold",
    "imaging",
    "jobs/video/test_kernels",
    "merging/test_kernels",
    "models/test_twins",
    "pipeline/test_holes",
    "references/test_kernels",
)
"""The start of the path of each test file that compares kernels with their plain twins."""


class Run(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture(scope="session")
def root():
    """The top of the checkout."""
    return ROOT


@pytest.fixture(scope="session")
def shared():
    """The folder of data sets, format samples and peers beside the checkout. Skips the test without it."""
    folder = ROOT.parent / "shared"
    if not (folder / "datasets").is_dir():
        pytest.skip("needs the data sets in ../shared")
    return folder


@pytest.fixture(autouse=True)
def _sentinels_for_twins(request):
    from tests.sentinels import sentinels

    twins = request.path.relative_to(ROOT / "tests").as_posix().startswith(TWINS)
    with sentinels() if twins else nullcontext():
        yield


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def photo():
    """A read-only 256x256 RGB uint8 photograph."""
    with Image.open(ROOT / "data" / "astronaut.png") as image:
        return np.asarray(image)


@pytest.fixture
def psyco_cli(capsys):
    """Run the command line in this process: `status, out, err = psyco_cli("models", "--json")`."""
    from psyco_numba.cli import main

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return Run(status, *capsys.readouterr())

    return run
