import numpy as np
import pytest

from psyco_numba.imaging.extremes import extremes


@pytest.mark.parametrize("outlier", [-9, 9, np.inf, -np.inf, np.nan])
def test_an_outlier_is_found_anywhere(rng, outlier):
    image = rng.random((1100, 1000), np.float32)
    for at in (0, 500_001, image.size - 1):
        kept, image.flat[at] = image.flat[at], outlier
        np.testing.assert_equal(extremes(image), (image.min(), image.max()))
        image.flat[at] = kept
