"""What `photo` and `photo-fast` promise, at every scale."""

import threading
from io import BytesIO

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter

import psyco_numba as psyco
from psyco_numba.engine import tiles
from psyco_numba.imaging.damage import Damage
from psyco_numba.imaging.metrics import psnr
from psyco_numba.imaging.resample import enlarge

MODELS = [(name, scale) for name in ("photo", "photo-fast") for scale in (1, 2, 3, 4)]
every_model = pytest.mark.parametrize("model", MODELS, indirect=True, ids=str)
every_enlargement = pytest.mark.parametrize(
    "model", [each for each in MODELS if each[1] > 1], indirect=True, ids=str
)
EVERYTHING = Damage(12, 20, 4, True, 3, 5, 0.4, (3, 6))


@pytest.fixture
def model(request):
    return psyco.load_model(*request.param)


def coded(pixels, format="JPEG", **options):
    Image.fromarray(pixels).save(file := BytesIO(), format, **options)
    return Image.open(file)


def restored(image, model, **options):
    return np.asarray(psyco.upscale_image(image, model=model, **options))


def reduced(photo, scale):
    high = photo[:240, :240]
    return high, np.asarray(Image.fromarray(high).resize((240 // scale,) * 2))


@every_model
def test_a_jpeg_gains_in_luma_and_in_chroma(model, photo):
    high, low = reduced(photo, model.scale)
    image = coded(low, quality=50)
    ours, lanczos = restored(image, model), np.asarray(image.resize((240, 240), Image.Resampling.LANCZOS))
    truth, ours, lanczos = (
        np.asarray(Image.fromarray(each).convert("YCbCr")) for each in (high, ours, lanczos)
    )
    least = 0.5 if (model.name, model.scale) == ("photo-fast", 4) else 0.7
    for channels in (np.s_[..., 0], np.s_[..., 1:]):
        assert psnr(truth[channels], ours[channels]) > psnr(truth[channels], lanczos[channels]) + least


@every_model
def test_told_noise_goes_and_denoise_0_keeps_the_grain(model, rng):
    grain = np.rint(rng.normal(128, 10, (48, 48, 3))).astype(np.uint8)
    cleaned, kept = (psyco.upscale(grain, model=model, denoise=sigma).std() for sigma in (10, 0))
    assert cleaned < 2
    assert kept > 0.9 * enlarge(grain, model.scale, "lanczos").std()


@every_model
def test_told_blur_is_undone(model, photo):
    high = photo[:240, :240, 1]
    low = reduced(gaussian_filter(high, model.scale), model.scale)[1]
    soft, sharp = (psnr(high, psyco.upscale(low, model=model, sharpen=sigma)) for sigma in (0, 1))
    assert sharp > soft + 1.5


@pytest.mark.parametrize("model", [MODELS[0], MODELS[4]], indirect=True, ids=str)
def test_scale_1_leaves_clean_input_and_never_harms_a_fine_jpeg(model, photo):
    for damage in (None, Damage()):
        assert (psyco.upscale(photo, model=model, damage=damage) == photo).all()
    assert (
        np.abs(psyco.upscale(photo.astype("f"), model=model, channels="rgb", denoise=0.01) - photo).max()
        < 0.5
    )
    for pixels in (photo, photo[..., 1]):
        for quality in (90, 97, 100):
            image = coded(pixels, quality=quality, subsampling=0)
            assert psnr(pixels, restored(image, model, denoise=0)) > psnr(pixels, np.asarray(image)) - 0.1


@every_model
@pytest.mark.parametrize("period", [3.3, 4, 4.6, 5.2])
def test_a_fine_weave_is_kept(model, period):
    def weave(scale):
        wave = np.sin(2 * np.pi * (np.arange(48 * scale) + 0.5) / scale / period)
        return np.outer(wave, wave)

    pixels, inner = np.rint(128 + 45 * weave(1)).astype(np.uint8), np.s_[8 * model.scale : -8 * model.scale]
    for image in (coded(pixels, "PNG"), coded(pixels, quality=75)):
        results = (
            restored(image, model),
            psyco.upscale(pixels, model=model),
            enlarge(np.asarray(image), model.scale, "lanczos"),
        )
        *ours, lanczos = (((result - 128.0) * weave(model.scale))[inner, inner].sum() for result in results)
        assert min(ours) > 0.8 * lanczos


@every_model
def test_a_thin_red_line_stays_red(model):
    for line in (np.s_[:, 20], np.s_[21], (np.arange(40), np.arange(40))):
        page = np.full((40, 40, 3), 255, np.uint8)
        page[line] = 255, 0, 0
        inner = np.s_[4 * model.scale : -4 * model.scale]
        for result in (psyco.upscale(page, model=model), restored(coded(page, "PNG"), model)):
            assert result[inner, inner, 0].min() > 215


@every_enlargement
@pytest.mark.parametrize("sigma", [0.1, 0.5, 0.8, 1.5])
def test_a_star_keeps_its_flux_and_leaves_its_sky_above_zero(model, sigma):
    y, x = np.mgrid[-24:24, -24:24]
    sky = (0.01 + 1e4 * np.exp(-((y - 0.1) ** 2 + x**2) / (2 * sigma**2))).astype("f")
    for damage in (None, Damage()):
        result = psyco.upscale(sky, model=model, damage=damage)
        assert result.min() > 0
        assert result.sum() / model.scale**2 == pytest.approx(sky.sum(), rel=0.002)


@every_model
def test_flat_stays_flat_and_grey_stays_grey_whatever_is_told(model, photo):
    flat = np.full((9, 40, 3), (200, 31, 90), np.uint8)
    assert (psyco.upscale(flat, model=model, damage=EVERYTHING) == flat[0, 0]).all()
    grey = psyco.upscale(photo[:40, :50, [1, 1, 1]], model=model, damage=EVERYTHING)
    assert (grey == grey[..., :1]).all()


@every_model
def test_damage_is_in_the_images_own_units(model, photo):
    image = photo[90:120, 100:140].astype("f")
    expected = psyco.upscale(image, model=model, channels="rgb", damage=EVERYTHING)
    for gain in (2.0**-110, 2.0**110, 257):
        result = psyco.upscale(image * gain, model=model, channels="rgb", damage=EVERYTHING.scaled(gain))
        assert np.abs(result / gain - expected).mean() < 0.05


@pytest.mark.parametrize("model", MODELS[:3], indirect=True, ids=str)
@pytest.mark.parametrize("damage", [None, EVERYTHING, Damage(noise=2.0), Damage(30, grid=(5, 2))])
def test_the_result_does_not_depend_on_tiles(model, photo, monkeypatch, damage):
    image = photo[60:123, 90:167]
    whole = psyco.upscale(image, model=model, damage=damage, threads=1)
    monkeypatch.setattr(tiles, "_tile_size", lambda *arguments: (23, 37))
    assert (psyco.upscale(image, model=model, damage=damage) == whole).all()


def test_pieces_of_nearly_one_size_share_a_canvas_and_keep_their_results(photo, monkeypatch):
    def enlarged(height):
        return psyco.upscale(photo[:height, :90], model="photo-fast", damage=EVERYTHING, threads=1)

    monkeypatch.setattr(tiles, "_recent", threading.local())
    alone = enlarged(150)
    monkeypatch.setattr(tiles, "_recent", threading.local())
    enlarged(152)
    assert (enlarged(150) == alone).all()
    assert len(vars(tiles._recent)) == 1
    enlarged(100)
    assert len(vars(tiles._recent)) == 2
