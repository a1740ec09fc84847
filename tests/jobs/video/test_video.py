"""Video: Y4M by itself, and other containers through PyAV."""

import io
import sys
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

import psyco_numba
from psyco_numba import InputError, PsycoError
from tests.jobs.video.films import decoded, piped, planes_of, y4m

TIMES = [0, 40, 50, 170, 200, 333]


@pytest.mark.parametrize(
    ("sampling", "chroma", "bits"),
    [
        ("420mpeg2", (11, 16), 8),
        ("420p10", (11, 16), 10),
        ("422", (21, 16), 8),
        ("444p16", (21, 31), 16),
        ("mono", None, 8),
    ],
)
def test_y4m_luma_is_the_models_and_the_header_is_kept(rng, sampling, chroma, bits):
    shapes, dtype = [(21, 31), *[chroma] * 2 * bool(chroma)], np.uint8 if bits == 8 else np.uint16
    frames = [[rng.integers(0, 2**bits, shape, dtype) for shape in shapes] for _ in range(3)]
    tail = f"F30000:1001 Ip A4:3 C{sampling} XCOLORRANGE=FULL XOWN=1".encode()
    result = piped(y4m(b"W31 H21 " + tail, frames), 3)
    assert result.startswith(b"YUV4MPEG2 W93 H63 " + tail + b"\n")
    assert b"XOWN" not in piped(y4m(b"W31 H21 " + tail, frames), 3, strip=True)
    for planes, frame in zip(frames, decoded(result), strict=True):
        wanted = psyco_numba.upscale(planes[0], 3, model="bicubic").clip(0, 2**bits - 1)
        np.testing.assert_array_equal(planes_of(frame)[0], wanted)
        assert max(plane.max() for plane in planes_of(frame)) < 2**bits


@pytest.mark.parametrize(("sampling", "offset"), [(b"420jpeg", 1), (b"420mpeg2", 0.5)])
def test_chroma_stays_over_its_luma(sampling, offset):
    """Chroma that measures the distance from the left edge, in the input's luma pixels, must still do so."""
    ramp = np.tile(np.uint8(8 * (2 * np.arange(15) + offset)), (4, 1))
    (frame,) = decoded(piped(y4m(b"W30 H8 C" + sampling, [[np.zeros((8, 30), np.uint8), ramp, ramp]]), 4))
    np.testing.assert_array_equal(planes_of(frame)[1][0, 8:-8], (8 * (2 * np.arange(60) + offset) / 4)[8:-8])


def test_noise_is_not_sharpened_into_flicker(photo, rng):
    noisy = [
        np.rint(photo[:96, 64:192, 1] + rng.normal(0, 2, (96, 128))).clip(0, 255).astype(np.uint8)
        for _ in range(8)
    ]
    clip = y4m(b"W128 H96 Cmono", [[frame] for frame in noisy])
    lanczos = [Image.fromarray(frame).resize((256, 192), Image.Resampling.LANCZOS) for frame in noisy]
    steady, alone = (
        [planes_of(f)[0] for f in decoded(piped(clip, model="fast", steady=on))] for on in (True, False)
    )
    flicker = [np.diff(np.array(frames, float)[3:], axis=0).std() for frames in (steady, alone, lanczos)]
    assert 0.9 * flicker[2] < flicker[0] < min(1.3 * flicker[2], flicker[1])
    np.testing.assert_array_equal(alone[5], psyco_numba.upscale(noisy[5], model="fast"))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"W4 H4 Ix Cmono\nFRAME\n" + bytes(16), "Ix"),
        (b"W4 H4 Cmono\nFRAME\n" + bytes(16) + b"FRAME\n" + bytes(15), "cut short at frame 2"),
        (b"W4 H4 Cmono\n", "cut short at frame 1"),
        (b"W4 Hx\n", "damaged"),
        (b"W4 H4 C999\n", "C999"),
        (b"W90000 H90000\n", "over the limit"),
    ],
)
def test_bad_y4m_is_refused_with_the_cause(tmp_path, data, cause):
    with pytest.raises(InputError, match=cause):
        psyco_numba.upscale_file(io.BytesIO(b"YUV4MPEG2 " + data), tmp_path / "a.y4m", model="bicubic")
    assert not list(tmp_path.iterdir())


def film(path, photo, codec="libx264", pixels="yuv420p", sound="aac"):
    """A turned clip at a variable rate, with colour tags, a title, sound and, in Matroska, a subtitle."""
    with av.open(str(path), "w") as container:
        container.metadata["title"] = "Tïtle"
        video = container.add_stream(
            codec, 25, {"x265-params": "log-level=none"} if codec == "libx265" else {}
        )
        encoder = video.codec_context
        encoder.width, encoder.height, encoder.pix_fmt = 80, 64, pixels
        encoder.time_base, encoder.sample_aspect_ratio = Fraction(1, 1000), Fraction(4, 3)
        encoder.color_primaries, encoder.color_trc, encoder.color_range = 9, 18, 2 if pixels == "bgr0" else 1
        video.set_display_rotation(90)
        audio = container.add_stream(sound, 48_000, layout="mono")
        audio.metadata["language"] = "fra"
        if path.suffix == ".mkv":
            cue = av.Packet(b"hello")
            cue.stream, cue.time_base = container.add_mux_stream("subrip"), Fraction(1, 1000)
            cue.pts, cue.dts, cue.duration = 100, 100, 50
            container.mux(cue)
        for index, time in enumerate(TIMES):
            frame = av.VideoFrame.from_ndarray(photo[40:104, 90 + 4 * index :][:, :80].copy())
            frame.pts, frame.time_base = time, Fraction(1, 1000)
            container.mux(video.encode(frame))
        tone = av.AudioFrame.from_ndarray(np.sin(np.arange(16_000, dtype="f4") / 9)[None], "flt", "mono")
        tone.sample_rate, tone.pts = 48_000, 0
        container.mux([*video.encode(), *audio.encode(tone), *audio.encode()])
    return path


def other_packets(path):
    with av.open(str(path)) as container:
        packets = [each for each in container.demux() if each.stream.type != "video" and each.size]
        return sorted(
            (p.stream.type, p.stream.language, round(float(p.pts * p.time_base), 3), bytes(p))
            for p in packets
        )


@pytest.mark.parametrize(
    ("name", "codec", "pixels", "sound"),
    [
        ("a.mp4", "libx264", "yuv420p", "aac"),
        ("a.mov", "libx265", "yuv420p10le", "aac"),
        ("a.mkv", "ffv1", "yuv422p10le", "flac"),
        ("a.webm", "libvpx-vp9", "yuv420p", "libopus"),
    ],
)
def test_a_container_keeps_all_but_its_size(tmp_path, photo, name, codec, pixels, sound):
    source = film(tmp_path / name, photo, codec, pixels, sound)
    result = psyco_numba.upscale_file(source, model="bicubic", steady=False).destination
    kept = ("time", "rotation", "color_primaries", "color_trc", "color_range", "colorspace")
    for old, new in zip(decoded(source), decoded(result), strict=True):
        assert [getattr(new, key) for key in kept] == [getattr(old, key) for key in kept]
        assert (new.format.name, new.rotation, new.color_trc) == (pixels, 90, 18)
        error = planes_of(new)[0] - psyco_numba.upscale(planes_of(old)[0], model="bicubic").astype(int)
        assert np.abs(error).mean() <= (0 if codec == "ffv1" else 2 ** new.format.components[0].bits / 70)
    assert other_packets(result) == other_packets(source) != []
    with av.open(str(source)) as before, av.open(str(result)) as after:
        old, new = before.streams.video[0], after.streams.video[0]
        assert (new.codec_context.name, new.sample_aspect_ratio) == (
            old.codec_context.name,
            old.sample_aspect_ratio,
        )
        assert after.metadata["title"] == "Tïtle"
    assert psyco_numba.upscale_file(source, model="bicubic", steady=False).status == "skipped"


@pytest.mark.parametrize("suffix", [".mp4", ".ts", ".avi", ".mkv"])
def test_y4m_goes_into_a_container_and_back(tmp_path, photo, suffix):
    luma, grey = photo[40:61, 90:121, 1].copy(), np.full((11, 16), 128, np.uint8)
    (tmp_path / "a.y4m").write_bytes(y4m(b"W31 H21 F25:1", [[luma, grey, grey]] * 4))
    for status in ("written", "skipped"):
        report = psyco_numba.upscale_file(tmp_path / "a.y4m", tmp_path / f"b{suffix}", 3, model="bicubic")
        assert (report.status, report.size) == (status, (64, 94))  # even, for the encoder
    frames = decoded(piped(report.destination.read_bytes(), format="y4m"))
    assert [(frame.height, frame.width) for frame in frames] == [(128, 188)] * 4


def test_a_screen_recording_in_rgb_stays_exact_and_can_be_stripped(tmp_path, photo):
    source = film(tmp_path / "a.mkv", photo, "ffv1", "bgr0")
    result = psyco_numba.upscale_file(source, model="bicubic", strip=True).destination
    wanted = psyco_numba.upscale(photo[40:104, 90:170], model="bicubic", channels="bands")
    np.testing.assert_array_equal(decoded(result)[0].to_ndarray(format="rgb24"), wanted)
    assert "Tïtle".encode() not in result.read_bytes()


def test_what_a_container_cannot_hold_is_refused_before_computing(tmp_path, photo):
    source = film(tmp_path / "a.mp4", photo)
    for name, codec, cause in (
        ("b.webm", "h264", "WebM cannot hold h264: for WebM, choose vp9, av1"),
        ("b.mp4", "divx", "there is no codec 'divx'"),
        ("b.y4m", "h264", "takes no --codec"),
        ("b.png", None, "it is a video"),
    ):
        with pytest.raises(InputError, match=cause):
            psyco_numba.upscale_file(
                source, tmp_path / name, codec=codec, progress=lambda _: pytest.fail("it began")
            )


def test_damaged_video_gives_an_error_or_a_valid_clip(tmp_path, photo, rng):
    data = film(tmp_path / "a.mp4", photo).read_bytes()
    for trial in range(16):
        changed = np.frombuffer(data, np.uint8).copy()
        changed[rng.integers(0, len(data), 3)] = rng.integers(0, 256, 3)
        try:
            result = piped(changed.tobytes()[: None if trial % 4 else rng.integers(len(data))])
        except PsycoError:
            continue
        assert decoded(result)


@pytest.mark.parametrize(("module", "arguments"), [("av", []), ("distributed", ["--scheduler", "unused"])])
def test_a_missing_extra_names_its_install_command(psyco_cli, tmp_path, monkeypatch, module, arguments):
    (tmp_path / "a.mp4").write_bytes(b"\0\0\0\x10ftypisom\0\0\0\0")
    monkeypatch.setitem(sys.modules, module, None)
    status, _, err = psyco_cli("upscale", tmp_path / "a.mp4", *arguments)
    assert status == 1
    assert f'pip install ".[{"video" if module == "av" else "dask"}]"' in err
