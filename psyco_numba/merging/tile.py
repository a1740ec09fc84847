"""Merging one tile: track each frame, weight its pixels and solve, in rounds."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from psyco_numba.align.photograph import Photograph
from psyco_numba.align.statistics import TINY, high_pass, local_mean, on_fine_grid
from psyco_numba.merging.camera import Camera, blur_taps
from psyco_numba.merging.grid import COLUMN_MULTIPLE, DIRECTIONS, ROW_MULTIPLE, Grid, rim
from psyco_numba.merging.placement import Placement
from psyco_numba.merging.solver import Evidence, solve
from psyco_numba.merging.view import View, read_planes
from psyco_numba.runtime.integers import round_up

MARGIN = 12
TRACKING_STEPS = 2, 1, 1
STEPS = 12
CHROMA_STEPS = 10
P = dict(
    esig=1.5, kappa=0.5, alias0=0.05, alias1=0.02, cut=4.0, stiff=1.0, floor=0.1, power=1.0, psig=0.7, iso=0.1,
    diag=0.5, wiener=0.1, base=1.0, offset=8.0, copy=0.4, own=0.02, cstiff=1.0, track=1.0, last=1.0, grain=0.3,
    support=0.5, dsig=1.0, guide=0.01, renoise=1.5, ratio=0.115, dead=0.015, floor0=0.05, ccut=2.0, bloc=0.3,
)
_GRAIN = np.array([1, -2, 1], np.float32) / np.float32(np.sqrt(6))


class Scene(NamedTuple):
    base: Photograph
    estimate: Photograph
    scale: int
    placements: list[Placement]


class Misfit(NamedTuple):
    residual: np.ndarray
    energy: np.ndarray
    present: np.ndarray


def _padded(photograph: Photograph, origin: tuple[int, int], shape: tuple[int, int], scale: int = 1):
    window, margins = [], []
    for start, length, whole in zip(origin, shape, photograph.shape, strict=True):
        start, stop = start * scale, (start + length) * scale
        window.append(slice(max(start, 0), min(stop, whole)))
        margins.append((window[-1].start - start, stop - window[-1].stop))
    planes = [np.pad(plane, margins, "symmetric") for plane in read_planes(photograph, tuple(window))]
    return planes, photograph.valid[tuple(window)], margins


class Tile:
    def __init__(self, scene: Scene, rows: range, columns: range, threads: int | None) -> None:
        self.scale = scale = scene.scale
        origin = rows.start - MARGIN, columns.start - MARGIN
        shape = round_up(len(rows) + 2 * MARGIN, ROW_MULTIPLE), round_up(len(columns) + 2 * MARGIN, COLUMN_MULTIPLE)
        self.core = np.s_[MARGIN : MARGIN + len(rows), MARGIN : MARGIN + len(columns)]
        self.fine_core = tuple(slice(span.start * self.scale, span.stop * self.scale) for span in self.core)
        self.grid, self.coarse = Grid(shape, scale, threads), Grid(shape, 1, threads)
        self.base, valid, margins = _padded(scene.base, origin, shape)
        self.estimate = _padded(scene.estimate, origin, shape, scale)[0]
        valid = cv2.erode(valid.astype(np.uint8), np.ones((5, 5), np.uint8))
        self.inside = np.pad(valid, margins).astype(np.float32)
        edge = rim(scale)
        self.inside[:edge] = self.inside[-edge:] = self.inside[:, :edge] = self.inside[:, -edge:] = 0
        self.views = [View(placement, self.grid, origin) for placement in scene.placements]
        self.centred = np.zeros((2, *shape), np.float32)
        self.detail = [local_mean(high_pass(plane, 1) ** 2, P["esig"]) for plane in self.base]
        level = local_mean(self.base[0], 1.5)
        self.unclipped = (level > 8) & (level < 247)
        self.grain = [local_mean(cv2.sepFilter2D(plane, -1, _GRAIN, _GRAIN) ** 2, 3) for plane in self.base]

    def misfit(self, view, plane, predicted, tolerance):
        present = view.samples.present * self.inside
        residual = (view.values(plane) - predicted) * present
        calm = present / (1 + local_mean(residual * residual, P["esig"]) / (4 * tolerance))
        residual -= present * local_mean(calm * residual, P["offset"]) / (local_mean(calm, P["offset"]) + 1e-3)
        return Misfit(residual, local_mean(residual * residual, P["esig"]) / (local_mean(present, P["esig"]) + 1e-3), present)

    def misfits(self, plane, spline, tolerance, grid=None):
        return [self.misfit(view, plane, (grid or self.grid).sample(spline, view.samples.shifts)[0], tolerance) for view in self.views]

    def track(self, spline, noise, tolerance, steps):
        for view in self.views:
            for _ in range(steps):
                predicted = self.grid.sample(spline, view.samples.shifts, gradient=True)
                residual, energy, present = self.misfit(view, 0, predicted[0], tolerance)
                view.track(residual, predicted[1:], present / (noise + P["track"] * energy))

    def differences(self, plane, tolerance):
        return self.misfits(plane, self.coarse.filter(self.coarse.split(self.base[plane]), blur_taps(1)), tolerance, self.coarse)

    def stiffness(self, picture, noise):
        grid, scale = self.grid, self.scale
        stiffness = grid.zeros(4)
        energies = []
        for down, across in DIRECTIONS:
            step = (np.roll(picture, (-down, -across), (0, 1)) - picture) * np.float32(scale / np.hypot(down, across))
            energies.append(local_mean(step * step, P["psig"] * scale))
        mean = (energies[0] + energies[1]) / 2
        floor = P["iso"] * mean + (P["floor"] * noise + P["floor0"])
        for index, energy in enumerate(energies):
            grid.split(P["stiff"] / 20 * (P["diag"] if index > 1 else 1) * ((energy + floor) / 20) ** -P["power"], stiffness[index])
        return stiffness, mean

    def improve(self, plane, correction, camera, fits, trusts, support, steps, factor=1.0):
        grid, noise, blur = self.grid, camera.noise, blur_taps(self.scale, *camera[1:])
        current = grid.split(self.estimate[plane]) + correction
        picture = grid.join(current)
        stiffness, contrast = self.stiffness(picture, noise)
        if plane:
            stiffness = 1 / (1 / (stiffness + TINY) + P["guide"] / (self.guide + TINY))
        else:
            self.guide = stiffness.copy()
        stiffness *= factor
        predicted = grid.sample(grid.filter(current, blur), self.centred)[0]
        own = grid.sample(grid.filter(correction, blur), self.centred)[0]
        base_residual = support * (self.base[plane] - predicted) - (1 - support) * own
        weights = [trust / (P["kappa"] * noise + fit.energy) for trust, fit in zip(trusts, fits)]
        base_weight = self.inside * P["base"] / (P["kappa"] * noise + np.maximum(noise, P["bloc"] * np.minimum(self.grain[plane], np.min([fit.energy for fit in fits], axis=0))))
        evidence = Evidence(
            np.stack([self.centred, *(view.samples.shifts for view in self.views)]),
            np.stack([base_weight, *weights]),
            np.stack([base_residual, *(fit.residual for fit in fits)]),
        )
        doubt = on_fine_grid(support, self.scale) * (P["own"] + (1 - P["own"]) * noise / (noise + P["wiener"] * contrast))
        departure = correction + grid.split(doubt * high_pass(self.estimate[plane], P["dsig"] * self.scale))
        return correction + solve(grid, blur, evidence, stiffness, departure, steps)

    def merge(self, cameras: Sequence[Camera]):
        grid, noise = self.grid, cameras[0].noise
        blurs = [blur_taps(self.scale, *camera[1:]) for camera in cameras]
        start, correction = grid.split(self.estimate[0]), grid.zeros()
        other_fits = []
        for number, steps in enumerate(TRACKING_STEPS):
            last = number == len(TRACKING_STEPS) - 1
            tolerance = noise + P["alias1" if number else "alias0"] * self.detail[0] + P["grain"] * self.grain[0]
            spline = grid.filter(start + correction, blurs[0])
            self.track(spline, noise, tolerance, steps)
            fits = self.misfits(0, spline, tolerance)
            if not number:
                fresh = [1 - 1 / (1 + (copied.energy / (P["copy"] * fit.energy + TINY)) ** 4) for copied, fit in zip(self.differences(0, tolerance), fits)]
            trusts = [new * present / (1 + (energy / (P["cut"] * tolerance)) ** 4) for new, (_, energy, present) in zip(fresh, fits)]
            for plane in range(1, len(cameras) if last else 0):
                allowed = cameras[plane].noise + P["alias0"] * (self.detail[plane] + 0.1 * self.detail[0]) + P["grain"] * self.grain[plane]
                other_fits.append(self.misfits(plane, grid.filter(grid.split(self.estimate[plane]), blurs[plane]), allowed))
                for trust, fit in zip(trusts, other_fits[-1]):
                    trust /= 1 + (fit.energy / (P["ccut"] * P["cut"] * allowed)) ** 4
            total = local_mean(sum(trusts), 1) ** 2
            support = total / (total + P["support"])
            correction = self.improve(0, correction, cameras[0], fits, trusts, support, STEPS, P["last"] if last else 1)
        corrections = [correction]
        for plane, each in enumerate(other_fits, 1):
            corrections.append(self.improve(plane, grid.zeros(), cameras[plane], each, trusts, support, CHROMA_STEPS, P["cstiff"]))
        self.trusts, self.support, self.fits = trusts, support, fits
        return np.stack([grid.join(each) for each in corrections])


def quiet(fits_by_tile, tiles):
    levels = []
    for fits in zip(*fits_by_tile):
        energies = np.concatenate([fit.energy[(fit.present > 0) & t.unclipped] for fit, t in zip(fits, tiles)])
        if len(energies):
            levels.append(np.quantile(energies, 0.2))
    return float(np.median(levels))


def _band(picture, scale, low, high):
    f = np.maximum(abs(np.fft.fftfreq(len(picture)))[:, None], np.fft.rfftfreq(picture.shape[1])) * scale
    return np.fft.rfft2(picture)[(f > low) & (f < high)]


def calibrate(tiles):
    for tile in tiles:
        tile.track(tile.grid.filter(tile.grid.split(tile.estimate[0]), blur_taps(tile.scale)), 4.0, 4 + tile.detail[0], 1)
    scale = tiles[0].scale
    cameras = [Camera(max(quiet([t.differences(p, 4 + t.detail[p]) for t in tiles], tiles) / 1.2, 0.1)) for p in range(len(tiles[0].base))]
    for attempt in range(4):
        sums = np.zeros((len(cameras), 4))
        for tile in tiles:
            corrections = tile.merge(cameras)
            for plane, (estimate, correction) in enumerate(zip(tile.estimate, corrections)):
                taper = on_fine_grid(local_mean(tile.support * tile.inside, 2) ** 2 * local_mean(tile.detail[plane] / (tile.detail[plane] + 8 * cameras[plane].noise), 3), scale)
                before, after = (high_pass(x, 2 * scale) * taper for x in (estimate, estimate + correction))
                a, b = _band(before, scale, 0.15, 0.35), _band(after, scale, 0.15, 0.35)
                sums[plane] += np.vdot(a, b).real, np.vdot(b, b).real, np.mean(abs(_band(after, scale, 0.62, 0.8)) ** 2) if scale > 1 else 0, np.mean(abs(_band(after, scale, 0.35, 0.5)) ** 2)
        aliased = sums[0, 2] > (P["ratio"] if attempt else 0.18) * sums[0, 3] and attempt < 3
        if not attempt:
            cameras[0] = cameras[0]._replace(noise=max(min(cameras[0].noise, P["renoise"] * quiet([t.fits for t in tiles], tiles)), 0.1))
            cameras = [c._replace(softness=float(np.clip((1 + P["dead"] - 0 - s[0] / s[1]) / -0.42, 0, 1))) for c, s in zip(cameras, sums)]
        if not aliased:
            break
        cameras = [c._replace(aliasing=c.aliasing + 1 / 3) for c in cameras]
    return cameras
