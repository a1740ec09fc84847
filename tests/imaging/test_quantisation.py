"""The DCT of blocks, and reading a JPEG's steps back."""

import io

import numpy as np
import pytest
from PIL import Image
from scipy.fft import dctn

from psyco_numba.imaging.quantisation import blocks_of, dct, find_steps, inverse_dct


def test_the_dct_is_scipys_on_the_blocks_of_a_grid(rng):
    plane = rng.random((30, 21), np.float32)
    blocks = blocks_of(plane, (3, 5))
    assert blocks.shape == (3, 2, 8, 8)
    np.testing.assert_allclose(dct(blocks)[2, 1], dctn(plane[19:27, 13:21], norm="ortho"), atol=1e-5)
    np.testing.assert_allclose(inverse_dct(dct(blocks)), blocks, atol=1e-5)


@pytest.mark.parametrize("quality", [20, 50, 85])
def test_the_steps_are_the_files_own(photo, quality):
    file = io.BytesIO()
    Image.fromarray(photo[..., 1]).save(file, "JPEG", quality=quality)
    with Image.open(file) as picture:
        plane, table = np.asarray(picture, np.float32), np.reshape(picture.quantization[0], (8, 8))
    np.testing.assert_array_equal(find_steps(blocks_of(plane).reshape(-1, 8, 8)), table)
    assert find_steps(blocks_of(plane, (1, 0)).reshape(-1, 8, 8)) is None
    assert find_steps(blocks_of(plane).reshape(-1, 8, 8), finest=1.4 * table) is None
