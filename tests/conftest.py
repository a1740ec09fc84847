"""Fixtures for every test."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from PIL import Image

ROOT = Path(__file__).resolve().parents[1]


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
