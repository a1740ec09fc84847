import json

import numpy as np
import pytest
import tifffile
from PIL import Image

import psyco_numba as psyco
from psyco_numba.evaluation import studio_luma


# PSNR and IFC are the bicubic column of the PSyCo paper's Table 1, and SSIM that of the SRCNN paper.
@pytest.mark.parametrize(
    ("scale", "psnr", "ssim", "ifc"),
    [(2, 33.66, 0.9299, 6.083), (3, 30.39, 0.8682, 3.580), (4, 28.42, 0.8104, 2.329)],
)
def test_bicubic_scores_as_published(shared, scale, psnr, ssim, ifc):
    scores = psyco.evaluate(shared / "datasets/test/Set5", scale, model="bicubic")
    assert scores.psnr == pytest.approx(psnr, abs=0.005)
    assert scores.ssim == pytest.approx(ssim, abs=0.0001)
    assert scores.ifc == pytest.approx(ifc, abs=0.002)


def test_luma_is_matlabs():
    colours = np.array([[[0, 0, 0], [255, 255, 255], [255, 0, 0], [0, 255, 0], [0, 0, 255]]], np.uint8)
    assert studio_luma(colours).tolist() == [[16, 235, 81, 145, 41]]


def test_colour_alpha_and_files_score_as_their_luma(root, photo):
    rgba = np.dstack([photo, photo[..., 0]])
    scores = psyco.evaluate([root / "data/astronaut.png", photo, rgba, studio_luma(photo)], 3, model="fast")
    assert len({score[1:4] for score in scores.images}) == 1
    assert scores.images[1].name == "image 2"
    assert scores.psnr > psyco.evaluate(photo, 3, model="bicubic").psnr + 0.5


def test_rounding_the_input_costs_a_little(photo):
    paper, rounded = (psyco.evaluate(photo, 2, model="fast", protocol=p).psnr for p in ("paper", "rounded"))
    assert 0 < paper - rounded < 0.15


def test_sixteen_bits_score_like_eight(photo):
    grey = photo[..., 1]
    eight, sixteen = psyco.evaluate([grey, grey.astype(np.uint16) * 257], 2, model="bicubic").images
    assert sixteen.psnr == pytest.approx(eight.psnr, abs=0.05)  # the result is rounded more finely


@pytest.mark.parametrize(
    ("images", "options", "cause"),
    [
        ([], {}, "no images"),
        (np.zeros((15, 40), np.uint8), {}, "image 1 is too small"),
        (np.full((40, 40), np.nan), {}, "NaN"),
        ([], {"scale": 1.5}, "whole number"),
        (np.zeros((40, 40), np.uint8), {"scale": 1}, "above 1"),
        ([], {"protocol": "other"}, "protocol"),
        ([], {"model": "other"}, "no model"),
    ],
)
def test_refusals(images, options, cause):
    with pytest.raises(psyco.InputError, match=cause):
        psyco.evaluate(images, **{"scale": 2} | options)


def test_the_command_prints_the_librarys_scores(psyco_cli, root, photo):
    arguments = "evaluate", root / "data/astronaut.png", "-s", 3, "-m", "bicubic", "-m", "fast"
    expected = psyco.evaluate(photo, 3, model="fast")
    status, out, _ = psyco_cli(*arguments)
    assert status == 0
    assert out.splitlines()[-1].split()[:3] == ["fast", "mean", f"{expected.psnr:.2f}"]
    report = json.loads(psyco_cli(*arguments, "--json").out)
    assert [entry["model"] for entry in report["models"]] == ["bicubic", "fast"]
    assert report["models"][1]["mean"]["ifc"] == expected.ifc


def test_declared_nodata_is_not_scored_as_pixels(photo, tmp_path):
    tifffile.imwrite(tmp_path / "map.tif", photo[..., 0], extratags=[(42113, "s", 0, str(photo[0, 0, 0]))])
    with pytest.raises(psyco.InputError, match=r"map\.tif holds"):
        psyco.evaluate(tmp_path)


def test_apr_goes_to_the_models_that_take_it(psyco_cli, photo, tmp_path):
    Image.fromarray(photo[80:128, 80:128]).save(tmp_path / "face.png")
    assert psyco_cli("evaluate", tmp_path, "-s", 3, "-m", "bicubic", "-m", "nlm", "--apr").status == 0
    assert "name one of them" in psyco_cli("evaluate", tmp_path, "--apr").err


def test_a_model_file_sets_the_scale(psyco_cli, root, tmp_path):
    psyco.load_model("fast", 3).save(tmp_path / "mine.npz")
    run = psyco_cli(
        "evaluate", root / "data/text.png", "-m", "bicubic", "-m", tmp_path / "mine.npz", "--json"
    )
    assert json.loads(run.out)["scale"] == 3


def test_a_perfect_score_and_an_odd_name_stay_valid_text(psyco_cli, tmp_path):
    Image.new("L", (16, 16), 9).save(tmp_path / "flat\x1b[2J.png")
    assert "\x1b" not in psyco_cli("evaluate", tmp_path).out
    report = json.loads(psyco_cli("evaluate", tmp_path, "--json").out)
    assert report["models"][0]["mean"]["psnr"] is None


def test_a_real_pair_scores_what_upscale_writes(psyco_cli, photo, tmp_path):
    for folder in ("sharp", "small"):
        (tmp_path / folder).mkdir()
    for name, pixels in (("face", photo[32:128, 80:176]), ("suit", photo[160:, :96])):
        Image.fromarray(pixels).save(tmp_path / f"sharp/{name}.png")
        Image.fromarray(pixels).reduce(2).save(tmp_path / f"small/{name}.jpg", quality=40)
    arguments = "evaluate", tmp_path / "sharp", "--pairs", tmp_path / "small"
    report = json.loads(psyco_cli(*arguments, "--json").out)
    psyco_cli("upscale", tmp_path / "small/suit.jpg", "-o", tmp_path / "result.png")
    with Image.open(tmp_path / "result.png") as result:
        error = studio_luma(np.asarray(result)).astype(float) - studio_luma(photo[160:, :96])
    expected = 10 * np.log10(255**2 / np.mean(error[2:-2, 2:-2] ** 2))
    assert report["models"][0]["images"][1]["psnr"] == pytest.approx(expected)
    assert (report["scale"], report["protocol"]) == (2, "pairs")
    assert psyco_cli(*arguments).out.startswith("Measured on 2 sharp images paired with real small ones")
    assert "reduced x2" in psyco_cli(*arguments[:2]).out


def test_at_scale_1_nearest_scores_the_input_itself(photo):
    grey = photo[..., 1] // 2
    scores = psyco.evaluate(grey, pairs=grey + 5, model="nearest")
    assert (scores.scale, scores.psnr) == (1, pytest.approx(20 * np.log10(255 / 5)))
