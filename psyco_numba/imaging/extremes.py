"""The range of a float image, on all cores: NumPy's own would be most of the serial part of a call."""

import numpy as np

from psyco_numba.runtime.driver import bind, run_bands
from psyco_numba.runtime.jit import band_kernel

_COLUMNS, _BAND_ROWS = 256, 512


def extremes(image: np.ndarray, threads: int | None = None) -> tuple[float, float]:
    """The least and the greatest sample. Both are NaN if any sample is."""
    bands = image.size // (_COLUMNS * _BAND_ROWS)
    if bands < 8 or not image.flags.c_contiguous:
        return float(image.min()), float(image.max())
    body, tail = np.split(image.reshape(-1), [bands * _BAND_ROWS * _COLUMNS])
    body.flags.writeable = False
    found = np.empty((bands, 2, _COLUMNS), image.dtype)
    run_bands(bands, bind(_scan, body.reshape(bands, _BAND_ROWS, _COLUMNS), found), threads=threads)
    candidates = np.append(found, tail)
    return float(candidates.min()), float(candidates.max())


@band_kernel
def _scan(band: int, worker: int, bands: np.ndarray, found: np.ndarray) -> None:
    """Each column keeps its own extremes, so the loop vectorises with no licence to reorder."""
    rows, low, high = bands[band], found[band, 0], found[band, 1]
    low[:], high[:] = np.inf, -np.inf
    for y in range(_BAND_ROWS):
        for x in range(_COLUMNS):
            value = rows[y, x]
            low[x] = value if (value < low[x]) | (value != value) else low[x]
            high[x] = value if value > high[x] else high[x]
