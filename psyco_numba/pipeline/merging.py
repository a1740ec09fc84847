"""Merging several frames of one scene that are in memory."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from numbers import Integral
from statistics import mode

import numpy as np
from numpy.typing import ArrayLike

from psyco_numba.align.photograph import Photograph
from psyco_numba.errors import InputError, LimitError, UsageError
from psyco_numba.imaging.damage import Damage
from psyco_numba.merging.burst import Burst
from psyco_numba.models import catalogue
from psyco_numba.pipeline import diagnosis
from psyco_numba.pipeline.checks import (
    channel_axis_of,
    check_damage,
    check_image,
    check_nodata,
    layout_of,
    resolve_channels,
)
from psyco_numba.pipeline.options import ModelChoice, Options
from psyco_numba.pipeline.planning import Plan, check_model, plan_for
from psyco_numba.pipeline.sizes import Sides

MOST_FRAMES = 1000
REGISTERED = 0.1
"""About the share of the time that goes by before the base is known."""


@dataclass(frozen=True, eq=False)
class Merge:
    """The result of `merge`. `coverage` and `reasons` have one entry for each frame, in order."""

    image: np.ndarray
    base: int
    """The index of the frame whose geometry and tones `image` has."""
    coverage: tuple[float, ...]
    """The share of the picture, from 0 to 1, that each frame served."""
    reasons: tuple[str, ...]
    """Why each frame was not used; empty if it was."""


def merge(
    frames: Iterable[ArrayLike],
    scale: float | None = None,
    *,
    base: int | None = None,
    model: ModelChoice = catalogue.DEFAULT,
    channels: str = "auto",
    nodata: float | None = None,
    threads: int | None = None,
    size: Sides | None = None,
    fit: Sides | str | None = None,
    print_size: str | None = None,
    dpi: float | None = None,
    denoise: float | str | None = None,
    sharpen: float = 0,
    channel_axis: int | None = None,
    damage: Damage | None = None,
    progress: Callable[[float], None] | None = None,
) -> Merge:
    """Make one picture, with more true detail and less noise, from several frames of a scene.

    Parameters
    ----------
    frames
        Arrays such as `upscale` takes, or one array with the frames along its first axis. They may
        differ in size, dtype and exposure.
    scale
        From 1, which only lowers noise, up.
    base
        The index of the frame whose geometry and tones the result has. By default it is the sharpest.
    model, channels, nodata, threads, size, fit, print_size, dpi, denoise, sharpen, channel_axis, damage
        As for `upscale`, whose result for the base frame this is wherever no other frame serves.
    progress
        Called with the share done, from 0 to 1. It may raise to cancel the work.

    Raises
    ------
    InputError
        As `upscale` does, or if there are no frames or over 1,000.
    """
    options = Options(
        scale=scale,
        size=size,
        fit=fit,
        print_size=print_size,
        dpi=dpi,
        model=model,
        channels=channels,
        nodata=nodata,
        threads=threads,
        denoise=denoise,
        sharpen=sharpen,
    )
    check_options(options)
    arrays = _check_frames(frames)
    base = check_base(base, len(arrays))
    axis = channel_axis_of(arrays[base or 0].shape, channel_axis)
    arrays = [np.moveaxis(array, axis, -1) if array.ndim == 3 else array for array in arrays]
    damage = check_damage(damage)
    tell = progress or (lambda _: None)
    burst = Burst(_photographs(arrays, base, options), base, threads, lambda share: tell(REGISTERED * share))
    pixels = arrays[burst.base]
    steps = plan_for(pixels.shape, options)
    if options.denoise == "auto":
        damage = diagnosis.diagnose(
            [pixels], pixels.shape, damage, options, dtype=pixels.dtype, channels=channels, nodata=nodata
        )
    image, coverage, reasons = burst.merge(
        lambda whole: np.atleast_3d(at_scale(steps, whole).upscale_region(pixels, damage=damage)),
        damage,
        lambda share: tell(REGISTERED + (1 - REGISTERED) * share),
    )
    tell(1.0)
    image = np.moveaxis(image, -1, axis) if pixels.ndim == 3 else image[..., 0]
    return Merge(image, burst.base, coverage, reasons)


def at_scale(steps: Plan, scale: int | None) -> Plan:
    """The plan for the same image and options at a whole `scale`, if one is given."""
    height, width = steps.down.before, steps.across.before
    return plan_for((height, width), steps.options, (scale * height, scale * width)) if scale else steps


def check_options(options: Options) -> None:
    """Refuse a model that cannot serve, before any frame is read."""
    if options.model == catalogue.NEAREST:
        raise UsageError("nearest copies labels, which cannot be merged: choose another model")
    check_model(options)


def check_frame_count(count: int) -> None:
    """Refuse no frames, or too many."""
    if not count:
        raise InputError("there are no frames to merge")
    if count > MOST_FRAMES:
        raise LimitError(f"there are more frames than the limit of {MOST_FRAMES:,}: choose fewer")


def check_base(base: int | None, count: int) -> int | None:
    """The index from 0 of the frame named. A negative one counts from the end."""
    if base is None:
        return None
    if not isinstance(base, Integral) or not -count <= base < count:
        raise InputError(f"the base is not one of the {count} frames")
    return int(base) % count


def _check_frames(frames: Iterable[ArrayLike]) -> list[np.ndarray]:
    if isinstance(frames, str | bytes) or not isinstance(frames, Iterable):
        raise InputError(f"frames is one {type(frames).__name__}: expected a list of arrays")
    if isinstance(frames, np.ndarray) and (frames.ndim < 3 or (frames.ndim == 3 and frames.shape[2] <= 4)):
        raise InputError(f"frames has shape {frames.shape}, which is one image: expected a list of them")
    arrays = []
    for index, frame in enumerate(islice(frames, MOST_FRAMES + 1)):
        try:
            arrays.append(check_image(frame))
        except InputError as error:
            raise InputError(f"frames[{index}]: {error}".replace("upscale_file", "merge_files")) from error
    check_frame_count(len(arrays))
    return arrays


def _photographs(arrays: Sequence[np.ndarray], base: int | None, options: Options) -> list[Photograph]:
    """`channels` and `nodata` describe the base, or else the commonest kind of frame."""
    kinds = [array.shape[2:] for array in arrays]
    main = arrays[kinds.index(mode(kinds)) if base is None else base]
    layout, photographs = resolve_channels(options.channels, main), []
    for array in arrays:
        own = layout if array.shape[2:] == main.shape[2:] else layout_of("auto", array.shape, array.dtype)
        nodata = check_nodata(options.nodata, array.dtype) if array.dtype == main.dtype else None
        photographs.append(Photograph(np.atleast_3d(array), rgb=own.rgb, alpha=own.alpha, nodata=nodata))
    return photographs
