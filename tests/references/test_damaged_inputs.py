"""References for inputs that are compressed, noisy or out of focus."""

from io import BytesIO

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from scipy.fft import dctn

import psyco_numba as psyco
from psyco_numba.imaging.colour import luma
from psyco_numba.imaging.damage import Damage, mean_step
from psyco_numba.imaging.metrics import psnr
from psyco_numba.imaging.resample import reduce
from psyco_numba.io import read_image
from psyco_numba.references import artefacts, guide


def rounded(values):
    return np.rint(values).clip(0, 255).astype(np.uint8)


def as_jpeg(pixels, quality):
    """The decoded pixels, and what the header says."""
    Image.fromarray(pixels).save(file := BytesIO(), "JPEG", quality=quality)
    image = Image.open(file)
    table = tuple(map(float, image.quantization[0]))
    damage = Damage(step=mean_step(table), table=table)
    if pixels.ndim == 3:
        damage = damage._replace(chroma_step=mean_step(image.quantization[1]), subsampled=True)
    return np.array(image), damage


def moved(shot):
    """Of about the same size, but turned, shifted and darker."""
    matrix = np.array([[1, 0.04, -3.3], [-0.04, 1, 4.6]])
    return rounded(
        0.8 * cv2.warpAffine(shot, matrix, shot.shape[1::-1], None, cv2.INTER_LANCZOS4, cv2.BORDER_REFLECT)
    )


def gain(truth, low, shot, scale, refocus=False, **options):
    guided = psyco.transfer(low, [shot], scale, refocus=refocus, **options).image
    inner = np.s_[16:-16, 16:-16]
    return psnr(truth[inner], guided[inner]) - psnr(truth[inner], psyco.upscale(low, scale, **options)[inner])


@pytest.mark.parametrize(
    ("name", "scale", "quality", "told", "shoot"),
    [
        ("coffee", 4, 50, True, np.copy),
        ("coffee", 4, 50, True, moved),
        ("coffee", 3, 75, False, np.copy),
        ("camera", 4, 75, True, np.copy),
        ("camera", 3, 50, False, moved),
    ],
)
def test_a_reference_cannot_rewrite_digits(root, name, scale, quality, told, shoot):
    photograph = read_image(root / "data" / f"{name}.png").pixels[100:388, 150:438]

    def written(text):
        page = Image.fromarray(photograph)
        for line, size in enumerate((12, 15, 18)):
            x, y = 60 + 23 * line, 40 + 91 * line
            ink = "white" if photograph[y : y + size, x : x + 6 * size].mean() < 128 else "black"
            ImageDraw.Draw(page).text((x, y), text, fill=ink, font=ImageFont.load_default(size))
        return np.array(page)

    truth, altered = written("Lot 3,513.30"), written("Lot 8,678.80")
    low, damage = as_jpeg(rounded(reduce(truth, scale)), quality)
    options = {"model": "fast", "damage": damage if told else None}
    guided = psyco.transfer(low, [shoot(altered)], scale, **options)
    change = (guided.image - psyco.upscale(low, scale, **options).astype(float)).reshape(3, -1)
    lie = (altered - truth.astype(float)).reshape(3, -1)
    assert ((change * lie).sum(axis=1) < 0.03 * (lie * lie).sum(axis=1)).all()
    assert guided.coverage[0] > 0.3


@pytest.mark.parametrize("cut", [0, 3])
def test_an_honest_reference_still_serves_a_jpeg_even_off_its_grid(photo, cut):
    truth = rounded(luma(photo))
    low, _ = as_jpeg(rounded(reduce(truth, 2)), 60)
    assert gain(truth[2 * cut :, 2 * cut :], low[cut:, cut:], moved(truth), 2, model="fast") > 2.5


def test_references_add_to_a_model_that_restores(photo, rng):
    photo = photo[:144, :192]
    low, damage = as_jpeg(rounded(reduce(photo, 2)), 60)
    assert gain(photo, low, moved(photo), 2, damage=damage) > 1
    noisy = rounded(reduce(photo, 2) + rng.normal(0, 6, low.shape))
    assert gain(photo, noisy, moved(photo), 2, denoise=6) > 1
    unserved = psyco.transfer(low, [photo[:, :100]], 2, damage=damage).image[:, 140:]
    np.testing.assert_array_equal(unserved, psyco.upscale(low, 2, damage=damage)[:, 140:])


def test_damage_is_in_the_images_own_units(photo, rng):
    truth = luma(photo[:128, :128])
    noisy = reduce(truth, 2) + rng.normal(0, 4, (64, 64)).astype(np.float32)
    first, second = (
        psyco.transfer(noisy * unit, [truth], 2, model="fast", damage=Damage(noise=4 * unit)).image / unit
        for unit in (1, 1024)
    )
    np.testing.assert_allclose(first, second, atol=0.01)


@pytest.mark.parametrize("grid", [(0, 0), (5, 2)])
def test_no_more_is_laid_to_rounding_than_half_a_step(rng, grid):
    steps, change = rng.uniform(1, 30, (8, 8)), rng.normal(0, 8, (27, 30)).astype(np.float32)
    part = artefacts.within_steps(change, Damage(step=9, table=tuple(steps.ravel()), grid=grid))
    block = np.s_[grid[0] + 8 : grid[0] + 16, grid[1] : grid[1] + 8]
    expected = dctn(change[block], norm="ortho").clip(-steps / 2, steps / 2)
    np.testing.assert_allclose(dctn(part[block], norm="ortho"), expected, atol=1e-4)


@pytest.mark.parametrize(("sigma", "least"), [(1, 4), (3.5, 7)])
def test_a_sharp_shot_of_the_same_size_refocuses_at_scale_one(photo, rng, sigma, least):
    truth = photo[:255, :253, 1]
    blurred = rounded(
        cv2.GaussianBlur(truth.astype(np.float32), (0, 0), sigma) + rng.normal(0, 1, truth.shape)
    )
    assert gain(truth, blurred, moved(truth), 1, refocus=True) > least
    assert psyco.transfer(blurred, [moved(truth)], 1).reasons == (guide.BETTER_FOCUSED,)


def test_it_refocuses_an_enlargement_too(photo):
    truth = rounded(luma(photo))
    sharp = rounded(reduce(truth, 2))
    assert gain(truth, cv2.GaussianBlur(sharp, (0, 0), 1.5), moved(sharp), 2, refocus=True, model="fast") > 3


def test_refocusing_takes_nothing_from_a_shot_that_is_no_sharper(photo):
    photo = photo[:128, :128]
    blurred = cv2.GaussianBlur(photo, (0, 0), 1)
    result = psyco.transfer(blurred, [blurred, cv2.GaussianBlur(photo, (0, 0), 2)], 1, refocus=True)
    assert result.reasons == (guide.NO_SHARPER,) * 2
    np.testing.assert_array_equal(result.image, blurred)


def test_refocusing_leaves_out_what_only_the_sharp_shot_has(photo):
    photo = rounded(luma(photo))
    blurred, spoiled = cv2.GaussianBlur(photo, (0, 0), 2), photo.copy()
    spoiled[150:170, 60:80] ^= 128
    clean, result = (psyco.transfer(blurred, [shot], 1, refocus=True).image for shot in (photo, spoiled))
    foreign = spoiled - photo.astype(float)
    assert ((result - clean.astype(float)) * foreign).sum() < 0.03 * (foreign * foreign).sum()


def test_a_files_damage_is_told_to_the_model_and_the_reference(photo, tmp_path, psyco_cli):
    small, shot, alone, guided = (tmp_path / name for name in ("a.jpg", "b.png", "c.png", "d.png"))
    Image.fromarray(rounded(reduce(photo, 2))).save(small, quality=50)
    Image.fromarray(photo[:, :120]).save(shot)
    assert psyco_cli("upscale", small, "-o", alone).status == 0
    assert psyco_cli("upscale", small, "-o", guided, "--reference", shot).status == 0
    without, result = read_image(alone).pixels, read_image(guided).pixels
    np.testing.assert_array_equal(result[:, 160:], without[:, 160:])
    assert psnr(photo[:, :110], result[:, :110]) > psnr(photo[:, :110], without[:, :110]) + 1
