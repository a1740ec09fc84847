"""The APR paper's Table I at x3, and with --full its own steps and its Figs. 2 and 3."""

import time

import numpy as np
from matplotlib.figure import Figure

import psyco_numba as psyco
from bench.images import as_luma, test_set
from bench.report import heading, machine, save_figure, table, wants_full
from bench.unseen import kinds
from psyco_numba.evaluation import quantise, without_border
from psyco_numba.imaging.metrics import psnr, ssim
from psyco_numba.imaging.resample import crop_to_multiple, enlarge, reduce
from psyco_numba.models.families import family_module

SCALE = 3
NAMES = ("es", "nlm", "sc")
TILE_COUNTS = (2, 7, 28, 112)


def truths(images):
    return [crop_to_multiple(as_luma(image), SCALE) for image in images.values()]


def method_of(model, **arrays):
    """The method itself, which also tells the share of patches that APR served."""
    return family_module(model.family).load({**model.arrays, **arrays}, SCALE)


def measure(images, run):
    """For each image: PSNR, SSIM, share served, core seconds and seconds."""
    rows = []
    run(reduce(images[0][:150, :150], SCALE))  # loads kernels, and indexes the examples of `es`
    for truth in images:
        low = reduce(truth, SCALE)
        start, core_start = time.perf_counter(), time.process_time()
        plane, served = run(low)
        seconds = time.process_time() - core_start, time.perf_counter() - start
        pair = without_border(truth, SCALE), without_border(quantise(plane, truth.dtype), SCALE)
        rows.append((psnr(*pair), ssim(*pair), served, *seconds))
    return np.array(rows)


def runner(method, apr):
    return lambda low: method.run(low, apr=apr)


def rows_of_table(images, paper_steps):
    def row(name, scores, plain=None):
        mean, gains = scores.mean(axis=0), [""] * 4
        if plain is not None:
            decibels, similarity = (scores - plain).T[:2]
            gains = [
                f"{decibels.mean():+.2f}",
                f"{np.median(decibels):+.2f}",
                f"{similarity.mean():+.4f}",
                f"{mean[2]:.0%}",
            ]
        times = (f"{each:.2f}" for each in (*mean[3:], scores[:, -1].max()))
        return [name, f"{mean[0]:.2f}", f"{mean[1]:.4f}", *gains, *times]

    yield row("bicubic", measure(images, lambda low: (enlarge(low, SCALE), 0)))
    for name in NAMES:
        model = psyco.load_model(name, SCALE)
        method = method_of(model)
        plain = measure(images, runner(method, False))
        yield row(f"`{name}`", plain)
        yield row(f"`{name}` + APR", measure(images, runner(method, True)), plain)
        if paper_steps:
            score = measure(images, runner(method_of(model, paper_steps=True), True))
            yield row(f"`{name}` + APR, the paper's steps", score, plain)


def figures(images):
    model, scores, pixels = psyco.load_model("es"), [], []
    for count in TILE_COUNTS:
        tiles = model.arrays["tiles"][:count]
        method, start = method_of(model, tiles=tiles), time.process_time()
        method.run(np.zeros((8, 8), np.float32), apr=False)
        indexing = time.process_time() - start
        scores.append(
            [[*measure(images, runner(method, apr)).mean(axis=0), indexing] for apr in (False, True)]
        )
        pixels.append(tiles.size / 1e6)
    scores = np.array(scores)
    heading("APR: `es` against the size of its training set", "Set5 at x3; without APR / with it.")
    columns = {0: ("PSNR, dB", 2), 1: ("SSIM", 4), 3: ("Core seconds an image", 2)}
    rows = (
        [f"{size:.2f}", *(f"{a[i]:.{n}f} / {b[i]:.{n}f}" for i, (_, n) in columns.items()), f"{a[5]:.2f}"]
        for size, (a, b) in zip(pixels, scores, strict=True)
    )
    table(["Megapixels", *(title for title, _ in columns.values()), "Core seconds to index"], rows)
    figure = Figure(figsize=(10, 3.2), layout="constrained")
    for axes, (column, (title, _)) in zip(figure.subplots(1, 3), columns.items(), strict=True):
        axes.semilogx(pixels, scores[..., column], "o-", label=["es", "es + APR"])
        axes.set(xlabel="Training megapixels", title=title)
        axes.grid(alpha=0.3)
    axes.semilogx(pixels, scores[:, 0, 5], "o--", label="indexing, once")
    axes.set_ylim(0)
    axes.legend()
    save_figure(figure, "apr-training-size.png")


def main():
    full = wants_full("also two more sets, the paper's own steps, and Figs. 2 and 3")
    sets = {"Set14": test_set("Set14")}
    if full:
        sets["scikit-image's photographs"] = kinds()["Photographs"]
        sets["every tenth Urban100"] = test_set("Urban100", 10)
    for name, images in sets.items():
        heading(f"APR: {name} at x3", f"The protocol of `psyco evaluate`. {machine()}.")
        header = [
            "Method",
            "PSNR",
            "SSIM",
            "Gain, dB",
            "Median gain",
            "Gain, SSIM",
            "Served",
            "Core seconds",
            "Seconds",
            "Most seconds",
        ]
        table(header, rows_of_table(truths(images), full and name == "Set14"))
    if full:
        figures(truths(test_set("Set5")))


if __name__ == "__main__":
    main()
