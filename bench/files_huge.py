"""The time and memory of streaming a 16,000 x 16,000 TIFF to a gigapixel, and a check for seams."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tifffile

import psyco_numba
from bench import images, report
from bench.timing import PSYCO, THREADS, run_command

SIDE = 16_000
_MARGIN = 64  # more than any shipped model reads


def _measure(folder: Path, side: int, colour: bool, model: str, compression: str | None) -> Sequence[object]:
    source, result = folder / "huge.tif", folder / "result.tif"
    pixels = images.mosaic(side, side)
    pixels = pixels if colour else pixels[..., 1].copy()
    tifffile.imwrite(source, pixels, compression=compression, compressionargs=compression and {"level": 1})
    psyco_numba.upscale(pixels[:64, :64], model=model)  # so that the command finds its kernels compiled
    usage = run_command([*PSYCO, "upscale", source, "-o", result, "--overwrite", "-m", model, "-j", THREADS])
    with tifffile.TiffFile(result) as tiff:
        page = tiff.pages.first
        assert page.is_tiled and page.shape[:2] == (2 * side, 2 * side)
        # A column of tiles from top to bottom crosses every join between two strips.
        across, width = page.chunked[1], page.tilewidth
        tiles = []
        for index in range(1, len(page.dataoffsets), across):
            tiff.filehandle.seek(page.dataoffsets[index])
            tiles.append(page.decode(tiff.filehandle.read(page.databytecounts[index]), index)[0][0])
        kind = "BigTIFF" if tiff.is_bigtiff else "TIFF"
    expected = psyco_numba.upscale(pixels[:, : width + _MARGIN], model=model)[:, width : 2 * width]
    equal = np.array_equal(np.concatenate(tiles)[: 2 * side], np.atleast_3d(expected))
    return (
        f"{side:,} x {side:,} {'RGB' if colour else 'grey'}, {compression or 'uncompressed'}",
        model,
        kind,
        f"{usage.seconds:.1f} s",
        f"{usage.megabytes:.0f} MB",
        "yes" if equal else "**no**",
        f"700 MB: {report.verdict(equal and usage.megabytes < 700)}",
    )


def main() -> None:
    cases = [(SIDE, True, "fast", None)]
    if report.wants_full("add compressed input, the default model, and a larger image"):
        cases += [
            (SIDE, True, "photo", "zlib"),
            (SIDE, False, "fast", "zlib"),
            (3 * SIDE // 2, False, "fast", None),
        ]
    report.heading("A streamed TIFF", f"At x2, on {report.machine()}.")
    images.OUT.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=images.OUT) as name:
        header = ["Input", "Model", "Output", "Time", "Peak memory", "Equals in-memory", "Target"]
        report.table(header, (_measure(Path(name), *case) for case in cases))


if __name__ == "__main__":
    main()
