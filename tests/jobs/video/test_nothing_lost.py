"""Damage is refused or reported, private data is stripped, and what a container carried is kept or named."""

import io
import struct
from fractions import Fraction

import av
import numpy as np
import pytest

import psyco_numba
from psyco_numba import InputError
from tests.jobs.video.films import bar_at, beeps, codecs, decoded, piped, planes_of, tape, upscaled, y4m


@pytest.fixture
def pan(photo):
    return [photo[40:104, 3 * index :][:, :96].copy() for index in range(25)]


@pytest.mark.parametrize(
    ("name", "video", "how"),
    [
        ("a.mkv", "mjpeg", {}),
        ("a.webm", "libvpx", {}),
        ("a.avi", "mjpeg", {}),
        ("a.mov", "mjpeg", {"options": {"movflags": "faststart"}}),
        ("a.wmv", "wmv2", {}),
        ("a.flv", "flv", {}),
        ("a.ogv", "libvpx", {"options": {"page_duration": "1"}}),
    ],
)
def test_half_a_clip_is_refused_and_can_be_salvaged(tmp_path, pan, name, video, how):
    pixels = "yuvj420p" if video == "mjpeg" else "yuv420p"
    source = tape(tmp_path / name, video, pictures=pan, pixels=pixels, settings={"g": "1"}, **how)
    source.write_bytes(source.read_bytes()[: source.stat().st_size // 2])
    with pytest.raises(InputError, match=r"cut short.* --duration [\d.]+$") as refusal:
        upscaled(source, "b.mp4")
    assert list(tmp_path.iterdir()) == [source]
    assert (
        4
        < len(decoded(upscaled(source, "b.mp4", duration=float(str(refusal.value).split()[-1])).destination))
        < 16
    )


def test_a_download_whose_second_half_never_came_is_refused(tmp_path, pan):
    for name in ("a.mkv", "a.avi"):
        source = tape(tmp_path / name, "mjpeg", pictures=pan, pixels="yuvj420p")
        data = source.read_bytes()
        source.write_bytes(data[: len(data) // 2].ljust(len(data), b"\0"))
        with pytest.raises(InputError, match="damaged"):
            upscaled(source, "b.mp4")


@pytest.mark.parametrize("name", ["a.mkv", "a.avi"])
def test_a_missing_index_costs_nothing(tmp_path, name):
    source = tape(tmp_path / name, sound="mp2")
    source.write_bytes(source.read_bytes()[:-12])
    report = upscaled(source)
    assert (len(decoded(report.destination)), report.notes) == (10, ("its end is missing, but no frame is",))


@pytest.mark.parametrize("video", ["mpeg2video", "libx264"])
def test_a_broadcast_that_lost_a_packet_is_whole_and_says_so(tmp_path, pan, video):
    source = tape(tmp_path / "a.ts", video, "mp2", pictures=pan, settings={"g": "5"})
    assert upscaled(source, "whole.ts").notes == ()
    packets = np.frombuffer(source.read_bytes(), np.uint8).reshape(-1, 188)
    inside_frames = np.flatnonzero((packets[:, 1] == 1) & (packets[:, 2] == 0))
    source.write_bytes(np.delete(packets, inside_frames[len(inside_frames) // 2], axis=0).tobytes())
    report = upscaled(source)
    assert len(decoded(report.destination)) == 25
    assert "damaged in places" in report.notes[0]


@pytest.mark.parametrize("name", ["b.mp4", "b.mkv"])
def test_sound_that_cannot_be_decoded_is_copied_or_named(tmp_path, name):
    source = tape(tmp_path / "a.mov", sound="alac")
    source.write_bytes(source.read_bytes().replace(b"alac", b"zzzz"))
    assert codecs(source) == ["h264", None]
    report = upscaled(source, name)
    assert len(decoded(report.destination)) == 10
    assert len(codecs(report.destination)) == 2 or "audio track 1" in report.notes[0]


@pytest.mark.parametrize(("sound", "name"), [("mp2", "b.mp4"), ("aac", "b.mkv")])
def test_joined_recordings_run_on_with_their_sound(tmp_path, sound, name):
    source = tape(tmp_path / "a.ts", sound=sound, count=15)
    source.write_bytes(source.read_bytes() * 3)
    shares = []
    report = upscaled(source, name, progress=shares.append)
    result = report.destination
    assert not any("damaged" in note for note in report.notes)
    assert shares[len(shares) // 2] == pytest.approx(0.5, abs=0.25)
    times = np.array([each.time for each in decoded(result)])
    assert len(times) == 45
    assert np.diff(times).min() > 0.035 and np.diff(times).max() < 0.1
    np.testing.assert_allclose(beeps(result), times[::15] - times[0] + 0.2, atol=0.025)


def test_a_clock_that_wraps_loses_no_frame(tmp_path):
    late = {"output_ts_offset": str(2**33 / 90_000 - 0.2)}
    result = upscaled(tape(tmp_path / "a.ts", "mpeg2video", "mp2", options=late), "b.mp4").destination
    np.testing.assert_allclose([each.time for each in decoded(result)], np.arange(10) / 25, atol=0.015)
    with av.open(str(result)) as container:
        assert float(container.streams.video[0].duration * container.streams.video[0].time_base) == 0.4


def test_a_hole_in_the_middle_of_matroska_is_reported(tmp_path, pan):
    how = {"pixels": "yuvj420p", "options": {"cluster_time_limit": "1"}}
    source = tape(tmp_path / "a.mkv", "mjpeg", pictures=pan, **how)
    data, size = bytearray(source.read_bytes()), source.stat().st_size
    assert upscaled(source, "whole.mp4").notes == ()
    data[size * 4 // 10 : size * 11 // 20] = bytes(size * 11 // 20 - size * 4 // 10)
    source.write_bytes(data)
    assert "damaged in places" in upscaled(source, "b.mp4").notes[0]
    data[size // 4 : size * 3 // 4] = bytes(size * 3 // 4 - size // 4)
    source.write_bytes(data)
    with pytest.raises(InputError, match="of its 25 frames cannot be decoded"):
        upscaled(source, "c.mp4")


def test_pcm_stays_sound_in_mpeg_ts(tmp_path):
    disc = tape(tmp_path / "a.m2ts", sound="pcm_bluray", format="mpegts", options={"mpegts_m2ts_mode": "1"})
    assert codecs(upscaled(disc).destination) == ["h264", "pcm_bluray"]
    assert upscaled(disc).status == "skipped"
    source = tape(tmp_path / "a.mov", sound="pcm_s24le")
    for name, codec in (("b.ts", "aac"), ("b.m2ts", "pcm_bluray"), ("b.avi", "pcm_s24le")):
        report = upscaled(source, name)
        assert codecs(report.destination) == ["h264", codec]
        assert f"converted to {codec}" in report.notes[0]
        np.testing.assert_allclose(beeps(report.destination), [0.2], atol=0.045 if name == "b.avi" else 0.01)


def drone(container, stream):
    container.metadata["location"] = "+48.85+002.29/"
    stream.metadata["title"] = "Over my house"
    span = {"id": 1, "start": 0, "end": 400, "time_base": Fraction(1, 1000)}
    container.set_chapters([span | {"metadata": {"title": "Rue Secrète"}}])
    container.add_attachment("flight.log", "text/plain", b"48.85 N")
    cue = av.Packet(b"GPS(48.85, 2.29)")
    cue.stream, cue.time_base = container.add_mux_stream("subrip"), Fraction(1, 1000)
    cue.pts, cue.dts, cue.duration = 100, 100, 50
    container.mux(cue)


def test_strip_keeps_only_picture_and_sound(tmp_path):
    source = tape(tmp_path / "a.mkv", sound="aac", prepare=drone)
    secrets = b"+48.85", b"Over my house", "Rue Secrète".encode(), b"48.85 N", b"GPS(48", b"flight.log"
    kept, stripped = (upscaled(source, f"{strip}.mkv", strip=strip).destination for strip in (False, True))
    assert all(each in kept.read_bytes() and each not in stripped.read_bytes() for each in secrets)
    assert codecs(stripped) == ["h264", "aac"]
    notes = " ".join(upscaled(source, "b.ts").notes)
    assert all(item in notes for item in ("subtitle track", "attachment track", "chapters", "tags"))


def test_a_tag_is_kept_or_named(tmp_path):
    tags = {
        "title": "Pier",
        "location": "+48.85+002.29/",
        "creation_time": "2020-01-01T00:00:00Z",
        "REEL": "7",
    }
    source = tape(tmp_path / "a.mkv", count=1, prepare=lambda container, _: container.metadata.update(tags))
    assert upscaled(source, "b.mkv").notes == ()
    assert upscaled(source, "b.mp4").notes == ("MP4 cannot hold its tags REEL",)


def test_a_containers_crop_is_applied(tmp_path):
    """FFmpeg writes no crop of its own accord, so the element takes the place of a title of its length."""
    source = tape(
        tmp_path / "a.mkv",
        count=1,
        options={"write_crc32": "0"},
        prepare=lambda _, stream: stream.metadata.update(title="x"),
    )
    data = source.read_bytes()
    title, video = data.index(b"\x53\x6e\x81x"), data.index(b"\xb0\x81\x60")
    head = data.rindex(b"\xe0", title, video)
    size = (int.from_bytes(data[head + 1 : video]) + 4).to_bytes(video - head - 1)
    source.write_bytes(data[:title] + data[title + 4 : head + 1] + size + b"\x54\xdd\x81\x20" + data[video:])
    (frame,) = decoded(upscaled(source).destination)
    assert (frame.height, frame.width, round(64 * bar_at(frame))) == (128, 128, 4)


def test_a_stereo_layout_is_kept_or_named(tmp_path):
    source = tape(
        tmp_path / "a.mkv",
        count=1,
        prepare=lambda _, stream: stream.metadata.update(stereo_mode="top_bottom"),
    )
    for name in ("b.mkv", "b.mp4"):
        report = upscaled(source, name, strip=True)
        assert struct.unpack_from("i", bytes(decoded(report.destination)[0].side_data["STEREO3D"])) == (2,)
        assert report.notes == ()
    assert upscaled(source, "c.mp4", codec="vp9").notes == ("its stereo 3D layout is left out",)


def test_lossless_h264_stays_lossless(tmp_path, pan):
    source = tape(tmp_path / "a.mp4", pictures=pan[:3], settings={"qp": "0"})
    for old, new in zip(decoded(source), decoded(upscaled(source, steady=False).destination), strict=True):
        np.testing.assert_array_equal(
            planes_of(new)[0], psyco_numba.upscale(planes_of(old)[0], model="bicubic")
        )


def test_a_lossless_clip_that_becomes_lossy_says_so(tmp_path):
    source = tape(tmp_path / "a.mp4", count=1, settings={"qp": "0"})
    assert "-f mkv" in upscaled(source, "b.mov").notes[0]
    assert upscaled(source, "b.mkv").notes == ()


def test_a_video_that_only_ffmpeg_knows_is_found_in_a_folder(tmp_path):
    tape(tmp_path / "a.h264")
    (report,) = psyco_numba.upscale_files(tmp_path, model="bicubic")
    assert (report.destination.name, len(decoded(report.destination))) == ("a_x2.mp4", 10)


def test_untagged_sd_is_tagged_once_it_is_hd(tmp_path):
    source = tape(tmp_path / "a.mp4", count=1, size=(480, 64))
    assert decoded(source)[0].colorspace == 2
    assert decoded(upscaled(source).destination)[0].colorspace == 6


def test_a_stamped_y4m_has_frames_of_one_size(tmp_path):
    planes = [np.zeros(shape, np.uint8) for shape in ((8, 8), (4, 4), (4, 4))]
    (source := tmp_path / "a.y4m").write_bytes(
        y4m(b"W8 H8 F30000:1001 A128:117 C420mpeg2 XCOLORRANGE=LIMITED", [planes] * 3)
    )
    header, _, frames = upscaled(source).destination.read_bytes().partition(b"\n")
    assert frames == (b"FRAME\n" + bytes(384)) * 3
    assert len(header) + len("00" * 2) < 96  # with sides of four digits, FFmpeg 5 still reads it
    assert upscaled(source).status == "skipped"


def test_frames_that_cannot_fit_in_memory_are_refused_before_any_is_read():
    header = io.BytesIO(b"YUV4MPEG2 W30000 H30000 C444p16\n")
    with pytest.raises(InputError, match="memory"):
        psyco_numba.upscale_file(header, io.BytesIO(), 16, model="bicubic")


def test_frames_that_change_size_are_done_in_parts(tmp_path):
    parts = [tape(tmp_path / "a.ts", size=size).read_bytes() for size in ((64, 96), (32, 48))]
    with pytest.raises(InputError, match=r"to 48x32, at 0\.400 seconds"):
        piped(b"".join(parts))
    assert [each.width for each in decoded(piped(b"".join(parts), duration=0.4))] == [192] * 10
    assert [each.width for each in decoded(piped(b"".join(parts), start=0.4))] == [96] * 10
