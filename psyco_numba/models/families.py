"""The method families, imported only when a model needs one.

A family's module has `load(arrays, scale)`, which checks a model's arrays and returns its method, and,
if it learns, `train(images, scale, settings, run)`, which returns those arrays.
"""

import importlib
from types import ModuleType

MODULES = {
    "bicubic": "psyco_numba.engine.bicubic",
    "anchored": "psyco_numba.anchored",
    "cascade": "psyco_numba.cascade",
    "es": "psyco_numba.apr.es",
    "nlm": "psyco_numba.apr.nlm",
    "sc": "psyco_numba.apr.sc",
}


def family_module(family: str) -> ModuleType:
    """The module of a family named in `MODULES`."""
    return importlib.import_module(MODULES[family])
