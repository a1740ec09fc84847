"""What must hold for every local model."""

import numpy as np
import pytest
from PIL import Image, ImageDraw

import psyco_numba as psyco
from psyco_numba.imaging.resample import reduce

MODELS = [
    ("psyco-32", 2),
    ("psyco-1024", 3),
    ("fast", 2),
    ("balanced", 4),
    ("best", 2),
    ("photo", 2),
    ("photo", 3),
]
every_model = pytest.mark.parametrize("model", MODELS, indirect=True, ids=str)


@pytest.fixture
def model(request):
    return psyco.load_model(*request.param)


@pytest.fixture
def grey(photo):
    return photo[30:110, 70:170, 1].astype("f")


def rms(error):
    return np.sqrt(np.mean(np.square(error, dtype=float)))


def gain(model, high, low):
    errors = [
        rms(psyco.upscale(low, model.scale, model=each) - high.astype(float)) for each in ("bicubic", model)
    ]
    return 20 * np.log10(errors[0] / errors[1])


SYMMETRIES = [np.fliplr, np.flipud, np.transpose, lambda image: 255 - image]


@every_model
def test_commutes_with_flips_transposition_and_negation(model, rng):
    image = rng.uniform(0, 255, (24, 40)).astype("f")
    for change in SYMMETRIES:
        error = abs(psyco.upscale(change(image), model=model) - change(psyco.upscale(image, model=model)))
        assert np.median(error) < 0.05  # int16 rounding, which a rare near-tie magnifies
        assert rms(error) < 0.5


def screenshot(zoom):
    page = Image.new("L", (240 * zoom, 120 * zoom), 240)
    pen = ImageDraw.Draw(page)
    pen.rectangle([zoom * at for at in (5, 80, 170, 110)], 200, 40, zoom)
    for line, words in enumerate(
        ["File Edit View Insert Format Tools Help", "The quick brown fox 1048576", "(x + y) / 2"]
    ):
        pen.text((6 * zoom, (6 + 22 * line) * zoom), words, 20, font_size=11 * zoom)
    return np.asarray(page, "f")


@pytest.mark.parametrize("model", MODELS[:2], indirect=True, ids=str)
def test_ties_in_a_screenshot_change_little(model):
    image = screenshot(1)
    result = psyco.upscale(image, model=model)
    detail = rms(result - psyco.upscale(image, model.scale, model="bicubic"))
    for change in SYMMETRIES:
        assert rms(psyco.upscale(change(image), model=model) - change(result)) < 0.15 * detail


@every_model
def test_a_screenshot_gains_as_much_whichever_way_it_is_turned(model):
    high = screenshot(model.scale)
    gains = [
        gain(model, each, np.rint(reduce(each, model.scale)))
        for each in (high, *(f(high) for f in SYMMETRIES))
    ]
    assert min(gains) > 2
    assert np.ptp(gains) < 0.3


@pytest.mark.parametrize("scale", [2, 3, 4])
def test_photo_keeps_the_finest_stripes_that_the_input_holds(scale):
    y, x = np.mgrid[: 60 * scale, : 60 * scale]
    high = (128 + 60 * np.sin(np.pi / scale * (0.8 * x + 0.2 * y))).astype("f")
    assert gain(psyco.load_model("photo", scale), high, reduce(high, scale)) > 1


@every_model
def test_any_units(model, grey):
    expected = psyco.upscale(grey, model=model)
    for gain, offset, dtype in [
        (1e-6, 0, "f"),
        (1e6, -3e7, "f"),
        (1e-30, 0, "f"),
        (1e35, 0, "f"),
        (1e-3, 1e9, "d"),
    ]:
        result = psyco.upscale(grey.astype(dtype) * gain + offset, model=model)
        assert rms((result.astype(float) - offset) / gain - expected) < 1e-3 * np.ptp(grey)


@every_model
def test_flat_stays_flat_and_grey_stays_grey(model, grey):
    for value in (np.float32(0.1), np.uint16(65535), np.int16(-32768)):
        assert (psyco.upscale(np.full((9, 40), value), model=model) == value).all()
    colour = psyco.upscale(np.dstack([grey.astype(np.uint8)] * 3), model=model)
    assert (colour == psyco.upscale(grey.astype(np.uint8), model=model)[..., None]).all()


@every_model
def test_a_16_bit_ramp_has_no_bands(model):
    ramp = np.tile(np.arange(30000, 30000 + 60 * 12, 12, dtype=np.uint16), (40, 1))
    inner = np.s_[15 * model.scale : -15 * model.scale]
    steps = np.diff(psyco.upscale(ramp, model=model)[inner, inner].astype(int))
    assert abs(steps - 12 / model.scale).max() <= 1


@every_model
def test_twelve_bits_gain_as_much_as_eight(model, photo):
    high = photo[:240, :240, 1]
    low = np.rint(reduce(high, model.scale)).clip(0, 255)
    eight = gain(model, high, low.astype(np.uint8))
    assert eight > 0.8
    assert gain(model, high * 16.0, low.astype(np.uint16) * 16) == pytest.approx(eight, abs=0.05)


@every_model
def test_a_crop_with_its_halo_equals_the_whole(model, photo):
    image, halo, scale = photo[..., 1].astype("f"), model.halo, model.scale
    whole = psyco.upscale(image, model=model, threads=1)
    part = psyco.upscale(image[50 - halo : 57 + halo, 98 - halo : 140 + halo], model=model)
    inner = np.s_[halo * scale : -halo * scale]
    assert (part[inner, inner] == whole[50 * scale : 57 * scale, 98 * scale : 140 * scale]).all()
    assert (psyco.upscale(image, model=model, threads=2) == whole).all()


def test_the_pruned_search_is_as_good_as_the_exhaustive_one(photo):
    pruned = psyco.load_model("psyco-1024", 2)
    arrays = {key: array for key, array in pruned.arrays.items() if key not in ("cells", "shortlists")}
    assert len(arrays) < len(pruned.arrays)
    high = photo[..., 1]
    exhaustive = gain(psyco.Model("exhaustive", "anchored", 2, arrays, {}), high, reduce(high, 2))
    assert gain(pruned, high, reduce(high, 2)) == pytest.approx(exhaustive, abs=0.02)
