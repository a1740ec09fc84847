"""The machine's multiply-add peak, and the multiply-adds that a model needs."""

from functools import partial
from typing import Any

import numpy as np

from bench.timing import THREADS, least_time
from psyco_numba import Model
from psyco_numba.cascade.design import Design, shapes_of
from psyco_numba.cascade.training.weights import count_of
from psyco_numba.runtime.driver import bind, run_bands
from psyco_numba.runtime.jit import band_kernel, inline
from psyco_numba.runtime.products import aligned_zeros
from psyco_numba.runtime.vectors import HALF, advance, load_half, multiply_add, pointer, store

_SUMS, _REPEATS, _BANDS = 12, 200_000, 8 * THREADS
_ROW = 48 * HALF


@inline
def _add(sums: Any, factors: Any, value: Any) -> Any:
    (a, b, c), (x, y, z) = sums, factors
    return multiply_add(a, x, value), multiply_add(b, y, value), multiply_add(c, z, value)


@band_kernel
def _spin(band: int, worker: int, memories: np.ndarray) -> None:
    """Twelve sums of different products, all in registers: enough to hide the instruction's latency."""
    memory = pointer(memories[band])
    a = b = c = d = factors = load_half(memory, 0), load_half(memory, HALF), load_half(memory, 2 * HALF)
    for repeat in range(_REPEATS):
        values = advance(memory, (repeat & 7) * 4 * HALF)
        a, b = _add(a, factors, load_half(values, 0)), _add(b, factors, load_half(values, HALF))
        c, d = _add(c, factors, load_half(values, 2 * HALF)), _add(d, factors, load_half(values, 3 * HALF))
    for index, total in enumerate(a + b + c + d):
        store(memory, (32 + index) * HALF, total)


def peak(dtype: type) -> float:
    """Multiply-adds a second on all threads, in float32, or in int32 lanes that each hold two int16."""
    step = bind(_spin, aligned_zeros(_BANDS, _ROW, dtype=dtype))
    count = _BANDS * _REPEATS * _SUMS * HALF * (2 if dtype == np.int32 else 1)
    return count / least_time(partial(run_bands, _BANDS, step, threads=THREADS), rounds=10)


def multiply_adds(model: Model) -> int:
    """Those in a model's products on luma, for each input pixel. Folding and overlap-add are not counted."""
    arrays = model.arrays
    if model.family == "cascade":
        design = Design.of(arrays, model.scale)
        return count_of(shapes_of(design.stages)) // design.cell**2
    searched = (
        len(arrays["cells"]) + arrays["shortlists"].shape[1] if "cells" in arrays else len(arrays["anchors"])
    )
    return arrays["basis"].size + searched * len(arrays["basis"]) + arrays["regressors"][0].size
