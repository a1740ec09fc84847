"""A fast, faithful image upscaler for CPUs.

Names are imported on first use, so importing the package loads neither NumPy nor Numba.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from psyco_numba.errors import InputError, PsycoError
from psyco_numba.runtime.forks import guard_forks as _guard_forks

if TYPE_CHECKING:
    from psyco_numba.comparison import compare as compare
    from psyco_numba.evaluation import evaluate as evaluate
    from psyco_numba.imaging.damage import Damage as Damage
    from psyco_numba.jobs import Report as Report
    from psyco_numba.jobs import upscale_file as upscale_file
    from psyco_numba.jobs import upscale_files as upscale_files
    from psyco_numba.jobs.merging import merge_files as merge_files
    from psyco_numba.jobs.still.pillow_images import upscale_image as upscale_image
    from psyco_numba.models import Model as Model
    from psyco_numba.models import load_model as load_model
    from psyco_numba.pipeline import upscale as upscale
    from psyco_numba.pipeline.merging import merge as merge
    from psyco_numba.pipeline.references import match as match
    from psyco_numba.pipeline.references import transfer as transfer
    from psyco_numba.pipeline.whole import measure_damage as measure_damage
    from psyco_numba.training import train as train
    from psyco_numba.warming import warm as warm

_HOMES = {
    "Damage": "imaging.damage",
    "Model": "models",
    "Report": "jobs",
    "compare": "comparison",
    "evaluate": "evaluation",
    "load_model": "models",
    "match": "pipeline.references",
    "measure_damage": "pipeline.whole",
    "merge": "pipeline.merging",
    "merge_files": "jobs.merging",
    "train": "training",
    "transfer": "pipeline.references",
    "upscale": "pipeline",
    "upscale_file": "jobs",
    "upscale_files": "jobs",
    "upscale_image": "jobs.still.pillow_images",
    "warm": "warming",
}

__all__ = ["InputError", "PsycoError"]
__all__ += _HOMES

_guard_forks()


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})


# Hidden from type checkers, which would otherwise accept any misspelt name.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
        return value
