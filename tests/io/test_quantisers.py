"""What headers say of damage, against the pixels themselves."""

import io

import numpy as np
import pytest
from PIL import Image
from scipy.fft import dctn

from psyco_numba.imaging.damage import Damage, mean_step
from psyco_numba.io.formats.codecs import read_document
from psyco_numba.io.quantisers import pillow_damage


def saved(pixels, kind, **options):
    Image.fromarray(pixels).save(file := io.BytesIO(), kind, **options)
    file.seek(0)
    return file


def page_of(pixels, kind, **options):
    return read_document(saved(pixels, kind, **options)).pages[0]


@pytest.mark.parametrize("orientation", range(1, 9))
def test_the_upright_pixels_lie_on_the_grid_and_table(rng, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    table = rng.integers(12, 40, 64).tolist()
    page = page_of(rng.integers(70, 180, (35, 42), np.uint8), "JPEG", qtables=[table], exif=exif)
    row, column = page.damage.grid
    block = page.pixels()[row + 8 : row + 16, column + 8 : column + 16, 0] - 128.0
    steps = dctn(block, norm="ortho").ravel() / page.damage.table
    assert np.abs(steps - steps.round()).max() < 0.1  # rounding the pixels moves a coefficient by about 0.3
    assert page.damage.step == mean_step(table)


@pytest.mark.parametrize("options", [{"subsampling": 0}, {"subsampling": 2}, {"keep_rgb": True}])
def test_pillows_image_has_the_damage_of_its_file(crop, options):
    damage = page_of(crop, "JPEG", quality=50, **options).damage
    assert damage == pillow_damage(Image.open(saved(crop, "JPEG", quality=50, **options)))
    assert damage.subsampled == (options.get("subsampling") == 2)
    if "keep_rgb" in options:
        assert not damage.table
    else:  # the standard's own tables
        assert (damage.table[:3], damage.step, damage.chroma_step) == ((16, 11, 10), 259 / 16, 753 / 16)


def test_a_reduced_or_derived_pillow_image_is_told_nothing(crop):
    image = Image.open(saved(crop, "JPEG"))
    image.draft("RGB", (10, 10))
    assert pillow_damage(image) is None
    assert pillow_damage(Image.open(saved(crop, "JPEG")).rotate(5)) is None


def test_jpeg_in_tiff(crop):
    grey = crop[..., 0]
    assert (
        page_of(grey, "TIFF", compression="jpeg", quality=50).damage
        == page_of(grey, "JPEG", quality=50).damage
    )


@pytest.mark.parametrize("quality", [30, 70, 90])
def test_webps_step_explains_its_error_on_noise(rng, quality):
    noise = rng.normal(128, 40, (64, 64)).clip(20, 235).astype(np.uint8)
    page = page_of(noise, "WEBP", quality=quality)
    error = (page.pixels()[..., 1] - noise.astype(float)).std()
    # A plain quantiser leaves step / sqrt(12). Limited range and the encoder's dead zone add to that.
    assert 1 < error / (page.damage.deblocked_step / 12**0.5) < 1.6


@pytest.mark.parametrize("kind", ["PNG", "GIF", "BMP", "TIFF", "WEBP"])
def test_lossless_formats_are_clean(crop, kind):
    assert page_of(crop, kind, lossless=True).damage == Damage()
