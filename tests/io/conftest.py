from pathlib import Path

import pytest

import psyco_numba


@pytest.fixture
def enlarge(tmp_path):
    """Upscale a file with the baseline into a folder of its own, and return the output's path."""

    def run(source, suffix=None, scale=2, **options):
        destination = tmp_path / "out" / Path(source).with_suffix(suffix or Path(source).suffix).name
        psyco_numba.upscale_file(
            source, destination, scale, **{"model": "bicubic", "overwrite": True} | options
        )
        return destination

    return run


@pytest.fixture(scope="session")
def crop(photo):
    """A detailed 40x56 RGB part of the photograph."""
    return photo[40:80, 90:146].copy()
