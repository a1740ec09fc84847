"""The examples in the README and docs/ run, and their links lead somewhere.

A page's `python` blocks and its `psyco` commands run in order, in a folder of sample files. A block after
a `<!-- not run: reason -->` line is only parsed, and so is a command that needs a shell.
"""

import re
import shlex
import shutil
from itertools import groupby
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from typer.main import get_command

from psyco_numba.cli.app import build_app

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^(<!-- not run: .+ -->\n+)?```(\w*)\n((?s:.*?))^```", re.MULTILINE)
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    av = pytest.importorskip("av")
    folder = tmp_path_factory.mktemp("samples")
    shutil.copytree(ROOT / "data", folder / "data")
    with Image.open(ROOT / "data/coffee.png") as coffee:
        small, grey = coffee.reduce(3), np.asarray(coffee.convert("L"), np.uint16) * 257
        coffee.crop((150, 50, 450, 350)).save(folder / "close-up.png")
    for name in ("photo.jpg", "photo.png", "overview.png", "holiday/cafe.jpg", "holiday/day 2/cup.jpg"):
        (folder / name).parent.mkdir(exist_ok=True)
        small.save(folder / name)
    (folder / "burst").mkdir()
    for index in range(3):
        small.crop((index, index, index + 96, index + 96)).reduce(2).save(folder / f"burst/{index}.png")
    (folder / "scans").mkdir()
    for index in range(8):
        tifffile.imwrite(
            folder / f"scans/{index}.tif", grey[index % 2 * 200 :, index // 2 * 130 :][:200, :200]
        )
    shutil.copy(folder / "scans/1.tif", folder / "scan.tif")
    with av.open(folder / "clip.mp4", "w") as clip:
        stream = clip.add_stream("mpeg4", rate=25, width=64, height=48)
        for frame in [*(av.VideoFrame.from_image(small.crop((x, 0, x + 64, 48))) for x in range(3)), None]:
            clip.mux(stream.encode(frame))
    return folder


def psyco_commands(script):
    """The arguments of each `psyco` command, and whether it stands alone on its line."""
    for line in script.replace("\\\n", " ").splitlines():
        words = shlex.split(line, comments=True)
        parts = [list(part) for sign, part in groupby(words, {"|", "<", ">", "&&"}.__contains__) if not sign]
        yield from ((part[1:], len(parts) == 1) for part in parts if part[0] == "psyco")


def parse(arguments):
    """Raise if the command line would be refused as wrong usage."""
    if not arguments[0].startswith("-") and "--help" not in arguments:
        get_command(build_app()).commands[arguments[0]].make_context(arguments[0], arguments[1:])


@every_page
def test_examples_run(page, samples, psyco_cli, tmp_path, monkeypatch):
    shutil.copytree(samples, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "example"}
    for skipped, language, source in BLOCK.findall(page.read_text(encoding="utf-8")):
        if language == "python":
            code = compile(source, page.name, "exec")
            if not skipped:
                exec(code, namespace)
        for arguments, alone in psyco_commands(source) if language in ("sh", "bash") else ():
            parse(arguments)
            if alone and not skipped and "--install-completion" not in arguments:
                run = psyco_cli(*arguments)
                assert run.status == 0, f"psyco {shlex.join(arguments)}: {run.err}"


@every_page
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", BLOCK.sub("", page.read_text(encoding="utf-8")))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_command_reference_names_every_option():
    text = (ROOT / "docs/cli.md").read_text(encoding="utf-8")
    commands = get_command(build_app()).commands.values()
    options = {max(each.opts, key=len) for command in commands for each in command.params}
    assert (
        sorted(name for name in options if name.startswith("--") and not re.search(rf"{name}\b", text)) == []
    )
