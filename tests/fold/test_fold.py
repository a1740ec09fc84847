import itertools

import numpy as np
import pytest

from psyco_numba.anchored.patches import folded_patches
from psyco_numba.fold.windows import window
from tests import naive


def variants(image):
    for turns, mirrored, negated in itertools.product(range(4), (False, True), (False, True)):
        variant = np.rot90(image.T if mirrored else image, turns)
        yield np.ascontiguousarray(255 - variant if negated else variant, "f")


@pytest.mark.parametrize("scale", [2, 3, 4])
@pytest.mark.parametrize("kind", ["noise", "bar", "corner"])
def test_sixteen_variants_fold_to_one(rng, scale, kind):
    image = np.zeros((3 * scale, 3 * scale))  # one patch
    if kind == "noise":
        image = rng.uniform(0, 255, image.shape)
    elif kind == "bar":  # b(2,2), b(1,1) and one first harmonic are exactly zero
        image[:, 1 : scale + 1] = 200
    else:  # the two first harmonics are equal
        image[: scale + 1, : scale + 1] = 200
    folded = [np.ravel(folded_patches(variant, scale, naive.AXES)) for variant in variants(image)]
    assert np.ptp(folded[0]) > 50
    assert np.ptp(folded, axis=0).max() < 1e-3


@pytest.mark.parametrize("scale", [2, 3])
def test_training_patches_match_their_twin(rng, scale):
    high = rng.uniform(0, 255, (5 * scale, 40 * scale)).astype("f")
    coarse, patch = naive.coarse_image(naive.resize(high, (5, 40)), scale), window(scale, 3 * scale)
    patches, residuals = folded_patches(high, scale, naive.AXES)
    for row, (y, x) in enumerate(itertools.product(range(1, 4), range(1, 39))):
        square = coarse[(y - 1) * scale : (y + 2) * scale, (x - 1) * scale : (x + 2) * scale]
        fold = naive.choose_fold(square - square.mean())
        # The kernel cuts the back-projection filter off at 6 pixels.
        np.testing.assert_allclose(
            patches[row], naive.read([coarse], patch, y, x, fold, square.mean()), atol=0.2
        )
        np.testing.assert_allclose(
            residuals[row], naive.read([high - coarse], patch, y, x, fold, 0), atol=0.2
        )


@pytest.mark.parametrize(("scale", "sides"), [(1, (5,)), (2, (6, 4, 2)), (3, (9,)), (4, (8,))])
def test_a_window_lists_each_pixel_once(scale, sides):
    expected = [(k, y, x) for k, side in enumerate(sides) for y in range(side) for x in range(side)]
    assert sorted(map(tuple, window(scale, *sides).pixels)) == expected


def test_the_order_of_features_is_that_of_saved_models():
    assert window(1, 3).pixels[:, 1:].tolist() == [
        [2, 2],
        [2, 0],
        [0, 2],
        [0, 0],
        [1, 2],
        [1, 0],
        [2, 1],
        [0, 1],
        [1, 1],
    ]
    general = [[2, 3], [2, 0], [1, 3], [1, 0], [3, 2], [3, 1], [0, 2], [0, 1]]
    assert window(2, 4).pixels[:8, 1:].tolist() == general
