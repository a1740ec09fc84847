"""From an array to its enlargement: input checks, channels, alpha, no-data and size."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from psyco_numba.pipeline.planning import Plan, plan, plan_for
    from psyco_numba.pipeline.whole import upscale

__all__ = ["Plan", "plan", "plan_for", "upscale"]


def __getattr__(name: str) -> Any:
    # Lazy, so that checking options does not wait for Numba.
    if name not in __all__:
        raise AttributeError(name)
    return getattr(import_module(f"{__name__}.{'whole' if name == 'upscale' else 'planning'}"), name)
