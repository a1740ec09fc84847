"""Reading and writing each image format, beside its bare codec, and the memory that decoding takes."""

import io
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import imagecodecs as codecs
import numpy as np
import tifffile
from PIL import Image

from bench import images, report
from bench.timing import run_command
from psyco_numba.io.document import Document, Encoding, Page
from psyco_numba.io.fitting import fit_input, fit_result
from psyco_numba.io.formats.codecs import read_document, write_document
from psyco_numba.io.formats.table import FORMATS

_READ = """
import sys
from psyco_numba.io.formats.codecs import read_document
page = read_document(open(sys.argv[1], "rb")).pages[0]
if len(sys.argv) > 2:
    page.pixels()
"""


def _by_pillow(kind: str, **options: object) -> tuple[Callable, Callable]:
    return (
        lambda data: np.asarray(Image.open(io.BytesIO(data)).convert("RGB")),
        lambda pixels: Image.fromarray(pixels).save(io.BytesIO(), kind, **options),
    )


_BARE = {  # a decoder and an encoder, with our settings where they take them
    "jpeg": (codecs.jpeg8_decode, lambda pixels: codecs.jpeg8_encode(pixels, 95, subsampling="444")),
    "png": (codecs.png_decode, lambda pixels: codecs.png_encode(pixels, 1)),
    "tiff": (
        lambda data: tifffile.imread(io.BytesIO(data), maxworkers=1),
        lambda pixels: tifffile.imwrite(
            io.BytesIO(),
            pixels,
            compression="zlib",
            compressionargs={"level": 1},
            predictor=True,
            maxworkers=1,
        ),
    ),
    "webp": (codecs.webp_decode, lambda pixels: codecs.webp_encode(pixels, 95, lossless=False, method=2)),
    "avif": (codecs.avif_decode, lambda pixels: codecs.avif_encode(pixels, 90, speed=9, numthreads=1)),
    "jxl": (codecs.jpegxl_decode, lambda pixels: codecs.jpegxl_encode(pixels, 95, effort=3)),
    "jp2": (codecs.jpeg2k_decode, lambda pixels: codecs.jpeg2k_encode(pixels, 48, reversible=False)),
    "gif": _by_pillow("GIF"),
    "bmp": (codecs.bmp_decode, codecs.bmp_encode),
    "tga": _by_pillow("TGA"),
    "dds": _by_pillow("DDS"),
    "pnm": _by_pillow("PPM"),
}


def _seconds(function: Callable, *arguments: object) -> float:
    """The least CPU time of up to three calls."""
    times: list[float] = []
    while len(times) < 3 and sum(times) < 1:
        start = time.process_time()
        function(*arguments)
        times.append(time.process_time() - start)
    return min(times)


def _written(pixels: np.ndarray, name: str) -> bytes:
    document = Document("array", [Page.plain(pixels.shape, pixels.dtype, lambda: pixels)], lossless=False)
    format, file = FORMATS[name], io.BytesIO()
    write_document(fit_result(fit_input(document, format), format), format, file, Encoding())
    return file.getvalue()


def _read(data: bytes) -> np.ndarray:
    return read_document(io.BytesIO(data)).pages[0].pixels()


def _rows(pixels: np.ndarray, path: Path) -> Iterator[Sequence[object]]:
    for name, (decode, encode) in _BARE.items():
        path.write_bytes(data := _written(pixels, name))
        assert np.array_equal(_read(data), decode(data)) or name == "jxl", name  # libjxl dithers
        assert np.abs(_read(data).astype(np.int16) - pixels).mean() < 6, name
        times = (
            _seconds(_read, data),
            _seconds(decode, data),
            _seconds(_written, pixels, name),
            _seconds(encode, pixels),
        )
        before, after = (
            run_command([sys.executable, "-c", _READ, path, *more]).megabytes for more in ((), (1,))
        )
        stated = read_document(io.BytesIO(data)).pages[0].memory
        yield (
            FORMATS[name],
            *map(report.milliseconds, times),
            f"{after - before:.0f} MB",
            f"{stated / 1e6:.0f} MB",
        )


def main() -> None:
    height, width = (4000, 6000) if report.wants_full("use 24 megapixels") else (1080, 1920)
    report.heading(
        "Formats", f"CPU time on one thread for a {width}x{height} photograph, on {report.machine()}."
    )
    header = ["Format", "Read", "Bare codec", "Write", "Bare codec", "Decoding takes", "Allowed for"]
    with tempfile.TemporaryDirectory() as folder:
        report.table(header, _rows(images.mosaic(height, width), Path(folder, "picture")))


if __name__ == "__main__":
    main()
