"""Measuring the frames' noise and blur on a few small tiles, so that all the tiles are solved alike.

Frames alone cannot tell a soft lens from a soft scene. So the blur is taken to be a bicubic reduction's
unless the merged picture would then be softer than the single-frame estimate, or would have more power
beyond the frames' Nyquist frequency than scenes do. Frequencies are in cycles for each input pixel.
"""

from collections.abc import Callable, Iterable, Sequence
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np

from psyco_numba.align.statistics import TINY, high_pass, local_mean, on_fine_grid
from psyco_numba.merging.agreement import Misfit
from psyco_numba.merging.camera import Camera
from psyco_numba.merging.cells import CELL, around, on_cells, on_pixels
from psyco_numba.merging.tile import Merged, Tile

FIRST_GUESS = Camera(noise=4.0, mottle=0.2)
LEAST_NOISE, LEAST_MOTTLE = 0.1, 0.01
"""About what rounding to 256 levels gives."""
QUIET = 0.2
"""The quantile of a misfit's energy at which it is taken for noise."""
NYQUIST, ALIASED = (0.35, 0.5), (0.62, 0.8)
SUSPECT_FALLOFF, USUAL_FALLOFF = 0.18, 0.115
"""Power in `ALIASED` over that in `NYQUIST`. Photographs have 0.03 to 0.13."""
OVERSHOOT = 1.3
"""How much stronger than in the estimate its own detail in `ALIASED` must come out, to blame the blur."""
ALIASING_STEPS = 3
SOFTNESS_DOUBT = 0.04

Map = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]
"""`map`, perhaps over several threads."""


class Powers(NamedTuple):
    """Mean products, in a band of frequencies, of the estimate and the merged picture."""

    estimate: float
    shared: float
    merged: float


def calibrate(tiles: Sequence[Tile], each: Map) -> list[Camera]:
    """A camera for each plane. Threads take a tile each, since all its planes share one scratch."""
    list(each(_track, tiles))
    cameras = [_first_camera(tiles, plane, each) for plane in range(len(tiles[0].base))]
    for step in range(ALIASING_STEPS):
        results = list(each(methodcaller("merge", cameras[:1]), tiles))
        if not step:
            # In a scene that is all texture the differences were mostly aliasing, which is now explained.
            left = 1.5 * _quiet_levels(tiles, [result.misfits for result in results])[0]
            cameras[0] = cameras[0]._replace(noise=min(cameras[0].noise, max(left, LEAST_NOISE)))
        nyquist, aliased = _powers(tiles, results, cameras[0])
        if (
            aliased.merged <= (USUAL_FALLOFF if step else SUSPECT_FALLOFF) * nyquist.merged
            or aliased.shared <= (1 if step else OVERSHOOT) * aliased.estimate
        ):
            break
        cameras = [camera._replace(aliasing=(step + 1) / ALIASING_STEPS) for camera in cameras]
    return cameras


def _track(tile: Tile) -> None:
    tile.track(tile.views, tile.patches(tile.estimate[0], FIRST_GUESS), FIRST_GUESS, first=True)


def _first_camera(tiles: Sequence[Tile], plane: int, each: Map) -> Camera:
    """The noise that the frames' differences show, and the softness that the estimate undid."""
    energy, bias = _quiet_levels(tiles, list(each(methodcaller("differences", plane, FIRST_GUESS), tiles)))
    # A difference has the noise of two frames, and the quantile lies below the mean.
    camera = Camera(max(energy / 1.3, LEAST_NOISE), max(bias, LEAST_MOTTLE))
    shown, evidence = 0.0, TINY
    for tile in tiles:
        sharp, soft = (
            tile.grid.centres(tile.patches(tile.estimate[plane], camera._replace(softness=share)))
            for share in (0.0, 1.0)
        )
        residual, softening = (local_mean(seen - sharp, 0.8) for seen in (tile.base[plane], soft))
        weighted = (
            softening
            * tile.inside
            * on_pixels(tile.clear(plane, camera) / np.sqrt(tile.contrast[plane] + camera.noise))
        )
        shown, evidence = shown + np.vdot(weighted, residual), evidence + np.vdot(weighted, softening)
    return camera._replace(softness=round(min(max(float(shown / evidence) - SOFTNESS_DOUBT, 0), 1), 2))


def _quiet_levels(tiles: Sequence[Tile], misfits: Sequence[Sequence[Misfit]]) -> tuple[float, float]:
    """The typical frame's energy in quiet places, and its mean bias there. Clipped areas have no noise."""
    energies, biases = [], []
    for tile, frames in zip(tiles, misfits, strict=True):
        level = around(on_cells(tile.base[0]), 1.5)
        unclipped = (level > 8) & (level < 247)
        for misfit in frames:
            usable = (around(misfit.present, 2) > 0.9) & (unclipped | (unclipped.mean() < 0.2))
            energies.append(misfit.energy[usable])
            biases.append(misfit.bias[usable])
    energy, bias = np.concatenate([[], *energies]), np.concatenate([[], *biases])
    new = energy > LEAST_NOISE / 10  # a repeated frame says nothing of the others' noise
    if not new.any():
        return 0.0, 0.0
    quiet = float(np.quantile(energy[new], QUIET))
    return quiet, float(np.quantile(bias[new & (energy <= 2 * quiet)], 0.68))


def _powers(tiles: Sequence[Tile], results: Sequence[Merged], camera: Camera) -> list[Powers]:
    """In `NYQUIST` and `ALIASED`, over the places where other frames help and noise is small."""
    sums = np.zeros((2, 3))
    for tile, result in zip(tiles, results, strict=True):
        scale, estimate, clear = tile.grid.scale, tile.estimate[0], around(tile.clear(0, camera), 3)
        taper = on_fine_grid(around(result.support * on_cells(tile.inside), 2) ** 2 * clear, CELL * scale)
        before, after = (
            np.fft.rfft2(high_pass(picture, 2 * scale) * taper)
            for picture in (estimate, estimate + result.corrections[0])
        )
        down, across = np.fft.fftfreq(len(estimate))[:, None], np.fft.rfftfreq(estimate.shape[1])
        frequency = np.maximum(np.abs(down), across) * scale
        for total, (low, high) in zip(sums, (NYQUIST, ALIASED), strict=True):
            old, new = (spectrum[(frequency > low) & (frequency < high)] for spectrum in (before, after))
            total += [np.vdot(a, b).real / max(len(a), 1) for a, b in ((old, old), (old, new), (new, new))]
    return [Powers(*band) for band in sums.tolist()]
