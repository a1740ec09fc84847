"""Upscaling with references."""

import weakref

import cv2
import numpy as np
import pytest

import psyco_numba as psyco
from psyco_numba.align import registration
from psyco_numba.imaging.colour import luma
from psyco_numba.imaging.metrics import psnr
from psyco_numba.imaging.resample import enlarge, reduce, resize
from psyco_numba.io import read_image
from psyco_numba.pipeline import references
from psyco_numba.references import guide

MODEL = "fast"


def rounded(values):
    return np.rint(values).clip(0, 255).astype(np.uint8)


@pytest.fixture(scope="module")
def grey(photo):
    return rounded(luma(photo))[:252, :252]


@pytest.fixture(scope="module")
def low(grey):
    return rounded(reduce(grey, 3))


def other_shot(truth):
    """Nearer, turned, tilted and darker, with another tone curve."""
    matrix = np.array([[1.1, 0.45, 10], [-0.45, 1.1, 130], [2e-4, 1e-4, 1]])
    shot = cv2.warpPerspective(truth, matrix, (420, 420), flags=cv2.INTER_LANCZOS4)
    return rounded(170 * (shot / 255) ** 1.4)


def gain(truth, low, shots, scale=3, where=np.s_[4:-4, 4:-4], **options):
    guided = psyco.transfer(low, shots, scale, model=MODEL, **options).image
    return psnr(truth[where], guided[where]) - psnr(
        truth[where], psyco.upscale(low, scale, model=MODEL)[where]
    )


@pytest.mark.parametrize("scale", [2, 4])
def test_another_shot_gives_true_detail(grey, scale):
    assert gain(grey, rounded(reduce(grey, scale)), [other_shot(grey)], scale) > 4


def test_colour_detail_is_transferred(photo):
    truth = photo[:150, :150]
    low = rounded(reduce(truth, 3))

    def chroma_error(shot):
        miss = psyco.upscale(low, 3, model=MODEL, references=[shot]) - truth.astype(float)
        return np.std(miss[..., 0] - miss[..., 2])

    assert chroma_error(truth) < 0.8 * chroma_error(luma(truth))
    assert gain(truth, low, [luma(truth)]) > 5


def test_bands_in_any_units_take_detail_from_their_own_or_from_one_plane(grey):
    grey = grey[:150, :150]
    truth = np.dstack([grey * 1e-20, 5e9 - grey * 3e4, grey, np.full(grey.shape, 7.0)])
    low = reduce(truth, 3)
    plain = psyco.upscale(low, 3, model=MODEL)
    for shot in (truth, grey):
        guided = psyco.transfer(low, [shot], 3, model=MODEL).image
        assert (np.std(guided - truth, axis=(0, 1)) < 0.5 * np.std(plain - truth, axis=(0, 1)))[:3].all()
        np.testing.assert_allclose(guided[..., 3], 7, rtol=1e-5)


def test_a_fractional_scale_is_guided_too(grey):
    low = rounded(resize(grey, (90, 90)))
    assert gain(grey, low, [other_shot(grey)], 2.8) > 3


def test_partial_cover_changes_only_what_it_covers(grey, low):
    result = psyco.transfer(low, [grey[:, :126]], 3, model=MODEL)
    assert 0.35 < result.coverage[0] <= 0.5
    assert result.confidence[:, :110].mean() > 0.7
    assert not result.confidence[:, 135:].any()
    np.testing.assert_array_equal(result.image[:, 150:], psyco.upscale(low, 3, model=MODEL)[:, 150:])


def test_several_references_add_up_and_a_soft_one_does_not_dilute_a_sharp_one(grey, low):
    left, right, soft = (
        grey[:, :150],
        grey[:, 110:],
        cv2.resize(grey, (130, 130), interpolation=cv2.INTER_AREA),
    )
    assert gain(grey, low, [left, right]) > gain(grey, low, [left]) + 3
    assert min(gain(grey, low, [soft, grey]), gain(grey, low, [grey, soft])) > gain(grey, low, [grey]) - 1.5


def test_a_scene_of_two_planes_is_served_on_both(grey, low):
    parallax = np.hstack([grey[:, 126:], np.zeros((252, 40), np.uint8), grey[:, :126]])
    assert psyco.transfer(low, [parallax], 3, model=MODEL).coverage[0] > 0.75


def test_unknown_blur_is_undone(grey):
    assert gain(grey, rounded(reduce(cv2.GaussianBlur(grey, (0, 0), 1.1), 3)), [other_shot(grey)]) > 5


def test_an_image_out_of_focus_stays_so_unless_asked(grey):
    soft = cv2.GaussianBlur(grey, (0, 0), 2)
    low = rounded(reduce(soft, 3))
    assert gain(soft, low, [grey]) > 0
    assert gain(grey, low, [grey], refocus=True) > 6


def test_useless_references_change_nothing_and_are_named(root, rng, grey, low):
    useless = [
        (read_image(root / "data" / "coffee.png").pixels, guide.UNRELATED),
        (rng.integers(0, 255, (90, 90), np.uint8), guide.UNRELATED),
        (np.full((99, 99), 3.0), guide.BLANK),
        (np.full((99, 99), np.nan), guide.BLANK),
        (grey[:9, :9], guide.TOO_SMALL),
        (low, guide.NO_SHARPER),
        (rounded(enlarge(low, 3)), guide.NO_SHARPER),
    ]
    shots, reasons = zip(*useless, strict=True)
    result = psyco.transfer(low, shots, 3, model=MODEL)
    assert (result.reasons, set(result.coverage), result.confidence.max()) == (reasons, {0}, 0)
    np.testing.assert_array_equal(result.image, psyco.upscale(low, 3, model=MODEL))
    with pytest.warns(UserWarning, match="reference 2 was not used: it is blank"):
        psyco.upscale(low, 3, model=MODEL, references=[grey, shots[2]])


@pytest.mark.parametrize(("side", "contrast"), [(2, 100), (8, 10), (30, 30)])
def test_an_object_only_in_the_reference_stays_out(grey, low, side, contrast):
    grey, low = grey[:174, :174], low[:58, :58]
    pasted = grey.astype(float)
    for y, x in np.ndindex(2, 2):
        square = pasted[30 + 76 * y :, 31 + 76 * x :][:side, :side]
        square += contrast if square.mean() < 128 else -contrast
    foreign = rounded(pasted) - grey.astype(float)
    spoiled, clean = (psyco.transfer(low, [shot], 3, model=MODEL).image for shot in (rounded(pasted), grey))
    # Falling back on the model leaves its own error, which by chance looks a little like the object.
    assert ((spoiled - clean.astype(float)) * foreign).sum() < 0.15 * (foreign * foreign).sum()


def test_holes_and_alpha_are_kept(grey, low):
    holed = np.maximum(low, 1)
    holed[30:40, 30:40] = 0
    plain = psyco.upscale(holed, 3, model=MODEL, nodata=0)
    guided = psyco.transfer(holed, [grey], 3, model=MODEL, nodata=0)
    np.testing.assert_array_equal(guided.image == 0, plain == 0)
    assert guided.coverage[0] > 0.7
    floats = psyco.transfer(np.where(holed, holed, np.nan), [grey], 3, model=MODEL)
    np.testing.assert_array_equal(np.isnan(floats.image), plain == 0)

    clear = np.dstack([low, np.where(holed, 255, 0).astype(np.uint8)])
    half_hidden = np.dstack([grey, np.tile(255 * (np.arange(252) < 150), (252, 1)).astype(np.uint8)])
    guided = psyco.transfer(clear, [half_hidden], 3, model=MODEL, channels="grey-alpha")
    plain = psyco.upscale(clear, 3, model=MODEL, channels="grey-alpha")
    np.testing.assert_array_equal(guided.image[..., 1], plain[..., 1])
    np.testing.assert_array_equal(guided.image[:, 170:], plain[:, 170:])
    assert guided.coverage[0] > 0.4


@pytest.mark.parametrize("part", [np.s_[60:120], np.s_[:, 90:150], np.s_[70:160, 70:166]])
def test_strips_and_small_images_are_served(grey, part):
    assert gain(grey[part], rounded(reduce(grey[part], 3)), [grey]) > 5


def test_a_reference_that_reaches_the_horizon_is_served(grey, low):
    steep = np.array([[2, 0, 150], [0, 2, 0], [0, 0, 1]]) @ np.array([[1, 0, 0], [0, 1, 0], [0, 1.5e-3, 1]])
    assert gain(grey, low, [cv2.warpPerspective(grey, steep, (700, 1500), flags=cv2.INTER_CUBIC)]) > 2


def test_a_large_plane_is_searched_in_tiles(root, grey, low, monkeypatch):
    monkeypatch.setattr(registration, "TILE", 100)
    wall = np.tile(rounded(luma(read_image(root / "data" / "coffee.png").pixels)), (2, 1))
    wall[300:552, 200:452] = grey
    assert gain(grey, low, [wall]) > 8


def test_references_are_held_one_at_a_time_and_threads_do_not_matter(grey, low):
    alive, grey, low = [], grey[:150, :120], low[:50, :40]

    def shots():
        for _ in range(3):
            assert sum(each() is not None for each in alive) <= 1
            shot = grey.copy()
            alive.append(weakref.ref(shot))
            yield shot

    one, two = (psyco.transfer(low, shots(), 3, model=MODEL, threads=threads).image for threads in (1, 2))
    np.testing.assert_array_equal(one, two)


def test_channels_may_come_first(photo):
    truth = photo[:150, :150]
    low = rounded(reduce(truth, 3))
    expected = psyco.upscale(low, 3, model=MODEL, references=[truth])
    low, truth = (np.moveaxis(each, 2, 0) for each in (low, truth))
    result = psyco.upscale(low, 3, model=MODEL, references=[truth], channel_axis=0)
    np.testing.assert_array_equal(np.moveaxis(result, 0, 2), expected)


def test_bad_references_are_refused(grey, low, monkeypatch):
    with pytest.raises(psyco.InputError, match="list of arrays"):
        psyco.transfer(low, grey, 3, model=MODEL)
    with pytest.raises(psyco.InputError, match="reference 1"):
        psyco.transfer(low, ["close-up.png"], 3, model=MODEL)
    with pytest.raises(psyco.InputError, match="nearest"):
        psyco.transfer(low, [grey], 3, model="nearest")
    monkeypatch.setattr(references, "MOST_PIXELS", 70_000)
    with pytest.raises(psyco.InputError, match="the result has"):
        psyco.transfer(low, [grey], 4, model=MODEL)


def test_a_real_pair_gains(shared):
    truth, shot = (read_image(shared / "datasets/pairs/boat" / f"img{n}.png").pixels for n in (2, 1))
    truth = truth[160:520, 240:600]
    assert gain(truth, rounded(reduce(truth, 4)), [shot[100:580, 200:680]], 4) > 2.5


def test_the_8_bit_short_cuts_do_not_show_under_a_reference(photo):
    truth = photo[:240, :240, 1] // 3  # dark, so that much of it is quiet
    low = np.rint(reduce(truth, 3)).clip(0).astype(np.uint8)
    quick, exact = (psyco.transfer(each, [truth], 3, model="fast") for each in (low, low.astype(np.float32)))
    errors = [
        np.mean(np.square(np.rint(each.image) - truth.astype(float))[30:-30, 30:-30])
        for each in (quick, exact)
    ]
    assert errors[0] < 1.35 * errors[1]  # it is 1.8 times if they are left in
