"""The kernels of `es`, `nlm` and `sc`, against plain NumPy."""

import itertools

import numpy as np
import pytest

from psyco_numba.apr import framework, lasso, mrf, patches
from psyco_numba.apr.candidates import Candidates, Pool
from psyco_numba.apr.index import Index
from psyco_numba.imaging.resample import reduce


def unit_vectors(rng, count):
    vectors = rng.normal(size=(count, 25)).astype(np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


@pytest.mark.parametrize("count", [16, 31, 33, 1500])
def test_a_search_within_one_cell_is_exact(rng, count):
    vectors, queries = unit_vectors(rng, count), unit_vectors(rng, 300)
    found, products = Index(vectors, None).search(queries, 16, None)
    expected = queries.astype(float) @ vectors.T
    np.testing.assert_allclose(np.abs(products), -np.sort(-np.abs(expected))[:, :16], atol=1e-6)
    np.testing.assert_allclose(products, np.take_along_axis(expected, found, 1), atol=1e-6)


def test_among_many_cells_a_vector_finds_itself_in_either_sign(rng):
    vectors = unit_vectors(rng, 9000)
    found, _ = Index(vectors, None).search(-vectors[::30], 1, None)
    np.testing.assert_array_equal(found[:, 0], np.arange(0, 9000, 30))


@pytest.mark.parametrize("scale", [2, 3, 4])
def test_an_example_is_described_as_its_reduction_would_be(rng, scale):
    sharp = rng.uniform(0, 255, (20 * scale, 20 * scale)).astype(np.float32)
    bands, places = patches.split(sharp, scale), np.array([[9, 11]]) * scale
    expected = patches.describe(reduce(sharp, scale))[9, 11]
    expected /= np.sqrt(expected @ expected + patches.FAINT)
    np.testing.assert_allclose(patches.descriptions_at(bands, places, scale)[0], expected, atol=1e-5)


def test_overlapping_patches_of_one_plane_add_up_to_it(rng):
    plane = rng.normal(size=(27, 33)).astype(np.float32)
    details = np.lib.stride_tricks.sliding_window_view(plane, (9, 9))[::3, ::3].reshape(7, 9, 81)
    np.testing.assert_allclose(patches.overlap_add(details, 3)[3:-3, 3:-3], plane[6:-6, 6:-6], atol=1e-5)


def test_pieces_join_without_seams(rng):
    grid = rng.normal(size=(23, 31)).astype(np.float32)

    def enlarge(piece, corner):
        assert piece[0, 0] == grid[corner]
        return patches.smooth(piece).repeat(2, axis=0).repeat(2, axis=1)

    np.testing.assert_allclose(patches.in_pieces(enlarge, grid, 2, 10, 1), enlarge(grid, (0, 0)), atol=1e-6)


def plain_candidates(query, bands, places):
    """The distances and details of the examples at `places`, best first."""
    products = patches.descriptions_at(bands, places, 3).astype(float) @ query
    order = np.argsort(-np.abs(products))
    details = products[:, None] * patches.details_at(bands, places, 3)
    return (1 - products**2 / (query @ query))[order], details[order]


def test_a_pool_offers_its_best_sixteen(rng):
    bands, usable = patches.stack([rng.uniform(0, 255, (20, 30)).astype(np.float32)], 3)
    queries = 50 * unit_vectors(rng, 6).reshape(2, 3, 25)
    candidates = Candidates.empty(queries.shape, 3)
    Pool(bands, usable, 9999, 3, None).offer(candidates, queries, None)
    for at in np.ndindex(2, 3):
        distances, details = plain_candidates(queries[at], bands, np.argwhere(usable))
        order = np.argsort(candidates.distances[at])
        np.testing.assert_allclose(candidates.distances[at][order], distances[:16], atol=1e-5)
        np.testing.assert_allclose(candidates.details[at][order], details[:16], atol=1e-3)
    assert not candidates.from_apr.any()


def test_the_fine_search_finds_the_best_offset_and_leaves_far_patches_alone(rng):
    side, centre = 69, (2, 3)
    bands = patches.split(rng.uniform(0, 255, (side, side)).astype(np.float32), 3)
    queries = 50 * unit_vectors(rng, 60).reshape(5, 12, 25)
    candidates = Candidates.empty(queries.shape, 3)
    framework.fine_search(
        candidates,
        queries,
        framework.Tiles(bands, np.ones((side, side), bool), np.array([centre]), side),
        3,
        None,
    )
    for y, x in np.ndindex(5, 8):
        own = 33 + 3 * np.array([y - centre[1], x - centre[0]])
        distances, details = plain_candidates(queries[y, x], bands, own + np.argwhere(np.ones((9, 9))) - 4)
        (slot,) = np.flatnonzero(candidates.from_apr[y, x])
        assert candidates.distances[y, x, slot] == pytest.approx(distances[0], abs=1e-5)
        np.testing.assert_allclose(candidates.details[y, x, slot], details[0], atol=1e-3)
    assert not candidates.from_apr[:, 8:].any()


@pytest.mark.parametrize("shape", [(1, 3), (3, 1)])
def test_belief_propagation_is_exact_on_a_chain(rng, shape):
    costs = rng.uniform(0, 50, (*shape, 16)).astype(np.float32)
    details = rng.normal(size=(*shape, 16, 36)).astype(np.float32)
    squares = details.reshape(3, 16, 6, 6) if shape[0] > 1 else details.reshape(3, 16, 6, 6).swapaxes(2, 3)
    seams = [((squares[n][:, None, 2:] - squares[n + 1][:, :4]) ** 2).sum(axis=(2, 3)) for n in (0, 1)]
    a, b, c = np.array(list(itertools.product(range(16), repeat=3))).T
    own = costs.reshape(3, 16)
    energy = (own[0, a] + own[1, b] + own[2, c] + seams[0][a, b] + seams[1][b, c]).reshape(16, 16, 16)
    expected = np.array([energy.min(axis=others) for others in ((1, 2), (0, 2), (0, 1))]) - energy.min()
    beliefs = mrf.beliefs(costs, details, 2, None).reshape(3, 16)
    np.testing.assert_allclose(beliefs - beliefs.min(axis=1, keepdims=True), expected, atol=1e-3)


def test_codes_match_iterated_shrinkage(rng):
    atoms, signals = unit_vectors(rng, 70), unit_vectors(rng, 40)
    expected, step = np.zeros((40, 70)), 1 / np.linalg.norm(atoms, 2) ** 2
    for _ in range(1500):
        moved = expected + step * (signals - expected @ atoms) @ atoms.T
        expected = np.sign(moved) * np.maximum(np.abs(moved) - 0.2 * step, 0)
    codes = lasso.Coder(atoms, 0.2)(signals, None).toarray()
    np.testing.assert_allclose(codes, expected, atol=6 * lasso.TOLERANCE)  # it stops short by a few steps
