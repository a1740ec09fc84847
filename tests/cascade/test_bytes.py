"""The paths for 8-bit input: products in bytes, and skipping quiet pixels."""

import numpy as np
import pytest
from scipy.ndimage import uniform_filter

import psyco_numba as psyco
from psyco_numba.cascade import method
from psyco_numba.cascade.design import Design
from psyco_numba.cascade.stage import byte_steps
from psyco_numba.cascade.training.calibration import _rounded
from psyco_numba.engine import tiles
from psyco_numba.imaging.resample import reduce
from psyco_numba.runtime import products
from psyco_numba.runtime.jit import leaf_kernel
from psyco_numba.runtime.products import BLOCK
from psyco_numba.runtime.vectors import NARROW_SUMS, advance, pointer
from tests import naive


def without(model, *suffixes, **more):
    arrays = {name: array for name, array in model.arrays.items() if not name.endswith(suffixes)}
    return psyco.Model(model.name, model.family, model.scale, arrays | more, {})


@leaf_kernel
def _bytes_to_bytes(weights, gains, source, target):
    out = advance(pointer(target), BLOCK)
    products.bytes_to_bytes(pointer(weights), len(weights), len(source), pointer(gains), pointer(source), out)


def test_a_product_of_bytes_is_exact_until_it_saturates(rng):
    weights, values = (
        rng.integers(-127, 128, (8, 12), np.int8),
        rng.integers(256, size=(12, BLOCK), dtype=np.uint8),
    )
    weights[0], weights[1], values[:, 0] = 127, -127, 255
    gains = (2.0 ** -rng.integers(5, 9, 8)).astype("f")
    source = np.ascontiguousarray(values.reshape(3, 4, BLOCK).transpose(0, 2, 1)).view(np.int32)[..., 0]
    target = np.full((4, BLOCK), 7, np.int32)
    _bytes_to_bytes(weights.view(np.int32), gains, source, target)
    found = target[1:3, :, None].view(np.uint8).transpose(0, 2, 1).reshape(8, BLOCK)
    sums = weights.astype(int) @ values
    if NARROW_SUMS:
        twos, sums = (weights[..., None] * values.astype(int)).reshape(8, 3, 2, 2, BLOCK).sum(axis=3), 0
        for quad in range(3):
            sums = (sums + twos[:, quad].clip(-32768, 32767)).clip(-32768, 32767)
        sums = sums.sum(axis=1)
    assert (found == np.rint(sums * gains[:, None]).clip(0, 255)).all()
    assert (target[[0, 3]] == 7).all()


def test_rounding_with_feedback_errs_less_than_rounding_alone(rng):
    units = np.maximum(rng.normal(size=(24, 5)) @ rng.normal(size=(5, 2000)), 0)
    matrix, peaks = rng.normal(size=(16, 24)), units.max(axis=1)
    steps = byte_steps(matrix, peaks)[:, None] * 255 / peaks
    errors = [
        np.std((each * steps - matrix) @ units)
        for each in (_rounded(matrix, peaks, units), np.rint(matrix / steps))
    ]
    assert errors[0] < 0.7 * errors[1]


@pytest.mark.parametrize(("name", "scale"), [("fast", 2), ("photo", 3)])
def test_bytes_cost_next_to_nothing(photo, monkeypatch, name, scale):
    monkeypatch.setattr(method, "BYTE_PRODUCTS", True)  # other CPUs emulate the instruction
    high, model = photo[:240, :240, 1], without(psyco.load_model(name, scale), "quiet")
    low = np.rint(reduce(high, scale)).clip(0, 255).astype(np.uint8)
    results = [
        psyco.upscale(low, model=each).astype(int) for each in (model, without(model, "_peaks", "_bytes"))
    ]
    assert 0 < np.abs(results[0] - results[1]).mean() < 0.2
    in_bytes, in_pairs = (10 * np.log10(np.mean((result - high) ** 2)) for result in results)
    assert in_bytes - in_pairs < 0.03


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
