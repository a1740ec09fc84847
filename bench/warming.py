"""How long `psyco warm` takes, and whether anything that a server can be asked compiles after it."""

import gc
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from io import BytesIO
from itertools import product

import numpy as np
import tifffile
from numba.core.registry import CPUDispatcher
from PIL import Image

import psyco_numba as psyco
from bench import images, report
from bench.timing import PSYCO, run_command
from psyco_numba.jobs.merging import merge_files
from psyco_numba.models import catalogue
from psyco_numba.pipeline.checks import DTYPES
from psyco_numba.pipeline.references import transfer


def _tiff(rgb: np.ndarray, samples: int, dtype: np.dtype) -> bytes:
    """Grey or RGB, with alpha if `samples` is even. Five samples are bands."""
    pixels = np.dstack([rgb, rgb])[..., :samples].astype(dtype)
    pixels[:12, :12] = 0
    kind = {
        "photometric": "rgb" if samples in (3, 4) else "minisblack",
        "extrasamples": None if samples % 2 else ["unassalpha"],
        "planarconfig": "contig" if samples > 1 else None,
    }
    tifffile.imwrite(file := BytesIO(), pixels.squeeze(), **kind)
    return file.getvalue()


def requests(dtypes: list[np.dtype]) -> Iterator[Callable[[], object]]:
    """Calls of every kind, on a real photograph, and mostly as files. None is one of `warm`'s own."""
    photo = images.read(images.ROOT / "data/astronaut.png")
    small, frames = photo[100:121, 100:123], [photo[shift:, shift:][:240:2, :240:2] for shift in (0, 1, 3)]
    Image.fromarray(small).save(jpeg := BytesIO(), "JPEG", quality=50)
    for name, scales, _ in catalogue.describe():
        for scale in scales:
            yield partial(psyco.upscale_file, jpeg.getvalue(), scale=scale, model=name)
    for name in ("es", "nlm", "sc"):
        yield partial(psyco.upscale_file, jpeg.getvalue(), scale=3, model=name, apr=True)
    for dtype in dtypes:
        for samples, scale, nodata in product(range(1, 6), (1, 2, 2.5, 4), (None, 0)):
            yield partial(
                psyco.upscale_file, _tiff(small, samples, dtype), scale=scale, nodata=nodata, denoise=3
            )
        yield partial(psyco.upscale_file, _tiff(small, 3, dtype), scale=7, denoise="auto", sharpen=1)
        yield partial(psyco.upscale_file, _tiff(small, 1, dtype), scale=2, model="nlm")
        yield partial(psyco.upscale, np.asfortranarray(small, dtype), 1.5)
        for samples, scale in ((1, 1), (4, 2.5)):
            yield partial(merge_files, [_tiff(frame, samples, dtype) for frame in frames], scale=scale)
        yield partial(transfer, frames[0].astype(dtype), [photo], 1.5, refocus=True)
        yield partial(transfer, frames[0][..., 1].astype(dtype), [photo[..., 1].astype(dtype)], 3)
    layouts = [("420jpeg", 1.5), ("422", 2), ("444", 3), ("mono", 1)]
    layouts += [("420p10", 1.5), ("444p12", 3)] if np.uint16 in dtypes else []
    for (layout, size), scale, model in product(layouts, (2, 2.5, 3, 8), (None, "fast")):
        noise = np.random.default_rng(0).integers(99, 104, (3, int(24 * 16 * size)))
        planes = noise.astype(np.uint16 if "p1" in layout else np.uint8)
        clip = b"FRAME\n".join([f"YUV4MPEG2 W24 H16 F25:1 Ip C{layout}\n".encode(), *map(bytes, planes)])
        yield partial(psyco.upscale_file, clip, scale=scale, model=model)


def _versions() -> set[str]:
    """Each kernel's compiled signatures, whether they came from the compiler or the cache."""
    kernels = [each for each in gc.get_objects() if type(each) is CPUDispatcher]
    return {
        f"{each.__module__}.{each.__name__}{types}"
        for each in kernels
        if hasattr(each._cache, "_cache_file")
        for types in each.signatures
    }


def main() -> None:
    cold = report.wants_full("also time it with an empty cache, which takes a minute")
    rows = []
    with tempfile.TemporaryDirectory() as empty:
        runs = [("an empty cache", {"NUMBA_CACHE_DIR": empty})] * cold + [("", {}), ("a full cache", {})]
        for name, environment in runs:
            usage = run_command([*PSYCO, "warm"], **environment)
            rows += [
                (f"`psyco warm` with {name}", f"{usage.seconds:.1f} s, {usage.megabytes:.0f} MB", "")
            ] * bool(name)
    psyco.warm()
    before, calls = _versions(), list(requests(list(DTYPES)))
    for call in calls:
        call()
    late = _versions() - before
    rows.append(("Versions of kernels that it prepares", len(before), ""))
    rows.append(
        (f"Others that {len(calls)} varied requests then need", len(late), f"0: {report.verdict(not late)}")
    )
    print(*sorted(late), sep="\n", file=sys.stderr)
    report.heading("Warming", f"On {report.machine()}.")
    report.table(["", "Measured", "Target"], rows)


if __name__ == "__main__":
    main()
