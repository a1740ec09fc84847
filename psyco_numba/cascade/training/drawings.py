"""Rendered text, line drawings and lattices: the sharp, regular structure that photographs are short of."""

import string

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from psyco_numba.imaging.resample import reduce

_SIDE, _FINE = 384, 3  # drawn this much finer, then reduced, which antialiases


def _grey(rng: np.random.Generator) -> int:
    return int(rng.integers(256))


def _text(rng: np.random.Generator, side: int) -> Image.Image:
    paper = _grey(rng) if rng.random() < 0.4 else int(rng.integers(225, 256))
    page = Image.new("L", (side, side), paper)
    letters, top = (
        list(string.ascii_lowercase * 3 + string.ascii_uppercase + string.digits + " " * 20 + ".,()"),
        0,
    )
    while top < side:
        size = int(_FINE * rng.uniform(3.3, 7) ** 2)
        ink = (paper + int(rng.integers(90, 166))) % 256 if rng.random() < 0.4 else 255 * (paper < 128)
        line, font = "".join(rng.choice(letters, 2 * side // size)), ImageFont.load_default(size)
        ImageDraw.Draw(page).text((0, top), line, ink, font, stroke_width=int(rng.integers(size // 30 + 1)))
        top += int(size * rng.uniform(1.05, 1.4))
    return page


def _shapes(rng: np.random.Generator, side: int) -> Image.Image:
    page = Image.new("L", (side, side), _grey(rng))
    pen = ImageDraw.Draw(page)
    for index in range(80):
        points = rng.uniform(0, side, 2) + rng.normal(0, side / (2 + index / 8), (3, 2))
        box, width = [*points.min(axis=0), *points.max(axis=0)], int(rng.integers(2, 5 * _FINE))
        kind = rng.integers(4)
        if kind == 0:
            pen.polygon(points.ravel().tolist(), _grey(rng))
        elif kind == 1:
            pen.ellipse(box, _grey(rng) if index < 30 else None, _grey(rng), width)
        else:
            pen.line(points.ravel().tolist(), _grey(rng), width)
    return page


def _lattice(rng: np.random.Generator, side: int) -> Image.Image:
    """A cell of bars and panes, repeated and seen in perspective, like a facade or a grille."""
    height, width = (int(_FINE * rng.uniform(2.6, 8) ** 2) for _ in range(2))
    cell = np.full((height, width), _grey(rng), np.float32)
    for _ in range(rng.integers(2, 7)):
        top, left = rng.integers(height), rng.integers(width)
        rows = np.s_[:] if rng.random() < 0.3 else np.s_[top : top + 2 + int(height * rng.random() ** 2)]
        columns = np.s_[:] if rng.random() < 0.3 else np.s_[left : left + 2 + int(width * rng.random() ** 2)]
        cell[rows, columns] = _grey(rng)
    down, across = 3 * side // height + 1, 3 * side // width + 1
    shades = rng.uniform(rng.uniform(0.6, 1), 1, (down, 1, across, 1)).astype(np.float32)
    wall = Image.fromarray((shades * cell[:, None, :]).reshape(down * height, -1).astype(np.uint8))
    angle = rng.normal(0, 0.1) if rng.random() < 0.5 else rng.uniform(0, np.pi)
    linear = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) + rng.normal(
        0, 0.12, (2, 2)
    )
    centred = np.eye(3)
    centred[:2, :2], centred[2, :2] = linear, rng.uniform(-0.45, 0.45, 2) / side
    warp = np.array([[1, 0, 1.5 * side], [0, 1, 1.5 * side], [0, 0, 1]]) @ centred
    warp = warp @ np.array([[1, 0, -side / 2], [0, 1, -side / 2], [0, 0, 1]])
    coefficients = (warp / warp[2, 2]).ravel()[:8].tolist()
    return wall.transform((side, side), Image.Transform.PERSPECTIVE, coefficients, Image.Resampling.BILINEAR)


def render_drawings(count: int, rng: np.random.Generator, threads: int | None) -> list[np.ndarray]:
    """`count` float32 planes in 0..255."""
    kinds = _lattice, _text, _lattice, _shapes, _lattice
    pages = (np.asarray(kinds[index % len(kinds)](rng, _SIDE * _FINE)) for index in range(count))
    return [reduce(page, _FINE, threads=threads).clip(0, 255) for page in pages]
