"""Labelled close-ups of what several models make of one image."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import cv2
import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw, ImageFont

from psyco_numba.errors import InputError
from psyco_numba.imaging.damage import Damage
from psyco_numba.imaging.resample import KERNELS, enlarge
from psyco_numba.pipeline import plan
from psyco_numba.pipeline.checks import Layout, check_count, check_image, resolve_channels
from psyco_numba.pipeline.holes import opaque_value
from psyco_numba.pipeline.planning import ModelChoice, apr_for_each, common_scale

LANCZOS = "lanczos"
MODELS, CLEANING_MODELS = (LANCZOS, "photo", "best"), ("photo", "photo-fast")
MOST_PANEL_SIDE = 2048

_PANEL_SIDE = 384
_PANELS_IN_ROW = 4
_GAP, _LABEL_HEIGHT, _FONT_SIZE = 6, 30, 18
_BACKGROUND = 0.5  # the grey behind transparent and missing pixels
_SURVEY_SAMPLES = 512  # along each side, when looking for detail


def compare(
    image: ArrayLike,
    scale: int | None = None,
    *,
    models: Sequence[ModelChoice] | None = None,
    centre: tuple[int, int] | None = None,
    side: int = 64,
    channels: str = "auto",
    nodata: float | None = None,
    damage: Damage | None = None,
    apr: bool = False,
    threads: int | None = None,
) -> np.ndarray:
    """Return a uint8 RGB picture of a square of `image`, beside that square as each model upscales it.

    `models` may include "lanczos". By default they are it, photo and best, or at scale 1 the two that clean.
    The square is `side` input pixels wide, round `centre` = `(x, y)` or else where there is most detail.
    Panels are magnified by repeating pixels. Other dtypes than uint8 are stretched to the square's range,
    and of several bands the first is shown. `image` and the other options are those of `upscale`.
    """
    pixels = check_image(image)
    layout = resolve_channels(channels, pixels)
    models = (CLEANING_MODELS if scale == 1 else MODELS) if models is None else models
    ours = [model for model in models if model != LANCZOS]
    scale = common_scale(ours, scale)
    check_count("the side", side)
    options = {"channels": channels, "nodata": nodata, "threads": threads}
    plans = {
        model: plan(pixels.shape, scale, model=model, apr=affine, **options)
        for model, affine in zip(ours, apr_for_each(ours, apr), strict=True)
    }
    window = _window(pixels, centre, side)
    if max(span.stop - span.start for span in window) * scale > MOST_PANEL_SIDE:
        raise InputError(
            f"a close-up would be over {MOST_PANEL_SIDE} pixels wide: use a smaller side or scale"
        )
    rows, cols = (slice(span.start * scale, span.stop * scale) for span in window)
    show = partial(_displayed, layout=layout, limits=_limits(pixels[window], layout, nodata), nodata=nodata)
    panels = [("input", show(pixels[window]).repeat(scale, 0).repeat(scale, 1))]
    for model in models:
        if chosen := plans.get(model):
            label = (chosen.models[0].name if chosen.models else str(model)) + " + APR" * chosen.options.apr
            panels.append((label, show(chosen.upscale_region(pixels, rows, cols, damage=damage))))
        else:
            panels.append(("Lanczos", _lanczos(pixels, window, scale, show)))
    return contact_sheet(panels)


def _lanczos(
    pixels: np.ndarray, window: tuple[slice, ...], scale: int, show: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """The `window` of the image as it is shown, enlarged as a picture viewer would."""
    reach = math.ceil(KERNELS[LANCZOS][0])
    wider = tuple(slice(max(span.start - reach, 0), span.stop + reach) for span in window)
    inside = tuple(
        slice((span.start - around.start) * scale, (span.stop - around.start) * scale)
        for span, around in zip(window, wider, strict=True)
    )
    return np.rint(enlarge(show(pixels[wider]), scale, LANCZOS, 1)[inside].clip(0, 255)).astype(np.uint8)


def contact_sheet(panels: Sequence[tuple[str, np.ndarray]]) -> np.ndarray:
    """Lay out labelled uint8 grey or RGB panels of one size, each magnified by a whole factor."""
    height, width = panels[0][1].shape[:2]
    zoom = max(_PANEL_SIDE // max(height, width), 1)
    cell = max(width * zoom, _PANEL_SIDE // 2) + _GAP, height * zoom + _LABEL_HEIGHT + _GAP
    rows = math.ceil(len(panels) / _PANELS_IN_ROW)
    columns = math.ceil(len(panels) / rows)
    sheet = Image.new("RGB", (columns * cell[0] + _GAP, rows * cell[1] + _GAP), "white")
    font = ImageFont.load_default(_FONT_SIZE)
    for index, (label, panel) in enumerate(panels):
        tile = Image.new("RGB", cell, "white")  # its edge cuts off a label that is too long
        tile.paste(Image.fromarray(panel.repeat(zoom, 0).repeat(zoom, 1)), (0, _LABEL_HEIGHT))
        text = "".join(filter(str.isprintable, label))
        ImageDraw.Draw(tile).text((0, _LABEL_HEIGHT / 2), text, "black", font, "lm")
        sheet.paste(tile, (_GAP + index % columns * cell[0], _GAP + index // columns * cell[1]))
    return np.array(sheet)


def _window(pixels: np.ndarray, centre: tuple[int, int] | None, side: int) -> tuple[slice, ...]:
    height, width = pixels.shape[:2]
    x, y = centre or _busiest(pixels, side)
    if not (0 <= x < width and 0 <= y < height):
        raise InputError(f"the centre ({x}, {y}) is outside the image, which is {width}x{height}")
    starts = (max(min(at - side // 2, length - side), 0) for at, length in ((y, height), (x, width)))
    return tuple(
        slice(start, min(start + side, end)) for start, end in zip(starts, pixels.shape, strict=False)
    )


def _busiest(pixels: np.ndarray, side: int) -> tuple[int, int]:
    """The centre of the square whose pixels differ most from their diagonal neighbours."""
    if min(pixels.shape[:2]) == 1:
        return pixels.shape[1] // 2, pixels.shape[0] // 2
    step = max(min(max(pixels.shape[:2]) // _SURVEY_SAMPLES, side // 4), 1)
    plane = np.atleast_3d(pixels)[..., 0]
    with np.errstate(invalid="ignore", over="ignore"):
        change = np.abs(np.subtract(plane[1::step, 1::step], plane[:-1:step, :-1:step], dtype=np.float64))
    detail = cv2.blur(
        np.nan_to_num(change, posinf=0),
        (min(side // step, max(change.shape)),) * 2,
        borderType=cv2.BORDER_CONSTANT,
    )
    y, x = np.unravel_index(detail.argmax(), detail.shape)
    return int(x) * step, int(y) * step


def _colours(panel: np.ndarray, layout: Layout, nodata: float | None) -> np.ndarray:
    """The channels that are shown, with NaN for missing samples."""
    colours = np.atleast_3d(panel)[..., : 3 if layout.rgb else 1]
    return np.where(np.isfinite(colours) & (colours != nodata), colours.astype(np.float64), np.nan)


def _limits(square: np.ndarray, layout: Layout, nodata: float | None) -> tuple[float, float]:
    """The values that are shown as black and white."""
    colours = _colours(square, layout, nodata)
    if square.dtype == np.uint8 or np.isnan(colours).all():
        return 0, 255
    return np.nanmin(colours), np.nanmax(colours)


def _displayed(
    panel: np.ndarray, layout: Layout, limits: tuple[float, float], nodata: float | None
) -> np.ndarray:
    black, white = limits
    shown = np.nan_to_num((_colours(panel, layout, nodata) - black) / (white - black or 1), nan=_BACKGROUND)
    if layout.alpha:
        cover = np.nan_to_num(panel[..., -1:] / opaque_value(panel.dtype)).clip(0, 1)
        shown = _BACKGROUND + cover * (shown - _BACKGROUND)
    return np.rint(255 * shown.clip(0, 1)).astype(np.uint8).repeat(3 // shown.shape[2], axis=2)
