"""Rendered weaves, hairlines and stars: true fine detail that a model must not take for damage."""

import numpy as np
from PIL import Image, ImageDraw
from scipy.ndimage import gaussian_filter

from psyco_numba.imaging.resample import reduce, resize

_SIDE, _PATCHES = 96, 2  # input pixels along a side, and patches of weave along it


def _colour(rng: np.random.Generator) -> np.ndarray:
    """Any colour, with greys and pure hues as common as they are in drawings."""
    kind = rng.integers(3)
    return (
        rng.integers(2, size=3) * 255
        if kind == 0
        else np.resize(rng.integers(256, size=3 if kind == 1 else 1), 3)
    )


def _weave(rng: np.random.Generator, scale: int) -> np.ndarray:
    """Sines that the input's pixels can hold, multiplied, added or alone."""
    y, x = np.mgrid[: _SIDE * scale // _PATCHES, : _SIDE * scale // _PATCHES] / scale
    angle, period = rng.uniform(0, np.pi) * (rng.random() < 0.6), rng.uniform(3, 7)
    periods = period, period * (1 if rng.random() < 0.5 else rng.uniform(1, 1.5))
    axes = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    first, second = (
        np.sin(2 * np.pi * (axis / each + rng.random())) for axis, each in zip(axes, periods, strict=True)
    )
    pattern = [first * second, first * second, (first + second) / 2, first][rng.integers(4)]
    tint = np.ones(3) if rng.random() < 0.7 else rng.uniform(0.3, 1.2, 3)
    return rng.uniform(60, 195, 3) + rng.uniform(12, 65) * pattern[..., None] * tint


def _weaves(rng: np.random.Generator, scale: int) -> np.ndarray:
    return np.vstack([np.hstack([_weave(rng, scale) for _ in range(_PATCHES)]) for _ in range(_PATCHES)])


def _hairlines(rng: np.random.Generator, scale: int) -> np.ndarray:
    """Coloured lines about one input pixel wide, as in charts, maps and screenshots."""
    fine = 4
    side, paper = (
        _SIDE * scale * fine,
        (255, 255, 255) if rng.random() < 0.6 else tuple(_colour(rng).tolist()),
    )
    page, pixel = Image.new("RGB", (side, side), paper), scale * fine
    pen = ImageDraw.Draw(page)
    for _ in range(rng.integers(8, 20)):
        ink, (x, y) = tuple(_colour(rng).tolist()), (rng.integers(_SIDE, size=2) * pixel).tolist()
        if rng.random() < 0.5:
            box = (x, 0, x + pixel - 1, side) if rng.random() < 0.5 else (0, y, side, y + pixel - 1)
            pen.rectangle(box, ink)
        else:
            pen.line([x, y, *rng.uniform(0, side, 2)], ink, round(pixel * rng.uniform(0.7, 2)))
    return reduce(np.asarray(page), fine, "box", 1)


def _stars(rng: np.random.Generator, scale: int) -> np.ndarray:
    """Points of light on a dark sky."""
    side = _SIDE * scale
    sky = resize(rng.uniform(0, 25, (2, 2, 3)).astype(np.float32), (side, side), "bilinear", 1)
    for _ in range(3):
        sigma, points = scale * rng.uniform(0.35, 1.6), np.zeros((side, side, 3), np.float32)
        peaks = 230 * rng.random((16, 1)) * rng.uniform(0.8, 1, (16, 3))
        points[tuple(rng.integers(side, size=(2, 16)))] = peaks * 2 * np.pi * sigma**2
        sky += gaussian_filter(points, sigma, axes=(0, 1))
    return sky


def render_textures(count: int, scale: int, rng: np.random.Generator) -> list[np.ndarray]:
    """`count` float32 RGB images in 0..255, each to be reduced by `scale`."""
    kinds = _weaves, _hairlines, _weaves, _hairlines, _stars
    return [kinds[index % len(kinds)](rng, scale).clip(0, 255).astype(np.float32) for index in range(count)]


def tinted(drawing: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A grey drawing with its tones laid along a ramp of two or three colours, or left grey."""
    if rng.random() < 0.3:
        return drawing
    ramp = np.array(
        [_colour(rng) for _ in range(rng.integers(1, 3))] + [rng.uniform(190, 300, 3).clip(max=255)]
    )
    stops = np.linspace(0, 255, len(ramp))
    return np.stack([np.interp(drawing, stops, channel) for channel in ramp.T], axis=-1).astype(np.float32)
