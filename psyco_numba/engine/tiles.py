"""Running a local method over an image, tile by tile, with colour and rounding done in the same pass."""

import math
import threading
from typing import Any, Protocol

import numpy as np

from psyco_numba.engine.canvas import Canvas
from psyco_numba.engine.chroma import bicubic, restore_rgb
from psyco_numba.imaging.colour import BLUE, RED
from psyco_numba.imaging.separable import mirror
from psyco_numba.runtime.driver import Step, bind, run_bands, worker_count
from psyco_numba.runtime.integers import ceil_div
from psyco_numba.runtime.jit import band_kernel, inline
from psyco_numba.runtime.products import own_scratch
from psyco_numba.runtime.vectors import LANES, Pointer, advance, pointer, retype, store_pixels

MOST_CHANNELS = 4
_TILE_PIXELS = 66_000  # a smaller tile spends more on its halo, and a larger one misses the cache
_OWN_NUMBERS, _ALL_NUMBERS = 2_000_000, 36_000_000  # in the canvas of one worker, and of all
_SMALLEST_SHARE = 1500  # pixels that repay waking another thread

_KEPT, _KEPT_NUMBERS = 16, 4_000_000  # canvases that a thread keeps beside its latest, and their size in all

_recent = threading.local()  # canvases with their steps, which frames, batches and servers use again


class LocalMethod(Protocol):
    """A method whose output pixels depend only on the input within `halo` of them."""

    scale: int
    halo: int
    planes: int
    """How many planes it needs for itself, from plane 0 on. It finds its input in plane 0."""
    work: int
    """How many numbers it needs for blocks, at the start of the scratch."""

    def steps(self, canvas: Canvas, target: int) -> list[Step]:
        """The steps that fill the phase planes from `target` on."""
        ...


def _tile_size(height: int, width: int, planes: int, workers: int) -> tuple[int, int]:
    """Equal tiles, about twice as wide as high, in a number that the workers can share evenly."""
    shares = max(1, min(workers, height * width // _SMALLEST_SHARE))
    numbers = min(_OWN_NUMBERS, _ALL_NUMBERS // workers)
    pixels = min(_TILE_PIXELS, numbers // planes, ceil_div(height * width, shares))
    if shares > 1:  # several tiles each, so that a slower core does not hold up the rest
        pixels = min(pixels, max(ceil_div(height * width, 4 * shares), _TILE_PIXELS // 3))
    across = math.ceil(width / max(1.5 * math.sqrt(pixels), pixels / height))
    down = math.ceil(height * width / across / pixels)
    if down * across < 16 * shares:
        down = next((more for more in range(down, 2 * down) if more * across % shares == 0), down)
    return ceil_div(height, down), ceil_div(width, across)


def _steps(method: LocalMethod, canvas: Canvas, channels: int, rgb: bool) -> list[list[Step]]:
    """For each channel, the steps that follow its reading."""
    phases = method.scale**2
    targets = [method.planes + channel * phases for channel in range(channels)]
    steps = [
        [bicubic(canvas, method.scale, target)] if rgb and channel in (0, 2) else method.steps(canvas, target)
        for channel, target in enumerate(targets)
    ]
    if rgb:
        steps[2].append(restore_rgb(canvas, method.planes, phases))
    return steps


def _prepare(
    method: LocalMethod, shape: tuple[int, ...], rgb: bool, workers: int
) -> tuple[Canvas, list[list[Step]]]:
    """A canvas and its `_steps`. Making them takes longer than upscaling a small image."""
    planes = method.planes + shape[2] * method.scale**2
    height, width = _tile_size(shape[0], shape[1], planes, workers)
    workers = min(workers, ceil_div(shape[0], height) * ceil_div(shape[1], width))
    kept: dict[Any, Any] = vars(_recent)
    key = (method, height, width, shape[2], rgb, workers)
    prepared = kept.pop(key, None)
    if prepared is None:
        while len(kept) > _KEPT or sum(canvas.scratch.size for canvas, _ in kept.values()) > _KEPT_NUMBERS:
            del kept[next(iter(kept))]
        work = max(method.work, 2 * LANES * method.scale * MOST_CHANNELS)
        canvas = Canvas(height, width, method.halo, planes, work, workers)
        prepared = canvas, _steps(method, canvas, shape[2], rgb)
    kept[key] = prepared
    return prepared


def run_tiles(
    method: LocalMethod, image: np.ndarray, result: np.ndarray, rgb: bool, threads: int | None
) -> None:
    """Enlarge `(H, W, C)`, with C up to 4, into the contiguous `result`.

    With `rgb`, the method sees the luma of the first three channels. Every other channel goes alone.
    """
    canvas, steps_of_channel = _prepare(method, image.shape, rgb, worker_count(threads))
    scale, channels = method.scale, image.shape[2]
    across = ceil_div(image.shape[1], canvas.width)
    grid = across, canvas.height, canvas.width, canvas.halo
    # Kernels only read the image. One read-only view of it spares them a version for each memory layout.
    corner = image[:1, 0, 0]
    corner.flags.writeable = False
    strides = tuple(stride // image.itemsize for stride in image.strides)
    steps = []
    for channel, rest in enumerate(steps_of_channel):
        mix = ((1.0, 0.0), (RED, BLUE), (0.0, 1.0))[channel] if rgb and channel < 3 else (0.0, 0.0)
        source = corner, image.shape, strides, channel, mix
        steps += [bind(_read, canvas.scratch, canvas.at(0), grid, source), *rest]
    offsets = tuple(
        (channel * scale * scale + phase) * canvas.plane_size
        for phase in range(scale)
        for channel in range(channels)
    )
    steps.append(
        bind(
            _write, canvas.scratch, canvas.at(method.planes), scale * canvas.plane_size, offsets, grid, result
        )
    )
    run_bands(across * ceil_div(image.shape[0], canvas.height), *steps, threads=threads)


@inline
def _mix_colours(ends: tuple[Pointer, Pointer, int], step: int, band: int, mix: tuple[Any, Any, Any]) -> None:
    (row, line, count), (red, green, blue) = ends, mix
    for x in range(count):
        pixel = advance(row, x * step)
        r, g, b = np.float32(pixel[0]), np.float32(pixel[band]), np.float32(pixel[2 * band])
        line[x] = green * g + (red * (r - g) + blue * (b - g))


@band_kernel
def _read(band: int, worker: int, scratch: Any, plane: Any, grid: Any, source: Any) -> None:
    across, height, width, halo = grid
    corner, shape, strides, channel, mix = source
    top, left, stride = band // across * height - halo, band % across * width - halo, width + 2 * halo
    red, blue, step = np.float32(mix[0]), np.float32(mix[1]), strides[1]
    # Luma is green plus a mix of the two differences from green, and those differences are the chroma.
    green = np.float32(channel == 1)
    first, last = max(-left, 0), min(stride, shape[1] - left)
    for y in range(height + 2 * halo):
        row = advance(pointer(corner), mirror(top + y, shape[0]) * strides[0] + left * step)
        line = advance(own_scratch(scratch, worker), plane + y * stride)
        if red or blue:
            ends = advance(row, first * step), advance(line, first), last - first
            if step == 3 and strides[2] == 1:  # constant strides let the loop vectorise
                _mix_colours(ends, 3, 1, (red, green, blue))
            else:
                _mix_colours(ends, step, strides[2], (red, green, blue))
        else:
            for x in range(first, last):
                line[x] = row[x * step + channel * strides[2]]
        for x in range(first):
            line[x] = line[mirror(left + x, shape[1]) - left]
        for x in range(last, min(stride, last + halo)):
            line[x] = line[mirror(left + x, shape[1]) - left]


@band_kernel
def _write(
    band: int, worker: int, scratch: Any, planes: Any, phase_step: Any, offsets: Any, grid: Any, result: Any
) -> None:
    across, height, width, halo = grid
    base, group = own_scratch(scratch, worker), len(offsets)
    scale, spill = group // result.shape[2], retype(base, pointer(result))
    top, left = band // across * height, band % across * width
    count, row_length = min(width, result.shape[1] // scale - left), result.shape[1] * result.shape[2]
    for y in range(min(height * scale, len(result) - top * scale)):
        source = advance(
            base, planes + y % scale * phase_step + (y // scale + halo) * (width + 2 * halo) + halo
        )
        row = advance(pointer(result), (top * scale + y) * row_length + left * group)
        for x in range(0, count, LANES):
            whole = x + LANES <= count
            store_pixels(advance(row, x * group) if whole else spill, advance(source, x), offsets)
            if not whole:
                for at in range((count - x) * group):
                    row[x * group + at] = spill[at]
