"""`merge_files` and `psyco merge`."""

import json
from functools import partial
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image

import psyco_numba as psyco
from bench.bursts import hand_held, psnr
from psyco_numba.imaging.damage import Damage
from psyco_numba.merging.burst import REPEATED

merge_files = partial(psyco.merge_files, threads=1)


def pixels(source):
    with Image.open(BytesIO(source) if isinstance(source, bytes) else source) as image:
        return np.asarray(image)


@pytest.fixture
def folder(tmp_path, shots, monkeypatch):
    """Works beside burst/1.png to 3.png, each of which names its own camera."""
    monkeypatch.chdir(tmp_path)
    Path("burst").mkdir()
    for number, frame in enumerate(shots.frames[:3], 1):
        exif = Image.Exif()
        exif[ExifTags.Base.Model] = f"camera {number}"
        Image.fromarray(frame).save(f"burst/{number}.png", exif=exif)
    return Path("burst")


def film(path, frames, crf):
    pytest.importorskip("av")
    from tests.jobs.video.films import tape

    return tape(path, pictures=frames, settings={"crf": str(crf)})


def test_the_command_keeps_the_bases_metadata_and_says_what_each_frame_did(folder, psyco_cli, rng):
    Image.fromarray(rng.integers(0, 256, (48, 48, 3), np.uint8)).save(folder / "4.png")
    (folder / "notes.txt").write_text("not a frame")
    run = psyco_cli("merge", folder, "-o", "out.jpg", "--base", 2, "-s", 1.5)
    assert (run.status, run.out) == (0, "out.jpg\n")
    for words in "1.png served", "2.png is the base", "4.png was not used: nothing in it matches":
        assert words in run.err
    with Image.open("out.jpg") as image:
        assert (image.size, image.getexif()[ExifTags.Base.Model]) == ((72, 72), "camera 2")


def test_a_second_run_skips_its_own_result_unless_a_frame_changed(folder, psyco_cli, shots):
    run = partial(psyco_cli, "merge", folder, "-o", folder / "out.png", "--base", 1, "--json")
    assert json.loads(run().out)["status"] == "written"
    assert json.loads(run().out)["status"] == "skipped"
    Image.fromarray(shots.frames[3]).save(folder / "3.png")
    assert "--overwrite" in run().err
    assert len(json.loads(run("--overwrite").out)["coverage"]) == 3


@pytest.mark.parametrize(("format", "least"), [("PNG", 1.2), ("JPEG", 0.3)])
def test_files_gain_on_upscale_file(shots, format, least):
    files = [BytesIO() for _ in shots.frames]
    for frame, file in zip(shots.frames, files, strict=True):
        Image.fromarray(frame).save(file, format, quality=85)
    files = [file.getvalue() for file in files]
    merged, single = merge_files(files, base=0, format="png"), psyco.upscale_file(files[0], format="png")
    assert merged.findings == single.findings
    assert psnr(pixels(merged.data), shots.truth) > psnr(pixels(single.data), shots.truth) + least


def test_one_frame_twice_gives_the_pixels_of_upscale_file(folder):
    data = (folder / "1.png").read_bytes()
    report = merge_files([data, data])
    assert [reason for *_, reason in report.coverage] == ["", REPEATED]
    np.testing.assert_array_equal(pixels(report.data), pixels(psyco.upscale_file(data).data))


def test_the_pages_of_a_stack_are_frames(tmp_path, shots):
    stack = np.array(shots.frames)[..., 1] * np.uint16(200)
    tifffile.imwrite(tmp_path / "stack.tif", stack, photometric="minisblack")
    report = merge_files(tmp_path / "stack.tif", tmp_path / "out.tif", base=3, frames=2)
    assert ([name[-6:] for name, *_ in report.coverage], report.base) == (["page 3", "page 4"], 1)
    expected = psyco.merge(list(stack[2:]), base=1, damage=Damage(), threads=1).image
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "out.tif"), expected)


def test_a_clip_gains_on_its_own_frame(tmp_path, scene):
    shots = hand_held(scene, count=5)
    clip = film(tmp_path / "clip.mp4", shots.frames, 10)
    merged, single = (pixels(merge_files(clip, base=0, frames=count).data) for count in (5, 1))
    assert psnr(merged, shots.truth) > psnr(single, shots.truth) + 0.3


def test_a_clips_base_is_the_sharpest_near_the_time(tmp_path, shots, psyco_cli):
    soft = np.asarray(Image.fromarray(shots.frames[0]).reduce(2).resize((48, 48)))
    clip = film(tmp_path / "clip.mp4", [shots.frames[0], *[soft] * 4, shots.frames[0], *[soft] * 4], 10)
    run = psyco_cli("merge", clip, "-o", tmp_path / "out.png", "--at", 0.16, "--frames", 5)
    assert "the frame at 0.200 s is the base" in run.err
    assert run.err.count("the frame at") == 5
    late = psyco_cli("merge", clip, "-o", tmp_path / "late.png", "--at", "1:30")
    assert late.status and "no frame at 90 seconds" in late.err


@pytest.mark.parametrize("crf", [18, 28])
def test_a_codecs_copies_give_the_single_frame_result(tmp_path, shots, crf):
    clip = film(tmp_path / "still.mp4", shots.frames[:1] * 5, crf)
    merged, single = (merge_files(clip, base=2, frames=count) for count in (5, 1))
    assert [reason for *_, reason in merged.coverage] == [REPEATED, REPEATED, "", REPEATED, REPEATED]
    np.testing.assert_array_equal(pixels(merged.data), pixels(single.data))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("burst missing.png -o out.png", "missing.png"),
        ("burst broken.png -o out.png", "broken.png"),
        ("empty -o out.png", "no images in empty"),
        ("burst -o empty", "is a folder"),
        ("burst -o burst/2.png --overwrite", "input"),
        ("burst -o broken.png", "--overwrite"),
        ("burst -o out.png --base 4", "not one of the 3 frames"),
        ("burst -o out.png --at 1", "--at is for a clip"),
        ("burst -o out.png --at 1 --base 1", "not both"),
        ("burst -o out.png --max-pixels 5000", "pixels in all"),
        ("burst -o out.png -m nearest", "labels"),
    ],
)
def test_refusals_write_nothing(folder, psyco_cli, arguments, message):
    Path("empty").mkdir()
    Path("broken.png").write_bytes((folder / "1.png").read_bytes()[:200])

    def contents():
        return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}

    before, run = contents(), psyco_cli("merge", *arguments.split())
    assert run.status and message in run.err and "Traceback" not in run.err
    assert contents() == before


def test_options_of_references_are_refused(folder):
    with pytest.raises(psyco.InputError, match="references does not apply"):
        merge_files(folder, "out.png", references=[folder / "1.png"])
