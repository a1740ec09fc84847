"""The paths for 8-bit input: products in bytes, and skipping quiet pixels."""

import numpy as np
import pytest
from scipy.ndimage import uniform_filter

import psyco_numba as psyco
from psyco_numba.cascade.design import Design
from psyco_numba.cascade.training.calibration import _rounded
from psyco_numba.engine import tiles
from psyco_numba.engine.canvas import RUN, Canvas
from psyco_numba.fold.blocks import FRAME, read_frame
from psyco_numba.fold.byte_blocks import fold_bytes
from psyco_numba.fold.windows import window
from psyco_numba.imaging.resample import reduce
from psyco_numba.runtime.byte_products import ByteMatrix, multiply_bytes
from psyco_numba.runtime.byte_vectors import BYTE_PRODUCTS, NARROW_SUMS, halves_of
from psyco_numba.runtime.jit import leaf_kernel
from psyco_numba.runtime.products import BLOCK
from psyco_numba.runtime.vectors import advance, pointer
from tests import naive
from tests.models.test_scores import SHIPPED

CASCADES = "photo", "photo-fast", "fast", "balanced", "best"


def without(model, *suffixes, **more):
    arrays = {name: array for name, array in model.arrays.items() if not name.endswith(suffixes)}
    return psyco.Model(model.name, model.family, model.scale, arrays | more, {})


needs_bytes = pytest.mark.skipif(not BYTE_PRODUCTS, reason="this CPU does not multiply bytes")


def as_quads(values):
    return np.ascontiguousarray(values.reshape(-1, 4, BLOCK).transpose(0, 2, 1)).view(np.int32)[..., 0]


def as_bytes(quads):
    return quads[..., None].view(np.uint8).transpose(0, 2, 1).reshape(-1, BLOCK)


@leaf_kernel
def _multiply(matrix, source, target):
    multiply_bytes(matrix, pointer(source), advance(pointer(target), BLOCK))


@leaf_kernel
def _fold(scratch, taps, folds, levels, patches):
    base = pointer(scratch)
    read_frame(pointer(folds), pointer(levels), RUN, base)
    fold_bytes(base, taps, RUN, base, pointer(patches), 1.0)


@needs_bytes
@pytest.mark.parametrize(("largest", "zero"), [(20, 0), (20, 128), (127, 0)])
def test_a_product_of_bytes_is_exact_until_it_saturates(rng, largest, zero):
    weights, values = (
        rng.integers(-largest, largest + 1, (8, 12), np.int8),
        rng.integers(256, size=(12, BLOCK), dtype=np.uint8),
    )
    weights[0], weights[1], values[:, 0] = largest, -largest, 255
    gains, target = 2.0 ** -rng.integers(5, 9, 8)[:, None], np.full((4, BLOCK), 7, np.int32)
    _multiply(ByteMatrix.to_bytes(weights, gains[:, 0], zero), as_quads(values), target)
    sums = weights.astype(int) @ (values.astype(int) - zero) + 0.5 / gains
    if NARROW_SUMS and largest == 127:
        twos = (weights[..., None] * values.astype(int)).reshape(8, 3, 2, 2, BLOCK).sum(axis=3)
        sums = 0.5 / gains[..., None] * [[1], [0]]
        for quad in range(3):
            sums = (sums + twos[:, quad].clip(-32768, 32767)).clip(-32768, 32767)
        sums = sums.sum(axis=1)
    assert (as_bytes(target[1:3]) == np.floor(sums * gains).clip(0, 255)).all()
    assert (target[[0, 3]] == 7).all()


@needs_bytes
@pytest.mark.parametrize("side", [3, 5, 7])
def test_folding_into_bytes_matches_numpy(rng, side):
    canvas, shape = Canvas(1, BLOCK, 3, 1, FRAME, 1), window(1, side, centre=False)
    image = canvas.view(0)[0]
    image[:] = rng.integers(256, size=image.shape)
    taps, folds = shape.taps(canvas, 0), np.arange(BLOCK, dtype=np.int32) % 16
    taps = taps._replace(offsets=taps.offsets + 3 * canvas.stride + 3)
    patches = np.zeros((shape.size // 4, BLOCK), np.int32)
    _fold(canvas.scratch, taps, folds.view("f"), image[3, 3:-3].copy(), patches)
    for x, found in enumerate(as_bytes(patches).T):
        patch = naive.read([image], shape, 3, 3 + x, [x >> bit & 1 for bit in range(4)], image[3, 3 + x])
        assert np.abs(found - (128 + 127 * patch / np.abs(patch).max())).max() < 0.501


def test_rounding_with_feedback_errs_less_than_rounding_alone(rng):
    units, weights = (
        np.maximum(rng.normal(size=(24, 5)) @ rng.normal(size=(5, 2000)), 0),
        rng.normal(0, 20, (16, 24)),
    )
    errors = [np.std((each - weights) @ units) for each in (_rounded(weights, units), np.rint(weights))]
    assert errors[0] < 0.7 * errors[1]


@pytest.mark.parametrize(("name", "scale"), [each for each in SHIPPED if each[0] in CASCADES])
def test_the_worst_patch_only_grazes_the_limit_of_a_first_layers_sums(name, scale):
    arrays = psyco.load_model(name, scale).arrays
    for stage in Design.of(arrays, scale).stages:
        sizes = np.abs(arrays[f"{stage.name}_0_bytes"].astype(int))
        assert sizes.reshape(-1, 2).sum(axis=1).max() * 255 < 2**15
        assert halves_of(sizes).max() * 127 < 1.03 * 2**15


@needs_bytes
@pytest.mark.parametrize(("name", "scale"), [("fast", 2), ("photo", 3)])
def test_bytes_cost_next_to_nothing(photo, name, scale):
    high, model = photo[:240, :240, 1], without(psyco.load_model(name, scale), "quiet")
    low = np.rint(reduce(high, scale)).clip(0, 255).astype(np.uint8)
    results = [
        psyco.upscale(low, model=each).astype(int) for each in (model, without(model, "_peaks", "_bytes"))
    ]
    assert 0 < np.abs(results[0] - results[1]).mean() < 0.2
    in_bytes, in_pairs = (10 * np.log10(np.mean((result - high) ** 2)) for result in results)
    assert in_bytes - in_pairs < 0.05


def test_skipping_is_a_mask_on_the_numpy_cascade(photo):
    model, image = without(psyco.load_model("fast", 2), "_peaks", "_bytes"), photo[60:72, 40:110, 1]
    pad, threshold = 7, Design.of(model.arrays, 2).quiet
    padded = np.pad(image.astype(float), pad, "symmetric")
    busy = uniform_filter(np.abs(padded - uniform_filter(padded, 3)), 3) > threshold + 1e-9
    assert 0.2 < busy.mean() < 0.8
    expected = naive.run_stages(model.arrays, 2, padded, lambda patch, y, x, fold: ((), busy[y, x]))
    inner = np.s_[2 * pad : -2 * pad]
    assert np.abs(psyco.upscale(image, model=model) - expected[inner, inner].clip(0, 255)).max() < 0.8


def test_a_quiet_gradient_is_bicubic_and_deeper_data_is_not(rng):
    sky = np.rint(
        np.add.outer(np.linspace(90, 110, 40), np.linspace(0, 30, 90)) + rng.normal(0, 0.7, (40, 90))
    )
    for dtype, same in ((np.uint8, True), (np.uint16, False)):
        ours, bicubic = (psyco.upscale(sky.astype(dtype), 2, model=name) for name in ("balanced", "bicubic"))
        assert (ours == bicubic).all() == same


@pytest.mark.parametrize("tile", [(5, 7), (16, 33), (3, 200)])
def test_skipping_does_not_depend_on_tiles(photo, monkeypatch, tile):
    image = photo[:60, :200, 1]
    whole = psyco.upscale(image, 3, model="balanced", threads=1)
    monkeypatch.setattr(tiles, "_tile_size", lambda *arguments: tile)
    assert (psyco.upscale(image, 3, model="balanced") == whole).all()
