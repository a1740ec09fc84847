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


@pytest.mark.parametrize("centre", [(100, 60), (32, 224)])
def test_the_lanczos_panel_is_pillows(photo, centre):
    sheet = psyco.compare(photo, 2, models=["lanczos"], centre=centre)
    (x, y), large = centre, Image.fromarray(photo[..., 1]).convert("F").resize((512, 512), Image.LANCZOS)
    expected = np.asarray(large)[2 * y - 64 : 2 * y + 64, 2 * x - 64 : 2 * x + 64].clip(0, 255)
    # Pillow drops the taps beyond the image, where we mirror it.
    assert abs(panel(sheet, 1)[::3, ::3, 1] - expected)[:-6, 6:].max() < 0.51


@pytest.mark.parametrize("options", [("-s", 1), ("-s", 2, "--denoise", 9, "--sharpen", 0.5)])
def test_the_command_shows_what_upscale_writes(psyco_cli, photo, tmp_path, options):
    source, sheet, result = (tmp_path / name for name in ("poor.jpg", "sheet.png", "result.png"))
    Image.fromarray(photo[40:104, 80:144]).save(source, quality=30)
    source.chmod(0o600)
    assert "found JPEG" in psyco_cli("compare", source, "-o", sheet, "-m", "photo", *options).err
    psyco_cli("upscale", source, "-o", result, *options)
    zoom = 6 // options[1]
    with Image.open(sheet) as shown, Image.open(result) as written:
        np.testing.assert_array_equal(panel(np.asarray(shown), 1)[::zoom, ::zoom], written)
    assert sheet.stat().st_mode == source.stat().st_mode


@pytest.mark.parametrize(("scale", "models"), [(1, None), (3, ["nearest", "lanczos"])])
def test_scale_1_and_models_without_weights(photo, scale, models):
    assert psyco.compare(photo, scale, models=models).shape[1] == GAP + 3 * (PANEL + GAP)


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
        expected = psyco.compare(photo, centre=(100, 60), damage=psyco.measure_damage(photo))
        np.testing.assert_array_equal(sheet, expected)
    assert "--overwrite" in psyco_cli(*arguments).err
    assert "is an input" in psyco_cli("compare", output, "-o", output, "--overwrite").err
