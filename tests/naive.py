"""Slow, obvious twins of the kernels, in float64. They share only the order of features with the package."""

import numpy as np

from psyco_numba.fold.windows import window

AXES = ("sign", "horizontal", "vertical", "transpose")


def _cubic(x):
    x = abs(x)
    return 1.5 * x**3 - 2.5 * x**2 + 1 if x <= 1 else -0.5 * x**3 + 2.5 * x**2 - 4 * x + 2 if x < 2 else 0


SHAPES = {
    "bicubic": _cubic,
    "lanczos": lambda x: np.sinc(x) * np.sinc(x / 3) * (abs(x) < 3),
    "bilinear": lambda x: max(1 - abs(x), 0),
    "box": lambda x: float(-0.5 <= x < 0.5),
}


def resize_matrix(before, after, kernel="bicubic"):
    stretch = max(before / after, 1)
    reach = int(3 * stretch) + 2
    source, matrix = np.pad(np.arange(before), reach + 1, "symmetric"), np.zeros((after, before))
    for row in range(after):
        centre = (row + 0.5) * before / after - 0.5
        for index in range(int(centre) - reach, int(centre) + reach + 1):
            matrix[row, source[index + reach + 1]] += SHAPES[kernel]((centre - index) / stretch)
    return matrix / matrix.sum(axis=1, keepdims=True)


def resize(image, size, kernel="bicubic"):
    down, across = (resize_matrix(*sides, kernel) for sides in zip(image.shape, size, strict=False))
    return np.einsum("oi,ij...,pj->op...", down, image.astype(float), across, optimize=True)


def enlarge(image, scale):
    return resize(image, (image.shape[0] * scale, image.shape[1] * scale))


def choose_fold(patch, axes=AXES, weights=1):
    """Whether to negate, mirror left-right, mirror top-bottom and transpose."""
    angles = np.pi * (np.arange(len(patch)) + 0.5) / len(patch)
    basis = np.cos(np.arange(3)[:, None] * angles)
    tests = np.einsum("ky,mx->kmyx", basis, basis) * weights
    b = (tests * patch).sum(axis=(2, 3)) / np.linalg.norm(tests, axis=(2, 3))
    tie = 1e-3 * sum(abs(b[k]) for k in ((2, 2), (1, 1), (1, 0), (0, 1), (2, 0), (0, 2)))

    def negative(test, second):
        return test < 0 if abs(test) > tie else second < -tie

    corner = b[1, 1] * np.sign(b[1, 0] * b[0, 1]) * (min(abs(b[1, 0]), abs(b[0, 1])) >= tie)
    even = b[2, 0] + b[0, 2]
    negate = negative(b[2, 2], even if abs(even) > tie else corner) and "sign" in axes
    b = -b if negate else b
    across = negative(b[0, 1], -b[1, 1] if b[1, 0] < -tie else b[1, 1])
    down = negative(b[1, 0], -b[1, 1] if across else b[1, 1])
    turn = negative(abs(b[1, 0]) - abs(b[0, 1]), b[2, 0] - b[0, 2])
    return negate, across and "horizontal" in axes, down and "vertical" in axes, turn and "transpose" in axes


def _view(square, fold):
    _, across, down, turn = fold
    square = square[:: -1 if down else 1, :: -1 if across else 1]
    return square.T if turn else square


def _square(image, scale, side, y, x):
    top, left = (scale * at - (side - scale) // 2 for at in (y, x))
    return image[top : top + side, left : left + side]


def read(images, shape, y, x, fold, level):
    """The canonical features of the window `shape` at input pixel `(y, x)`."""
    views = [
        _view(_square(i, shape.scale, side, y, x), fold) for i, side in zip(images, shape.sides, strict=True)
    ]
    return (np.array([views[k][row, column] for k, row, column in shape.pixels]) - level) * (1 - 2 * fold[0])


def add(images, shape, y, x, fold, values):
    views = [
        _view(_square(i, shape.scale, side, y, x), fold) for i, side in zip(images, shape.sides, strict=True)
    ]
    for (k, row, column), value in zip(shape.pixels, values, strict=False):
        views[k][row, column] += value * (1 - 2 * fold[0])


def _inner(image, margin):
    return [
        (y, x) for y in range(margin, len(image) - margin) for x in range(margin, image.shape[1] - margin)
    ]


def folds_of(levels, margin=3):
    """A cascade's fold for each cell."""
    gaussian = np.exp(-np.add.outer([1, 0, 1], [1, 0, 1]) / (2 * 0.5**2))
    gaussian[1, 1] = 0
    return {
        (y, x): choose_fold(_square(levels, 1, 3, y, x) - levels[y, x], AXES, gaussian)
        for y, x in _inner(levels, margin)
    }


def cell_means(image, cell=2):
    return image.reshape(len(image) // cell, cell, -1, cell).mean(axis=(1, 3))


def run_stages(arrays, scale, image, conditions=lambda patch, y, x, fold: ((), 1)):
    """Luma's stages on a padded image. `conditions` gives a cell's further features and its strength."""
    sides, stages, cell = arrays["sides"].tolist(), len(arrays["widths"]), 2 if scale == 1 else 1
    levels = cell_means(image, cell)
    folds, sources, reads = folds_of(levels), [image], window(cell, sides[0], centre=False)
    told = {
        at: conditions(read(sources, reads, *at, fold, levels[at]), *at, fold) for at, fold in folds.items()
    }
    targets, writes = [enlarge(image, 2 // cell) for _ in sides[1:-1]], window(2, *sides[1:-1])
    for stage in range(stages):
        if stage == stages - 1:
            targets, writes = (
                [resize(sources[0], np.multiply(image.shape, scale))],
                window(scale * cell, sides[-1]),
            )
        for (y, x), fold in folds.items():
            features, strength = told[y, x]
            values = np.append(read(sources, reads, y, x, fold, levels[y, x]), features)
            for layer in range(3):
                values = arrays[f"stage{stage}_{layer}"] @ (np.maximum(values, 0) if layer else values)
            add(targets, writes, y, x, fold, values * strength)
        sources, reads, targets = targets, writes, [target.copy() for target in targets]
    return sources[0]


def cascade(arrays, scale, image):
    pad = 2 * len(arrays["widths"]) + 3
    result = run_stages(arrays, scale, np.pad(image.astype(float), pad, "symmetric"))
    return result[pad * scale : -pad * scale, pad * scale : -pad * scale]


def back_project(low, size):
    coarse = resize(low, size)
    for _ in range(5):
        coarse += resize(low - resize(coarse, low.shape), size)
    return coarse


def coarse_image(low, scale):
    height, width = low.shape
    return back_project(back_project(low, (height * scale, width)), (height * scale, width * scale))


def anchored(arrays, scale, image):
    """With an exhaustive search."""
    axes = [axis for axis, on in zip(AXES, arrays["symmetries"], strict=True) if on]
    low, patch = np.pad(image.astype(float), 12, "symmetric"), window(scale, 3 * scale)
    coarse = coarse_image(low, scale)
    result = coarse.copy()
    for y, x in _inner(low, 11):
        square = _square(coarse, scale, 3 * scale, y, x)
        fold = choose_fold(square - square.mean(), axes)
        code = arrays["basis"] @ read([coarse], patch, y, x, fold, square.mean())
        scores = arrays["anchors"] @ code
        anchor = np.argmax(abs(scores) if "sign" in axes else scores)
        add([result], patch, y, x, fold, arrays["regressors"][anchor].astype(float) @ code / 9)
    return result[12 * scale : -12 * scale, 12 * scale : -12 * scale]
