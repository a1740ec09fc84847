"""Finding out what a restoring model should be told of an image."""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import DTypeLike

from psyco_numba.imaging.damage import Damage
from psyco_numba.imaging.examination import examine, lattice
from psyco_numba.pipeline.checks import check_damage, check_nodata, layout_of
from psyco_numba.pipeline.options import Options
from psyco_numba.pipeline.planning import restores


def diagnose(
    strips: Iterable[np.ndarray],
    shape: tuple[int, ...],
    header: Damage | None,
    options: Options,
    *,
    dtype: DTypeLike,
    channels: str = "auto",
    nodata: float | None = None,
) -> Damage | None:
    """What to tell the model of a file's pixels, given what its `header` says.

    `strips` are the image's rows from the top, cut anywhere, and are read only if it has to be measured.
    `channels` and `nodata` describe them.
    """
    if needs_measuring(options, shape, dtype, channels):
        header = measure(strips, shape, header, dtype=dtype, channels=channels, nodata=nodata)
    return options.told(header, rgb=layout_of(channels, shape, np.dtype(dtype)).rgb)


def needs_measuring(options: Options, shape: tuple[int, ...], dtype: DTypeLike, channels: str) -> bool:
    """8-bit pictures are measured unasked. Bands and deeper data are measurements, whose noise is kept."""
    layout = layout_of(channels, shape, np.dtype(dtype))
    grey = math.prod(shape[2:]) == 1 + layout.alpha
    picture = np.dtype(dtype) == np.uint8 and options.channels != "bands" and (layout.rgb or grey)
    return (picture or options.denoise == "auto") and restores(options)


def measure(
    strips: Iterable[np.ndarray],
    shape: tuple[int, ...],
    header: Damage | None,
    *,
    dtype: DTypeLike,
    channels: str = "auto",
    nodata: float | None = None,
) -> Damage:
    """`header`, with the noise and any earlier JPEG coding that the pixels show."""
    rows, columns = lattice(shape)
    parts, top = [], 0
    for strip in strips:
        parts.append(strip[rows[(rows >= top) & (rows < top + len(strip))] - top].take(columns, axis=1))
        top += len(strip)
    rgb, alpha = layout_of(channels, shape, np.dtype(dtype))
    sample = np.concatenate(parts)
    return examine(
        sample, check_damage(header), rgb=rgb, alpha=alpha, nodata=check_nodata(nodata, sample.dtype)
    )


def describe(damage: Damage | None) -> str:
    """What was found, for a report. It is empty if nothing was."""
    if damage is None:
        return ""
    found = []
    if damage.step:
        found.append(f"{'JPEG' if damage.table else 'block'} artefacts (step {damage.step:.3g})")
    if damage.deblocked_step:
        found.append(f"lossy compression (step {damage.deblocked_step:.3g})")
    if damage.noise:
        found.append(f"noise (sigma {float(f'{damage.noise:.2g}'):g})")
    return " and ".join(found)
