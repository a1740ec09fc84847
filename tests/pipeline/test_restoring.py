"""Telling a model the damage: scale 1, alpha, chains of models, and regions that equal the whole."""

import dask.array as da
import numpy as np
import pytest

import psyco_numba as psyco
import psyco_numba.dask
from psyco_numba.engine.method import BLUE_SHARE, NOISE, RED_SHARE, describe
from psyco_numba.imaging.damage import WHITE_CHROMA, WHITE_LUMA, Damage
from psyco_numba.models import Model
from psyco_numba.pipeline import plan, regions

MODEL = "photo-fast"
JPEG = Damage(step=12, chroma_step=30, subsampled=True, noise=3, grid=(5, 2))


@pytest.fixture
def noisy(photo, rng):
    return (photo + rng.normal(0, 10, photo.shape)).round().clip(0, 255).astype(np.uint8)


def error(image, truth):
    return np.sqrt(np.mean(np.square(image - truth.astype(float))))


@pytest.mark.parametrize("denoise", [10, "auto"])
def test_scale_1_removes_noise(photo, noisy, denoise):
    assert error(psyco.upscale(noisy, 1, model=MODEL, denoise=denoise), photo) < 0.7 * error(noisy, photo)


@pytest.mark.parametrize("options", [{}, {"denoise": 0}, {"damage": Damage()}])
def test_scale_1_copies_what_has_no_damage(rng, options):
    image = rng.integers(0, 256, (20, 30, 4), np.uint8)
    result = psyco.upscale(image, 1, model=MODEL, **options)
    np.testing.assert_array_equal(result, image)
    assert not np.shares_memory(result, image)


@pytest.mark.parametrize(("channels", "colours"), [("rgba", 3), ("grey-alpha", 1)])
def test_alpha_is_not_denoised(noisy, rng, channels, colours):
    image = np.dstack([noisy[:40, :40, :colours], rng.integers(200, 220, (40, 40), np.uint8)])
    result = psyco.upscale(image, 1, model=MODEL, channels=channels, denoise=10)
    np.testing.assert_array_equal(result[..., -1], image[..., -1])
    assert np.mean(result[..., 0] != image[..., 0]) > 0.5


@pytest.mark.parametrize(("damage", "later"), [(None, None), (JPEG, Damage())])
def test_only_the_first_of_a_chain_is_told_the_damage(photo, monkeypatch, damage, later):
    told, apply = [], Model.apply
    monkeypatch.setattr(
        Model, "apply", lambda *given, **options: told.append(options["damage"]) or apply(*given, **options)
    )
    psyco.upscale(photo[:9, :9], 4, model=psyco.load_model(MODEL, 2), damage=damage)
    assert told == [damage, later]


@pytest.mark.parametrize(("gain", "offset"), [(1e-40, 0), (1e40, 0), (1e-3, 1e9)])
def test_a_sigma_is_in_the_images_units(noisy, gain, offset):
    plane = noisy[60:110, 60:110, 1].astype(np.float64)
    result = (psyco.upscale(plane * gain + offset, 1, model=MODEL, denoise=10 * gain) - offset) / gain
    assert error(result, psyco.upscale(plane, 1, model=MODEL, denoise=10)) < 0.1


def holed(image, kind):
    """With a hole wider than any halo."""
    hole = np.zeros(image.shape[:2], bool)
    hole[30:170, 45:190] = True
    if kind == "rgba":
        return np.dstack([image, np.where(hole, 0, 255).astype(np.uint8)])
    return np.where(hole, np.nan, image[..., 1].astype(np.float32)) if kind == "nan" else image


@pytest.mark.parametrize(("kind", "scale"), [("rgb", 1), ("rgba", 1), ("nan", 1), ("rgb", 1.5), ("nan", 4)])
def test_regions_tiles_and_chunks_equal_the_whole(noisy, rng, monkeypatch, kind, scale):
    image = holed(noisy[:211, :203], kind)
    options = {"model": psyco.load_model(MODEL, min(round(scale), 2)), "sharpen": 0.7}
    whole, steps = psyco.upscale(image, scale, damage=JPEG, **options), plan(image.shape, scale, **options)
    for _ in range(4):
        rows, cols = (slice(start, start + 25) for start in rng.integers(np.array(steps.size) - 25))
        window = steps.window(rows, cols)
        assert all(span.stop - span.start <= 26 + 2 * steps.halo for span in window)
        np.testing.assert_array_equal(
            steps.upscale_region(image[window], rows, cols, damage=JPEG), whole[rows, cols]
        )
    chunks = psyco_numba.dask.upscale(da.from_array(image, 109), scale, damage=JPEG, **options)
    np.testing.assert_array_equal(chunks.compute(scheduler="synchronous"), whole)
    monkeypatch.setattr(regions, "_TILE_BYTES", whole.nbytes // 3)
    np.testing.assert_array_equal(
        steps.upscale_region(image, damage=JPEG, progress=lambda share: None), whole
    )


def test_chunks_share_one_measurement(noisy):
    options = {"model": MODEL, "denoise": "auto", "channel_axis": 0}
    planes = np.moveaxis(noisy, 2, 0)
    chunks = psyco_numba.dask.upscale(da.from_array(planes, (1, 150, 130)), 1, **options)
    np.testing.assert_array_equal(chunks.compute(), psyco.upscale(planes, 1, **options), strict=True)
    assert (
        chunks.name
        != psyco_numba.dask.upscale(da.from_array(planes, (1, 150, 130)), 1, **options | {"denoise": 3}).name
    )


def test_a_region_needs_the_measurement_of_the_whole(noisy):
    steps, part = plan(noisy.shape, 1, model=MODEL, denoise="auto"), (slice(50, 60), slice(70, 90))
    with pytest.raises(psyco.InputError, match="measure_damage"):
        steps.upscale_region(noisy, *part)
    np.testing.assert_array_equal(
        steps.upscale_region(noisy, *part, damage=psyco.measure_damage(noisy)),
        psyco.upscale(noisy, 1, model=MODEL, denoise="auto")[part],
    )


@pytest.mark.parametrize(
    "damage", [3, Damage(noise=-1), Damage(step=np.nan), Damage(grid=(8, 0)), Damage(table=(1.0,))]
)
def test_damage_that_makes_no_sense_is_refused(photo, damage):
    with pytest.raises(psyco.InputError, match="damage"):
        psyco.upscale(photo, damage=damage)


@pytest.mark.parametrize(
    ("coding", "even"), [({}, True), ({"step": 8.0}, False), ({"subsampled": True}, False)]
)
def test_white_noise_is_removed_from_the_mean_of_the_channels(coding, even):
    numbers = describe(Damage(noise=WHITE_LUMA * 9, chroma_noise=WHITE_CHROMA * 9, **coding))
    shares = numbers[RED_SHARE], 1 - numbers[RED_SHARE] - numbers[BLUE_SHARE], numbers[BLUE_SHARE]
    assert shares == pytest.approx([1 / 3] * 3 if even else [0.299, 0.587, 0.114])
    assert numbers[NOISE] == pytest.approx(9 * np.linalg.norm(shares), rel=1e-3)


@pytest.mark.parametrize("scale", [1, 2])
def test_the_mean_of_the_channels_comes_out_as_if_it_were_cleaned_alone(photo, rng, scale):
    noisy = (photo[:64, :64, 1, None] + rng.normal(0, 20, (64, 64, 3))).astype("f")
    colour = psyco.upscale(noisy, scale, model=MODEL, denoise=20, channels="rgb")
    grey = psyco.upscale(noisy.mean(axis=2), scale, model=MODEL, denoise=20 / 3**0.5)
    assert error(colour.mean(axis=2), grey) < 0.05
