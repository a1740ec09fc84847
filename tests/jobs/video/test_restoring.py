"""The default model, told of a clip's codec and noise."""

import numpy as np
import pytest

import psyco_numba
from psyco_numba.imaging.resample import reduce
from tests.jobs.video.films import decoded, piped, planes_of, tape, upscaled, y4m


def planes(source):
    return [np.array(each, float) for each in zip(*map(planes_of, decoded(source)), strict=True)]


def error(result, truth):
    return np.sqrt(np.mean((result - truth) ** 2))


@pytest.mark.parametrize(("video", "settings"), [("libx264", {"crf": "30"}), ("mpeg2video", {"qmin": "10"})])
def test_the_default_restores_luma_and_chroma(tmp_path, photo, video, settings):
    pan = [photo[20:148, 60 + 3 * index :][:, :128].copy() for index in range(4)]
    truth = planes(tape(tmp_path / "truth.mkv", "ffv1", pictures=pan))
    small = [reduce(each, 2).round().clip(0, 255).astype(np.uint8) for each in pan]
    source = tape(tmp_path / "a.mkv", video, pictures=small, settings=settings)
    report, plain = psyco_numba.upscale_file(source, tmp_path / "b.y4m"), upscaled(source, "c.y4m")
    for ours, bicubic, true in zip(planes(report.destination), planes(plain.destination), truth, strict=True):
        assert error(ours, true) < 0.99 * error(bicubic, true)
    assert "step" in report.findings[0]
    assert "-m photo-fast" in upscaled(source, "d.y4m", model="fast").advice


def test_noise_is_measured_and_removed_unless_it_is_to_be_kept(photo, rng):
    clean = photo[..., 1] * 0.8 + 25
    noisy = np.rint(clean + rng.normal(0, 8, (4, *clean.shape))).clip(0, 255).astype(np.uint8)
    clip = y4m(b"W256 H256 Cmono", [[each] for each in noisy])
    auto, kept, told = (planes(piped(clip, 1, model=None, denoise=each))[0] for each in (None, 0, 8))
    np.testing.assert_array_equal(kept, noisy)
    assert max(error(auto, clean), error(told, clean)) < 0.7 * 8
    assert np.diff(told, axis=0)[-1].std() < 0.25 * 8 * 2**0.5


def test_a_fade_does_not_lag_when_noise_is_removed(rng):
    levels = np.arange(60, 100, 4)
    frames = [[np.rint(rng.normal(level, 4, (32, 64))).astype(np.uint8)] for level in levels]
    (result,) = planes(piped(y4m(b"W64 H32 Cmono", frames), 1, model=None, denoise=4))
    np.testing.assert_allclose(result.mean(axis=(1, 2)), levels, atol=0.5)


@pytest.mark.parametrize("pixels", ["yuv420p", "bgr0", "yuva444p"])
def test_a_clean_clip_is_unchanged_at_scale_1_and_keeps_its_colours_at_2(tmp_path, photo, pixels):
    source = tape(tmp_path / "a.mkv", "ffv1", pictures=[photo[:64, 90:154].copy()], pixels=pixels)
    (old,), (same,), (large,) = (
        decoded(each)
        for each in (source, *(upscaled(source, model=None, scale=n, denoise=0).destination for n in (1, 2)))
    )
    assert same.format.name == large.format.name == pixels
    before, after, enlarged = (each.to_ndarray(format="rgb24") for each in (old, same, large))
    np.testing.assert_array_equal(after, before)
    assert error(reduce(enlarged, 2), before) < 4
