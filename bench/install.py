"""Install the last commit from a built wheel and from a git URL, and upscale a photograph with each."""

import subprocess
import sys
import venv
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

from bench.images import ROOT, read
from bench.report import heading, table, verdict

WHEEL_MEGABYTES = 40


def try_out(requirement: str, folder: Path) -> str:
    """Install into a new environment, and run away from the checkout."""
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


def try_page(requirement: str, folder: Path) -> str:
    """Add the extra to that environment, and fetch the page with its script and its sample."""
    subprocess.run([folder / "bin/pip", "install", "--quiet", f"{requirement}[serve]"], check=True)
    command = [folder / "bin/psyco", "serve", "--port", "0", "--no-warm"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().strip()
            files = [
                httpx.get(address + path, trust_env=False) for path in ("", "page/main.js", "page/sample.jpg")
            ]
            result = httpx.post(address + "upscale", content=files[-1].content, timeout=300, trust_env=False)
        finally:
            server.terminate()
    return verdict(all(each.is_success for each in (*files, result)))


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
            ["The page", try_page(str(wheel), folder / "wheel")],
            ["A photograph, installed from a git URL", try_out(url, folder / "git")],
        ]
    table(["", "Result"], rows)


if __name__ == "__main__":
    main()
