"""Upscaling with a reference: gains on real pairs, refocusing, false detail, `match`, time and memory.

The method's constants were chosen on boat, bikes and synthetic pairs. Graf and leuven only check them.
"""

import argparse
import resource
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from multiprocessing import get_context

import cv2
import numpy as np
from PIL import ImageFont

import psyco_numba as psyco
from bench.images import ROOT, SHARED, as_luma, test_set
from bench.reference_pairs import ALTERED_WRITING, TRUE_WRITING, damaged, jpeg_damage, written
from bench.report import heading, machine, table
from psyco_numba.align.homography import project
from psyco_numba.evaluation import quantise, without_border
from psyco_numba.imaging.metrics import psnr
from psyco_numba.imaging.resample import crop_to_multiple
from psyco_numba.io import read_image

DATA = SHARED / "datasets"
TUNING = [("boat", 2, 1), ("boat", 4, 1), ("boat", 1, 4), ("bikes", 1, 3), ("bikes", 3, 1)]
CHECKING = [
    ("graf", 2, 1),
    ("graf", 3, 1),
    ("graf", 1, 2),
    ("leuven", 2, 1),
    ("leuven", 4, 1),
    ("leuven", 1, 4),
]
CONDITIONS = [(scale, damage) for damage in ("", "blur", "JPEG") for scale in (3, 4)]


def photograph(scene, number):
    return read_image(DATA / "pairs" / scene / f"img{number}.png").pixels


def score(truth, result, scale):
    return psnr(*(without_border(as_luma(each), scale) for each in (truth, result)))


def pairs(model, conditions):
    """A JPEG's header is told to the model and the references, as a file's is."""
    rows, gains = [], []
    for scene, number, other in TUNING + CHECKING:
        reference, results = photograph(scene, other), []
        for scale, kind in conditions:
            truth, quality = crop_to_multiple(photograph(scene, number), scale), 75 * (kind == "JPEG")
            low = damaged(truth, scale, 1.2 * (kind == "blur"), quality)
            options = {"model": model, "damage": jpeg_damage(quality, low.ndim == 3) if quality else None}
            guided, alone = (
                psyco.transfer(low, [reference], scale, **options),
                psyco.upscale(low, scale, **options),
            )
            results.append(
                (score(truth, guided.image, scale) - score(truth, alone, scale), guided.coverage[0])
            )
        gains.append([gain for gain, _ in results])
        cells = (f"{gain:+.2f}" for gain in gains[-1])
        rows.append([f"{scene} {number} from {other}", *cells, f"{results[1][1]:.0%}"])
    for name, part in (("tuning", gains[: len(TUNING)]), ("checking", gains[len(TUNING) :]), ("all", gains)):
        rows.append([f"**Mean, {name}**", *(f"{gain:+.2f}" for gain in np.mean(part, axis=0)), ""])
    names = (f"x{scale} {kind}".strip() for scale, kind in conditions)
    heading("References: real pairs", f"Gain in luma PSNR over `{model}` alone, in dB. {machine()}.")
    table(["Pair", *names, "Served, x4"], rows)


def refocus():
    """The image is blurred and not reduced. Both have the same size."""
    rows, rng = [], np.random.default_rng(0)
    for scene, number, other in (("boat", 2, 1), ("graf", 2, 1), ("leuven", 2, 1)):
        truth, reference = photograph(scene, number), photograph(scene, other)
        rows.append([f"{scene} {number} from {other}"])
        for sigma in (1, 2, 4):
            soft = cv2.GaussianBlur(truth.astype(np.float32), (0, 0), sigma)
            soft = quantise(soft + rng.normal(0, 1, soft.shape), truth.dtype)
            result = psyco.transfer(soft, [reference], 1, refocus=True).image
            rows[-1].append(f"{score(truth, result, 1) - score(truth, soft, 1):+.2f}")
    heading("References: refocusing at scale 1", "Gain in luma PSNR over the blurred image, in dB.")
    table(["Pair", "Sigma 1", "Sigma 2", "Sigma 4"], rows)


def amounts(model):
    """On every third photograph of Kodak, in black or white, whichever shows better."""
    rng, moves = np.random.default_rng(0), {}
    for image in test_set("Kodak", 3).values():
        truth = altered = image[100:388, 100:388]
        for line, size in enumerate(rng.permutation([12, 15, 18]).tolist()):
            x, y = int(rng.integers(50, 120)), 40 + 90 * line + int(rng.integers(12))
            pen = (
                (x, y),
                ImageFont.load_default(size),
                "white" if truth[y:, x:][:size, :99].mean() < 128 else "black",
            )
            truth, altered = written(truth, TRUE_WRITING, *pen), written(altered, ALTERED_WRITING, *pen)
        lie = (altered - truth.astype(float)).reshape(3, -1)
        for scale, quality in product((3, 4), (50, 75, None)):
            low = damaged(truth, scale, 0, quality)
            options = {"model": model, "damage": jpeg_damage(quality, True) if quality else None}
            guided, alone = (
                psyco.transfer(low, [altered], scale, **options),
                psyco.upscale(low, scale, **options),
            )
            change = (guided.image - alone.astype(float)).reshape(3, -1)
            moves.setdefault((scale, quality), []).extend(
                (change * lie).sum(axis=1) / (lie * lie).sum(axis=1)
            )
    heading(
        "References: altered amounts", f"How far {TRUE_WRITING} moves to the reference's {ALTERED_WRITING}."
    )
    rows = (
        [
            f"x{scale}, " + (f"JPEG {quality}" if quality else "lossless"),
            f"{np.mean(each):z.1%}",
            f"{max(each):z.1%}",
        ]
        for (scale, quality), each in moves.items()
    )
    table(["Input", "Mean of 24 lines", "Worst"], rows)


def _share(change, foreign):
    """How much of `foreign` there is in `change`."""
    return f"{(foreign * change).sum() / (foreign * foreign).sum():z.0%}"


def objects(model):
    """A perfect reference is the worst case, since all round the object it earns full confidence."""
    scale, truth = 4, read_image(ROOT / "data" / "camera.png").pixels

    def guided(low, reference):
        return psyco.transfer(low, [reference], scale, model=model).image.astype(float)

    low, contrasts, rows = damaged(truth, scale), (10, 30, 100), []
    clean = guided(low, truth)
    for side in (1, 2, 4, 8, 16, 32):
        rows.append([f"{side} px"])
        for contrast in contrasts:
            pasted = truth.astype(float)
            for y, x in np.ndindex(6, 6):
                square = pasted[45 + 83 * y :, 45 + 83 * x :][:side, :side]
                square += contrast if square.mean() < 128 else -contrast
            pasted = quantise(pasted, truth.dtype)
            rows[-1].append(_share(guided(low, pasted) - clean, pasted - truth.astype(float)))
    heading("References: foreign objects", "The share of 36 pasted squares that reaches the result, at x4.")
    table(["Square's side", *(f"Contrast {contrast}" for contrast in contrasts)], rows)

    rows = []
    for height in (4, 6, 8, 12, 16, 24):
        pages = [truth.copy(), truth.copy()]
        size = cv2.getFontScaleFromHeight(cv2.FONT_HERSHEY_SIMPLEX, height)
        for page, digit in zip(pages, "38", strict=True):
            page[8:200, 8:200] = 230
            for y in range(10 + height, 196, 2 * height):
                cv2.putText(
                    page[:200, :200], f"10{digit}5 27{digit}4 " * 6, (10, y), 0, size, 20, 1, cv2.LINE_AA
                )
        low, change = damaged(pages[0], scale), pages[1] - pages[0].astype(float)
        results = guided(low, pages[1]), psyco.upscale(low, scale, model=model).astype(float)
        rows.append(
            [f"{height} px", f"{height / scale:g} px", *(_share(each - pages[0], change) for each in results)]
        )
    heading(
        "References: fine print", "How far the result's 3s move towards the 8s that the reference has, at x4."
    )
    table(["Digits' height", "In the input", "With that reference", "With none"], rows)


def match():
    rows = []
    for scene in ("graf", "boat", "leuven"):
        first, second = photograph(scene, 1), photograph(scene, 2)
        found, published = psyco.match(first, second), np.loadtxt(DATA / "pairs" / scene / "H1to2p.txt")
        grid = np.dstack(np.meshgrid(np.arange(first.shape[1]), np.arange(len(first)))).astype(float)
        miss = project(found.homography, grid) - project(published / published[2, 2], grid)
        rows.append([f"{scene} 1 to 2", found.inliers, f"{np.linalg.norm(miss, axis=2).mean():.2f}"])
    heading("`match` against the published homographies")
    table(["Pair", "Inliers", "Mean distance, px"], rows)


def _mosaic():
    """A 6000x4000 RGB scene of photographs in rows, each row turned or flipped so that none repeats."""
    tiles = [read_image(path).pixels[:500, :500] for path in sorted((DATA / "test" / "Kodak").glob("*.png"))]
    others = [
        read_image(path).pixels[:500, :500]
        for path in sorted((DATA / "train" / "extra-RGB").glob("*2/*.png"))
    ]
    tiles = [*tiles, *others, *(tile[::-1] for tile in (*tiles, *others))]
    return np.vstack([np.hstack(tiles[row * 12 : row * 12 + 12]) for row in range(8)])


def _close_ups(scene) -> Iterator[np.ndarray]:
    for top in np.linspace(0, 3000, 5, dtype=int):
        for left in np.linspace(0, 5200, 10, dtype=int):
            yield np.rot90(scene[top : top + 1000, left : left + 800]).copy()


def _large_job(model, many):
    scene = _mosaic()
    low = damaged(scene, 4)
    start = time.perf_counter()
    guided = psyco.transfer(low, _close_ups(scene) if many else [scene], 4, model=model)
    seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    gain = score(scene, guided.image, 4) - score(scene, psyco.upscale(low, 4, model=model), 4)
    used = f"{np.count_nonzero(guided.coverage)} of {len(guided.coverage)}"
    return [used, f"{gain:+.1f}", f"{seconds:.1f}", f"{peak / 1e9:.2f}"]


def memory(model):
    rows = []
    for many, name in enumerate(("One of 24 megapixels", "50 close-ups of 0.8 megapixels")):
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            rows.append([name, *fresh.submit(_large_job, model, many).result()])
    heading(
        "References: large jobs",
        "A 6000x4000 RGB result at x4, each job in a new process. "
        "References are cut from the true image, so the gains only show that they were used.",
    )
    table(["References", "Used", "Gain, dB", "Seconds", "Peak memory, GB"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="also blur and JPEG at x4, and 24-megapixel jobs")
    parser.add_argument("--model", default="photo", help="the model that references add to")
    options = parser.parse_args()
    pairs(options.model, CONDITIONS if options.full else CONDITIONS[:3] + CONDITIONS[4:5])
    refocus()
    amounts(options.model)
    objects(options.model)
    match()
    if options.full:
        memory(options.model)


if __name__ == "__main__":
    main()
