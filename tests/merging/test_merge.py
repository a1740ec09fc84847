"""What `merge` gains, and what it leaves out. Gains are in dB over the same model on the base frame alone."""

from functools import partial

import cv2
import numpy as np
import pytest

import psyco_numba as psyco
from bench.bursts import hand_held, lattice, passing, psnr
from psyco_numba.errors import InputError
from psyco_numba.imaging.colour import luma
from psyco_numba.io import read_image
from psyco_numba.merging import burst, placement, tiling
from psyco_numba.merging.exposure import fit_tones

merge, upscale = partial(psyco.merge, threads=1), partial(psyco.upscale, threads=1)


def gain(merged, shots, area=np.s_[:]):
    single = upscale(shots.frames[0], len(shots.truth) // len(shots.frames[0]))
    return psnr(merged[area], shots.truth[area]) - psnr(single[area], shots.truth[area])


@pytest.fixture(scope="module")
def merged(shots):
    return merge(shots.frames, base=0)


def test_eight_frames_beat_one(scene):
    shots, shares = hand_held(scene), []
    result = merge(np.array(shots.frames), base=0, progress=shares.append)
    assert (result.image.shape, result.image.dtype, result.base) == ((96, 96, 3), np.uint8, 0)
    assert gain(result.image, shots) > 2.2
    assert result.coverage[0] == 1 and min(result.coverage) > 0.7 and not any(result.reasons)
    assert shares == sorted(shares) and shares[-1] == 1


@pytest.mark.parametrize(("scale", "noise", "least"), [(1, 8, 5), (3, 1, 0.7), (4, 1, 0.5)])
def test_whole_scales(photo, scale, noise, least):
    shots = hand_held(photo[: 64 * scale, -64 * scale :, 1], scale, 4, noise)
    assert gain(merge(shots.frames, scale, base=0).image, shots) > least


def test_no_two_threads_work_on_one_tile(shots, monkeypatch):
    jobs, calibrate = [], tiling.calibrate

    def watched(tiles, each):
        return calibrate(tiles, lambda work, items: (jobs.append(items == tiles), each(work, items))[1])

    monkeypatch.setattr(tiling, "calibrate", watched)
    merge(shots.frames, base=0)
    assert len(jobs) > 2 and all(jobs)


def chroma_gain(shots, area=np.s_[:]):
    """Over one frame, when all are JPEGs with halved chroma."""
    files = [
        cv2.imencode(".jpg", frame[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 90])[1] for frame in shots.frames
    ]
    pictures = [read_image(file.tobytes()) for file in files]
    frames, damage = [each.pixels for each in pictures], pictures[0].damage
    assert damage.subsampled
    results = merge(frames, base=0, damage=damage).image, upscale(frames[0], damage=damage), shots.truth
    merged, single, truth = ((each - luma(each)[..., None])[area] for each in results)
    return psnr(merged, truth) - psnr(single, truth)


def test_halved_chroma_is_averaged(scene):
    assert chroma_gain(hand_held(scene, noise=5)) > 0.4


def test_a_passing_tint_leaves_no_ghost_in_halved_chroma(scene):
    def tint(view, index):
        view = view.copy()
        view[40:88, 40:88] += np.array([30, -15, 0]) * (index > 3)
        return view

    assert chroma_gain(hand_held(scene, edit=tint), np.s_[24:72, 24:72]) > -0.05


@pytest.mark.parametrize("size", [(72, 72), (60, 130), (250, 250)])
def test_any_size_has_the_geometry_of_upscale(shots, size):
    truth = cv2.resize(shots.truth, size[::-1], interpolation=cv2.INTER_LANCZOS4)
    result, single = merge(shots.frames, size=size, base=0).image, upscale(shots.frames[0], size=size)
    assert psnr(result, truth) > psnr(single, truth) + 0.7


@pytest.mark.parametrize(
    ("dtype", "unit", "zero"), [("u2", 257, 0), ("i2", 100, -9000), ("f4", 1 / 255, 0), ("f8", 1e-9, 0)]
)
def test_every_dtype_in_any_units(shots, dtype, unit, zero):
    result = merge([(frame * float(unit) + zero).astype(dtype) for frame in shots.frames], base=0).image
    assert result.dtype == dtype
    assert gain((result.astype(float) - zero) / unit, shots) > 1.2


def test_bands_along_any_axis(shots):
    order = [0, 1, 2, 1, 0]
    frames = [np.moveaxis(frame[..., order], 2, 0) for frame in shots.frames]
    result, single = merge(frames, base=0, channel_axis=0).image, upscale(frames[0], channel_axis=0)
    for band, each in enumerate(order):
        assert psnr(result[band], shots.truth[..., each]) > psnr(single[band], shots.truth[..., each]) + 1


@pytest.mark.parametrize("hole", ["alpha", "nan", "nodata"])
def test_the_bases_holes_stay_and_those_of_other_frames_do_not_show(shots, hole):
    frames = [np.dstack([frame, np.ones((48, 48))]).astype("f") for frame in shots.frames]
    frames = frames if hole == "alpha" else [frame[..., :3] for frame in frames]
    mark = {"alpha": 0, "nan": np.nan, "nodata": -99}[hole]
    frames[0][:8, :8] = frames[1][20:30, 20:30] = mark
    options = {"alpha": {"channels": "rgba"}, "nan": {}, "nodata": {"nodata": mark}}[hole]
    result, single = merge(frames, base=0, **options).image, upscale(frames[0], **options)
    np.testing.assert_array_equal(result[:12, :12, -1], single[:12, :12, -1])
    np.testing.assert_array_equal(result[..., 3:], single[..., 3:])
    assert gain(result[..., :3], shots, np.s_[32:68, 32:68]) > 1


def test_other_exposures_serve_in_the_bases_tones(shots, merged):
    curves = (lambda x: x, lambda x: 0.6 * x, lambda x: 255 * (x / 255) ** 0.7, lambda x: x * (1.2, 1, 0.8))
    frames = [
        f(frame).round().clip(0, 255).astype("u1") for f, frame in zip(curves, shots.frames, strict=True)
    ]
    result = merge(frames, base=0).image
    assert gain(result, shots) > gain(merged.image, shots) - 0.6
    np.testing.assert_allclose(result.mean(axis=(0, 1)), shots.truth.mean(axis=(0, 1)), atol=0.3)


def test_tones_are_found_among_unrelated_pixels(rng):
    levels = rng.uniform(10, 240, 2000)
    wanted = np.where(rng.random(2000) < 0.3, rng.uniform(10, 240, 2000), 0.7 * levels + 20)
    np.testing.assert_allclose(fit_tones(levels, wanted)(levels), 0.7 * levels + 20, atol=0.5)


def test_a_frame_may_be_turned_cropped_or_deeper(photo):
    shots = hand_held(photo[:192, 32:224, 1], count=3)
    frames = shots.frames[0], np.rot90(shots.frames[1]), shots.frames[2][:, 20:].astype("u2") * 257
    result = merge(frames, base=0)
    assert result.coverage[1] > 0.85 and 0.6 < result.coverage[2] < 0.8
    assert gain(result.image, shots) > 0.7


@pytest.mark.parametrize("step", [(0, 200), (1, 9), (0, 1)])
def test_a_moving_subject_leaves_no_ghost(scene, photo, step):
    shots = hand_held(scene, count=4, edit=passing(photo[200:232, 40:72], (48, 24), step))
    result = merge(shots.frames, base=0).image
    assert gain(result, shots, np.s_[32:64, 8:40]) > -0.05
    assert gain(result, shots, np.s_[32:64, 40:72]) > 0.3


@pytest.mark.parametrize("contrast", [12, 100])
def test_what_the_other_frames_all_show_stays_out_if_the_base_does_not(scene, merged, contrast):
    def edit(scene, index):
        scene = scene.copy()
        scene[56:72, 56:72] -= contrast * bool(index)
        return scene

    result = merge(hand_held(scene, count=4, edit=edit).frames, base=0).image
    assert abs(np.mean(result[40:56, 40:56] - merged.image[40:56, 40:56].astype(float))) < 0.5


@pytest.mark.parametrize("period", [4.3, 6.5, 14])
def test_a_repeated_pattern_is_never_worse(period):
    shots = hand_held(lattice((160, 160), period), count=4)
    assert gain(merge(shots.frames, base=0).image, shots) > 0


def test_a_blurred_frame_is_neither_the_base_nor_used(shots, merged):
    result = merge([cv2.GaussianBlur(shots.frames[2], None, 1.2), shots.frames[0]])
    assert (result.base, result.reasons) == (1, (burst.DISAGREES, ""))
    assert gain(result.image, shots) > -0.05


def test_strays_change_nothing(shots, merged, rng, photo):
    strays = rng.integers(0, 256, (48, 48, 3), np.uint8), photo[-48:, :48], np.zeros((48, 48, 3), "u1")
    result = merge([*shots.frames, *strays, shots.frames[1][..., 0], shots.frames[1][:5]], base=0)
    np.testing.assert_array_equal(result.image, merged.image)
    assert result.coverage == (*merged.coverage, 0, 0, 0, 0, 0)
    assert result.reasons[4:] == (*[placement.UNRELATED] * 3, placement.OTHER_CHANNELS, placement.TOO_SMALL)
    assert merge([strays[0], *shots.frames[:2]]).base > 0  # though noise is the sharpest


def test_a_closer_shot_is_sent_to_references(photo):
    frames = [cv2.resize(photo, (side, side), interpolation=cv2.INTER_AREA) for side in (96, 160)]
    assert merge(frames, base=0).reasons == ("", placement.ZOOMED)


def test_copies_give_the_single_frame_result(shots):
    frame = shots.frames[0]
    touched = frame.copy()
    touched[20, 20] += 1
    for copy in frame, touched, frame[2:, 3:]:
        result = merge([frame, copy], base=0)
        np.testing.assert_array_equal(result.image, upscale(frame))
        assert (result.coverage, result.reasons) == ((1, 0), ("", burst.REPEATED))


@pytest.mark.parametrize("shape", [(1, 1), (3, 50, 3), (24, 24, 2)])
def test_tiny_and_flat_frames(shape):
    result = merge([np.full(shape, level, np.uint8) for level in (9, 9, 10)], base=0)
    np.testing.assert_array_equal(result.image, upscale(np.full(shape, 9, np.uint8)))


def test_tiles_leave_no_seam_and_threads_change_nothing(shots, merged, monkeypatch):
    np.testing.assert_array_equal(merge(shots.frames, base=0, threads=2).image, merged.image)
    monkeypatch.setattr(tiling, "TILE_SIDE", 24)
    tiled = merge(shots.frames, base=0).image
    np.testing.assert_array_equal(merge(shots.frames, base=0, threads=2).image, tiled)
    assert gain(tiled, shots, np.s_[44:52]) > gain(merged.image, shots, np.s_[44:52]) - 0.15


def test_progress_can_cancel(shots):
    def cancel(share):
        if share > 0.3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        merge(shots.frames[:2], progress=cancel)


@pytest.mark.parametrize(
    ("frames", "options", "message"),
    [
        ([], {}, "no frames"),
        ("a.png", {}, "list of arrays"),
        (np.zeros((9, 9, 3), "u1"), {}, "one image"),
        ([np.zeros((9, 9), "u1"), np.zeros(9)], {}, r"frames\[1\]"),
        ([np.zeros((9, 9), "u1")] * 1001, {}, "limit of 1,000"),
        ([np.zeros((9, 9), "u1")], {"base": 1}, "not one of the 1"),
        ([np.zeros((9, 9), "u1")], {"model": "nearest"}, "labels"),
        ([np.zeros((9, 9), "u1")], {"scale": -1}, "scale"),
    ],
)
def test_bad_input(frames, options, message):
    with pytest.raises(InputError, match=message):
        merge(frames, **options)
