import numpy as np
import pytest
from PIL import Image

from psyco_numba.imaging.resample import back_project, enlarge, reduce, resize
from tests import naive


@pytest.mark.parametrize("scale", [2, 3, 4])
def test_matches_matlab(shared, scale):
    folder = shared / "datasets" / "matlab-bicubic"
    high, low = (np.asarray(Image.open(folder / f"butterfly_x{scale}_{kind}.png")) for kind in ("HR", "LR"))
    rows = np.floor(resize(high, (len(low), high.shape[1])) + 0.5).clip(0, 255)  # it rounds after each pass
    error = abs(np.floor(resize(rows, low.shape[:2]) + 0.5).clip(0, 255) - low)
    assert error.max() <= 1
    assert error.mean() < 1e-3  # float32 may round a half the other way


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.int16, np.float64])
def test_takes_any_dtype_and_strides(rng, dtype):
    image = rng.integers(0, 200, (40, 50, 3)).astype(dtype)[::-1, ::2]
    result = resize(image, (33, 41))
    assert result.dtype == (np.float64 if dtype == np.float64 else np.float32)
    np.testing.assert_allclose(result, naive.resize(image, (33, 41)), atol=2e-4)


def test_flat_stays_exactly_flat():
    assert (resize(np.full((30, 50), 0.7, "f"), (41, 23), "lanczos") == np.float32(0.7)).all()


def test_float64_keeps_faint_detail_on_a_large_offset(rng):
    detail = rng.random((20, 20))
    np.testing.assert_allclose(
        resize(detail + 1e9, (31, 15)) - 1e9, naive.resize(detail, (31, 15)), atol=1e-5
    )


def test_back_projection_matches_its_twin_and_explains_the_input(photo):
    low = photo[40:70, 90:130, 1].astype("f")
    coarse = back_project(enlarge(low, 3), low, 3, 5)
    np.testing.assert_allclose(coarse, naive.back_project(low, (90, 120)), atol=1e-3)
    assert abs(reduce(coarse, 3) - low).mean() < abs(reduce(enlarge(low, 3), 3) - low).mean() / 5
