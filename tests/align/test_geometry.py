"""Homographies, features, warps and flow, against plain NumPy and known maps."""

import cv2
import numpy as np
import pytest
from scipy import ndimage

from psyco_numba.align import flow as alignment
from psyco_numba.align import homography
from psyco_numba.align.features import Features, detect, nearest
from psyco_numba.align.warp import warp
from psyco_numba.apr import affine, hog
from psyco_numba.apr.sharp_planes import Matches, Pyramids, warp_tiles

TILTED = np.array([[0.9, 0.25, 3.3], [-0.2, 1.1, 9.7], [4e-4, -3e-4, 1]])


def texture(rng, side=96, sigma=2.0):
    plane = ndimage.gaussian_filter(rng.normal(size=(side, side)), sigma)
    return (128 + 40 * plane / plane.std()).astype(np.float32)


def apply(matrix, points):
    mapped = np.column_stack([points, np.ones(len(points))]) @ matrix.T
    return mapped[:, :2] / mapped[:, 2:]


@pytest.mark.parametrize("count", [4, 30])
def test_the_direct_linear_transform_is_exact_far_from_the_origin(rng, count):
    points = rng.uniform(0, 200, (count, 2)) + 1000
    found = homography.fit(points, apply(TILTED, points))
    np.testing.assert_allclose(found / found[2, 2], TILTED, rtol=1e-6, atol=1e-8)


def test_the_robust_fit_ignores_two_thirds_of_wrong_pairs(rng):
    points = rng.uniform(0, 300, (150, 2))
    partners = np.where(np.arange(150)[:, None] % 3, rng.uniform(0, 300, (150, 2)), apply(TILTED, points))
    found = homography.fit_robustly(points, partners + rng.normal(0, 0.1, (150, 2)), 1.5)
    assert np.abs(apply(found, points) - apply(TILTED, points)).max() < 0.3


def test_edge_responses_can_be_kept():
    y, x = np.mgrid[:96, :96]
    stripe = (
        128 + 100 * np.exp(-(((x - 48 - 3 * np.sin(y / 9)) / 3) ** 2)) * (1 + 0.1 * np.sin(y / 4))
    ).astype(np.uint8)
    assert len(detect(stripe, 999, keep_edges=True).sizes) > len(detect(stripe, 999).sizes)


def test_the_descriptor_search_finds_the_nearest_that_are_large_enough(rng):
    def features(count):
        descriptors = rng.integers(0, 255, (count, 128), np.uint8)
        return Features(np.zeros((count, 2)), rng.uniform(1, 4, count), np.zeros(count), descriptors)

    queries, pool = features(20), features(200)
    roots = [
        np.sqrt(each.descriptors / each.descriptors.sum(axis=1, keepdims=True)) for each in (queries, pool)
    ]
    expected = np.linalg.norm(roots[0][:, None] - roots[1], axis=2)
    expected[pool.sizes < 1.5 * queries.sizes[:, None]] = np.inf
    np.testing.assert_allclose(nearest(queries, pool, 3, 1.5)[1], np.sort(expected)[:, :3], atol=1e-5)


def plain_warp(source, matrix, points, radius, shape):
    """An affine warp as one weighted sum a pixel, the kernel widened along each axis that shrinks."""
    places, stretches = apply(matrix, points), np.maximum(np.linalg.norm(matrix[:2, :2], axis=1), 1)
    taps = np.arange(-20, len(source) + 20)
    across, down = ((places[:, axis, None] - taps) / stretches[axis] for axis in (0, 1))
    across, down = (shape(each) * (np.abs(each) <= radius) for each in (across, down))
    padded = np.pad(source, 20, "edge")
    return np.einsum("ny,yx,nx->n", down, padded, across) / (across.sum(axis=1) * down.sum(axis=1))


@pytest.mark.parametrize("zoom", [0.5, 1.7])
@pytest.mark.parametrize(
    ("name", "radius", "shape"),
    [("lanczos", 3, lambda x: np.sinc(x) * np.sinc(x / 3)), ("bilinear", 1, lambda x: 1 - np.abs(x))],
)
def test_warps_match_plain_sums(rng, zoom, name, radius, shape):
    source = rng.uniform(0, 255, (48, 48)).astype(np.float32)
    matrix = np.array([[zoom, 0.3, 0.2], [0.1, zoom, -0.4], [0, 0, 1]])
    points = np.argwhere(np.ones((21, 21)))[:, ::-1]
    expected = plain_warp(source, matrix, points, radius, shape).reshape(21, 21)
    # The kernel is tabulated at 1/1024 of a pixel.
    np.testing.assert_allclose(warp(source, matrix, (21, 21), interpolation=name), expected, atol=0.3)
    centred = matrix @ homography.translation(10, 10)
    match = Matches(np.zeros((1, 2), int), np.array([[0, 48, 48]]), centred[None])
    np.testing.assert_allclose(warp_tiles(source.ravel(), match, 21, name, None)[0], expected, atol=0.3)


def test_a_flow_moves_the_warp(rng):
    source, flow = texture(rng), np.full((10, 10, 2), (1.5, 0.25), np.float32)
    moved = warp(source, TILTED @ homography.translation(4.5, 0.75), (30, 30))
    np.testing.assert_allclose(warp(source, TILTED, (30, 30), flow=flow), moved, atol=1e-3)


def test_sampling_matches_catmull_rom_and_its_slopes(rng):
    dense, flow = texture(rng, 24), rng.uniform(-2, 2, (8, 8, 2)).astype(np.float32)

    def plain(step_x, step_y):
        y, x = np.mgrid[:8, :8]
        weights = []
        for place in (x + flow[..., 0].astype(float) + step_x, y + flow[..., 1].astype(float) + step_y):
            t = np.abs((place[..., None] + 0.5) * 3 - 0.5 - np.arange(-10, 34))
            weights.append(
                np.where(t < 1, 1.5 * t**3 - 2.5 * t**2 + 1, (2 - 4 * t + 2.5 * t**2 - t**3 / 2) * (t < 2))
            )
        return np.einsum("ijx,ijy,yx->ij", *weights, np.pad(dense, 10, "edge"))

    expected = (
        plain(0, 0),
        (plain(1e-4, 0) - plain(-1e-4, 0)) / 2e-4,
        (plain(0, 1e-4) - plain(0, -1e-4)) / 2e-4,
    )
    np.testing.assert_allclose(alignment.sample(dense, flow, None), expected, atol=0.02)


def test_the_flow_step_solves_each_windows_equations(rng):
    xx, yy, xy = (rng.uniform(*span, (5, 7)).astype(np.float32) for span in ((1, 2), (1, 2), (-0.5, 0.5)))
    pulls, prior = (rng.normal(size=shape).astype(np.float32) for shape in ((2, 5, 7), (5, 7, 2)))
    matrices = np.stack([xx + 0.5, xy, xy, yy + 0.5], axis=2).reshape(5, 7, 2, 2)
    expected = np.linalg.solve(matrices, (np.moveaxis(pulls, 0, 2) + 0.5 * prior)[..., None])[..., 0].clip(
        -1, 1
    )
    flow = np.zeros_like(prior)
    alignment.run_bands(1, alignment.bind(alignment._solve_band, (xx, xy, yy, *pulls), prior, 0.5, flow))
    np.testing.assert_allclose(flow, expected, atol=1e-5)


def test_alignment_recovers_a_smooth_flow_under_another_exposure(rng):
    dense = alignment.as_reduced(texture(rng, 192), 3)
    y, x = np.mgrid[:64, :64]
    flow = np.dstack([0.8 * np.sin(y / 15), 0.6 * np.cos(x / 20)]).astype(np.float32)
    low = 0.5 * alignment.sample(dense, flow, None)[0] + 20
    found = alignment.align(low, dense, np.ones_like(low), None)
    assert np.abs(found - flow)[6:-6, 6:-6].mean() < 0.03


def test_affine_refinement_recovers_a_map(rng):
    source = texture(rng, sigma=4)
    true = np.array([[1.05, 0.1, 48.7], [-0.08, 0.93, 47.1], [0, 0, 1]])
    places = apply(true, 3.0 * (np.argwhere(np.ones((15, 15)))[:, ::-1] - 7))
    low = (0.7 * ndimage.map_coordinates(source, places.T[::-1], order=1) + 9).reshape(15, 15)
    matches = Matches(np.array([[7, 7]]), np.array([[0, 96, 96]]), homography.translation(48, 48)[None])
    errors = affine.refine(Pyramids(source.ravel(), source.ravel(), np.empty(0)), matches, low, 3, None)
    np.testing.assert_allclose(matches.maps[0], true, atol=0.03)
    assert errors[0] < 1e-3


def test_four_hog_pairs_recover_a_shift(rng):
    scene = texture(rng)
    found = hog.homographies(scene[None, 10:73, 10:73], scene[None, 12:75, 7:70], 3, None)[0]
    np.testing.assert_allclose(found / found[2, 2], homography.translation(3, -2), atol=1e-6)


def test_hog_pairs_are_the_best_of_each_quarter(rng):
    squares = texture(rng, 63)[None], cv2.GaussianBlur(texture(rng, 63), (0, 0), 1)[None]
    ours, theirs = (hog.histograms(each)[0] for each in squares)

    def cells(planes, y, x):
        return planes[:, y - 3 : y + 4 : 3, x - 3 : x + 4 : 3]

    def error(pair):
        x, y, u, v = pair
        return ((cells(ours, y, x) - cells(theirs, v, u)) ** 2).sum() / (cells(ours, y, x) ** 2).sum()

    found = hog.homographies(*squares, 3, None)[0]
    sides = range(10, 26, 3), range(37, 53, 3)
    for rows, columns in ((rows, columns) for rows in sides for columns in sides):
        tried = ((x, y, x + i - 4, y + j - 4) for y in rows for x in columns for i, j in np.ndindex(9, 9))
        pair = np.array(min(tried, key=error)) - 31
        np.testing.assert_allclose(apply(found, pair[None, :2])[0], pair[2:], atol=1e-6)
