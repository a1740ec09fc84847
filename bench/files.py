"""The time of `psyco upscale` on one photograph and on a folder of them, beside a Pillow script."""

import sys
import tempfile
from collections.abc import Iterator, Sequence
from itertools import cycle, islice
from pathlib import Path

from PIL import Image

from bench import images, report
from bench.timing import PSYCO, THREADS, run_command

PHOTOS = 200

_PILLOW = """
import multiprocessing, pathlib, sys
from PIL import Image

def enlarge(path):
    image = Image.open(path)
    image.resize((image.width * 2, image.height * 2), Image.LANCZOS).save(f"{sys.argv[2]}/{path.stem}.png")

with multiprocessing.get_context("fork").Pool(int(sys.argv[3])) as pool:
    pool.map(enlarge, sorted(pathlib.Path(sys.argv[1]).iterdir()), 1)
"""


def _single(folder: Path) -> Iterator[Sequence[object]]:
    cases = [
        ((256, 256), "jpg", 1.2),
        ((1080, 1920), "jpg", 1.5),
        ((1080, 1920), "png", 1.8),
        *(((1080, 1920), suffix, None) for suffix in ("tif", "webp", "avif")),
        ((4000, 6000), "jpg", None),
    ]
    for (height, width), suffix, target in cases:
        source, result = folder / f"{width}.jpg", folder / f"result.{suffix}"
        Image.fromarray(images.mosaic(height, width)).save(source, quality=90)
        command = [*PSYCO, "upscale", source, "-o", result, "--overwrite", "-j", THREADS]
        usage = min(run_command(command) for _ in range(4 if target else 2))
        with Image.open(result) as image:
            assert image.size == (2 * width, 2 * height)
        verdict = f"{target} s: {report.verdict(usage.seconds < target)}" if target else ""
        yield f"{width}x{height}", suffix, f"{usage.seconds:.2f} s", f"{usage.megabytes:.0f} MB", verdict


def _batch(folder: Path, count: int) -> Iterator[Sequence[object]]:
    photos, ours, theirs = (folder / name for name in ("photos", "ours", "theirs"))
    photos.mkdir(), theirs.mkdir()
    for index, photo in enumerate(islice(cycle(images.test_set("Kodak").values()), count)):
        Image.fromarray(photo).save(photos / f"{index:03}.jpg", quality=90)
    runs = {
        f"Pillow, Lanczos, {THREADS} processes": (
            [sys.executable, "-c", _PILLOW, photos, theirs, THREADS],
            theirs,
        ),
        "`psyco upscale -f png`": ([*PSYCO, "upscale", photos, "-o", ours, "-f", "png", "-j", THREADS], ours),
    }
    seconds = []
    for name, (command, results) in runs.items():
        seconds.append(run_command(command).seconds)
        sizes = [path.stat().st_size for path in results.iterdir()]
        assert len(sizes) == count
        speed = seconds[0] / seconds[-1]
        verdict = f"2x: {report.verdict(speed >= 2)}" if results == ours else ""
        yield name, f"{seconds[-1]:.1f} s", f"{speed:.2f}x", f"{sum(sizes) / 1e6:.0f} MB", verdict


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        report.heading("One JPEG through the command", f"At x2 with `photo`, warm, on {report.machine()}.")
        report.table(["Input", "Output", "Time", "Peak memory", "Target"], _single(Path(name)))
        report.heading(
            f"{PHOTOS} photographs to PNG", "Kodak's 768x512 photographs as JPEG, at x2 with `photo`."
        )
        report.table(["Program", "Time", "Speed", "Output", "Target"], _batch(Path(name), PHOTOS))


if __name__ == "__main__":
    main()
