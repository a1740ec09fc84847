"""`match` and `psyco match`."""

import json

import cv2
import numpy as np
import pytest

import psyco_numba as psyco
from psyco_numba.io import read_image, write_image

TRUE = np.array([[1.1, 0.45, 10], [-0.45, 1.1, 130], [2e-4, 1e-4, 1]])


def distance(found, true, shape):
    """The mean, over an image, of how far apart two homographies put a pixel."""
    grid = np.argwhere(np.ones(shape[:2]))[None, ::7, ::-1].astype(float)
    first, second = (cv2.perspectiveTransform(grid, np.array(matrix)) for matrix in (found, true))
    return np.linalg.norm(first - second, axis=2).mean()


@pytest.fixture
def pair(photo, tmp_path):
    write_image(tmp_path / "a.png", photo)
    write_image(tmp_path / "b.png", cv2.warpPerspective(photo, TRUE, (420, 420), flags=cv2.INTER_CUBIC))
    return tmp_path / "a.png", tmp_path / "b.png"


def test_json_gives_the_homography_and_the_picture_is_grey_where_the_two_agree(psyco_cli, pair, tmp_path):
    status, out, _ = psyco_cli("match", *pair, "--json", "-o", tmp_path / "match.png")
    found = json.loads(out)
    assert status == 0
    assert distance(found["homography"], TRUE, (256, 256)) < 0.15
    assert found["inliers"] > 50
    assert 0 < found["error"] < 1
    overlay = read_image(tmp_path / "match.png").pixels[850:-50, 450:-450].astype(float)
    assert overlay.std() > 30
    assert np.abs(overlay[..., 0] - overlay[..., 1]).mean() < 4


def test_text_gives_the_same(psyco_cli, pair):
    lines = psyco_cli("match", *pair).out.splitlines()
    assert distance(np.loadtxt(lines[1:4]), TRUE, (256, 256)) < 0.15
    assert [line.split()[0] for line in lines[4:]] == ["inliers", "error"]


def test_unrelated_images_get_one_line_and_no_picture(psyco_cli, pair, root, tmp_path):
    status, out, err = psyco_cli("match", pair[0], root / "data" / "text.png", "-o", tmp_path / "match.png")
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert "same scene" in err
    assert not (tmp_path / "match.png").exists()


def test_the_picture_never_replaces_an_input(psyco_cli, pair):
    before = pair[1].read_bytes()
    assert psyco_cli("match", *pair, "-o", pair[1], "--overwrite").status == 2
    assert pair[1].read_bytes() == before


@pytest.mark.parametrize("shape", [(1, 1), (3, 500), (64, 64)])
def test_an_image_without_features_is_an_error(photo, shape):
    with pytest.raises(psyco.PsycoError, match="same scene"):
        psyco.match(np.zeros(shape, np.uint16), photo)


def test_a_published_homography_is_found(shared):
    folder = shared / "datasets" / "pairs" / "graf"
    first, second = (read_image(folder / f"img{number}.png").pixels for number in (1, 2))
    assert (
        distance(psyco.match(first, second).homography, np.loadtxt(folder / "H1to2p.txt"), first.shape) < 1.5
    )
