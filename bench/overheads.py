"""What colour, depth and size cost, beside a plain luma frame."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import psyco_numba as psyco
from bench.images import frame, mosaic, variant
from bench.report import heading, milliseconds, table, verdict
from bench.timing import THREADS, interleaved, peak_megabytes

MODELS = ("fast", "photo-fast")
LIMITS = {("rgb", "uint8"): 1.4, ("grey", "uint16"): 2, ("grey", "float32"): 2}
SIZES = ((500, 500), (1080, 1920), (3000, 4000), (5774, 8660))
SPREAD, SMALL_CALL, MEGABYTES = 0.25, 0.3e-3, 200


def _call(image: np.ndarray, model: str) -> partial[np.ndarray]:
    return partial(psyco.upscale, image, 2, model=model, threads=THREADS)


def rows(model: str) -> Iterator[list[str]]:
    rgb, plain = frame(colour=True), ("grey", "uint8")
    times = interleaved({kind: _call(variant(rgb, *kind), model) for kind in (plain, *LIMITS)})
    for kind, limit in LIMITS.items():
        ratio = times[kind] / times[plain]
        yield [
            f"{' '.join(kind)} against grey uint8",
            f"{ratio:.2f}x",
            f"{limit}x, {verdict(ratio <= limit)}",
        ]

    images = [variant(mosaic(*size), *plain) for size in SIZES]
    times_by_size = interleaved({image.size: _call(image, model) for image in images}, rounds=4)
    costs = [seconds / pixels * 1e9 for pixels, seconds in times_by_size.items()]
    spread = max(costs) / min(costs) - 1
    yield [
        f"ns an input pixel at {', '.join(f'{image.size / 1e6:.2g}' for image in images)} megapixels",
        f"{', '.join(f'{cost:.1f}' for cost in costs)}: within {spread:.0%}",
        f"{SPREAD:.0%}, {verdict(spread <= SPREAD)}",
    ]

    small = interleaved({model: _call(images[0][:64, :64].copy(), model)})[model]
    goal = f"{milliseconds(SMALL_CALL)}, {verdict(small < SMALL_CALL)}" if model == "fast" else ""
    yield ["A 64x64 call", milliseconds(small), goal]

    for channels in ("rgb", "rgba") if model == "fast" else ():
        image = variant(mosaic(*SIZES[-1]), channels, "uint8")
        working = peak_megabytes(_call(image, model)) - 4 * image.nbytes / 1e6
        goal = f"{MEGABYTES} MB, {verdict(working < MEGABYTES)}"
        yield [f"Memory beyond input and output, 50 megapixels of {channels}", f"{working:.0f} MB", goal]


def main() -> None:
    heading("Colour, depth and size", f"At x2 on {THREADS} threads. Ratios are for the 960x540 frame.")
    table(
        ["Model", "", "Measured", "Target"], ([f"`{model}`", *row] for model in MODELS for row in rows(model))
    )


if __name__ == "__main__":
    main()
