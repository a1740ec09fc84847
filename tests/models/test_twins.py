"""Each kernel against its NumPy twin. test_targets.py runs this file again for other CPUs."""

import numpy as np
import pytest

import psyco_numba as psyco
from psyco_numba.cascade.design import Design
from psyco_numba.imaging.resample import resize
from tests import naive


def run(model, image):
    return model.apply(image[..., None], threads=1)[..., 0]


def random_cascade(rng, scale, widths, sides):
    shapes = Design(scale, widths, sides).shapes
    arrays = {
        name: rng.normal(0, 0.6 / np.sqrt(shape[1]), shape).astype("f") for name, shape in shapes.items()
    }
    return psyco.Model("random", "cascade", scale, {"widths": widths, "sides": sides, **arrays}, {})


def rms(error):
    return np.sqrt(np.mean(np.square(error)))


@pytest.mark.parametrize("kernel", naive.SHAPES)
@pytest.mark.parametrize(
    ("before", "after"),
    [((1, 1), (3, 4)), ((35, 17, 3), (70, 33)), ((67, 900), (33, 811)), ((90, 61, 2), (7, 1))],
)
def test_resize(rng, kernel, before, after):
    image = rng.uniform(0, 255, before).astype("f")
    np.testing.assert_allclose(resize(image, after, kernel, 1), naive.resize(image, after, kernel), atol=2e-4)


@pytest.mark.parametrize("scale", [2, 3, 4])
@pytest.mark.parametrize("shape", [(1, 1), (2, 31), (5, 33), (9, 65)])
def test_bicubic(rng, scale, shape):
    image = rng.uniform(0, 255, shape).astype("f")
    np.testing.assert_allclose(
        run(psyco.load_model("bicubic", scale), image), naive.enlarge(image, scale), atol=2e-4
    )


@pytest.mark.parametrize(
    ("scale", "widths", "sides", "shape"),
    [
        (2, (8, 12), (5, 6, 6), (1, 1)),
        (2, (8, 4, 8), (3, 6, 2, 4), (3, 33)),
        (3, (16, 8), (7, 4, 6, 7), (7, 15)),
        (3, (8, 8), (5, 6, 3), (2, 5)),
        (4, (8, 8, 8, 8), (5, 6, 10), (4, 3)),
    ],
)
def test_cascade(rng, scale, widths, sides, shape):
    model, image = (
        random_cascade(rng, scale, widths, sides),
        rng.choice([0, 255, 90.5, 17.25], shape).astype("f"),
    )
    image += rng.uniform(0, 9, shape)
    # Three layers of int16 keep about 10 bits of a random network's output.
    np.testing.assert_allclose(run(model, image), naive.cascade(model.arrays, scale, image), atol=0.6)


@pytest.mark.parametrize(("name", "scale"), [("fast", 2), ("balanced", 3), ("best", 2)])
def test_int16_products_are_far_finer_than_a_grey_level(photo, name, scale):
    model, image = psyco.load_model(name, scale), photo[60:72, 100:114, 1].astype("f")
    # Beside the models' own error, of 1.5 grey levels or more, this is under 0.02 dB.
    assert rms(run(model, image) - naive.cascade(model.arrays, scale, image)) < 0.1


@pytest.mark.parametrize("scale", [2, 3, 4])
@pytest.mark.parametrize("name", ["psyco-32", "psyco-1024"])
def test_anchored(photo, name, scale):
    model, image = psyco.load_model(name, scale), photo[60:71, 90:125, 1].astype("f")
    expected = naive.anchored(model.arrays, scale, image)
    detail = expected - naive.coarse_image(image, scale)
    arrays = {key: array for key, array in model.arrays.items() if key not in ("cells", "shortlists")}
    # A few patches lie so nearly between two anchors that rounding picks the other; a shortlist, a few more.
    assert rms(run(psyco.Model(name, "anchored", scale, arrays, {}), image) - expected) < 0.06 * rms(detail)
    assert rms(run(model, image) - expected) < 0.15 * rms(detail)


@pytest.mark.parametrize("symmetries", [(0, 0, 0, 0), (1, 0, 1, 0), (0, 1, 0, 1)])
def test_anchored_with_some_axes_and_an_odd_count_of_atoms(rng, symmetries):
    shipped = psyco.load_model("psyco-1024", 2).arrays
    arrays = {key: shipped[key][:37] for key in ("basis", "anchors", "regressors")} | {
        "symmetries": symmetries
    }
    image = rng.uniform(0, 255, (6, 21)).astype("f")
    result = run(psyco.Model("partial", "anchored", 2, arrays, {}), image)
    assert np.median(abs(result - naive.anchored(arrays, 2, image))) < 0.05
