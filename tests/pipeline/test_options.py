"""The record of options: its checks, its text forms and the sizes that it gives."""

import pickle
import subprocess
import sys

import numpy as np
import pytest

import psyco_numba as psyco
from psyco_numba.imaging.damage import Damage
from psyco_numba.pipeline import plan, plan_for
from psyco_numba.pipeline.options import Options
from psyco_numba.pipeline.sizes import AlreadyLargeEnough


@pytest.mark.parametrize(
    ("before", "options", "after"),
    [
        ((480, 640), {"fit": "1920x1080"}, (1080, 1440)),
        ((480, 640), {"fit": " 1920 X 1080 px"}, (1080, 1440)),
        ((480, 640), {"fit": "1920\N{MULTIPLICATION SIGN}1080"}, (1080, 1440)),
        ((480, 640), {"fit": (1080, 1920)}, (1080, 1440)),
        ((640, 480), {"fit": "1920x1080"}, (1080, 810)),
        ((100, 1000), {"fit": "1920x1080"}, (192, 1920)),
        ((400, 500), {"print_size": "8x10in"}, (2400, 3000)),
        ((500, 400), {"print_size": "8x10in"}, (3000, 2400)),
        ((500, 400), {"print_size": "10 x 8 inches", "dpi": 150}, (1500, 1200)),
        ((400, 600), {"print_size": "8x10in"}, (2000, 3000)),
        ((400, 600), {"print_size": "10x15cm"}, (1181, 1772)),
        ((400, 600), {"print_size": "10,5\N{NO-BREAK SPACE}x 14.8 CM", "dpi": 254}, (987, 1480)),
        ((297, 210), {"print_size": "210x297mm"}, (3507, 2480)),
    ],
)
def test_a_box_is_filled_on_one_side_and_keeps_the_shape(before, options, after):
    assert plan(before, model="bicubic", **options).size == after


def test_upscale_takes_a_box_or_a_print_size(photo):
    expected = psyco.upscale(photo[:20, :30], 3, model="bicubic")
    for options in ({"fit": "90x90"}, {"print_size": "3x2in", "dpi": 30}):
        np.testing.assert_array_equal(psyco.upscale(photo[:20, :30], model="bicubic", **options), expected)


@pytest.mark.parametrize(
    "options", [{"fit": "600x600"}, {"fit": "99x99"}, {"size": (None, 600)}, {"print_size": "1x1in"}]
)
def test_a_batch_can_tell_a_picture_that_is_large_enough(options):
    with pytest.raises(AlreadyLargeEnough):
        plan((400, 600), **options)


def test_a_size_that_shrinks_one_side_is_an_error_unless_it_overrules():
    with pytest.raises(psyco.InputError) as caught:
        plan((400, 600), size=(800, 500))
    assert not isinstance(caught.value, AlreadyLargeEnough)
    assert plan_for((400, 600), Options(), (800, 500)).size == (800, 500)


def test_the_same_size_may_be_asked_for_to_restore():
    assert [model.scale for model in plan((40, 60), fit="60x60", denoise=5).models] == [1]


def test_a_print_is_tagged_to_fill_its_paper():
    options = Options(print_size="10x15cm", dpi=300)
    assert options.print_resolution(options.result_size((400, 600))) == 300
    assert options.print_resolution((4000, 6000)) == pytest.approx(6000 / 15 * 2.54)
    assert Options().print_resolution((400, 600)) is None


def test_strengths_replace_only_their_own_part_of_the_damage():
    jpeg = Damage(step=9, noise=4, chroma_noise=8)
    assert Options().told(None, rgb=True) is None
    assert Options(denoise="auto").told(jpeg, rgb=True) == jpeg
    assert Options(denoise="0").told(jpeg, rgb=True) == Damage(step=9)
    assert Options(denoise=10, sharpen=1).told(jpeg, rgb=False) == Damage(step=9, noise=10, blur=1)


def test_a_sigma_is_that_of_each_channel(rng):
    red, green, blue = rng.normal(0, 10, (3, 100_000))
    told = Options(denoise=10).told(None, rgb=True)
    expected = np.std(0.299 * red + 0.587 * green + 0.114 * blue), np.std(red - green)
    assert (told.noise, told.chroma_noise) == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"fit": "1920"}, "such as 1920x1080"),
        ({"fit": "0x10"}, "width"),
        ({"fit": 1920}, "height, width"),
        ({"fit": "9x9", "scale": 2}, "not both"),
        ({"print_size": "8x10"}, "in, cm or mm"),
        ({"print_size": "0x10in"}, "in, cm or mm"),
        ({"print_size": (8, 10)}, "in, cm or mm"),
        ({"print_size": "8x10in", "dpi": 0}, "dpi"),
        ({"dpi": 300}, "needs a print size"),
        ({"denoise": -1}, "auto, or a sigma"),
        ({"denoise": "nan"}, "auto, or a sigma"),
        ({"denoise": "strong"}, "auto, or a sigma"),
        ({"denoise": True}, "auto, or a sigma"),
        ({"sharpen": 9}, "limit"),
        ({"scale": 10**400}, "limit"),
        ({"size": (10**400, None)}, "limit"),
        ({"denoise": 5, "model": "fast"}, "fast cannot denoise"),
        ({"denoise": "auto", "model": "nearest"}, "nearest cannot denoise"),
        ({"sharpen": 1, "model": "bicubic"}, "bicubic cannot sharpen"),
        ({"scale": 1, "model": "fast"}, "only enlarges"),
    ],
)
def test_bad_options_are_named(options, cause):
    with pytest.raises(psyco.InputError, match=cause):
        plan((4, 4), **options)


def test_a_loaded_model_has_only_its_own_kind_of_scale():
    cleaner, doubler = psyco.load_model("photo-fast", 1), psyco.load_model("fast", 2)
    assert plan((4, 4), model=cleaner).size == (4, 4)
    for model, scale in ((cleaner, 2), (doubler, 1)):
        with pytest.raises(psyco.InputError, match=f"is for x{model.scale}"):
            plan((4, 4), scale, model=model)


def test_options_travel_to_workers():
    options = Options(print_size="8x10in", denoise="3")
    assert pickle.loads(pickle.dumps(options)) == options


def test_checking_options_loads_no_numba():
    code = "import sys, psyco_numba.pipeline.options as o; o.Options(); sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
