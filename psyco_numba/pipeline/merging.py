"""Merging several frames of one scene that are in memory."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from psyco_numba.align.photograph import Photograph
from psyco_numba.errors import InputError, LimitError
from psyco_numba.imaging.damage import Damage
from psyco_numba.merging.burst import merge_frames
from psyco_numba.models import catalogue
from psyco_numba.pipeline import diagnosis
from psyco_numba.pipeline.checks import channel_axis_of, check_image, check_nodata, resolve_channels
from psyco_numba.pipeline.options import NEAREST, ModelChoice, Options
from psyco_numba.pipeline.planning import Plan, check_model, plan_for
from psyco_numba.pipeline.sizes import Sides

MOST_FRAMES = 1000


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
        Arrays such as `upscale` takes, or one array with the frames along its first axis. They need the
        same channels, and may differ in size, dtype and exposure.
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
        As `upscale` does, if the frames' channels differ, or if there are none or over 1,000.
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
    arrays = _check_frames(frames)
    axis = channel_axis_of(arrays[0].shape, channel_axis)
    arrays = [np.moveaxis(array, axis, -1) if array.ndim == 3 else array for array in arrays]

    def prepare(index: int) -> tuple[Plan, Damage | None]:
        pixels, found = arrays[index], damage
        if options.denoise == "auto":
            found = diagnosis.diagnose(
                [pixels], pixels.shape, damage, options, dtype=pixels.dtype, channels=channels, nodata=nodata
            )
        return plan_for(pixels.shape, options), found

    merged = merge_arrays(arrays, base, options, prepare, progress)
    return replace(
        merged, image=np.moveaxis(merged.image, -1, axis) if merged.image.ndim == 3 else merged.image
    )


def check_frame_count(count: int) -> None:
    """Refuse no frames, or too many."""
    if not count:
        raise InputError("there are no frames to merge")
    if count > MOST_FRAMES:
        raise LimitError(f"there are more frames than the limit of {MOST_FRAMES:,}: choose fewer")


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


def merge_arrays(
    frames: Sequence[np.ndarray],
    base: int | None,
    options: Options,
    prepare: Callable[[int], tuple[Plan, Damage | None]],
    progress: Callable[[float], None] | None,
) -> Merge:
    """`merge` for checked arrays. `prepare` gives the plan and the damage of the frame chosen as the base."""
    if options.model == NEAREST:
        raise InputError("nearest copies labels, which cannot be merged: choose another model")
    check_model(options)
    if base is not None and (not isinstance(base, Integral) or not -len(frames) <= base < len(frames)):
        raise InputError(f"base is {base!r}: expected the index of one of the {len(frames)} frames")
    base = None if base is None else int(base) % len(frames)
    pixels = [np.atleast_3d(frame) for frame in frames]
    if len(counts := {each.shape[2] for each in pixels}) > 1:
        found = " and ".join(map(str, sorted(counts)))
        raise InputError(f"the frames have {found} channels: convert them all to the same kind")
    layout = resolve_channels(options.channels, frames[base or 0])
    photographs = [
        Photograph(each, rgb=layout.rgb, alpha=layout.alpha, nodata=check_nodata(options.nodata, each.dtype))
        for each in pixels
    ]
    prepared = cache(prepare)

    def enlarge(index: int, scale: int | None) -> np.ndarray:
        (steps, damage), (height, width) = prepared(index), frames[index].shape[:2]
        if scale is not None:
            steps = plan_for(frames[index].shape, steps.options, (scale * height, scale * width))
        return np.atleast_3d(steps.upscale_region(frames[index], damage=damage))

    image, outcome = merge_frames(photographs, base, enlarge, options.threads, progress or (lambda _: None))
    return Merge(image if frames[outcome.base].ndim == 3 else image[..., 0], *outcome)
