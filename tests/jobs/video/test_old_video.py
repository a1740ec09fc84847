"""Tapes, discs and downloads become playable files in one command."""

import socket
from fractions import Fraction

import av
import numpy as np
import pytest

import psyco_numba
from psyco_numba import InputError
from tests.jobs.video.films import (
    RED,
    bar_at,
    beeps,
    codecs,
    decoded,
    piped,
    planes_of,
    tape,
    upscaled,
    woven,
    y4m,
)


def with_aspect(aspect, rotation=0):
    def prepare(container, stream):
        stream.codec_context.sample_aspect_ratio = aspect
        if rotation:
            stream.set_display_rotation(rotation)

    return prepare


def aspect_of(path):
    with av.open(str(path)) as container:
        aspect = container.streams.video[0].sample_aspect_ratio
        return Fraction(aspect.numerator, aspect.denominator) or 1


@pytest.mark.parametrize(
    ("name", "video", "sound", "size", "pixels"),
    [
        ("a.vob", "mpeg2video", "pcm_dvd", (64, 96), "yuv420p"),
        ("a.mpg", "mpeg1video", "mp2", (64, 96), "yuv420p"),
        ("a.wmv", "wmv2", "wmav2", (64, 96), "yuv420p"),
        ("a.flv", "flv", "libmp3lame", (64, 96), "yuv420p"),
        ("a.3gp", "h263", "aac", (96, 128), "yuv420p"),
        ("a.avi", "mjpeg", "pcm_u8", (64, 96), "yuvj422p"),
        ("a.avi", "msvideo1", "adpcm_ima_wav", (64, 96), "rgb555le"),
        ("a.gxf", "mpeg2video", None, (576, 64), "yuv420p"),  # it has no row in the table
    ],
)
def test_old_formats_become_playable_mp4(tmp_path, name, video, sound, size, pixels):
    source = tape(tmp_path / name, video, sound, size=size, pixels=pixels)
    result = upscaled(source, None if name == "a.gxf" else "b.mp4").destination
    frames = decoded(result)
    assert result.suffix == ".mp4"
    assert [(each.height, each.width) for each in frames] == [(2 * size[0], 2 * size[1])] * 10
    assert frames[0].format.name.replace("j", "") == "yuv420p"
    np.testing.assert_allclose(frames[0].to_ndarray(format="rgb24")[9, -9], RED, atol=10)
    if sound:
        assert codecs(result) == ["h264", "mp3" if name == "a.flv" else "aac"]
        np.testing.assert_allclose(beeps(result), beeps(source), atol=0.015)


@pytest.mark.parametrize("parity", ["tff", "bff"])
def test_a_dvd_gets_a_square_pixelled_frame_for_each_field(tmp_path, psyco_cli, parity):
    source = tape(
        tmp_path / "tape.vob",
        "mpeg2video",
        "ac3",
        pictures=woven((64, 96), 10, parity),
        settings={"flags": "+ildct+ilme"},
        interlaced=parity,
        prepare=with_aspect(Fraction(8, 9)),
    )
    status, _, err = psyco_cli("upscale", source, "--fit", "320x180", "-m", "bicubic")
    assert (status, "each field becomes a frame" in err) == (0, True)
    (result,) = tmp_path.glob("*.mp4")
    frames = decoded(result)
    assert (frames[0].width, frames[0].height, aspect_of(result)) == (240, 180, 1)
    np.testing.assert_allclose(np.diff([each.time for each in frames]), [0.02] * 19, atol=1e-4)
    np.testing.assert_allclose([96 * bar_at(each) for each in frames[1:-1]], np.arange(8, 80, 4), atol=1)
    np.testing.assert_allclose(beeps(result), [0.2], atol=0.01)


def test_dv_is_deinterlaced_and_keeps_its_colours_in_hd(tmp_path):
    source = tape(tmp_path / "a.dv", "dvvideo", "pcm_s16le", count=3, size=(576, 720), interlaced="bff")
    result = upscaled(source, fit=(720, 1280), duration=0.04).destination
    frames = decoded(result)
    assert (result.suffix, len(frames), frames[0].colorspace, frames[0].color_primaries) == (".mp4", 2, 5, 5)
    np.testing.assert_allclose(frames[0].to_ndarray(format="rgb24")[99, -99], RED, atol=4)


def test_interlacing_that_no_flag_declares_is_found_and_a_pan_is_not_taken_for_it(tmp_path, photo):
    scene = np.tile(photo, (2, 1, 1))[:480]
    pan = [scene[:, 2 * index :][:, :64].copy() for index in range(16)]
    combed = [
        np.where(np.arange(480)[:, None, None] % 2, *pan[index : index + 2]) for index in range(0, 16, 2)
    ]
    for name, pictures, count in (("a.avi", combed, 16), ("b.avi", pan[::2], 8)):
        source = tape(tmp_path / name, "huffyuv", pictures=pictures, pixels="yuv422p")
        assert len(decoded(piped(source.read_bytes(), format="y4m"))) == count


def test_interlaced_y4m_doubles_its_rate():
    result = piped(
        y4m(b"W96 H64 F25:1 Ib Cmono", [[each[..., 1].copy()] for each in woven((64, 96), 4, "bff")])
    )
    assert b" F50:1 Ip " in result[:60]
    np.testing.assert_allclose(
        [96 * bar_at(each) for each in decoded(result)[1:-1]], np.arange(8, 32, 4), atol=1
    )


@pytest.mark.parametrize(
    ("name", "video", "sound"), [("a.mkv", "libx264", "flac"), ("a.vob", "mpeg2video", "mp2")]
)
def test_an_excerpt_starts_at_its_frame_with_its_sound(tmp_path, name, video, sound):
    source, shares = tape(tmp_path / name, video, sound, count=100, beep=3.2, settings={"g": "12"}), []
    result = upscaled(source, "b.mp4", start=3, duration=0.4, progress=shares.append).destination
    frames = decoded(result)
    np.testing.assert_allclose(
        [96 * bar_at(each) for each in frames], 2 * np.arange(75, 85) % 88 + 4, atol=0.6
    )
    np.testing.assert_allclose(beeps(result), [0.2], atol=0.01)
    assert frames[0].time < 0.02
    assert shares == sorted(shares) and {round(share, 1) for share in shares} >= {0.1, 0.5, 0.9}
    with pytest.raises(InputError, match="no frames from 9 seconds on"):
        upscaled(source, "c.mp4", start=9)


def test_an_excerpt_of_y4m():
    clip = y4m(b"W4 H4 F10:1 Cmono", [[np.full((4, 4), index, np.uint8)] for index in range(9)])
    assert [planes_of(each)[0][0, 0] for each in decoded(piped(clip, start=0.3, duration=0.2))] == [3, 4]


@pytest.mark.parametrize(
    ("name", "codec"), [("b.mp4", "hevc"), ("b.mov", "prores"), ("b.mkv", "ffv1"), ("b.webm", "av1")]
)
def test_a_codec_can_be_chosen(tmp_path, name, codec):
    result = upscaled(tape(tmp_path / "a.mp4", sound="aac", count=2), name, codec=codec.upper()).destination
    assert codecs(result) == [codec, "opus" if codec == "av1" else "aac"]
    np.testing.assert_allclose(decoded(result)[0].to_ndarray(format="rgb24")[9, -9], RED, atol=6)


def test_sizes_are_those_of_the_picture_as_shown(tmp_path):
    source = tape(tmp_path / "a.mp4", count=1, prepare=with_aspect(Fraction(4, 3), rotation=90))  # 64 by 128
    for name, options in (("b.mp4", {"size": (None, 128)}), ("c.mp4", {"fit": "129x400"})):
        result = upscaled(source, name, **options).destination
        (frame,) = decoded(result)
        assert (frame.height, frame.rotation, aspect_of(result)) == (128, 90, 1)
        assert abs(frame.width - 256) <= 2
    for name in ("d.avi", "d.y4m"):
        assert "its rotation is left out" in upscaled(source, name).notes


def test_a_clip_that_is_large_enough_passes_through_a_batch(tmp_path):
    (folder := tmp_path / "in").mkdir()
    sources = [tape(folder / "a.mp4", count=2), tape(folder / "b.wmv", "wmv2", count=2)]
    psyco_numba.upscale_files([folder], tmp_path / "out", fit="64x64", model="bicubic")
    assert (tmp_path / "out" / "a.mp4").read_bytes() == sources[0].read_bytes()
    assert [each.width for each in decoded(tmp_path / "out" / "b.mp4")] == [96, 96]
    with pytest.raises(InputError, match="64x43 is not an enlargement of 96x64"):
        upscaled(sources[0], fit="64x64")


def test_webm_keeps_its_transparency(tmp_path):
    result = upscaled(tape(tmp_path / "a.webm", "libvpx-vp9", count=2, pixels="yuva420p")).destination
    with av.open(str(result)) as container:
        (frame,) = av.CodecContext.create("libvpx-vp9", "r").decode(next(container.demux()))
    assert (frame.format.name, frame.width) == ("yuva420p", 192)


@pytest.mark.parametrize("suffix", [".m3u8", ".ffconcat", ".mp4"])
def test_a_list_of_other_files_or_hosts_is_not_followed(tmp_path, monkeypatch, suffix):
    monkeypatch.chdir(tmp_path)
    tape(tmp_path / "private.ts", count=2)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        port = listener.getsockname()[1]
        playlist = "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{}\n#EXT-X-ENDLIST\n"
        for text in (
            playlist.format("private.ts"),
            playlist.format(f"http://127.0.0.1:{port}/a.ts"),
            "ffconcat version 1.0\nfile private.ts\n",
        ):
            (source := tmp_path / f"list{suffix}").write_text(text)
            with pytest.raises(InputError):
                psyco_numba.upscale_file(source, tmp_path / "b.mp4", model="bicubic")
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert not (tmp_path / "b.mp4").exists()
