"""The parts of the references' method, against plain NumPy."""

import numpy as np
import pytest

from psyco_numba.align.statistics import high_pass, local_mean, typical
from psyco_numba.references import edges, verification
from psyco_numba.runtime.driver import bind, run_bands


def test_verification_matches_its_formula(rng, photo):
    low, inside = photo[:84, :83, 1].astype(np.float32), np.ones((84, 83), np.float32)
    inside[:9] = 0
    seen = low + rng.normal(0, 3, low.shape).astype(np.float32)
    target, guess = high_pass(low, 1.5), high_pass(seen, 1.5)
    nearest, error = (local_mean((target - guess) ** 2, sigma) for sigma in (0.8, 2))
    floor = 0.02 * typical(nearest, inside) + 1e-4
    agreement = (local_mean(target * guess, 2).clip(0) + floor) / (error + floor)
    odds = agreement**1.8 * ((error + floor) / (nearest + floor)) ** 1.5
    verdict = verification.verify(low, seen, inside, None)
    expected = inside * odds / (1 + odds) / (1 + (verdict.surprise / 3.5) ** 3)
    np.testing.assert_allclose(verdict.confidence, expected, atol=1e-5)

    fenced = np.full((len(low) + 2, low.shape[1]), -7, np.float32)
    fenced[1:-1] = inside
    into = verdict._replace(confidence=fenced[1:-1])
    run_bands(len(low), bind(verification._verify_band, nearest, local_mean(target * guess, 2), into))
    np.testing.assert_array_equal(fenced, np.pad(verdict.confidence, ((1, 1), (0, 0)), constant_values=-7))


@pytest.mark.parametrize("angle", [0, 0.5, np.pi / 4, 2])
def test_grain_sharpens_across_an_edge_and_smooths_along_it(angle):
    y, x = np.mgrid[:60, :60]
    across, along = (
        (50 * np.sin(0.5 * (x * np.cos(each) + y * np.sin(each)))).astype(np.float32)
        for each in (angle, angle + np.pi / 2)
    )
    found, inner = edges.edges_of(across, 3), np.s_[12:-12, 12:-12]
    # A wave's curvature is minus its frequency squared times itself, and grain is half of that.
    np.testing.assert_allclose(edges.grain(across, found, 3)[inner], 0.125 * across[inner], atol=0.6)
    np.testing.assert_allclose(edges.grain(along, found, 3)[inner], -0.125 * along[inner], atol=0.6)
