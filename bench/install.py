"""Install the last commit from a built wheel and from a git URL, and upscale a photograph with each."""

import subprocess
import sys
import venv
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.images import ROOT, read
from bench.report import heading, table, verdict

WHEEL_MEGABYTES = 40


def try_out(requirement: str, folder: Path) -> str:
    """Install into a new environment, with no extras, and run away from the checkout."""
    venv.create(folder, with_pip=True)
    photo = ROOT / "data" / "rocket.jpg"
    for command in (("pip", "install", "--quiet", requirement), ("psyco", "upscale", photo, "-o", "big.jpg")):
        subprocess.run([folder / "bin" / command[0], *command[1:]], cwd=folder, check=True, stdout=sys.stderr)
    before, after = read(photo), read(folder / "big.jpg")
    right = (
        after.shape[:2] == (2 * before.shape[0], 2 * before.shape[1])
        and abs(after.mean() - before.mean()) < 1
    )
    return f"{after.shape[1]}x{after.shape[0]}, {verdict(right)}"


def main() -> None:
    heading("Installing")
    url = f"git+{ROOT.as_uri()}"
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        subprocess.run(
            [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", folder, url], check=True
        )
        (wheel,) = folder.glob("*.whl")
        megabytes = wheel.stat().st_size / 1e6
        rows = [
            [
                "The wheel",
                f"{megabytes:.1f} MB (under {WHEEL_MEGABYTES}, {verdict(megabytes < WHEEL_MEGABYTES)})",
            ],
            ["A photograph, installed from it", try_out(str(wheel), folder / "wheel")],
            ["The same, installed from a git URL", try_out(url, folder / "git")],
        ]
    table(["", "Result"], rows)


if __name__ == "__main__":
    main()
