"""The catalogue, the shipped weights and recipes, and the model file."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from psyco_numba.models.loading import Model, load_model

__all__ = ["Model", "load_model"]


def __getattr__(name: str) -> Any:
    # Lazy, so that listing the catalogue does not wait for Numba.
    if name in __all__:
        return getattr(importlib.import_module("psyco_numba.models.loading"), name)
    raise AttributeError(name)
