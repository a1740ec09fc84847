"""No original is replaced, nothing private is exposed, and two runs can share a batch."""

import os
import shutil
import stat
import threading
from pathlib import Path

import pytest

import psyco_numba
from psyco_numba.runtime.atomic import atomic_path, remove_abandoned

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")


def mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.mark.parametrize("output", ["in/sub", "alias/sub"])
def test_an_original_in_an_input_folder_is_never_replaced(run, output):
    Path("alias").symlink_to("in")
    shutil.copy("in/sub/c.png", "in/sub/a.png")
    status, _, err = run("in", "-r", "-o", output, "--overwrite")
    assert (status, "is not an earlier output" in err) == (1, True)
    assert Path("in/sub/a.png").read_bytes() == Path("in/sub/c.png").read_bytes()
    before = Path("in/sub/b.JPG").read_bytes()  # ours, so it may be
    run("in", "-r", "-o", output, "--overwrite", "-s", "3")
    assert Path("in/sub/b.JPG").read_bytes() != before


def test_nor_is_an_originals_sidecar(run):
    Path("in/sub/a.pgw").write_text("precious")
    assert run("in", "-o", "in/sub", "--overwrite").status == 1
    assert (Path("in/sub/a.pgw").read_text(), Path("in/sub/a.png").exists()) == ("precious", False)


@posix
@pytest.mark.parametrize(
    ("given", "wanted"), [(0o600, 0o600), (0o640, 0o640), (0o444, 0o444), (0o777, 0o644)]
)
def test_an_output_and_all_that_goes_with_it_are_as_private_as_the_input(album, given, wanted):
    Path("in/a.pgw").write_text("1\n0\n0\n-1\n0\n0\n")
    Path("in/a.png").chmod(given)
    partials = set()

    def look(share):
        partials.update(mode(path) & 0o077 for path in Path("in").glob(".psyco-*"))

    psyco_numba.upscale_file("in/a.png", model="bicubic", progress=look)
    assert (mode("in/a_x2.png"), mode("in/a_x2.pgw"), partials) == (wanted, wanted, {wanted & 0o077})


@posix
def test_a_private_sidecar_or_replaced_output_stays_private(run):
    Path("in/a.pgw").write_text("1\n0\n0\n-1\n0\n0\n")
    Path("in/a.pgw").chmod(0o600)
    run("in/a.png")
    assert (mode("in/a_x2.png"), mode("in/a_x2.pgw")) == (0o644, 0o600)
    Path("in/a_x2.png").chmod(0o600)
    assert run("in/a.png", "--overwrite").status == 0
    assert mode("in/a_x2.png") == 0o600


@pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="needs to give a file to another group")
def test_a_groups_access_does_not_pass_to_another_group(run):
    os.chown("in/a.png", -1, 4321)
    Path("in/a.png").chmod(0o640)
    run("in/a.png")
    assert mode("in/a_x2.png") == 0o600


@posix
@pytest.mark.parametrize(("top", "sub"), [(0o700, 0o755), (0o755, 0o700), (0o550, 0o750)])
def test_a_new_folder_is_as_private_as_the_one_that_it_mirrors(run, top, sub):
    Path("in/sub").chmod(sub)
    Path("in").chmod(top)
    assert run("in", "-r", "-o", "new/out").status == 0
    assert (mode("new"), mode("new/out"), mode("new/out/sub")) == (top | 0o700, top | 0o700, sub)
    Path("in").chmod(0o755)


def test_two_runs_of_one_batch_both_succeed(album):
    Path("in/a.pgw").write_text("1\n0\n0\n-1\n0\n0\n")
    both, reports = threading.Barrier(2, timeout=60), []

    def one_run():
        def meet(share):
            if share == 1:  # each has the whole result, and neither has given it its name
                both.wait()

        reports.append(psyco_numba.upscale_file("in/a.png", "out/", model="bicubic", progress=meet))

    threads = [threading.Thread(target=one_run) for _ in range(2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(report.status for report in reports) == ["skipped", "written"]
    assert sorted(path.name for path in Path("out").iterdir()) == ["a.pgw", "a.png"]


def test_a_different_output_that_appears_meanwhile_is_kept(album):
    def interfere(share):
        Path("in/a_x2.png").write_text("precious")

    with pytest.raises(psyco_numba.InputError, match="already exists"):
        psyco_numba.upscale_file("in/a.png", model="bicubic", progress=interfere)
    assert Path("in/a_x2.png").read_text() == "precious"


def test_a_finished_file_is_not_cleared_up_before_it_has_its_name(tmp_path):
    with atomic_path(tmp_path / "a") as partial:
        partial.write_text("whole")
        remove_abandoned(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["whole"]
