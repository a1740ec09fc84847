"""The first steps of every call that is handed a whole array."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from psyco_numba.imaging.damage import Damage
from psyco_numba.models import catalogue
from psyco_numba.pipeline import diagnosis
from psyco_numba.pipeline.checks import channel_axis_of, check_image
from psyco_numba.pipeline.options import Options
from psyco_numba.pipeline.planning import Plan, plan_for


class Prepared(NamedTuple):
    """Checked pixels with their channels last, the axis that those came from, a plan, and what it is told."""

    pixels: np.ndarray
    axis: int
    plan: Plan
    damage: Damage | None


def prepare(image: ArrayLike, options: Options, channel_axis: int | None, damage: Damage | None) -> Prepared:
    """Check `image`, plan its enlargement, and measure it if `options` ask for that."""
    pixels = check_image(image, labels=options.model == catalogue.NEAREST)
    axis = channel_axis_of(pixels.shape, channel_axis)
    pixels = np.moveaxis(pixels, axis, -1)
    plan = plan_for(pixels.shape, options)
    if options.denoise == "auto":
        damage = diagnosis.measure(
            [pixels],
            pixels.shape,
            damage,
            dtype=pixels.dtype,
            channels=options.channels,
            nodata=options.nodata,
        )
    return Prepared(pixels, axis, plan, damage)
