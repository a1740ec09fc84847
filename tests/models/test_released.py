"""Model files that version 0.1.0 saved still load, and give the results that they gave then."""

from pathlib import Path

import numpy as np
import pytest
from numba import config
from numba.core.codegen import get_host_cpu_features

import psyco_numba as psyco

RELEASED = Path(__file__).with_name("released")
FUSES = "+fma" in (get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(",")
"""Whether this is x86 with fused multiply-adds, which rounds each step as the recorded results did."""


@pytest.mark.parametrize("kind", ["colour", "float"])
@pytest.mark.parametrize("family", ["bicubic", "cascade", "anchored", "es", "sc", "nlm"])
def test_a_released_model_gives_its_results(family, kind):
    with np.load(RELEASED / "results.npz") as results:
        image, expected = results[kind], results[f"{family} {kind}"]
    model = psyco.load_model(RELEASED / f"{family}.npz")
    result = psyco.upscale(image, model=model)
    assert (model.family, result.dtype) == (family, expected.dtype)
    if FUSES and family in ("bicubic", "cascade", "anchored"):
        np.testing.assert_array_equal(result, expected)
    else:  # The others go through BLAS and OpenCV. A last bit may change which of two patches is nearest.
        levels = (result.astype(float) - expected) * (255 if kind == "float" else 1)
        assert np.sqrt(np.mean(levels**2)) < 0.25
