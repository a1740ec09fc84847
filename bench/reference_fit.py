"""Fit the coefficients in `references/calibration.py`, and print them. It takes several minutes.

The pairs are boat and bikes, and synthetic ones from two folders of photographs: CLIC2025 and CID22.
"""

import argparse
from functools import partial
from itertools import permutations
from pathlib import Path
from typing import NamedTuple

import cv2
import matplotlib
import numpy as np
from PIL import Image, ImageFont
from scipy.optimize import minimize
from scipy.special import expit

import psyco_numba as psyco
from bench.images import SHARED
from bench.reference_pairs import damaged, jpeg_damage, two_shots, written
from psyco_numba.align.homography import translation
from psyco_numba.align.photograph import Photograph
from psyco_numba.align.registration import Landmarks, register
from psyco_numba.align.statistics import on_fine_grid
from psyco_numba.align.warp import warp
from psyco_numba.evaluation import quantise
from psyco_numba.imaging.damage import Damage
from psyco_numba.imaging.resample import enlarge
from psyco_numba.references import calibration
from psyco_numba.references.detail import Extractor
from psyco_numba.references.guide import REFERENCE_DETAIL
from psyco_numba.references.view import View

SCENE, SHOT = 576, 336
FONTS = "DejaVuSans", "DejaVuSans-Bold", "DejaVuSansMono", "DejaVuSerif", "STIXGeneral", "cmss10"
SAMPLES, SAMPLES_OF_A_LINE = 500, 80
FAINT_LINE = 900**2  # the energy of an alteration in grey ink; a fainter one counts for less
ALLOWED, STRICTNESS = 0.007, 5000  # how far a line may move freely, and the weight of its squared excess


class Pair(NamedTuple):
    group: str
    truth: np.ndarray
    low: np.ndarray
    reference: np.ndarray
    damage: Damage
    altered: np.ndarray | None = None
    """`truth` with the reference's writing, whose three lines lie in the thirds of its height."""


def _luma(path):
    return np.array(Image.open(path).convert("L"))


def _real_shots():
    for scene, numbers in (("boat", (1, 2, 4)), ("bikes", (1, 3))):
        for pair in permutations(numbers, 2):
            if (scene, pair[0]) != ("bikes", 3):  # it is out of focus, and has no detail to gain
                yield (
                    scene,
                    *(_luma(SHARED / "datasets" / "pairs" / scene / f"img{each}.png") for each in pair),
                )


def real_pairs():
    for scene, whole, reference in _real_shots():
        truth = whole[100:580, 200:680]
        for scale, blur, quality in ((3, 0, None), (4, 0, None), (3, 1.2, None), (3, 0, 75)):
            damage = jpeg_damage(quality) if quality else Damage()
            yield Pair(scene, truth, damaged(truth, scale, blur, quality), reference, damage)


def written_real_pairs():
    """Without these, the gates would learn that real photographs never lie."""
    rng = np.random.default_rng(2)
    for scene, whole, shot in _real_shots():
        homography = psyco.match(whole, shot).homography
        for scale, (y, x) in zip((3, 4, 3, 4, 4), rng.integers((80, 150), (270, 380), (5, 2)), strict=True):
            plain, quality = whole[y : y + SHOT, x : x + SHOT], int(rng.integers(45, 85))
            truth, altered = _with_writing(rng, plain)
            ink, place = altered - plain.astype(np.float32), homography @ translation(x, y)
            ink = warp(ink, np.linalg.inv(place), shot.shape)
            low = damaged(truth, scale, 0, quality)
            yield Pair(scene, truth, low, quantise(shot + ink, shot.dtype), jpeg_damage(quality), altered)


def _scene(rng, photograph):
    """The most detailed of three crops."""
    corners = rng.integers(0, np.subtract(photograph.shape, SCENE), (3, 2))
    crops = (photograph[y : y + SCENE, x : x + SCENE] for y, x in corners)
    return max(crops, key=lambda crop: np.abs(np.diff(crop[::3, ::3].astype(int))).mean())


def _with_writing(rng, scene):
    """Two copies of `scene` with three amounts, which differ in most of their digits."""
    copies, step = [scene, scene], len(scene) / SHOT
    for line in range(3):
        size, name = rng.uniform(11, 20) * step, rng.choice([*FONTS, ""])
        file = Path(matplotlib.get_data_path()) / "fonts" / "ttf" / f"{name}.ttf"
        font = ImageFont.truetype(file, size) if name else ImageFont.load_default(size)
        x, y = (int(step * each) for each in (rng.uniform(65, 150), 70 + 90 * line + rng.uniform(-9, 9)))
        dark = scene[y : y + int(size), x : x + int(6 * size)].mean() < 128 + rng.normal(0, 30)
        ink = int(abs(255 * dark - 110 * rng.random() ** 3))
        digits = rng.integers(10, size=6)
        others = np.where(rng.random(6) < 0.75, (digits + rng.integers(1, 10, 6)) % 10, digits)
        texts = ("No {},{}{}{}.{}{}".format(*each) for each in (digits, others))
        copies = [written(copy, text, (x, y), font, ink) for copy, text in zip(copies, texts, strict=True)]
    return copies


def _spoilt(rng, truth, kind):
    """The input, and its damage."""
    scale = int(rng.choice([2, 3, 3, 4, 4, 4]))
    if kind == "noise":
        sigma, low = rng.uniform(1, 8), damaged(truth, scale)
        return quantise(low + rng.normal(0, sigma, low.shape), low.dtype), Damage(noise=sigma)
    quality = int(rng.integers(40, 93)) if kind == "JPEG" else None
    low = damaged(truth, scale, rng.uniform(0.7, 1.2) * (kind == "blur"), quality)
    return low, jpeg_damage(quality) if quality else Damage()


def synthetic_pairs(folder):
    rng = np.random.default_rng(0)
    for path in sorted(Path(folder).glob("*.png")):
        photograph = _luma(path)
        for kind in ("clean", "clean", "blur", "JPEG", "JPEG", "JPEG", "JPEG", "noise"):
            scene, seed, lies = _scene(rng, photograph), rng.integers(2**32), kind in ("JPEG", "noise")
            (truth, _), (altered, reference) = (
                two_shots(np.random.default_rng(seed), each.astype(np.float32), SHOT)
                for each in (_with_writing(rng, scene) if lies else (scene, scene))
            )
            if lies and rng.random() < 0.4:  # an edited copy, which agrees everywhere else
                reference = altered
            low, damage = _spoilt(rng, truth, kind)
            yield Pair("synthetic", truth, low, reference, damage, altered if lies else None)


def edited_pairs(folder):
    """Photographs as they are, whose references differ in their writing alone. These are the most trusted."""
    rng = np.random.default_rng(1)
    for path in sorted(Path(folder).glob("*.png"))[:134:2]:
        photograph = _luma(path)
        for scale, (y, x) in enumerate(rng.integers(0, np.subtract(photograph.shape, SHOT), (2, 2)), 3):
            truth, altered = _with_writing(rng, photograph[y : y + SHOT, x : x + SHOT])
            quality, turn = int(rng.integers(40, 85)), cv2.getRotationMatrix2D((160, 160), 9, 1.1)
            turned = cv2.warpAffine(altered, turn, (SHOT, SHOT), flags=cv2.INTER_LANCZOS4)
            reference = turned if rng.random() < 0.5 else altered
            yield Pair(
                "synthetic",
                truth,
                damaged(truth, scale, 0, quality),
                reference,
                jpeg_damage(quality),
                altered,
            )


def aligned(pair):
    """The window of the input that the reference covers, and the reference there; None if it is not found."""
    image, reference = (
        Photograph(each[..., None], rgb=False, alpha=False) for each in (pair.low, pair.reference)
    )
    match = register(Landmarks(image.overall()), Landmarks(reference.overall(), REFERENCE_DETAIL)).match
    if match is None:
        return None
    double = partial(psyco.upscale, scale=2, damage=Damage())
    view = View(image, reference, match, len(pair.truth) // len(pair.low), 1, double=double)
    return view.window, view.align(image.overall(view.window))


class Summary(NamedTuple):
    """For each input pixel: the statistics, and sums over its result pixels that give any weights' error."""

    group: str
    quality: dict
    risk: dict
    products: np.ndarray
    """`(N, K, K)`: among the terms, the back-projection's own step and the base's error."""
    moves: np.ndarray
    """`(N, K - 1)`: the share of the way to its line's altered writing that each of those goes."""
    lines: np.ndarray
    """Which line is near, or -1."""


def summarise(pair, window, reference, model):
    scale, low = len(pair.truth) // len(pair.low), pair.low[window].astype(np.float32)

    def run(plane, damage=Damage()):  # noqa: B008
        return psyco.upscale(plane, scale, model=model, damage=damage)

    def by_pixel(plane):
        return plane.reshape(len(low), scale, -1, scale).swapaxes(1, 2).reshape(low.size, -1)

    extractor, base = Extractor(run, scale, False, 1), run(low, pair.damage)
    found = extractor.analyse(low, base, reference, pair.damage)
    confidence = found.evidence.verdict.confidence * found.sharpness
    terms = [term * on_fine_grid(confidence, scale) for term in found.terms]
    terms = [term - enlarge(extractor.observe(term, found.undone), scale) for term in terms]
    part = tuple(slice(span.start * scale, span.stop * scale) for span in window)
    error = pair.truth[part] - base.clip(0, 255)
    planes = np.stack(
        [by_pixel(each) for each in (*terms, enlarge(confidence * found.shortfall, scale), error)], 1
    )
    lines, moves = np.full(low.size, -1), np.zeros((low.size, len(terms) + 1), np.float32)
    if pair.altered is not None:
        lie = by_pixel(pair.altered[part].astype(np.float32) - pair.truth[part])
        energy = (lie**2).sum(axis=1)
        near = cv2.dilate(
            (energy > 4 * scale**2).reshape(low.shape).astype(np.uint8), np.ones((3, 3))
        ).ravel()
        rows = np.arange(low.size) // low.shape[1] + window[0].start
        lines = np.where(near, rows * 3 // len(pair.low), -1)
        totals = np.maximum(np.bincount(lines + 1, energy)[lines + 1], FAINT_LINE)
        moves = np.einsum("nkp,np->nk", planes[:, :-1], lie) / totals[:, None]
    quality, risk = (
        {name: np.broadcast_to(value, low.shape).ravel() for name, value in each}
        for each in (found.evidence.quality(), found.evidence.risk() if pair.damage.harmful else ())
    )
    return Summary(pair.group, quality, risk, planes @ planes.swapaxes(1, 2), moves, lines)


def _design(statistics, names, which=slice(None)):
    columns = [statistics[name][which] for name in names]
    return np.stack([np.ones_like(columns[0]), *columns], axis=1).astype(np.float32)


def _honest_sample(rng, summary):
    """Pixels away from altered writing, drawn by how much they matter, and their products to that scale."""
    importance = np.einsum("nkk->n", summary.products).astype(float) * (summary.lines < 0)
    chances = importance / importance.sum()
    which = rng.choice(len(chances), SAMPLES, p=chances)
    return which, (summary.products[which] / chances[which, None, None]).astype(np.float32)


def _shares(summaries):
    """Real pairs count for a third."""
    real = np.array([each.group != "synthetic" for each in summaries])
    shares = np.where(real, 1 / max(real.sum(), 1), 2 / (~real).sum())
    return (shares / shares.sum()).astype(np.float32)


def _minimise(loss, design, outputs, ridge):
    """The coefficients `(1 + statistics, outputs)` of least `loss`, which takes the logistic's values."""
    mean, deviation = design.mean(axis=0), design.std(axis=0)
    mean[0], deviation[0] = 0, 1
    standard = (design - mean) / deviation

    def objective(flat):
        coefficients = flat.reshape(-1, outputs).astype(np.float32)
        values = expit(standard @ coefficients)
        value, gradient = loss(values)
        pull = ridge * coefficients * (np.arange(len(coefficients)) > 0)[:, None]
        gradient = standard.T @ (gradient * values * (1 - values)) + pull
        return float(value + (pull * coefficients).sum() / 2), gradient.ravel().astype(float)

    start = np.random.default_rng(0).normal(0, 0.1, design.shape[1] * outputs)
    found = minimize(objective, start, jac=True, method="L-BFGS-B", options={"maxiter": 150}).x
    coefficients = found.reshape(-1, outputs) / deviation[:, None]
    coefficients[0] -= mean @ coefficients
    return coefficients


def _weights(values):
    """The terms' weights, then 1 for the back-projection."""
    least, most = np.array(calibration.LIMITS, np.float32).T
    return np.concatenate([least + values * (most - least), np.ones_like(values[..., :1])], axis=-1)


def fit_weights(summaries, names, ridge=3e-3):
    """Minimise the mean of the pairs' errors in decibels."""
    rng, shares = np.random.default_rng(0), _shares(summaries)
    which, products = zip(*(_honest_sample(rng, each) for each in summaries), strict=True)
    design = np.concatenate(
        [_design(each.quality, names, at) for each, at in zip(summaries, which, strict=True)]
    )
    products, spans = np.stack(products), np.diff(calibration.LIMITS).ravel().astype(np.float32)

    def loss(values):
        weights = _weights(values.reshape(len(summaries), SAMPLES, -1))
        weights = np.concatenate([weights, -weights[..., -1:]], axis=-1)
        pulls = np.einsum("cnij,cnj->cni", products, weights)
        errors = (pulls * weights).sum(axis=(1, 2))
        gradient = 2 * pulls[..., : len(spans)] * spans * (shares / errors)[:, None, None]
        return shares @ np.log(errors), gradient.reshape(values.shape)

    return _minimise(loss, design, len(spans), ridge)


def fit_gates(summaries, weights, names, count=3, ridge=1e-3):
    """The same over damaged pairs, with a penalty on each line that moves towards its altered writing.

    `weights` has those of each summary's pixels.
    """
    rng, shares = np.random.default_rng(0), _shares(summaries)
    designs, parabolas, line_designs, moves = [], [], [], []
    for summary, weight in zip(summaries, weights, strict=True):
        which, products = _honest_sample(rng, summary)
        square = np.einsum("ni,nij,nj->n", weight[which], products[:, :-1, :-1], weight[which])
        parabolas.append([square, (products[:, -1, :-1] * weight[which]).sum(axis=1), products[:, -1, -1]])
        designs.append(_design(summary.risk, names, which))
        move = (summary.moves * weight).sum(axis=1)
        for line in np.unique(summary.lines)[1:]:
            own = move * (summary.lines == line)
            which = np.argsort(-np.abs(own))[:SAMPLES_OF_A_LINE]
            line_designs.append(_design(summary.risk, names, which))
            moves.append(own[which])
    (square, linear, constant), moves = np.swapaxes(parabolas, 0, 1), np.array(moves, np.float32)

    def loss(values):
        gates = values.prod(axis=1)
        honest, lying = gates[: square.size].reshape(square.shape), gates[square.size :].reshape(moves.shape)
        errors = (square * honest**2 - 2 * linear * honest + constant).sum(axis=1)
        excess = np.maximum((lying * moves).sum(axis=1) - ALLOWED, 0)
        gradient = np.append(
            2 * (square * honest - linear) * (shares / errors)[:, None],
            2 * STRICTNESS * excess[:, None] * moves / len(moves),
        )
        value = shares @ np.log(errors) + STRICTNESS * np.mean(excess**2)
        return value, (gradient * gates)[:, None] / np.maximum(values, 1e-20)

    return _minimise(loss, np.concatenate(designs + line_designs), count, ridge)


def weights_of(summary, names, coefficients):
    return _weights(expit(_design(summary.quality, names) @ coefficients.astype(np.float32)))


def _print(title, names, coefficients):
    print(f"{title} = {{")
    for name, row in zip(["constant", *names], coefficients, strict=True):
        print(f'    "{name}": ({", ".join(f"{value:z.3f}" for value in row)}),')
    print("}")


def fit_all(summaries):
    names = list(summaries[0].quality)
    coefficients = fit_weights(summaries, names)
    _print("WEIGHTS", names, coefficients)
    spoilt = [each for each in summaries if each.risk]
    weights, names = [weights_of(each, names, coefficients) for each in spoilt], list(spoilt[0].risk)
    _print("GATES", names, fit_gates(spoilt, weights, names))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("large", help=f"a folder of PNG photographs of over {SCENE} pixels a side")
    parser.add_argument("small", help=f"another, of over {SHOT}")
    folders = parser.parse_args()
    pairs = [
        *real_pairs(),
        *written_real_pairs(),
        *synthetic_pairs(folders.large),
        *edited_pairs(folders.small),
    ]
    found = ((pair, aligned(pair)) for pair in pairs)
    models = ("balanced", "photo")
    fit_all([summarise(pair, *view, models[n % 2]) for n, (pair, view) in enumerate(found) if view])


if __name__ == "__main__":
    main()
