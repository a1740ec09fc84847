"""Finding a model by name or path."""

import os
from functools import cache
from pathlib import Path

from psyco_numba.errors import InputError
from psyco_numba.models.catalogue import NAMES, NEAREST, WITHOUT_WEIGHTS, scales_of, weights_path
from psyco_numba.models.model import Model, read_model


def load_model(name_or_path: str | os.PathLike[str] | Model, scale: int | None = None) -> Model:
    """A shipped model by name, or a saved one by path. A `Model` passes through.

    `scale=None` means the model's own scale if it has just one, else 2. Raises `InputError` for an
    unknown name, a missing, damaged or newer file, or a scale that the model does not have.
    """
    if isinstance(name_or_path, Model):
        model = name_or_path
    elif not isinstance(name_or_path, str | os.PathLike):
        raise InputError(f"a model is a name, a path or a Model, not {type(name_or_path).__name__}")
    elif name_or_path in NAMES:
        return _shipped(name_or_path, scale)
    elif Path(name_or_path).exists():
        model = read_model(Path(name_or_path), Path(name_or_path).stem)
    else:
        raise InputError(
            f"there is no model or file {os.fspath(name_or_path)!r}: choose from {', '.join(NAMES)}"
        )
    if scale not in (None, model.scale):
        raise InputError(f"model {model.name} is for x{model.scale}, not x{scale}")
    return model


@cache
def _shipped(name: str, scale: int | None) -> Model:
    if name == NEAREST:
        raise InputError("nearest only copies pixels, so there is nothing to load: pass model='nearest'")
    scales = scales_of(name)
    if scale is None and scales:
        return _shipped(name, min(each for each in scales if each > 1))
    if scale not in scales:
        raise InputError(
            f"{name} ships at {', '.join(f'x{each}' for each in scales)}, not x{scale}: "
            f"`psyco train --recipe {name}` makes it at x2, x3 or x4"
        )
    if name in WITHOUT_WEIGHTS:
        return Model(name, name, int(scale), {}, {})
    return read_model(weights_path(name, int(scale)), name)
