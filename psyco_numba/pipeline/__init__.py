"""From an array to its enlargement: input checks, channels, alpha, no-data and size."""

from psyco_numba.pipeline.planning import Plan, plan
from psyco_numba.pipeline.whole import upscale

__all__ = ["Plan", "plan", "upscale"]
