import numpy as np
import pytest
from PIL import Image

import psyco_numba as psyco

GAP, LABEL, PANEL = 6, 30, 384


def panel(sheet, index):
    left = GAP + index * (PANEL + GAP)
    return sheet[GAP + LABEL : GAP + LABEL + PANEL, left : left + PANEL]


def test_panels_show_the_input_and_each_models_own_pixels(photo):
    sheet = psyco.compare(photo, 2, models=["bicubic", "fast"], centre=(100, 60))
    np.testing.assert_array_equal(panel(sheet, 0)[::6, ::6], photo[28:92, 68:132])
    np.testing.assert_array_equal(
        panel(sheet, 2)[::3, ::3], psyco.upscale(photo, model="fast")[56:184, 136:264]
    )
    assert sheet[GAP : GAP + LABEL, -PANEL - GAP :].min() < 100  # its label


def test_the_close_up_finds_the_detail(photo):
    image = np.zeros((300, 400), np.uint8)
    image[200:264, 30:94] = np.maximum(photo[100:164, 100:164, 0], 1)
    assert np.mean(panel(psyco.compare(image, models=["bicubic"]), 0) > 0) > 0.9


def test_measurements_are_stretched_and_holes_are_grey(photo):
    image = photo[:64, :64, 0].astype(np.float32) * 1e-4
    image[0, 0] = np.nan
    shown = panel(psyco.compare(image, models=["bicubic"]), 0)
    assert (shown.min(), shown.max(), shown[0, 0, 0]) == (0, 255, 128)


@pytest.mark.parametrize("shape", [(1, 1), (1, 9, 3), (5, 2, 4), (3, 3, 2)])
def test_tiny_images(shape):
    assert psyco.compare(np.ones(shape, np.uint8), models=["fast"]).shape[2] == 3


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"centre": (256, 0)}, "outside"),
        ({"side": 0}, "side"),
        ({"scale": 100}, "smaller"),
        ({"apr": True}, "APR"),
    ],
)
def test_refusals(photo, options, cause):
    with pytest.raises(psyco.InputError, match=cause):
        psyco.compare(photo, models=["bicubic"], **options)


def test_the_command_writes_the_picture_and_replaces_nothing_unasked(psyco_cli, root, photo, tmp_path):
    output = tmp_path / "sheet.png"
    arguments = "compare", root / "data/astronaut.png", "-o", output, "--at", 100, 60
    assert psyco_cli(*arguments)[:2] == (0, f"{output}\n")
    with Image.open(output) as sheet:
        np.testing.assert_array_equal(sheet, psyco.compare(photo, centre=(100, 60)))
    assert "--overwrite" in psyco_cli(*arguments).err
    assert "is an input" in psyco_cli("compare", output, "-o", output, "--overwrite").err
