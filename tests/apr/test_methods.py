"""`es`, `nlm` and `sc`, as users call them."""

import numpy as np
import pytest

import psyco_numba as psyco
from psyco_numba.apr import method, nlm
from psyco_numba.apr.candidates import Candidates
from psyco_numba.imaging.metrics import psnr
from psyco_numba.imaging.resample import back_project, enlarge, reduce
from psyco_numba.io import read_image

NAMES = ["es", "nlm", "sc"]
SMALL = {"es": {"tiles": 1}, "nlm": {}, "sc": {"atoms": 48, "pool": 5_000, "rounds": 1}}


@pytest.fixture(scope="module")
def truth(root):
    return read_image(root / "data" / "camera.png").pixels[100:220, 200:320].astype(np.float32)


@pytest.fixture(scope="module")
def examples(root):
    return [read_image(root / "data" / "coffee.png").pixels[160:352, 200:392]]


@pytest.fixture(scope="module")
def small_models(examples):
    return {name: psyco.train(examples, 3, recipe=name, **SMALL[name]) for name in NAMES}


@pytest.fixture(scope="module")
def shipped():
    """With a few of the examples of `es`, because indexing them all takes seconds."""
    arrays = psyco.load_model("es").arrays
    return {
        "es": psyco.Model("es", "es", 3, {**arrays, "tiles": arrays["tiles"][:4]}, {}),
        "nlm": "nlm",
        "sc": "sc",
    }


def gain(truth, model, scale=3, **options):
    """In dB, over bicubic with back-projection, which all three methods end with."""
    low = reduce(truth, scale)
    plain = back_project(enlarge(low, scale), low, scale, method.DEBLURRING_STEPS)
    return psnr(truth, psyco.upscale(low, scale, model=model, **options)) - psnr(truth, plain)


@pytest.mark.parametrize("name", NAMES)
def test_a_shipped_method_beats_back_projection(root, shipped, name):
    truth = read_image(root / "data" / "camera.png").pixels[100:292, 170:362].astype(np.float32)
    assert gain(truth, shipped[name]) > 0.2


@pytest.mark.parametrize("name", NAMES)
def test_apr_gains_where_strokes_recur_at_other_sizes_and_angles(root, shipped, name):
    writing = read_image(root / "data" / "text.png").pixels[:171, :225].astype(np.float32)
    assert gain(writing, shipped[name], apr=True) > gain(writing, shipped[name]) + 0.1


@pytest.mark.parametrize(("name", "scale"), [("es", 2), ("es", 4), ("nlm", 4), ("sc", 2)])
def test_other_scales_train(truth, examples, name, scale, tmp_path):
    psyco.train(examples, scale, recipe=name, **SMALL[name]).save(tmp_path / "model.npz")
    assert gain(truth, tmp_path / "model.npz", scale, apr=True) > 0.1


@pytest.mark.parametrize("name", NAMES)
def test_the_papers_steps_can_be_chosen(truth, examples, small_models, name):
    model = psyco.train(examples, 3, recipe=name, paper_steps=True, **SMALL[name])
    plain, paper = gain(truth, model), gain(truth, model, apr=True)
    assert plain == gain(truth, small_models[name])
    assert paper not in (plain, gain(truth, small_models[name], apr=True))
    assert paper > plain - 0.15


@pytest.mark.parametrize("name", NAMES)
def test_results_do_not_depend_on_threads_or_units(truth, small_models, name):
    low, model = reduce(truth, 3)[:24, :24], small_models[name]
    result = psyco.upscale(low, model=model, apr=True, threads=1)
    np.testing.assert_array_equal(psyco.upscale(low, model=model, apr=True, threads=2), result)
    np.testing.assert_array_equal(psyco.upscale(low / 1024, model=model, apr=True) * 1024, result)


@pytest.mark.parametrize("shape", [(1, 1), (2, 9), (17, 1), (6, 6, 3)])
@pytest.mark.parametrize("name", NAMES)
def test_tiny_images_work_and_flat_ones_stay_flat(rng, small_models, name, shape):
    model = small_models[name]
    assert (psyco.upscale(np.full(shape, 77, np.uint8), model=model, apr=True) == 77).all()
    noise = rng.uniform(0, 1, shape)
    np.testing.assert_allclose(reduce(psyco.upscale(noise, model=model, apr=True), 3), noise, atol=0.1)


def test_an_image_of_many_regions_and_blocks_is_as_good(truth, small_models, monkeypatch):
    whole = gain(truth, small_models["es"], apr=True)
    monkeypatch.setattr(method, "REGION", 30)
    monkeypatch.setattr(method, "BLOCK", 16)
    assert gain(truth, small_models["es"], apr=True) > whole - 0.3  # each region has fewer examples


def test_only_warped_candidates_are_mixed_in_and_the_nearest_count_most(rng):
    candidates = Candidates.empty((1, 2), 3)
    candidates.details[:] = rng.normal(size=candidates.details.shape)
    candidates.distances[0, 0, 5], candidates.from_apr[0, 0, 5] = 0.02, 1
    details = rng.normal(size=(1, 2, 81))
    mixed, shares = nlm.mix_in(details, candidates, 0.6, 0.1)
    share = 0.6 * np.exp(-0.2)
    np.testing.assert_allclose(shares, [[share, 0]], atol=1e-6)
    np.testing.assert_allclose(
        mixed[0, 0], (1 - share) * details[0, 0] + share * candidates.details[0, 0, 5], atol=1e-5
    )
    np.testing.assert_array_equal(mixed[0, 1], details[0, 1])


def test_the_share_that_apr_served_is_reported(truth):
    low, means = reduce(truth, 3), nlm.load({}, 3)
    assert means.run(low, apr=False).served == 0
    assert 0.3 < means.run(low, apr=True).served < 1
    assert means.run(np.tile(np.arange(30, dtype=np.float32), (30, 1)), apr=True).served == 0


@pytest.mark.parametrize(
    ("name", "settings", "cause"),
    [
        ("es", {}, "blank"),
        ("es", {"tiles": 0}, "tiles"),
        ("sc", {}, "too few"),
        ("sc", {"penalty": 2.0}, "penalty"),
    ],
)
def test_training_refuses_what_cannot_work(name, settings, cause):
    with pytest.raises(psyco.InputError, match=cause):
        psyco.train([np.full((60, 60), 9, np.uint8)], 3, recipe=name, **settings)


@pytest.mark.parametrize(("name", "key"), [("es", "tiles"), ("sc", "details")])
def test_arrays_of_the_wrong_shape_are_refused(small_models, name, key):
    arrays = small_models[name].arrays
    with pytest.raises(psyco.InputError):
        psyco.Model(name, name, 3, {**arrays, key: arrays[key][..., 1:]}, {})
