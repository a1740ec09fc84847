"""Merging one tile: track each frame, weight its pixels and solve, in rounds."""

from typing import NamedTuple

import cv2
import numpy as np

from psyco_numba.align.photograph import Photograph
from psyco_numba.align.statistics import TINY, block_mean, high_pass, local_mean, on_fine_grid
from psyco_numba.merging.camera import blur_taps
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
    diag=0.5, wiener=0.1, base=1.0, offset=8.0, copy=0.4, own=0.0, cstiff=1.0, track=1.0, ref=20.0, last=1.0,
)


class Scene(NamedTuple):
    base: Photograph
    estimate: Photograph
    scale: int
    placements: list[Placement]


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
        self.grid, self.coarse = Grid(shape, scale, threads), Grid(shape, 1, threads)
        self.base, valid, margins = _padded(scene.base, origin, shape)
        self.estimate = _padded(scene.estimate, origin, shape, scale)[0]
        valid = cv2.erode(valid.astype(np.uint8), np.ones((5, 5), np.uint8))
        self.inside = np.pad(valid, margins).astype(np.float32)
        edge = rim(scale)
        self.inside[:edge] = self.inside[-edge:] = self.inside[:, :edge] = self.inside[:, -edge:] = 0
        self.views = [View(placement, self.grid, origin) for placement in scene.placements]
        self.blur = blur_taps(scale)
        self.centred = np.zeros((2, *shape), np.float32)
        self.detail = [local_mean(high_pass(plane, 1) ** 2, P["esig"]) for plane in self.base]

    def misfit(self, view, plane, predicted, tolerance):
        present = view.samples.present * self.inside
        residual = (view.values(plane) - predicted) * present
        calm = present / (1 + local_mean(residual * residual, P["esig"]) / (4 * tolerance))
        residual -= present * local_mean(calm * residual, P["offset"]) / (local_mean(calm, P["offset"]) + 1e-3)
        return residual, local_mean(residual * residual, P["esig"]) / (local_mean(present, P["esig"]) + 1e-3), present

    def track(self, spline, noise, tolerance, steps):
        for view in self.views:
            for _ in range(steps):
                predicted = self.grid.sample(spline, view.samples.shifts, gradient=True)
                residual, energy, present = self.misfit(view, 0, predicted[0], tolerance)
                view.track(residual, predicted[1:], present / (noise + P["track"] * energy))

    def copy_energies(self, plane, tolerance):
        spline = self.coarse.filter(self.coarse.split(self.base[plane]), blur_taps(1))
        return [self.misfit(view, plane, self.coarse.sample(spline, view.samples.shifts)[0], tolerance)[1] for view in self.views]

    def noise(self):
        spline = self.grid.filter(self.grid.split(self.estimate[0]), self.blur)
        self.track(spline, 4.0, 4 + self.detail[0], 1)
        inside = self.inside > 0
        return [max(float(np.median([np.quantile(e[inside & (v.samples.present > 0)], 0.2) for e, v in zip(self.copy_energies(plane, 4 + self.detail[plane]), self.views)])) / 1.2, 0.1) for plane in range(len(self.base))]

    def stiffness(self, picture, noise):
        grid, scale = self.grid, self.scale
        stiffness = grid.zeros(4)
        energies = []
        for down, across in DIRECTIONS:
            step = (np.roll(picture, (-down, -across), (0, 1)) - picture) * np.float32(scale / np.hypot(down, across))
            energies.append(local_mean(step * step, P["psig"] * scale))
        mean = (energies[0] + energies[1]) / 2
        floor = P["iso"] * mean + (P["floor"] * noise + 0.05)
        for index, energy in enumerate(energies):
            grid.split(P["stiff"] / P["ref"] * (P["diag"] if index > 1 else 1) * ((energy + floor) / P["ref"]) ** -P["power"], stiffness[index])
        return stiffness, mean

    def improve(self, plane, correction, noise, weights, residuals, support, steps, factor=1.0):
        grid = self.grid
        current = grid.split(self.estimate[plane]) + correction
        picture = grid.join(current)
        stiffness, contrast = self.stiffness(picture, noise)
        stiffness *= factor
        predicted = grid.sample(grid.filter(current, self.blur), self.centred)[0]
        own = grid.sample(grid.filter(correction, self.blur), self.centred)[0]
        base_residual = support * (self.base[plane] - predicted) - (1 - support) * own
        base_weight = self.inside * (P["base"] / ((1 + P["kappa"]) * noise))
        evidence = Evidence(
            np.stack([self.centred, *(view.samples.shifts for view in self.views)]),
            np.stack([base_weight, *weights]),
            np.stack([base_residual, *residuals]),
        )
        doubt = on_fine_grid(support, self.scale) * (P["own"] + (1 - P["own"]) * noise / (noise + P["wiener"] * contrast))
        departure = correction + grid.split(doubt * high_pass(self.estimate[plane], self.scale))
        return correction + solve(grid, self.blur, evidence, stiffness, departure, steps)

    def merge(self, noises):
        grid, noise = self.grid, noises[0]
        start, correction = grid.split(self.estimate[0]), grid.zeros()
        others = [grid.filter(grid.split(plane), self.blur) for plane in self.estimate[1:]]
        for number, steps in enumerate(TRACKING_STEPS):
            last = number == len(TRACKING_STEPS) - 1
            tolerance = noise + P["alias1" if number else "alias0"] * self.detail[0]
            spline = grid.filter(start + correction, self.blur)
            self.track(spline, noise, tolerance, steps)
            fits = [self.misfit(view, 0, grid.sample(spline, view.samples.shifts)[0], tolerance) for view in self.views]
            if not number:
                fresh = [1 - 1 / (1 + (copied / (P["copy"] * fit[1] + TINY)) ** 4) for copied, fit in zip(self.copy_energies(0, tolerance), fits)]
            trusts = [new * present / (1 + (energy / (P["cut"] * tolerance)) ** 4) for new, (_, energy, present) in zip(fresh, fits)]
            if last:
                other_fits = []
                for plane, other in enumerate(others, 1):
                    allowed = noises[plane] + P["alias0"] * (self.detail[plane] + 0.1 * self.detail[0])
                    other_fits.append([self.misfit(view, plane, grid.sample(other, view.samples.shifts)[0], allowed) for view in self.views])
                    for trust, fit in zip(trusts, other_fits[-1]):
                        trust /= 1 + (fit[1] / (2 * P["cut"] * allowed)) ** 4
            total = local_mean(sum(trusts), 1) ** 2
            support = total / (total + 0.5)
            weights = [trust / (P["kappa"] * noise + fit[1]) for trust, fit in zip(trusts, fits)]
            correction = self.improve(0, correction, noise, weights, [fit[0] for fit in fits], support, STEPS, P["last"] if last else 1)
        corrections = [correction]
        for plane, fits in enumerate(other_fits, 1):
            weights = [trust / (P["kappa"] * noises[plane] + fit[1]) for trust, fit in zip(trusts, fits)]
            corrections.append(self.improve(plane, grid.zeros(), noises[plane], weights, [fit[0] for fit in fits], support, CHROMA_STEPS, P["cstiff"]))
        self.trusts = trusts
        core = tuple(slice(span.start * self.scale, span.stop * self.scale) for span in self.core)
        return np.stack([grid.join(each)[core] for each in corrections])
