"""Upscaling guided by sharper photographs of the same scene, and finding one photograph in another."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from psyco_numba.align import drawing
from psyco_numba.align.libraries import library_threads
from psyco_numba.align.photograph import Photograph
from psyco_numba.align.registration import Landmarks, Match, register
from psyco_numba.errors import InputError, PsycoError
from psyco_numba.imaging.resample import resize
from psyco_numba.imaging.units import to_dtype
from psyco_numba.models import catalogue
from psyco_numba.pipeline.checks import Layout, check_image, check_nodata, resolve_channels
from psyco_numba.pipeline.planning import ModelChoice, plan
from psyco_numba.references.guide import Guide
from psyco_numba.runtime.integers import ceil_div

MOST_PIXELS = 400_000_000  # of a result or a reference; each costs up to about 60 bytes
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

    @cached_property
    def confidence(self) -> np.ndarray:
        """How far each pixel of `image` follows a reference: float32 `(H, W)`, from 0 to 1."""
        return resize(self._coarse_confidence, self.image.shape[:2], "bilinear").clip(0, 1)

    @property
    def notes(self) -> tuple[str, ...]:
        """A sentence for each reference that was not used."""
        return tuple(f"reference {n} was not used: {why}" for n, why in enumerate(self.reasons, 1) if why)


def transfer(
    image: ArrayLike,
    references: Iterable[np.ndarray],
    scale: float | None = None,
    *,
    model: ModelChoice = catalogue.DEFAULT,
    channels: str = "auto",
    nodata: float | None = None,
    apr: bool = False,
    threads: int | None = None,
    size: tuple[int | None, int | None] | None = None,
    refocus: bool = False,
) -> Transfer:
    """Enlarge an image, with true detail from sharper photographs of the same scene.

    Parameters
    ----------
    image, scale, model, channels, nodata, apr, threads, size
        As for `upscale`, whose result this is wherever no reference serves.
    references
        Arrays of any size and supported dtype, read once and one at a time, so a generator keeps only
        one in memory. One with as many channels as `image` is read the same way. Otherwise one to four
        channels are grey, grey with alpha, RGB and RGBA.
    refocus
        Make the result as sharp as the reference even where `image` is plainly out of focus. Slight
        blur is always undone.

    Raises
    ------
    InputError
        As `upscale` does, if a reference is not an image, or if it or the result has over 400 megapixels.
    """
    pixels = check_image(image)
    if isinstance(references, np.ndarray | str | bytes) or not isinstance(references, Iterable):
        raise InputError(f"references is one {type(references).__name__}: expected a list of arrays")
    steps = plan(pixels.shape, scale, model=model, size=size)
    whole_scale = max(
        2, *(ceil_div(after, before) for after, before in zip(steps.size, pixels.shape, strict=False))
    )
    _check_size("the result", pixels.shape[0] * pixels.shape[1] * whole_scale**2)
    layout, nodata = resolve_channels(channels, pixels), check_nodata(nodata, pixels.dtype)
    result = steps.upscale_region(pixels, channels=channels, nodata=nodata, apr=apr, threads=threads)

    def enlarge(plane: np.ndarray) -> np.ndarray:
        return plan(plane.shape, whole_scale, model=model).upscale_region(plane, apr=apr, threads=threads)

    photograph = Photograph(np.atleast_3d(pixels), rgb=layout.rgb, alpha=layout.alpha, nodata=nodata)
    with library_threads(threads):
        guide = Guide(photograph, whole_scale, enlarge, refocus, threads)
        services = [
            guide.consult(_as_photograph(reference, f"reference {number}", (pixels, layout, nodata)))
            for number, reference in enumerate(references, 1)
        ]
    if any(service.coverage for service in services):
        changes = guide.changes
        if changes.shape[1:] != steps.size:
            changes = np.stack([resize(change, steps.size, "lanczos", threads) for change in changes])
        _add(np.atleast_3d(result)[..., : photograph.count], changes, photograph, nodata)
    coverage, reasons = tuple(each.coverage for each in services), tuple(each.reason for each in services)
    return Transfer(result, coverage, reasons, guide.confidence)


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


def _check_size(name: str, pixels: int) -> None:
    if pixels > MOST_PIXELS:
        raise InputError(
            f"{name} has {pixels / 1e6:,.0f} megapixels, over the limit of {MOST_PIXELS // 10**6} "
            "for work with references: crop it"
        )


def _as_photograph(
    array: ArrayLike, name: str, like: tuple[np.ndarray, Layout, float | None] | None = None
) -> Photograph:
    """Check an array and say what its channels mean: the same as those of `like`, if it has as many."""
    try:
        pixels = np.atleast_3d(check_image(array))
    except InputError as error:
        raise InputError(f"{name}: {error}") from error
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
