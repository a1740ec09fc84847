import json

import numpy as np
import pytest
import tifffile
from scipy.ndimage import gaussian_filter

import psyco_numba as psyco
from psyco_numba.anchored.trainer import ridge
from psyco_numba.cascade.training import trainer
from psyco_numba.cascade.training.harm import harm
from psyco_numba.engine.learning import Run
from psyco_numba.imaging.resample import enlarge, reduce
from psyco_numba.models.catalogue import read_recipe

SMALL = {"recipe": "fast", "steps": 150, "batch": 2, "sizes": [1.0], "drawings": 0}


@pytest.fixture(scope="module")
def images(photo):
    return [photo[top : top + 128, left : left + 128] for top in (0, 128) for left in (0, 128)]


def test_ridge_is_the_papers_equation_8(rng):
    coarse, truth = rng.normal(size=(2, 6, 50))
    regressor = truth @ coarse.T @ np.linalg.inv(coarse @ coarse.T + 0.25 * np.eye(6))
    shrunk = coarse @ coarse.T @ np.linalg.inv(coarse @ coarse.T + 0.25 * np.eye(6))
    np.testing.assert_allclose(ridge(coarse.T, (truth - coarse).T, 0.25), 1.25 * (regressor - shrunk))


@pytest.mark.parametrize(
    "settings",
    [
        {"atoms": 6, "neighbourhood": 3000},
        {"atoms": 256, "pool": 6000, "neighbourhood": 500, "symmetries": []},
        SMALL | {"drawings": 1.7},
    ],
)
def test_training_beats_bicubic_and_follows_its_seed(root, images, settings):
    model, again, other = (
        psyco.train(images, 2, seed=seed, threads=threads, **settings)
        for seed, threads in ((0, 1), (0, 2), (1, 1))
    )
    assert model.digest == again.digest != other.digest
    scores = [psyco.evaluate(root / "data" / "camera.png", 2, model=each).psnr for each in (model, "bicubic")]
    assert scores[0] > scores[1] + 0.5


def test_an_interrupted_run_resumes_to_the_same_model(images, tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "_SECONDS_BETWEEN_SAVES", 0)
    checkpoint, seen = tmp_path / "state.npz", []

    def interrupt(done, status):
        if done > 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        psyco.train(images, 2, checkpoint=checkpoint, progress=interrupt, **SMALL)
    with pytest.raises(psyco.InputError, match="other images or settings"):
        psyco.train(images, 2, checkpoint=checkpoint, seed=1, **SMALL)
    resumed = psyco.train(
        images, 2, checkpoint=checkpoint, progress=lambda *report: seen.append(report), **SMALL
    )
    assert [done for done, status in seen if "validation" in status] == [pytest.approx(2 / 3)]
    assert resumed.digest == psyco.train(images, 2, **SMALL).digest
    checkpoint.write_bytes(checkpoint.read_bytes()[:999])
    with pytest.raises(psyco.InputError, match="damaged"):
        psyco.train(images, 2, checkpoint=checkpoint, **SMALL)


def test_fine_tuning_on_16_bit_scans_reports_its_gain(psyco_cli, tmp_path, rng):
    (scans := tmp_path / "private scans").mkdir()
    for index in range(4):
        blobs = gaussian_filter(rng.normal(size=(128, 128)), 1.2)
        tifffile.imwrite(scans / f"{index}.tif", (2000 + 3000 * blobs).clip(0).astype(np.uint16))
    status, out, _ = psyco_cli(
        "train", scans, "-o", tmp_path / "own.npz", "--from", "photo-fast", "--steps", 50, "--jpeg", 0
    )
    record = psyco.load_model(tmp_path / "own.npz").recipe
    gain = record["psnr_after"] - record["psnr_before"]
    assert (status, gain > 0.1) == (0, True)
    assert f"{gain:+.2f} dB over photo-fast" in out
    assert "scans" not in json.dumps(dict(record))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["own.npz", "private scans"]


TINY_PHOTO = {"widths": [8, 8], "coarse_ranks": [4], "fine_ranks": [4], "sizes": [1.0], "drawings": 0.4}
TINY_PHOTO |= {"steps": 150, "batch": 2, "chroma_steps": 150, "chroma_batch": 1, "textures": 0.3}


@pytest.mark.parametrize(("recipe", "scale"), [("photo", 1), ("photo-fast", 2)])
def test_a_restoring_model_learns_luma_and_chroma(images, monkeypatch, recipe, scale):
    monkeypatch.setattr(trainer, "_WARM_UP", 1)
    always = {"noise_share": 1.0, "grey_share": 0.0, "untold_share": 0.0, "blur": 0.0, "jpeg_share": 0.1}
    model = psyco.train(images * 3, scale, recipe=recipe, rate=0.02, chroma_rate=0.02, **TINY_PHOTO, **always)
    assert (model.restores, model.scale, model.recipe["steps_taken"]) == (True, scale, 150)
    flat = np.rint(np.random.default_rng(1).normal(128, 20, (40, 40, 3))).astype(np.uint8)
    told, plain = psyco.upscale(flat, model=model, denoise=20), enlarge(flat, scale)
    for mix in ([0.3, 0.6, 0.1], [1, -1, 0]):
        assert (told @ mix).std() < 0.9 * (plain @ mix).std()


def test_training_on_real_pairs_learns_their_damage_and_says_so(psyco_cli, tmp_path, images):
    for index, image in enumerate(images):
        soft = np.rint(reduce(gaussian_filter(image, (2, 2, 0)), 2)).clip(0, 255).astype(np.uint8)
        for folder, pixels in (("sharp", image), ("small", soft)):
            (tmp_path / folder).mkdir(exist_ok=True)
            tifffile.imwrite(tmp_path / folder / f"{index}.tif", pixels)
    arguments = "train", tmp_path / "sharp", "--pairs", tmp_path / "small", "-o", tmp_path / "own.npz"
    status, out, _ = psyco_cli(*arguments, "--from", "fast", "--steps", 100)
    assert (status, "on 1 held-out real pairs" in out) == (0, True)
    scores = (
        psyco.evaluate(tmp_path / "sharp", 2, pairs=tmp_path / "small", model=model).psnr
        for model in (tmp_path / "own.npz", "fast")
    )
    assert next(scores) > next(scores) + 0.2
    with pytest.raises(psyco.InputError, match="two pairs"):
        psyco.train(images[0], 2, pairs=images[0][::2, ::2], start="fast")


def test_a_model_that_a_release_saved_can_be_fine_tuned(root, images):
    old = psyco.load_model(root / "tests/models/released/cascade.npz")
    model = psyco.train(images, old.scale, start=old, steps=150, batch=2, sizes=[1.0])
    assert model.recipe["start"] == old.digest != model.digest
    assert model.recipe["psnr_after"] > model.recipe["psnr_before"]


def test_fine_tuning_never_returns_a_worse_model(images):
    model = psyco.train(images, 2, start="fast", steps=50, batch=1, rate=1.0)
    assert model.digest == psyco.load_model("fast", 2).digest


def test_no_steps_only_fit_a_model_into_bytes(root, images):
    old = psyco.load_model(root / "tests/models/released/cascade.npz")
    model = psyco.train(images, old.scale, start=old, steps=0, sizes=[1.0])
    assert all((model.arrays[name] == array).all() for name, array in old.arrays.items())
    assert "stage0_0_bytes" in model.arrays.keys() - old.arrays.keys()
    with pytest.raises(psyco.InputError, match="at least one step"):
        psyco.train(images, 2, recipe="fast", steps=0, sizes=[1.0])


@pytest.mark.parametrize("widths", [[32, 36, 40], [32, 32, 8, 32]])
def test_more_units_or_stages_start_from_the_same_result(images, widths):
    start, image = psyco.load_model("photo-fast", 3), images[0][:40, :40].astype("f")
    grown = psyco.train(images, 3, start=start, widths=widths, steps=0, chroma_steps=0, sizes=[1.0])
    assert grown.arrays["widths"].tolist() == widths
    assert psyco.upscale(image, model=grown) == pytest.approx(psyco.upscale(image, model=start), abs=0.3)


def test_a_training_jpeg_is_told_as_its_file_would_be(images, rng):
    recipe = read_recipe("photo", 2)
    settings = recipe | {key: float(key == "jpeg_share") for key in recipe if key.endswith("_share")}
    sharp = np.dstack([images[0][:32, :32]] * 3).astype("f")[..., :3]
    told = [harm(sharp, 2, settings, rng, Run(0, 1)).damage for _ in range(20)]
    assert all(each.step and each.chroma_step and not each.deblocked_step for each in told)
    assert {each.subsampled for each in told} == {False, True}


def test_a_cascade_that_skips_is_scored_as_it_runs(images):
    def score(quiet):
        settings = {"start": "fast", "recipe": "fast", "widths": [24, 24], "quiet": quiet, "sizes": [1.0]}
        return psyco.train(images, 2, steps=0, **settings).recipe["psnr_before"]

    assert score(2.0) > score(1000.0) + 0.5


def test_a_time_budget_replaces_the_count_of_steps(images):
    assert psyco.train(images[0], 3, start="fast", minutes=1e-9).recipe["steps_taken"] == 50


def test_the_command_passes_on_the_papers_settings(psyco_cli, root, tmp_path):
    arguments = "train", root / "data" / "camera.png", "-o", tmp_path / "own.npz", "-s", 3
    options = "--atoms", 4, "--neighbourhood", 999, "--lambda", 0.5, "--no-symmetry", "sign", "--seed", 7
    assert psyco_cli(*arguments, *options).status == 0
    model = psyco.load_model(tmp_path / "own.npz")
    assert (model.scale, model.recipe["seed"], len(model.arrays["anchors"])) == (3, 7, 4)
    assert model.arrays["symmetries"].tolist() == [False, True, True, True]
    assert (model.recipe["settings"]["neighbourhood"], model.recipe["settings"]["regularisation"]) == (
        999,
        0.5,
    )
    assert "already exists" in psyco_cli(*arguments).err
    assert "cannot write" in psyco_cli(*arguments, "-o", tmp_path / "no" / "folder.npz").err
    assert psyco_cli(*arguments, "--no-symmetry", "diagonal").status == 2


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"recipe": "bicubic"}, "no recipe"),
        ({"steps": 5}, "no setting 'steps'"),
        ({"atoms": 2.5}, "atoms must be"),
        ({"atoms": 0}, "atoms must be"),
        ({"regularisation": float("nan")}, "regularisation must be"),
        ({"sizes": [1, [2]]}, "sizes must be"),
        ({"sizes": [100.0]}, "sizes must be"),
        ({"symmetries": ["spin"]}, "no symmetry"),
        ({"seed": -1}, "seed"),
        ({"minutes": 1}, "only cascades"),
        ({"start": "psyco-32"}, "cannot be fine-tuned"),
        (SMALL | {"kernels": ["sinc"]}, "no kernel"),
        (SMALL | {"widths": [6, 6]}, "multiple of 4"),
        (SMALL | {"batch": 0}, "at least one"),
    ],
)
def test_unfit_settings_are_refused(images, settings, message):
    with pytest.raises(psyco.InputError, match=message):
        psyco.train(images, 2, **settings)


@pytest.mark.parametrize(
    ("image", "settings", "message"),
    [
        (np.zeros((64, 64), np.uint8), {}, "too small or too plain"),
        (np.ones((3, 3), np.uint8), SMALL, "too small"),
        (np.full((64, 64), np.nan), {}, "NaN"),
        ([], {}, "no images"),
    ],
)
def test_unfit_images_are_refused(image, settings, message):
    with pytest.raises(psyco.InputError, match=message):
        psyco.train(image, 2, **settings)
