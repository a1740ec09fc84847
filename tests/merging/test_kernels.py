"""The solver's passes, against plain NumPy on ordinary arrays.

A tile's rows run into one another, so its rim is compared only where the fine plane is zero round it.
"""

from functools import partial
from itertools import product

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from psyco_numba.align.photograph import Photograph
from psyco_numba.align.statistics import block_mean, local_mean, on_fine_grid
from psyco_numba.imaging.resample import reduce
from psyco_numba.merging.agreement import WINDOW, Misfit, novelty
from psyco_numba.merging.camera import blur_taps, roughly
from psyco_numba.merging.cells import Samples, around, compare_band
from psyco_numba.merging.exposure import ToneCurve
from psyco_numba.merging.filters import doubled, smoothed
from psyco_numba.merging.grid import DIRECTIONS, RIM, Grid
from psyco_numba.merging.placement import Placement
from psyco_numba.merging.prior import Prior
from psyco_numba.merging.solver import Evidence, solve
from psyco_numba.merging.tracking import better_flow
from psyco_numba.merging.view import View
from psyco_numba.runtime.driver import bind, run_bands

SHAPE, INNER = (12, 64), np.s_[..., RIM:-RIM, RIM:-RIM]
every_scale = pytest.mark.parametrize("scale", [1, 2, 3, 4])


def noise(rng, *shape):
    return rng.uniform(-0.5, 0.5, shape).astype(np.float32)


def rimless(planes):
    result = np.zeros_like(planes)
    result[INNER] = planes[INNER]
    return result


def footprints(blur, shifts):
    """`(h, w, n, n)`: what each fine pixel round an input pixel gives to its sample."""
    taps = blur.reshape(-1, blur.shape[2]).T.astype(float)
    across, down = (np.polynomial.polynomial.polyval(shift.astype(float), taps) for shift in shifts)
    return np.einsum("ihw,jhw->hwij", down, across)


def recorded(picture, blur, shifts):
    pixels, scale, _ = blur.shape
    windows = sliding_window_view(np.pad(picture, pixels // 2 * scale), (pixels * scale,) * 2)
    return (windows[::scale, ::scale] * footprints(blur, shifts)).sum(axis=(2, 3))


def spread(amounts, blur, shifts):
    """The transpose of `recorded`."""
    (pixels, scale, _), (height, width) = blur.shape, amounts.shape
    margin, shares = pixels // 2 * scale, amounts[..., None, None] * footprints(blur, shifts)
    total = np.zeros((height * scale + 2 * margin, width * scale + 2 * margin))
    for y, x in product(range(pixels * scale), repeat=2):
        total[y::scale, x::scale][:height, :width] += shares[..., y, x]
    return total[margin:-margin, margin:-margin]


def laplacian(picture, stiffness, scale):
    total = np.zeros(picture.shape)
    for direction, weights in zip(DIRECTIONS, stiffness, strict=True):
        step = picture - np.roll(picture, np.negative(direction), (0, 1))
        pull = np.kron(weights, np.ones((scale, scale))) * step
        total += pull - np.roll(pull, direction, (0, 1))
    return total


def stored(grid, planes):
    result = grid.coarse_zeros(len(planes))
    grid.phases(result)[:] = planes
    return result


@every_scale
def test_sampling_and_its_gradient(rng, scale):
    grid, blur, shifts = Grid(SHAPE, scale, 1), blur_taps(scale, 0.5, 0.2), noise(rng, 2, *SHAPE)
    picture = noise(rng, *np.multiply(SHAPE, scale))
    np.testing.assert_array_equal(grid.join(grid.split(picture)), picture)
    _, found = grid.sample(grid.patches(grid.split(picture), blur), [-shifts, shifts], gradient=True)
    expected = [recorded(picture, blur, shifts)]
    for step in 1e-4 * np.eye(2)[..., None, None]:
        expected += [(recorded(picture, blur, shifts + step) - recorded(picture, blur, shifts - step)) / 2e-4]
    np.testing.assert_allclose(found[INNER], np.array(expected)[INNER], atol=1e-5)  # float32


@pytest.mark.parametrize("scale", [2, 3, 4])
def test_a_frame_is_the_bicubic_reduction_of_the_moved_scene(scale):
    def waves(shift):
        y, x = np.indices(np.multiply(SHAPE, scale)) / scale
        return (np.sin(1.9 * (x + shift)) + np.cos(1.3 * (y + shift))).astype(np.float32)

    grid = Grid(SHAPE, scale, 1)
    patches = grid.patches(grid.split(waves(0)), blur_taps(scale))
    for shift, tolerance in (0, 1e-4), (0.4, 0.02), (-0.25, 0.02):  # the cubic is exact only at no shift
        found = grid.sample(patches, [np.full((2, *SHAPE), shift, np.float32)])[0][0]
        np.testing.assert_allclose(found[INNER], reduce(waves(shift), scale)[INNER], atol=tolerance)


@every_scale
@pytest.mark.parametrize("resample", [False, True])
def test_spreading(rng, scale, resample):
    grid, blur = Grid(SHAPE, scale, 2), roughly(blur_taps(scale))
    shifts, amounts = noise(rng, 3, 2, *SHAPE), rimless(noise(rng, 3, *SHAPE))
    picture, samples, total = noise(rng, *np.multiply(SHAPE, scale)), grid.pack(shifts), grid.zeros()
    grid.set_amounts(samples, amounts)
    grid.run(*grid.spreading(samples, blur, grid.split(picture) if resample else None, total))
    expected = sum(
        spread(amount * (recorded(picture, blur, shift) if resample else 1), blur, shift)
        for amount, shift in zip(amounts, shifts, strict=True)
    )
    np.testing.assert_allclose(grid.join(total), expected, atol=1e-5 * np.abs(expected).max())


@every_scale
def test_steps_and_smoothing(rng, scale):
    grid, stiffness = Grid(SHAPE, scale, 1), rimless(noise(rng, 4, *SHAPE) + 1)
    picture, before = noise(rng, 2, *np.multiply(SHAPE, scale))
    for direction, found in zip(DIRECTIONS, grid.steps(grid.split(picture)), strict=True):
        squares = [(picture - np.roll(picture, np.multiply(direction, way), (0, 1))) ** 2 for way in (1, -1)]
        expected = np.reshape(squares, (2, SHAPE[0], scale, SHAPE[1], scale)).mean(axis=(0, 2, 4))
        np.testing.assert_allclose(found[1:-1, 1:-1], expected[1:-1, 1:-1], atol=1e-6)

    total, products = grid.split(before), np.empty(SHAPE[0])
    grid.run((grid.smoothing(grid.split(picture), stored(grid, stiffness), total, products),))
    expected = before + laplacian(picture, stiffness, scale)
    np.testing.assert_allclose(grid.join(total), expected, atol=1e-5)
    np.testing.assert_allclose(products, (expected * picture).reshape(SHAPE[0], -1).sum(axis=1), atol=1e-3)


@pytest.mark.parametrize(("scale", "detailed"), [(1, True), (2, True), (2, False), (3, True)])
def test_the_solver_zeroes_the_gradient_of_its_objective(rng, scale, detailed):
    grid, blur, stiffness = Grid(SHAPE, scale, 1), blur_taps(scale), noise(rng, 4, *SHAPE) / 10 + 0.1
    frames = noise(rng, 3, 2, *SHAPE), rimless(noise(rng, 3, *SHAPE) + 1), noise(rng, 3, *SHAPE)
    evidence = Evidence(grid.pack(frames[0]), *frames[1:])
    departure = noise(rng, *np.multiply(SHAPE, scale))

    def gradient(correction):
        rough, total = roughly(blur), laplacian(departure + correction, stiffness, scale)
        for shifts, weights, residual in zip(*frames, strict=True):
            total += spread(weights * (recorded(correction, rough, shifts) - residual), rough, shifts)
        return np.abs(total[1:-1, 1:-1]).max()

    prior = Prior(stored(grid, stiffness), grid.split(departure))
    solution = solve(grid, blur, evidence, prior, 60, detailed=detailed)
    assert gradient(grid.join(solution)) < 2e-3 * gradient(np.zeros_like(departure))


def test_each_pixel_takes_the_frames_nearest(rng):
    pixels = rng.integers(0, 256, (20, 50, 1), np.uint8)
    turn = np.array([[np.cos(0.1), -np.sin(0.1)], [np.sin(0.1), np.cos(0.1)]])
    homography = np.vstack([np.column_stack([turn, (-4.3, 2.2)]), (0, 0, 1)])
    flow, tones = np.full((*SHAPE, 2), 0.25, np.float32), (ToneCurve((), (0.0, 1.0)),)
    frame = Photograph(pixels, rgb=False, alpha=False, nodata=int(pixels[8, 8, 0]))
    inside = rimless(np.ones(SHAPE, np.float32))
    view = View(Placement(frame, homography, flow, 1, tones), Grid(SHAPE, 2, 1), (0, 0), inside)

    places = np.tensordot(turn, np.indices(SHAPE)[::-1] + 0.25, 1) + homography[:2, 2, None, None]
    x, y = nearest = np.rint(places).astype(int)
    shifts, values = np.tensordot(turn.T, nearest - places, 1), pixels[y.clip(0, 19), x.clip(0, 49), 0]
    present = (x >= 0) & (x < 50) & (y >= 0) & (y < 20) & (values != pixels[8, 8, 0])
    np.testing.assert_array_equal(view.samples.present, present * inside)
    misfit = view.misfit(0, np.zeros((1, *SHAPE), np.float32), inside[::2, ::2] + 1)
    np.testing.assert_array_equal(misfit.raw, values * present * inside)
    np.testing.assert_allclose((view.samples.shifts * present)[INNER], (shifts * present)[INNER], atol=1e-4)


@pytest.mark.parametrize("slopes", [False, True])
def test_comparing_sums_each_cell(rng, slopes):
    plane, predicted = noise(rng, 9, 31), noise(rng, 1 + 2 * slopes, *SHAPE)
    indices, present = rng.integers(plane.size, size=SHAPE, dtype=np.uint32), rng.integers(2, size=SHAPE)
    terms = [present, r := (plane.take(indices) - predicted[0]) * present, r * r]
    if slopes:
        x, y = predicted[1:] * present
        terms += [x, y, x * x, x * y, y * y, x * r, y * r]
    expected = np.reshape(terms, (-1, SHAPE[0] // 2, 2, SHAPE[1] // 2, 2)).sum(axis=(2, 4))
    sums, samples = (
        np.empty(expected.shape, "f"),
        Samples(indices, noise(rng, 2, *SHAPE), present.astype("f")),
    )
    run_bands(SHAPE[0] // 2, bind(compare_band, plane, samples, predicted, sums))
    np.testing.assert_allclose(sums, expected, atol=1e-6)
    np.testing.assert_allclose(predicted[0], r, atol=1e-6)


def cell_sums(rng):
    """Those of the smallest tile."""
    sums = 8 * noise(rng, 10, 10, 16)
    sums[0], sums[[2, 5, 7]] = rng.integers(5, size=(10, 16)), 20 + 10 * sums[[2, 5, 7]].clip(0)
    return sums


def test_a_misfit_leaves_out_the_lighting_of_calm_cells(rng):
    sums, usual = cell_sums(rng), 3 + noise(rng, 10, 16)
    misfit, (present, mean, square) = Misfit.of(sums[0], sums, usual), sums[:3] / 4
    calm = usual / (usual + square / 4)
    top, bottom = (local_mean(block_mean(calm * each, 2), 2) for each in (mean, present))
    lighting = on_fine_grid(top / (bottom + 1e-3), 2)
    energy = around(np.abs(square - 2 * lighting * mean + lighting**2 * present), WINDOW)
    np.testing.assert_allclose(misfit[1:], [lighting, mean - lighting * present, energy, present], atol=1e-5)
    share = 1 / (1 + ((0.2 * energy + 0.02) / 2) ** 4)
    found = novelty(misfit, misfit._replace(energy=np.full_like(energy, 2)))
    np.testing.assert_allclose(found, ((share - 0.01) / 0.99).clip(0), atol=1e-5)


def test_flow_solves_each_window_and_yields_to_the_wider(rng):
    sums, flow = cell_sums(rng), noise(rng, 2, 10, 16)
    misfit = Misfit.of(sums[0], sums, 3 + noise(rng, 10, 16))
    across, down, xx, xy, yy, x, y = sums[3:] / (2 + misfit.energy)
    matrix = np.array([[xx, xy], [xy, yy]])
    pull = np.einsum("ijhw,jhw->ihw", matrix, flow) - [x, y] + misfit.lighting * [across, down]

    def each(function, planes):
        return function(planes) if planes.ndim == 2 else np.array([each(function, part) for part in planes])

    answer = None
    for sigma, step in (10, 2), (3.5, 2), (1.4, 1):
        damping, blur = 4 / sigma**2, partial(local_mean, sigma=sigma / 2 / step)
        terms = matrix + damping * np.eye(2)[..., None, None], pull + damping * flow
        left, right = (each(blur, each(partial(block_mean, scale=step), term)) for term in terms)
        found = np.linalg.solve(left.T, right.T[..., None])[..., 0].T
        if answer is not None:
            answer = each(partial(on_fine_grid, scale=2 // step), answer)
            surprise = (
                blur(np.einsum("ihw,ijhw,jhw->hw", found - answer, left, found - answer)) / damping / 0.4
            ) ** 2
            found = answer + surprise / (1 + surprise) * (found - answer)
        answer = found
    np.testing.assert_allclose(
        better_flow(flow, sums, misfit, 2.0), flow + (answer - flow).clip(-1, 1), atol=1e-4
    )


@pytest.mark.parametrize("shape", [(1, 1), (3, 9, 16), (2, 5, 40, 33), (7, 129)])
def test_smoothing_and_doubling_planes_of_any_shape(rng, shape):
    planes = rng.normal(size=shape).astype(np.float32)
    for sigma in 0.65, 2, 3.98:
        reach = int(3 * sigma + 0.5)
        taps = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2)
        padded = np.pad(planes, [(0, 0)] * (planes.ndim - 2) + [(reach, reach)] * 2, "symmetric")
        expected = sliding_window_view(padded, (len(taps),) * 2, (-2, -1)) @ taps @ taps / taps.sum() ** 2
        np.testing.assert_allclose(smoothed(planes, sigma), expected, atol=1e-5)

    def twice(line):
        return np.interp(np.arange(2 * len(line)) / 2 - 0.25, np.arange(len(line)), line)

    expected = np.apply_along_axis(twice, -1, np.apply_along_axis(twice, -2, planes))
    np.testing.assert_allclose(doubled(planes), expected, atol=1e-5)
