"""`psyco upscale` on files, folders and pipes."""

import io
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import psyco_numba
from psyco_numba.io.formats import png
from psyco_numba.jobs.cores import Cores

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals, limits or links")
COMMAND = [sys.executable, "-m", "psyco_numba", "upscale", "-m", "bicubic"]


def files(folder="."):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes()
        for path in Path(folder).rglob("*")
        if path.is_file()
    }


def size(path):
    with Image.open(path) as image:
        return image.size


def test_the_default_is_photo_at_x2_beside_the_input(psyco_cli, album):
    status, out, _ = psyco_cli("upscale", "in/a.png")
    assert (status, out) == (0, f"{Path('in/a_x2.png')}\n")
    with Image.open("in/a.png") as before, Image.open("in/a_x2.png") as after:
        np.testing.assert_array_equal(after, psyco_numba.upscale_image(before, 2, model="photo"))


@pytest.mark.parametrize(
    ("arguments", "name", "wanted"),
    [
        (["-s", "1.5"], "in/b_x1.5.JPG", (45, 30)),
        (["-s", "8", "-f", "WEBP"], "in/b_x8.webp", (240, 160)),
        (["--width", "100"], "in/b_w100.JPG", (100, 67)),
        (["--height", "21"], "in/b_h21.JPG", (32, 21)),
        (["-o", "new/deep/é.tif"], "new/deep/é.tif", (60, 40)),
        (["-o", "new"], "new/b.JPG", (60, 40)),
        (["-o", "new.v2/"], "new.v2/b.JPG", (60, 40)),
    ],
)
def test_sizes_and_names(run, arguments, name, wanted):
    assert run("in/b.JPG", *arguments)[:2] == (0, f"{Path(name)}\n")
    assert size(name) == wanted


def test_an_output_is_named_for_what_it_holds(run):
    Path("in/a.png").rename("in/really a png.jpg")
    assert run("in/really a png.jpg").out == f"{Path('in/really a png_x2.png')}\n"


@pytest.mark.parametrize(
    "arguments",
    [
        "in/a.png -s 1",
        "in/a.png -s 0.5",
        "in/a.png -s nan",
        "in/a.png -s 2 --width 90",
        "in/a.png --width 0",
        "in/a.png -f xyz",
        "in/a.png -o x.heic",
        "in/a.png -o x.png -f jpg",
        "in/a.png -q 101",
        "in/a.png --depth 12",
        "in/a.png --apr",
        "in/a.png --confidence map.png",
        "in/a.png in/b.JPG -o x.png",
        "in/a.png --reference in --confidence map.xyz",
        "in -o -",
    ],
)
def test_wrong_usage_is_one_line_and_status_2(run, arguments):
    before = files()
    status, out, err = run(*arguments.split())
    assert (status, out, err.count("\n"), files()) == (2, "", 1, before)


def test_a_tree_is_mirrored_and_a_bad_file_does_not_stop_it(run):
    Path("in/bad\x1b[2J.png").write_bytes(Path("in/a.png").read_bytes()[:200])
    Path("in/notes.txt").write_text("x")
    Path("in/._a.png").write_text("x")
    status, _, err = run("in", "missing.png", "-r", "-o", "out")
    assert (status, set(files("out"))) == (1, {"a.png", "b.JPG", "sub/c.png"})
    assert "\x1b" not in err
    for part in (
        "[2J.png: the PNG data is damaged",
        "missing.png: No such file",
        "notes.txt",
        "3 written, 2 failed",
    ):
        assert part in err
    assert run("in/sub", "-o", "flat").status == 0
    assert "nothing to upscale" in run(".", "-o", "none").err


def test_a_picture_that_cannot_be_read_is_a_failure_and_other_files_are_not(run):
    Path("in/cube.hdr").write_text("ENVI\nsamples = 3\n")
    Path("in/paper.pdf").write_text("%PDF-1.4")
    assert run("in").status == 0
    Path("in/shot.NEF").write_bytes(b"MM\0*" + bytes(99))
    Path("in/layers.xcf").write_bytes(b"gimp xcf v011\0")
    Image.new("L", (4, 4)).save("in/old.pcx")
    Path("in/comic.cbz").write_bytes(b"PK\3\4")
    status, _, err = run("in")
    assert (status, "2 skipped, 4 failed" in err, "camera raw" in err) == (1, True, True)


@pytest.mark.parametrize("format", ["png", "jpg", "tiff", "webp", "avif", "gif", "bmp"])
def test_a_rerun_skips_only_what_the_same_input_and_settings_made(run, format):
    command = ("in", "-o", "out", "-f", format)
    assert run(*command).status == 0
    made = files("out")
    status, out, err = run(*command)
    assert (status, out, err.count("skipped out")) == (0, "", 2)
    for other in (["-s", "3"], ["--strip"], ["-m", "fast"]):
        status, _, err = run(*command, *other)
        assert (status, err.count("conflict")) == (1, 2)
    shutil.copy("in/sub/c.png", "in/a.png")
    status, _, err = run(*command)
    assert (status, err.count("conflict"), err.count("skipped out"), files("out")) == (1, 1, 1, made)
    assert run(*command, "--overwrite").status == 0
    assert files("out") != made


@posix
def test_odd_names_fail_alone(run):
    shutil.copy("in/a.png", "in/" + "x" * 251 + ".png")
    shutil.copy("in/a.png", "in/-o.png")
    Path("in/loop.png").symlink_to("loop.png")
    assert "3 written, 2 failed" in run("in").err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("-s 20000 -f tiff", "over the limit of 64,000,000,000"),
        ("-s 5000", "limit for PNG is 16 GiB"),
        ("-f mp4", "it is an image"),
    ],
)
def test_an_impossible_result_is_refused(run, arguments, cause):
    status, _, err = run("in/a.png", *arguments.split())
    assert (status, cause in err, len(files())) == (1, True, 3)


def test_a_file_of_the_users_is_a_conflict(run):
    Path("in/a_x2.png").write_text("precious")
    for arguments in (["in/a.png"], ["in"], ["in", "--overwrite"]):
        assert run(*arguments).status == 1
        assert Path("in/a_x2.png").read_text() == "precious"


def test_outputs_never_become_inputs(run):
    for arguments in (["in"], ["in", "-o", "in/out"], ["in", "-s", "3"], ["in", "-o", "in/out"]):
        assert run(*arguments, "-r").status == 0
    before = files()
    assert len(before) == 3 * 4
    assert run(*Path("in").glob("*.png")).status == 0
    assert files() == before
    assert run("in/a_x2.png").status == 0  # asked for by name
    assert size("in/a_x2_x2.png") == (120, 80)


@posix
def test_an_input_is_never_overwritten(run):
    Path("link.png").symlink_to("in/a.png")
    Path("hard.png").hardlink_to("in/a.png")
    Path("alias").symlink_to("in")
    before = files()
    for arguments in (
        "in/a.png -o in/a.png",
        "in -o in",
        "in -o alias",
        "in/a.png -o link.png",
        "link.png -o in/a.png",
        "in/a.png -o hard.png",
    ):
        status, _, err = run(*arguments.split(), "--overwrite")
        assert (status, "is an input" in err, files()) == (1, True, before)


@posix
def test_a_pipe_or_device_is_not_replaced_by_a_file(run):
    os.mkfifo("pipe.png")
    assert run("in/a.png", "-o", "pipe.png", "--overwrite").status == 1
    assert Path("pipe.png").is_fifo()


def test_two_inputs_never_share_an_output(run):
    shutil.copy("in/sub/c.png", "in/b.png")
    status, _, err = run("in", "in/a.png", "-o", "out", "-f", "png", "--overwrite")
    assert (status, err.count("conflict"), "2 written, 1 failed" in err) == (1, 1, True)


def test_standard_input_to_standard_output(album):
    done = subprocess.run(
        [*COMMAND, "-", "-f", "tiff"], input=Path("in/a.png").read_bytes(), capture_output=True
    )
    assert done.returncode == 0
    with Image.open(io.BytesIO(done.stdout)) as image, Image.open("in/a.png") as before:
        assert image.format == "TIFF"
        np.testing.assert_array_equal(image, psyco_numba.upscale(np.asarray(before), model="bicubic"))


@posix
@pytest.mark.parametrize("format", ["png", "tiff", "jpg"])
def test_a_full_disk_loses_nothing(run, format):
    import resource

    assert run("in", "-o", "out", "-f", format).status == 0
    before, limits = files(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (900, limits[1]))
    try:
        reports = psyco_numba.upscale_files("in", "out", model="bicubic", format=format, overwrite=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [report.reason[:12] for report in reports if report.status == "failed"] == ["cannot write"] * 2
    assert files() == before


@pytest.mark.skipif(os.name != "posix" or os.geteuid() == 0, reason="root may write anywhere")
def test_a_read_only_folder_is_reported(run):
    Path("in").chmod(0o555)
    status, _, err = run("in")
    Path("in").chmod(0o755)
    assert (status, err.count("Permission denied")) == (1, 2)


def test_a_folder_that_cannot_be_made_is_reported(run):
    status, _, err = run("in/a.png", "-o", "in/b.JPG/x.png")
    assert (status, err.count("\n"), "cannot make the folder" in err) == (1, 1, True)


@posix
@pytest.mark.parametrize("ending", ["SIGTERM", "SIGKILL"])
def test_a_killed_run_leaves_no_output_and_the_next_clears_up(run, ending):
    frame = b"FRAME\n" + bytes(64 * 64)
    with subprocess.Popen(
        [*COMMAND, "-", "-o", "out/a.y4m"], stdin=subprocess.PIPE, stderr=subprocess.PIPE
    ) as child:
        child.stdin.write(b"YUV4MPEG2 W64 H64 F1:1 Cmono\n" + frame * 4)
        child.stdin.flush()
        while not any(files("out").values()):
            assert child.poll() is None
            time.sleep(0.02)
        assert run("in/a.png", "-o", "out").status == 0
        assert len(files("out")) == 2  # a writer that is alive keeps its file
        child.send_signal(getattr(signal, ending))
        child.wait()
        assert b"Traceback" not in child.stderr.read()
    assert len(files("out")) == (2 if ending == "SIGKILL" else 1)
    assert run("in", "-o", "out").status == 0
    assert set(files("out")) == {"a.png", "b.JPG"}


def test_an_interrupted_batch_resumes(album):
    def interrupt(report):
        raise KeyboardInterrupt

    options = {"model": "bicubic", "recursive": True, "threads": 1}
    with pytest.raises(KeyboardInterrupt):
        psyco_numba.upscale_files("in", "out", on_report=interrupt, **options)
    finished, shares = set(files("out")), []
    reports = psyco_numba.upscale_files("in", "out", progress=shares.append, **options)
    assert (
        {r.destination.relative_to("out").as_posix() for r in reports if r.status == "skipped"}
        == finished
        != set()
    )
    assert (len(files("out")), shares[-1], sorted(shares)) == (3, 1, shares)


def test_an_unforeseen_error_fails_only_its_file(run, monkeypatch):
    monkeypatch.setattr(png, "write", lambda *_: 1 / 0)
    status, _, err = run("in", "-o", "out")
    assert (status, set(files("out")), "ZeroDivisionError" in err) == (1, {"b.JPG"}, True)


def test_large_files_wait_for_the_memory_that_they_need():
    cores, claimed = Cores(4, tasks=100), []

    def claim_all():
        with cores.claim(memory=2**40) as count:
            claimed.append(count)

    with cores.claim(memory=1) as small:
        thread = threading.Thread(target=claim_all)
        thread.start()
        thread.join(0.05)
        assert (small, claimed) == (1, [])
    thread.join()
    assert claimed == [4]


def test_references_report_their_coverage_and_confidence(run, photo):
    Image.fromarray(photo).resize((128, 128), Image.Resampling.BICUBIC).save("small.png")
    Image.fromarray(photo[:, :160]).save("in/sharp.png")
    Path("in/broken.png").write_text("x")
    command = ("small.png", "--reference", "in", "--reference", "small.png", "--confidence", "map.png")
    status, _, err = run(*command)
    assert status == 0
    for part in ("sharp.png served ", "a.png was not used", "broken.png was not used: it is not a PNG"):
        assert part in err
    assert "reference small.png" not in err
    with (
        Image.open("map.png") as confidence,
        Image.open("small_x2.png") as result,
        Image.open("small.png") as small,
    ):
        trust, plain = np.asarray(confidence), psyco_numba.upscale(np.asarray(small), model="bicubic")
        errors = [np.abs(each - photo.astype(int))[:, :150].mean() for each in (np.asarray(result), plain)]
    assert trust[:, :150].mean() > 100 > 5 > trust[:, 180:].mean()
    assert errors[0] < errors[1] / 2
    assert "skipped" in run(*command).err
    assert run("small.png", "--reference", "in", "-o", "in/sharp.png", "--overwrite").status == 1


def test_the_library_reports_and_raises(album):
    report = psyco_numba.upscale_file("in/a.png", scale=3, model="bicubic")
    assert (report.destination, report.status, report.size) == (Path("in/a_x3.png"), "written", (60, 90))
    assert psyco_numba.upscale_file("in/a.png", scale=3, model="bicubic").status == "skipped"
    assert psyco_numba.upscale_file("in/a.png", "new/", model="bicubic").destination == Path("new/a.png")
    with pytest.raises(ValueError, match=r"a\.png: conflict"):
        psyco_numba.upscale_file("in/a.png", "in/a_x3.png", model="bicubic")
    with pytest.raises(psyco_numba.PsycoError, match="arrays go to upscale"):
        psyco_numba.upscale_file(np.zeros((2, 2)))
