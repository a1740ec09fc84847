"""How well, and how quickly, noise and earlier JPEG codings are measured."""

import io
from collections.abc import Iterator
from functools import partial

import numpy as np
from PIL import Image

import psyco_numba as psyco
from bench.images import mosaic, test_set
from bench.report import heading, milliseconds, table
from bench.timing import interleaved
from psyco_numba.imaging.damage import WHITE_LUMA, Damage
from psyco_numba.io.quantisers import pillow_damage
from psyco_numba.pipeline.diagnosis import measure

Saved = tuple[np.ndarray, Damage | None]


def saved(image: np.ndarray, quality: int | None) -> Saved:
    """The pixels and the header's damage of a JPEG, or with no quality of a PNG."""
    if quality is None:
        return image, Damage()
    file = io.BytesIO()
    Image.fromarray(image).save(file, "JPEG", quality=quality)
    with Image.open(file) as picture:
        return np.asarray(picture), pillow_damage(picture)


def measured(image: np.ndarray, header: Damage | None) -> Damage:
    return measure([image], image.shape, header, dtype=image.dtype)


def named(quality: int | None) -> str:
    return f"JPEG {quality}" if quality else "PNG"


def noise_rows(photos: list[np.ndarray]) -> Iterator[list[object]]:
    rng = np.random.default_rng(0)
    for sigma, quality in ((0, None), (0, 90), (0, 50), (5, None), (25, None), (10, 90), (10, 75)):
        noisy = ((each + rng.normal(0, sigma, each.shape)).round().clip(0, 255) for each in photos)
        found = np.array([measured(*saved(each.astype(np.uint8), quality)).noise for each in noisy])
        span = f"{found[found > 0].min():.1f} to {found.max():.1f}" if found.any() else ""
        yield [sigma, named(quality), f"{WHITE_LUMA * sigma:.1f}", np.count_nonzero(found), span]


def grid_rows(photos: list[np.ndarray]) -> Iterator[list[object]]:
    for first, second in ((None, None), (None, 75), (30, None), (60, None), (90, None), (60, 95), (60, 85)):
        right = wrong = 0
        for photo in photos:
            image, truth = saved(photo, first)
            image, header = saved(image[3:, 5:], second)
            found = measured(image, header)
            if found.step != header.step:
                close = found.grid == (5, 3) and abs(found.step - truth.step) < 0.15 * truth.step
                right, wrong = right + close, wrong + (not close)
        yield [named(first), named(second), right, wrong]


def time_rows() -> Iterator[list[object]]:
    for size in ((256, 256), (540, 960), (3000, 4000)):
        image, header = saved(mosaic(*size), 85)
        calls = {0: partial(measured, image, header), 1: partial(psyco.upscale, image, damage=header)}
        measuring, upscaling = interleaved(calls, rounds=3).values()
        share = f"{measuring / upscaling:.1%}"
        yield [f"{size[1]}x{size[0]}", milliseconds(measuring), milliseconds(upscaling), share]


def main() -> None:
    photos = [np.asarray(Image.fromarray(each).reduce(2)) for each in test_set("Kodak").values()]
    method = f"Kodak's {len(photos)} photographs at half size."
    heading("Measuring noise", f"{method} Sigma is in each of R, G and B, and the other figures are luma's.")
    table(["Sigma", "Saved as", "Truth", "Found in", "Measured"], noise_rows(photos))
    heading("Finding an earlier JPEG", f"{method} Right is the grid, and the step within 15%.")
    table(["First saved as", "Cropped and saved as", "Right", "Wrong"], grid_rows(photos))
    heading("Time to measure", "A JPEG of quality 85.")
    table(["Size", "Measuring", "`photo` x2", "Share"], time_rows())


if __name__ == "__main__":
    main()
