from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from psyco_numba import InputError
from psyco_numba.pipeline.pairs import match_pairs, read_pair


@pytest.fixture
def matched(tmp_path):
    def match(small, sharp):
        for path in [tmp_path / "in" / name for name in small] + [tmp_path / "out" / name for name in sharp]:
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.new("L", (4, 4)).save(path)
        matches = match_pairs(tmp_path / "in", tmp_path / "out")
        return {tuple("/".join(Path(name).relative_to(tmp_path).parts[1:]) for name, _ in m) for m in matches}

    return match


@pytest.mark.parametrize(
    "pairs",
    [
        {("a.jpg", "a.png"), ("b.1.png", "b.1.tif"), ("b.2.png", "b.2.tif")},
        {("day/a.jpg", "a.png"), ("night/b.jpg", "b.png")},
        {("day/a.jpg", "day/a.png"), ("night/a.jpg", "night/a.png")},
        {("thumbnail.jpg", "scan.png")},
    ],
)
def test_files_match_by_name(matched, pairs):
    assert matched(*zip(*pairs, strict=True)) == pairs


@pytest.mark.parametrize(
    ("small", "sharp", "cause"),
    [
        (["a.png", "b.png"], ["a.png"], r"b\.png has no sharp image"),
        (["a.png"], ["a.png", "b.png", "c.png"], "no small image of the same name, nor have 1 more"),
        (["a.png", "a.jpg"], ["a.png", "b.png"], "have one name"),
    ],
)
def test_an_image_with_no_partner_or_two_is_named(matched, small, sharp, cause):
    with pytest.raises(InputError, match=cause):
        matched(small, sharp)


def test_a_deeper_sharp_image_takes_the_small_ones_units():
    (match,) = match_pairs(np.zeros((4, 5), np.uint8), np.full((12, 15), 257 * 200, np.uint16))
    pair = read_pair(*match)
    assert (pair.scale, pair.damage, pair.sharp.dtype, set(pair.sharp.flat)) == (3, None, np.uint8, {200})


@pytest.mark.parametrize(
    ("sharp", "cause"),
    [
        (np.zeros((17, 20), np.uint8), "is 10x8 and image 1 is 20x17"),
        (np.zeros((4, 5), np.uint8), "not 1 times"),
        (np.zeros((16, 20, 3), np.uint8), "different channels"),
        (np.zeros((16, 20), np.float32), "same units"),
        ([np.zeros((16, 20), np.uint8)] * 2, "1 small images and 2 sharp"),
    ],
)
def test_images_that_do_not_fit_are_refused(sharp, cause):
    with pytest.raises(InputError, match=cause):
        read_pair(*match_pairs(np.zeros((8, 10), np.uint8), sharp)[0])
