"""Running a local method over an image, tile by tile, with colour and rounding done in the same pass."""

import math
import threading
from typing import Any, NamedTuple

import numpy as np

from psyco_numba.engine import pixels
from psyco_numba.engine.canvas import Canvas
from psyco_numba.engine.chroma import restore_rgb
from psyco_numba.engine.method import Colour, LocalMethod, Planes, describe, luma_shares
from psyco_numba.imaging.damage import Damage
from psyco_numba.runtime.driver import Step, run_bands, worker_count
from psyco_numba.runtime.integers import ceil_div, round_up
from psyco_numba.runtime.vectors import LANES

MOST_CHANNELS = 4
_TILE_PIXELS = 66_000  # a smaller tile spends more on its halo, and a larger one misses the cache
_HALOS_ACROSS = 20  # so a method with a wide halo gets larger tiles all the same
_OWN_NUMBERS, _ALL_NUMBERS = 8_000_000, 36_000_000  # in the canvas of one worker, and of all
_SMALLEST_SHARE = 1500  # pixels that repay waking another thread

_KEPT, _KEPT_NUMBERS = 16, 4_000_000  # canvases that a thread keeps beside its latest, and their size in all

_recent = threading.local()  # canvases with their steps, which frames, batches and servers use again


def _tile_size(
    height: int, width: int, planes: float, workers: int, cell: int = 1, halo: int = 0
) -> tuple[int, int]:
    """Equal tiles, about twice as wide as high, in a number that the workers can share evenly."""
    shares = max(1, min(workers, height * width // _SMALLEST_SHARE))
    numbers = min(_OWN_NUMBERS, _ALL_NUMBERS // workers)
    usual, least = _TILE_PIXELS * cell**2, (_HALOS_ACROSS * halo) ** 2
    area = min(max(usual, least), int(numbers * cell**2 / planes), ceil_div(height * width, shares))
    if shares > 1:  # several tiles each, so that a slower core does not hold up the rest
        area = min(area, max(ceil_div(height * width, 4 * shares), usual // 3, least))
    across = math.ceil(width / max(1.5 * math.sqrt(area), area / height))
    down = math.ceil(height * width / across / area)
    if down * across < 16 * shares:
        down = next((more for more in range(down, 2 * down) if more * across % shares == 0), down)
    return ceil_div(height, down), ceil_div(width, across)


class _Pass(NamedTuple):
    """One run of a method: the plane that each of its channels is read into, and the steps that follow."""

    reads: dict[int, int]
    steps: list[Step]


def _passes(method: LocalMethod, canvas: Canvas, channels: int, colour: Colour) -> list[_Pass]:
    """Colour goes through together, and every other channel alone."""
    targets = [method.planes + channel * method.scale**2 for channel in range(channels + 1)]
    passes = []
    if colour is not Colour.BANDS:
        luma, first, second = (1, 0, 2) if colour is Colour.RGB else (0, 1, 2)
        chroma = targets[-1], targets[-1] + 1
        steps = method.steps(canvas, Planes(targets[luma], chroma, (targets[first], targets[second])))
        if colour is Colour.RGB:
            steps.append(restore_rgb(canvas, method.planes, method.scale**2))
        passes.append(_Pass({luma: 0, first: chroma[0], second: chroma[1]}, steps))
    alone = range(3 * len(passes), channels)
    return passes + [_Pass({channel: 0}, method.steps(canvas, Planes(targets[channel]))) for channel in alone]


def _prepare(
    method: LocalMethod, shape: tuple[int, ...], colour: Colour, workers: int
) -> tuple[Canvas, list[_Pass]]:
    """A canvas and its `_passes`. Making them takes longer than upscaling a small image."""
    planes = method.planes + shape[2] * method.scale**2 + 2 * (colour is not Colour.BANDS)
    load = planes + sum(count / 4**level for level, count in enumerate(method.coarser, 1))
    sides = _tile_size(shape[0], shape[1], load, workers, 2 if method.scale == 1 else 1, method.halo)
    height, width = (round_up(side, method.period) for side in sides)
    workers = min(workers, ceil_div(shape[0], height) * ceil_div(shape[1], width))
    kept: dict[Any, Any] = vars(_recent)
    key = method, shape[2], colour, workers, height, width

    def cost(rows: int, columns: int) -> int:
        turns = ceil_div(ceil_div(shape[0], rows) * ceil_div(shape[1], columns), workers)
        return turns * (rows + 2 * method.halo) * (columns + 2 * method.halo)

    latest = next(reversed(kept), key)
    if latest[:4] == key[:4] and 0.9 < cost(*latest[4:]) / cost(height, width) < 1.02:
        key = latest  # the pieces of a large image differ by little more than their halos
    prepared = kept.pop(key, None)
    if prepared is None:
        while len(kept) > _KEPT or sum(canvas.scratch.size for canvas, _ in kept.values()) > _KEPT_NUMBERS:
            del kept[next(iter(kept))]
        work = max(method.work, 2 * LANES * method.scale * MOST_CHANNELS)
        canvas = Canvas(height, width, method.halo, planes, work, workers, method.coarser)
        prepared = canvas, _passes(method, canvas, shape[2], colour)
    kept[key] = prepared
    return prepared


def run_tiles(
    method: LocalMethod,
    image: np.ndarray,
    result: np.ndarray,
    colour: Colour,
    damage: Damage | None,
    threads: int | None,
) -> None:
    """Enlarge `(H, W, C)`, with C up to 4, into the contiguous `result`.

    A channel that follows colour is alpha, which codecs and sensors leave alone: `damage` is not its own.
    """
    canvas, passes = _prepare(method, image.shape, colour, worker_count(threads))
    steps, damage = [], damage if method.restores else None
    mixes = pixels.rgb_mixes(luma_shares(damage, colour))
    for reads, rest in passes:
        together = len(reads) > 1
        for channel, plane in reads.items():
            mix = mixes[channel] if together and colour is Colour.RGB else pixels.Mix()
            steps.append(pixels.read(canvas, plane, image, channel, mix))
        if method.restores or together:
            own = damage if together or colour is Colour.BANDS or damage is None else Damage()
            steps.append(pixels.tell(canvas, describe(own, colour)))
        steps += rest
    steps.append(pixels.write(canvas, method.planes, method.scale, result))
    tiles = ceil_div(image.shape[0], canvas.height) * ceil_div(image.shape[1], canvas.width)
    run_bands(tiles, *steps, threads=threads)
