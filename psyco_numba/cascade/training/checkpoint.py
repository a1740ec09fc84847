"""Saving and restoring the arrays of a training run."""

import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from psyco_numba.errors import InputError
from psyco_numba.runtime.atomic import atomic_path


def save_state(path: Path, job: str, state: Mapping[str, np.ndarray]) -> None:
    """Replace the checkpoint, whole or not at all. `job` identifies the images and settings."""
    with atomic_path(path, overwrite=True) as partial, partial.open("wb") as file:
        np.savez(file, allow_pickle=False, job=np.array(job), **state)


def restore_state(path: Path, job: str, state: Mapping[str, np.ndarray]) -> None:
    """Overwrite the arrays of `state` from the checkpoint of the same job."""
    try:
        with path.open("rb") as file, np.load(file) as saved:
            same = saved["job"] == job
            for name, array in state.items() if same else ():
                array[...] = saved[name]
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"checkpoint {path} is damaged: delete it to start again") from error
    if not same:
        raise InputError(f"checkpoint {path} is from other images or settings: delete it to start again")
