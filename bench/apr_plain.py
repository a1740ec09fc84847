"""The APR paper's Table I with baselines as plain as its text allows, on images as hard as its own.

A patch is 3x3 input pixels less their mean, and its detail is what bicubic enlargement lacks under it.
The training set is 26 photographs. APR takes the paper's own steps, and where a patch holds a feature,
the warped example's patches replace the method's candidates.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bench.images import T91, as_luma, read, test_set
from bench.report import heading, table
from psyco_numba.apr import es, mrf, nlm
from psyco_numba.apr.candidates import COUNT
from psyco_numba.apr.framework import SEARCH_RADIUS, Matcher
from psyco_numba.apr.index import Index
from psyco_numba.apr.lasso import Coder
from psyco_numba.apr.method import DEBLURRING_STEPS
from psyco_numba.apr.patches import FAINT, energies
from psyco_numba.apr.sharp_planes import sources_of
from psyco_numba.evaluation import quantise, without_border
from psyco_numba.imaging.metrics import psnr, ssim
from psyco_numba.imaging.resample import back_project, crop_to_multiple, enlarge, reduce
from psyco_numba.models import load_model
from psyco_numba.models.families import family_module

SCALE, TRAINING_IMAGES, ATOMS = 3, 26, 1024
CROP, HARD = 384, 24.0  # the paper's baselines score 19 to 23 dB


class Examples(NamedTuple):
    """Descriptions `(..., 9)` and details `(..., 81)`, both divided by the descriptions' lengths."""

    descriptions: np.ndarray
    details: np.ndarray


def describe(low):
    patches = sliding_window_view(np.pad(low, 1, "symmetric"), (3, 3)).reshape(*low.shape, 9)
    return patches - patches.mean(axis=2, keepdims=True)


def examples_in(sharp):
    """One for each pixel of the plane's reduction."""
    sharp = crop_to_multiple(sharp, SCALE)
    low = reduce(sharp, SCALE)
    lacking = np.pad(sharp - enlarge(low, SCALE), SCALE, "symmetric")
    details = sliding_window_view(lacking, (3 * SCALE,) * 2)[::SCALE, ::SCALE].reshape(*low.shape, -1)
    descriptions = describe(low)
    lengths = np.sqrt(energies(descriptions) + FAINT)[..., None]
    return Examples(descriptions / lengths, details / lengths)


def joined(parts):
    fields = zip(*parts, strict=True)
    return Examples(
        *(np.concatenate([each.reshape(-1, each.shape[-1]) for each in field]) for field in fields)
    )


def candidates(queries, examples):
    """The distances and details of the 16 best `examples` for each of `queries` `(..., 9)`."""
    found, products = Index(examples.descriptions, None).search(queries.reshape(-1, 9), COUNT, None)
    shape = *queries.shape[:-1], COUNT
    distances = 1 - products.reshape(shape) ** 2 / energies(queries)[..., None]
    return distances, (products[..., None] * examples.details[found]).reshape(*shape, -1)


def fine_searches(matcher, shape):
    """For each patch that holds a matched feature, the examples within the fine search's window."""
    squares, centres = matcher.warped((0, 0), shape)
    for square, (x, y) in zip(squares, centres.tolist(), strict=True):
        middle = (len(square) - SCALE) // 2
        phases = {phase: examples_in(square[phase[0] :, phase[1] :]) for phase in np.ndindex(SCALE, SCALE)}
        for down, across in np.argwhere(np.ones((3, 3))) - 1:
            if 0 <= y + down < shape[0] and 0 <= x + across < shape[1]:
                offsets = np.argwhere(np.ones((2 * SEARCH_RADIUS + 1,) * 2)) - SEARCH_RADIUS
                places = (middle + SCALE * np.array([down, across]) + offsets).tolist()
                picked = [
                    [field[row // SCALE, column // SCALE] for field in phases[row % SCALE, column % SCALE]]
                    for row, column in places
                ]
                yield (y + down, x + across), Examples(*map(np.array, zip(*picked, strict=True)))


def with_apr(matcher, queries, distances, details):
    """The candidates once warped examples have replaced those of the patches that hold a feature."""
    distances, details, served = distances.copy(), details.copy(), np.zeros(queries.shape[:2], bool)
    for at, examples in fine_searches(matcher, served.shape):
        products = examples.descriptions @ queries[at]
        best = np.argsort(-np.abs(products))[:COUNT]
        distances[at] = 1 - products[best] ** 2 / energies(queries[at])
        details[at], served[at] = products[best, None] * examples.details[best], True
    return distances, details, served


def assembled(low, details, deblurred):
    """Bicubic plus the details of every second patch, which overlap by one input pixel."""
    total, counts = np.zeros((2, *((side + 2) * SCALE for side in low.shape)), np.float32)
    for y, x in np.argwhere(np.ones(low.shape)[::2, ::2]) * 2:
        place = np.s_[y * SCALE : (y + 3) * SCALE, x * SCALE : (x + 3) * SCALE]
        total[place] += details[y, x].reshape(3 * SCALE, -1)
        counts[place] += 1
    plane = enlarge(low, SCALE) + (total / np.maximum(counts, 1))[SCALE:-SCALE, SCALE:-SCALE]
    return back_project(plane, low, SCALE, DEBLURRING_STEPS * deblurred)


def with_truth(truth, details, served):
    """The most that any example could do for the `served` patches."""
    lengths = np.sqrt(energies(describe(reduce(truth, SCALE))) + FAINT)[..., None]
    return np.where(served[..., None], examples_in(truth.astype(np.float32)).details * lengths, details)


class Plain:
    """Each method gives its results by name, and the share of patches that APR served.

    `truth` is read for the result named "bound" alone.
    """

    def __init__(self):
        paths = sorted(T91.glob("*.png"), key=lambda path: -path.stat().st_size)[:TRAINING_IMAGES]
        self.planes = [as_luma(read(path)).astype(np.float32) for path in paths]
        self.pool = joined(map(examples_in, self.planes))
        self.sources = sources_of(self.planes, SCALE, SCALE, None)

    def es(self, truth, low):
        queries = describe(low)

        def solved(distances, details):
            costs = es.FIDELITY * distances * energies(queries)[..., None]
            best = mrf.beliefs(costs.astype(np.float32), details, SCALE, None).argmin(axis=2)
            return np.take_along_axis(details, best[..., None, None], 2)[:, :, 0]

        own = candidates(queries, self.pool)
        *warped, served = with_apr(Matcher(low, SCALE, [self.sources], True, None), queries, *own)
        plain = solved(*own)
        choices = {"": plain, "APR": solved(*warped), "bound": with_truth(truth, plain, served)}
        return {name: assembled(low, details, False) for name, details in choices.items()}, served.mean()

    def nlm(self, truth, low):
        queries = describe(low)
        own = candidates(queries, joined([examples_in(low)]))
        *warped, served = with_apr(Matcher(low, SCALE, (), True, None), queries, *own)
        plain, apr = (np.einsum("yxk,yxkp->yxp", nlm.weights(far), details) for far, details in (own, warped))
        choices = {"": plain, "APR": apr, "bound": with_truth(truth, plain, served)}
        return {name: assembled(low, details, True) for name, details in choices.items()}, served.mean()

    @cached_property
    def dictionaries(self):
        """Raw patches drawn at random, as in Yang et al. (2008): from the pool, and half from APR's."""
        lows = (reduce(plane, SCALE) for plane in self.planes[::4])
        matchers = ((Matcher(low, SCALE, [self.sources], True, None, own=False), low.shape) for low in lows)
        warped = joined(
            examples_in(each) for matcher, shape in matchers for each in matcher.warped((0, 0), shape)[0]
        )

        def drawn(examples, count):
            strong = np.flatnonzero(energies(examples.descriptions) > 0.9)
            which = np.random.default_rng(0).choice(strong, count, replace=False)
            return Examples(*(field[which] for field in examples))

        halves = drawn(self.pool, ATOMS // 2), drawn(warped, ATOMS // 2)
        return {"": drawn(self.pool, ATOMS), "APR": joined(halves)}

    def sc(self, truth, low):
        queries, results = describe(low), {}
        lengths = np.sqrt(energies(queries) + FAINT)[..., None]
        for name, atoms in self.dictionaries.items():
            norms = np.linalg.norm(atoms.descriptions, axis=1, keepdims=True)
            codes = Coder(atoms.descriptions / norms, 0.1)((queries / lengths).reshape(-1, 9), None)
            details = (codes @ (atoms.details / norms)).reshape(*low.shape, -1) * lengths
            results[name] = assembled(low, details, True)
        return results, None


def score(truth, plane):
    pair = without_border(truth, SCALE), without_border(quantise(plane, truth.dtype), SCALE)
    return psnr(*pair), ssim(*pair)


def hard_images():
    """The middles of the photographs of Set14 and Kodak on which bicubic does as badly as in the paper."""
    for name, image in (test_set("Set14") | test_set("Kodak")).items():
        top, left = (max(side - CROP, 0) // 2 for side in image.shape[:2])
        truth = crop_to_multiple(as_luma(image)[top : top + CROP, left : left + CROP], SCALE)
        if score(truth, enlarge(reduce(truth, SCALE), SCALE))[0] < HARD:
            yield name, truth


def main():
    images, plain, rows = dict(hard_images()), Plain(), []
    pairs = [(truth, reduce(truth, SCALE)) for truth in images.values()]

    def mean(planes):
        return np.mean([score(truth, plane) for (truth, _), plane in zip(pairs, planes, strict=True)], axis=0)

    def row(name, alone, *others, served=None):
        gains = ("" if each is None else f"{each[0] - alone[0]:+.2f}" for each in others)
        rows.append([name, f"{alone[0]:.2f} / {alone[1]:.4f}", *gains, f"{served:.0%}" if served else ""])

    row("bicubic", mean(enlarge(low, SCALE) for _, low in pairs), None, None, None)
    for name in ("es", "nlm", "sc"):
        results, shares = zip(*(getattr(plain, name)(*pair) for pair in pairs), strict=True)
        scores = {key: mean(each[key] for each in results) for key in results[0]}
        served = shares[0] and np.mean(shares)
        row(f"Plain {name.upper()}", scores[""], scores["APR"], None, scores.get("bound"), served=served)
        arrays, load = load_model(name, SCALE).arrays, family_module(name).load
        ours, papers = load(arrays, SCALE), load({**arrays, "paper_steps": True}, SCALE)
        runs = (ours, False), (papers, True), (ours, True)
        row(
            f"`{name}`",
            *(mean(method.run(low, apr=apr).plane for _, low in pairs) for method, apr in runs),
            None,
        )
    heading("APR: the paper's settings beside ours", f"x3, on the middles of {', '.join(images)}.")
    table(["Baseline", "PSNR / SSIM", "The paper's APR", "Our APR", "True detail there", "Served"], rows)


if __name__ == "__main__":
    main()
