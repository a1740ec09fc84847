"""`photo` against Pillow's Lanczos, for several reductions, clean and as JPEG."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from io import BytesIO

import numpy as np
from PIL import Image

import psyco_numba as psyco
from bench.images import as_luma, frame, test_set
from bench.quality import luma_psnr
from bench.report import heading, milliseconds, table, verdict, wants_full
from bench.timing import THREADS, interleaved
from psyco_numba.imaging.resample import crop_to_multiple

KERNELS = ("bicubic", "box", "bilinear", "lanczos")
QUALITIES = (None, 90, 75, 60)
WORST_LOSS, CLEAN_GAIN, JPEG_75_GAIN = 0.1, 1.5, 0.7


def gains(image: np.ndarray, scale: int) -> np.ndarray:
    """dB over Lanczos, for each of `KERNELS` and `QUALITIES`."""
    truth = crop_to_multiple(as_luma(image), scale)
    original, result = Image.fromarray(truth), np.empty((len(KERNELS), len(QUALITIES)))
    for row, kernel in enumerate(KERNELS):
        clean = original.resize(
            (original.width // scale, original.height // scale), Image.Resampling[kernel.upper()]
        )
        for column, quality in enumerate(QUALITIES):
            low = clean
            if quality:
                clean.save(file := BytesIO(), "JPEG", quality=quality)
                low = Image.open(file)
            ours = psyco.upscale(np.asarray(low), scale, model="photo", threads=1)
            lanczos = np.asarray(low.resize(original.size, Image.Resampling.LANCZOS))
            result[row, column] = luma_psnr(truth, ours, scale) - luma_psnr(truth, lanczos, scale)
    return result


def main() -> None:
    every = 1 if wants_full("use all of Urban100") else 10
    images = test_set("Set14") | test_set("Kodak") | test_set("Urban100", every)
    heading(
        "`photo` against Lanczos",
        "Gain in dB over Pillow's Lanczos, mean / worst image, on the luma of Set14, Kodak and "
        f"{100 // every} images of Urban100. Pillow does the reducing and the JPEG coding.",
    )
    with ThreadPoolExecutor(THREADS) as pool:
        found = {s: np.array(list(pool.map(partial(gains, scale=s), images.values()))) for s in (2, 3, 4)}
    table(
        ["Scale", "Reduction", *(f"JPEG {quality}" if quality else "Clean" for quality in QUALITIES)],
        (
            [f"x{scale}", kernel, *(f"{cell.mean():+.2f} / {cell.min():+.2f}" for cell in values[:, row].T)]
            for scale, values in found.items()
            for row, kernel in enumerate(KERNELS)
        ),
    )
    every_case = np.stack(list(found.values()))
    least_mean, worst = every_case.mean(axis=1).min(), every_case.min()
    worst_name = list(images)[every_case.min(axis=(0, 2, 3)).argmin()]
    clean, jpeg = found[2][..., 0].mean(), found[2][..., QUALITIES.index(75)].mean()
    rows = [
        ["Least mean gain", f"{least_mean:+.2f} dB", f"above 0, {verdict(least_mean > 0)}"],
        [
            f"Worst image ({worst_name})",
            f"{worst:+.2f} dB",
            f"-{WORST_LOSS}, {verdict(worst >= -WORST_LOSS)}",
        ],
        [
            f"Images that lose more than {WORST_LOSS} dB in any case",
            f"{(every_case.min(axis=(0, 2, 3)) < -WORST_LOSS).sum()} of {len(images)}",
            "",
        ],
        ["x2, clean", f"{clean:+.2f} dB", f"{CLEAN_GAIN}, {verdict(clean >= CLEAN_GAIN)}"],
        ["x2, JPEG 75", f"{jpeg:+.2f} dB", f"{JPEG_75_GAIN}, {verdict(jpeg >= JPEG_75_GAIN)}"],
    ]
    for scale in found:
        call = partial(psyco.upscale, frame(), scale, threads=THREADS)
        photo, balanced = interleaved({m: partial(call, model=m) for m in ("photo", "balanced")}).values()
        goal = f"no more, to within 3% for noise, {verdict(photo <= 1.03 * balanced)}"
        rows.append(
            [
                f"x{scale} time, `photo` / `balanced`",
                f"{milliseconds(photo)} / {milliseconds(balanced)}",
                goal,
            ]
        )
    table(["", "Measured", "Target"], rows)


if __name__ == "__main__":
    main()
