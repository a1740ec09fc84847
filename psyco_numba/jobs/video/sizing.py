"""The size of a video's result, and the shape of its pixels."""

from fractions import Fraction

from psyco_numba.io.video.clips import Clip, Raster
from psyco_numba.pipeline import sizes
from psyco_numba.pipeline.options import Options
from psyco_numba.pipeline.sizes import Size


def asked_size(clip: Clip, options: Options) -> Size:
    """The size as stored. The options speak of the picture as it is shown: upright, with square pixels."""
    raster, order = clip.raster, -1 if clip.turned else 1
    if options.factor:
        return options.result_size(raster.size)
    aspect = raster.aspect or Fraction(1)
    shown = (raster.size[0] * aspect.denominator, raster.size[1] * aspect.numerator)[::order]
    height, width = options.result_size((shown[0], shown[1]))[::order]
    only_restores = (height, width) == raster.size and options.asks_to_restore
    if height <= raster.size[0] and width <= raster.size[1] and not only_restores:
        new, old = ("{1}x{0}".format(*size[::order]) for size in ((height, width), raster.size))
        raise sizes.AlreadyLargeEnough(f"{new} is not an enlargement of {old}: ask for a larger size")
    return height, width


def whole_samples(size: Size, subsampling: Size, options: Options, turned: bool) -> Size:
    """Encoders need whole chroma samples. Sides are rounded up, unless that would leave the box to fit."""
    box = options.fit[:: -1 if turned else 1] if isinstance(options.fit, tuple) else (None, None)
    height, width = (
        side + -side % step if not most or side + -side % step <= most else max(side - side % step, step)
        for side, step, most in zip(size, subsampling, box, strict=True)
    )
    return height, width


def pixel_aspect(raster: Raster, size: Size, square: bool) -> Fraction:
    """The shape of pixel that keeps the picture's at `size`. Rounding a side does not change it."""
    stretch = Fraction(size[0] * raster.size[1], size[1] * raster.size[0])
    exact = (raster.aspect or 1) * stretch
    for usual in (Fraction(1), raster.aspect or 1)[not square :]:
        if abs(exact / usual - 1) <= Fraction(3, min(size)):
            return raster.aspect and Fraction(usual)
    return exact.limit_denominator(1000)
