"""Upscaling guided by sharper photographs of the same scene, and finding one photograph in another."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from psyco_numba.align import drawing
from psyco_numba.align.libraries import library_threads
from psyco_numba.align.photograph import Photograph, Window
from psyco_numba.align.registration import Landmarks, Match, register
from psyco_numba.errors import InputError, PsycoError
from psyco_numba.imaging.colour import luma
from psyco_numba.imaging.damage import Damage
from psyco_numba.imaging.resample import resize
from psyco_numba.imaging.units import to_dtype
from psyco_numba.pipeline import diagnosis
from psyco_numba.pipeline.checks import Layout, check_damage, check_image, check_nodata, resolve_channels
from psyco_numba.pipeline.options import Options
from psyco_numba.pipeline.planning import plan_for
from psyco_numba.pipeline.preparation import Prepared, prepare
from psyco_numba.references.guide import Base, Guide
from psyco_numba.runtime.integers import ceil_div

MOST_PIXELS = 400_000_000  # of a result or a reference; each costs up to about 95 bytes
_STRIP_ROWS = 64


@dataclass(frozen=True, eq=False)
class Transfer:
    """The result of `transfer`. `coverage` and `reasons` have one entry for each reference, in order."""

    image: np.ndarray
    coverage: tuple[float, ...]
    """The share of the image, from 0 to 1, that each reference served."""
    reasons: tuple[str, ...]
    """Why each reference was not used; empty if it was."""
    _coarse_confidence: np.ndarray
    _size: tuple[int, int]

    @cached_property
    def confidence(self) -> np.ndarray:
        """How far each pixel of `image` follows a reference: float32 `(H, W)`, from 0 to 1."""
        return resize(self._coarse_confidence, self._size, "bilinear").clip(0, 1)

    @property
    def notes(self) -> tuple[str, ...]:
        """A sentence for each reference that was not used."""
        return tuple(f"reference {n} was not used: {why}" for n, why in enumerate(self.reasons, 1) if why)


def transfer(
    image: ArrayLike,
    references: Iterable[np.ndarray],
    scale: float | None = None,
    *,
    refocus: bool = False,
    channel_axis: int | None = None,
    damage: Damage | None = None,
    **options: Any,
) -> Transfer:
    """Enlarge an image, with true detail from sharper photographs of the same scene.

    Parameters
    ----------
    image, scale, channel_axis, damage, options
        As for `upscale`, whose result this is wherever no reference serves.
    references
        Arrays of any size and supported dtype, read once and one at a time, so a generator keeps only
        one in memory. One with as many channels as `image` is read the same way. Otherwise one to four
        channels are grey, grey with alpha, RGB and RGBA. `channel_axis` applies to them too.
    refocus
        Make the result as sharp as the reference even where `image` is plainly out of focus. Slight
        blur is always undone. The reference may then be no larger than `image`, and the scale may be 1.

    Raises
    ------
    InputError
        As `upscale` does, if a reference is not an image, or if it or the result has over 400 megapixels.
    """
    prepared = prepare(image, Options(scale=scale, **options), channel_axis, damage)
    return add_references(prepared, references, refocus=refocus)


def add_references(
    prepared: Prepared, references: Iterable[np.ndarray], *, refocus: bool = False, **changes: Any
) -> Transfer:
    """`transfer`, for a checked image. `changes` replace the plan's `channels`, `nodata` or `threads`."""
    pixels, axis, steps, damage = prepared
    if isinstance(references, np.ndarray | str | bytes) or not isinstance(references, Iterable):
        raise InputError(f"references is one {type(references).__name__}: expected a list of arrays")
    if steps.copies:
        raise InputError("nearest only copies pixels, so it takes no references: choose another model")
    kept = ("model", "channels", "nodata", "apr", "threads", "denoise", "sharpen")
    options = Options(**{name: getattr(steps.options, name) for name in kept} | changes)
    ratios = (ceil_div(after, before) for after, before in zip(steps.size, pixels.shape, strict=False))
    whole_scale, threads = max(min(steps.models[0].scale, 2), *ratios), options.threads
    _check_size("the result", pixels.shape[0] * pixels.shape[1] * whole_scale**2)
    layout, nodata = resolve_channels(options.channels, pixels), check_nodata(options.nodata, pixels.dtype)
    photograph = Photograph(np.atleast_3d(pixels), rgb=layout.rgb, alpha=layout.alpha, nodata=nodata)
    restores = getattr(steps.models[0], "restores", False)
    told, found = _diagnose(pixels, check_damage(damage), options, photograph, restores)
    result = steps.upscale_region(pixels, damage=told, **changes)
    base = _base(photograph, whole_scale, options, told, restores)
    if (
        pixels.dtype.kind != "f"
        and photograph.valid.all()
        and steps.size == tuple(np.multiply(photograph.shape, whole_scale))
    ):
        # Detail is then added to this very result, so it also makes up for its rounding and 8-bit short cuts.
        base = replace(
            base, restored=partial(_planes_under, photograph.holding(np.atleast_3d(result)), whole_scale)
        )
    refocus = refocus or bool(found.blur)
    with library_threads(threads):
        guide = Guide(photograph, base, _in_levels(found, photograph), refocus, threads)
        services = [
            guide.consult(_as_photograph(reference, f"reference {number}", (pixels, layout, nodata), axis))
            for number, reference in enumerate(references, 1)
        ]
    if any(service.coverage for service in services):
        details = guide.changes
        if details.shape[1:] != steps.size:
            details = np.stack([resize(detail, steps.size, "lanczos", threads) for detail in details])
        _add(np.atleast_3d(result)[..., : photograph.count], details, photograph, nodata)
    coverage, reasons = tuple(each.coverage for each in services), tuple(each.reason for each in services)
    return Transfer(np.moveaxis(result, -1, axis), coverage, reasons, guide.confidence, steps.size)


def match(image: ArrayLike, reference: ArrayLike, *, threads: int | None = None) -> Match:
    """Find the homography that maps `(x, y, 1)` in `image` to `reference`.

    Both are `(H, W)` or `(H, W, C)` in any supported dtype, with one to four channels taken as grey,
    grey with alpha, RGB and RGBA. Raises `PsycoError` if they have no scene in common.
    """
    photographs = _as_photograph(image, "the image"), _as_photograph(reference, "the reference")
    with library_threads(threads):
        found = register(*(Landmarks(photograph.overall()) for photograph in photographs)).match
    if found is None:
        raise PsycoError("no part of the reference was found in the image: both must show the same scene")
    return found


def draw_match(image: ArrayLike, reference: ArrayLike, found: Match) -> np.ndarray:
    """An RGB uint8 picture of what `match` found: the paired features above, and the overlay below."""
    photographs = _as_photograph(image, "the image"), _as_photograph(reference, "the reference")
    return drawing.draw_match(photographs[0].overall(), photographs[1].overall(), found)


def _diagnose(
    pixels: np.ndarray, given: Damage | None, options: Options, photograph: Photograph, restores: bool
) -> tuple[Damage | None, Damage]:
    """What the model is told, as by `upscale`, and all the damage that could hide a difference.

    An array is told nothing unasked, but it may well have been a JPEG. So the pixels of 8-bit pictures are
    measured, unless that was done for the model's sake.
    """
    picture = pixels.dtype == np.uint8 and (photograph.rgb or photograph.count == 1)
    found = given
    if picture and (given is None or not restores):
        found = diagnosis.measure(
            [pixels],
            pixels.shape,
            given,
            dtype=pixels.dtype,
            channels=options.channels,
            nodata=options.nodata,
        )
    return options.told(given, rgb=photograph.rgb), options.told(found, rgb=photograph.rgb) or Damage()


def _in_levels(damage: Damage, photograph: Photograph) -> list[Damage]:
    return [damage.scaled(1 / level) for level in photograph.level_sizes.tolist()]


def _base(photograph: Photograph, scale: int, options: Options, told: Damage | None, restores: bool) -> Base:
    """The model of `options`, for planes in the levels of `photograph`."""
    plain = Options(model=options.model, apr=options.apr, threads=options.threads)
    clean = None if told is None else Damage()
    damages = [None] * photograph.count if told is None else _in_levels(told, photograph)

    def run(levels: np.ndarray, damage: Damage | None = clean, scale: int = scale) -> np.ndarray:
        steps = plan_for(levels.shape, replace(plain, scale=scale))
        return steps.upscale_region(levels, damage=damage, channels="rgb" if levels.ndim == 3 else "bands")

    def restored(window: Window) -> list[np.ndarray]:
        planes = [photograph.plane(index, window) for index in range(photograph.count)]
        if not photograph.rgb:
            return [run(plane, damage) for plane, damage in zip(planes, damages, strict=True)]
        levels = photograph.as_colours(np.stack(planes)) / photograph.level_sizes
        colours = run(levels.astype(np.float32), damages[0])
        brightness = luma(colours)
        return [brightness, colours[..., 0] - brightness, colours[..., 2] - brightness]

    differs = restores and (photograph.rgb or told != clean)
    return Base(scale, run, partial(run, scale=2) if scale > 1 else None, restored if differs else None)


def _planes_under(result: Photograph, scale: int, window: Window) -> list[np.ndarray]:
    rows, columns = (slice(span.start * scale, span.stop * scale) for span in window)
    return [result.plane(index, (rows, columns)) for index in range(result.count)]


def _check_size(name: str, pixels: int) -> None:
    if pixels > MOST_PIXELS:
        raise InputError(
            f"{name} has {pixels / 1e6:,.0f} megapixels, over the limit of {MOST_PIXELS // 10**6} "
            "for work with references: crop it"
        )


def _as_photograph(
    array: ArrayLike, name: str, like: tuple[np.ndarray, Layout, float | None] | None = None, axis: int = -1
) -> Photograph:
    """Check an array and say what its channels mean: the same as those of `like`, if it has as many."""
    try:
        pixels = check_image(array)
    except InputError as error:
        raise InputError(f"{name}: {error}") from error
    pixels = np.moveaxis(pixels, axis, -1) if pixels.ndim == 3 else pixels[..., None]
    _check_size(name, pixels.shape[0] * pixels.shape[1])
    count = pixels.shape[2]
    layout, nodata = Layout(rgb=count in (3, 4), alpha=count in (2, 4)), None
    if like and np.atleast_3d(like[0]).shape[2] == count:
        layout, nodata = like[1], like[2] if like[0].dtype == pixels.dtype else None
    return Photograph(pixels, rgb=layout.rgb, alpha=layout.alpha, nodata=nodata)


def _add(colours: np.ndarray, changes: np.ndarray, photograph: Photograph, nodata: float | None) -> None:
    """Add `changes` to `colours` in place. No sample gains or loses the no-data value."""
    for top in range(0, len(colours), _STRIP_ROWS):
        strip = colours[top : top + _STRIP_ROWS]
        changed = to_dtype(strip + photograph.as_colours(changes[:, top : top + _STRIP_ROWS]), strip.dtype)
        np.copyto(strip, changed, where=True if nodata is None else (strip != nodata) & (changed != nodata))
