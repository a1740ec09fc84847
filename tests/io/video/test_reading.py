"""What the reader tells of a clip: its damage, and its frames as pictures."""

import numpy as np
import pytest

from psyco_numba import InputError
from psyco_numba.io.formats.table import format_of
from psyco_numba.io.video.reading import metering, reader
from psyco_numba.io.video.stills import frames_near
from tests.jobs.video.films import RED, bar, tape


def damages(path, threads=1):
    with path.open("rb") as file, reader.read(file, format_of(path), 10**6, threads=threads) as clip:
        return [frame.damage for frame in clip.items]


@pytest.fixture
def pan(photo):
    return [photo[40:104, index:][:, :96].copy() for index in range(24)]


@pytest.mark.parametrize(
    ("video", "pixels"), [("mpeg2video", "yuv420p"), ("mpeg4", "yuv420p"), ("flv", "yuv420p")]
)
def test_a_blocky_codec_tells_its_step(tmp_path, pan, video, pixels):
    source = tape(
        tmp_path / "a.avi", video, pictures=pan[:4], pixels=pixels, settings={"qmin": "7", "qmax": "7"}
    )
    for damage in damages(source):
        assert (damage.step, damage.deblocked_step) == (pytest.approx(14 * metering.BLOCKY_SHARE), 0)


def test_the_damage_does_not_depend_on_the_threads(tmp_path, photo):
    source = tape(tmp_path / "a.mkv", pictures=[photo])
    assert {damages(source, 2)[0] for _ in range(40)} == set(damages(source))


def test_h264_tells_its_step_and_key_frames_do_not_make_it_pulse(tmp_path, pan):
    steps = [
        each.deblocked_step
        for each in damages(tape(tmp_path / "a.mp4", pictures=pan, settings={"qp": "34", "g": "8"}))
    ]
    np.testing.assert_allclose(steps, 32 * metering.DEBLOCKED_SHARE, rtol=0.15)
    assert np.abs(np.diff(np.log(steps))).max() < 0.02


@pytest.mark.parametrize(
    ("video", "pixels", "fine", "coarse"),
    [
        ("mjpeg", "yuvj420p", {"qmax": "2"}, {"qmin": "12"}),
        ("libvpx-vp9", "yuv420p", {"crf": "10", "b": "0"}, {"crf": "50", "b": "0"}),
        (
            "libvpx",
            "yuv420p",
            {"qmin": "4", "qmax": "4", "crf": "4", "b": "1M"},
            {"qmin": "60", "qmax": "60", "crf": "60", "b": "1M"},
        ),
    ],
)
def test_coarser_coding_tells_more_damage(tmp_path, pan, video, pixels, fine, coarse):
    little, much = (
        max(
            damages(tape(tmp_path / "a.mkv", video, pictures=pan[:3], pixels=pixels, settings=settings))[-1][
                :3
            ]
        )
        for settings in (fine, coarse)
    )
    assert 0 < 2 * little < much


@pytest.mark.parametrize(("at", "first", "base"), [(0, 0, 0), (None, 8, 2), (0.76, 15, 4)])
def test_frames_near_a_time(tmp_path, at, first, base):
    source = tape(tmp_path / "a.mp4", count=20)
    with source.open("rb") as file:
        stills = frames_near(file, format_of(source), at, 5, 10**6)
        with pytest.raises(InputError, match="no frame"):
            frames_near(file, format_of(source), 0.9, 5, 10**6)
    assert stills.base == base and stills.damage.subsampled and stills.damage.deblocked_step > 0
    for index, image in enumerate(stills.images, first):
        np.testing.assert_array_equal(image[..., 1] > 150, bar((64, 96), 2 * index)[..., 1] > 150)
    np.testing.assert_allclose(stills.images[0][30, -5], RED, atol=3)


@pytest.mark.parametrize(("degrees", "mirrored"), [(90, False), (180, False), (-90, False), (0, True)])
def test_stills_are_upright(tmp_path, pan, degrees, mirrored):
    def turn(container, stream):
        stream.set_display_rotation(degrees, hflip=mirrored)

    source = tape(tmp_path / "a.mov", "qtrle", pictures=pan[:1], pixels="rgb24", prepare=turn)
    with source.open("rb") as file:
        (image,) = frames_near(file, format_of(source), None, 3, 10**6).images
    np.testing.assert_array_equal(image, np.rot90(pan[0], degrees // 90)[:, :: -1 if mirrored else 1])
