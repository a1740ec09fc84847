import json
import os
import subprocess
import sys

import pytest

from psyco_numba.cli.app import COMMANDS, build_app
from psyco_numba.cli.console import plain
from psyco_numba.models.catalogue import NAMES


def test_help_lists_every_command_and_loads_no_heavy_library():
    script = "import sys; from psyco_numba.cli import main; main(['--help']); print(*sys.modules)"
    words = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout.split()
    assert set(COMMANDS) <= set(words)
    assert not {"numpy", "numba", "rich", "PIL", "cv2"} & set(words)


@pytest.mark.parametrize("name", COMMANDS)
def test_every_option_has_help(name):
    from typer.main import get_command

    command = get_command(build_app()).commands[name]
    assert [each.name for each in command.params if not each.help] == []


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["enlarge"], 2, "No such command"),
        (["evaluate"], 2, "Missing argument"),
        (["evaluate", "data", "--sharp"], 2, "psyco evaluate --help"),
        (["evaluate", "data", "-j", "0"], 2, "--threads"),
        (["evaluate", "nowhere"], 1, "nowhere"),
        (["compare", "nothing.png", "-o", "sheet.png"], 1, "nothing.png"),
    ],
)
def test_errors_are_one_line(psyco_cli, tmp_path, monkeypatch, arguments, status, cause):
    monkeypatch.chdir(tmp_path)
    run = psyco_cli(*arguments)
    assert (run.status, run.out, run.err.count("\n")) == (status, "", 1)
    assert cause in run.err
    assert not list(tmp_path.iterdir())


def test_version(psyco_cli):
    assert psyco_cli("--version").out.startswith("psyco 0.")


def test_models(psyco_cli):
    assert [line.split()[0] for line in psyco_cli("models").out.splitlines()[1:]] == list(NAMES)
    records = json.loads(psyco_cli("models", "--json").out)
    assert [(each["name"], each["scales"]) for each in records if each["default"]] == [
        ("photo", [1, 2, 3, 4])
    ]


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("ev", ["evaluate"]), ("evaluate -m ps", ["psyco-32", "psyco-1024"]), ("upscale -m fa", ["fast"])],
)
def test_shell_completion(typed, offered):
    request = {
        "_PSYCO_COMPLETE": "complete_bash",
        "COMP_WORDS": f"psyco {typed}",
        "COMP_CWORD": str(len(typed.split())),
    }
    run = subprocess.run(
        [sys.executable, "-m", "psyco_numba"], env=os.environ | request, capture_output=True, text=True
    )
    assert run.stdout.split() == offered


def test_users_text_cannot_drive_the_terminal():
    assert plain("é\x1b[2J\n\udcff") == "é\\x1b[2J\\n\\udcff"
