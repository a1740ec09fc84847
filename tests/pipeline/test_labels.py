"""The model that copies pixels."""

import dask.array as da
import numpy as np
import pytest
from PIL import Image

import psyco_numba as psyco
import psyco_numba.dask
from psyco_numba.pipeline import plan


@pytest.mark.parametrize("dtype", [bool, "uint8", "int32", ">u4", "int64", "float16"])
def test_labels_of_any_dtype_are_repeated(rng, dtype):
    labels = rng.integers(0, 3, (5, 7, 4)).astype(dtype)
    result = psyco.upscale(labels, 3, model="nearest")
    np.testing.assert_array_equal(result, labels.repeat(3, 0).repeat(3, 1))
    assert result.dtype == labels.dtype.newbyteorder("=")


@pytest.mark.parametrize("size", [(70, 90), (79, 151), (443, 509)])
def test_any_size_region_or_chunk_is_pillows_nearest(rng, size):
    labels = rng.integers(0, 2**31, (70, 90), np.int32)
    options = {"model": "nearest", **({"scale": 1} if size == labels.shape else {"size": size})}
    # Pillow sums its positions in floating point, so it may differ where a centre falls on an edge.
    whole = psyco.upscale(labels, **options)
    assert np.mean(whole == np.asarray(Image.fromarray(labels).resize(size[::-1], Image.NEAREST))) > 0.97
    steps, part = plan(labels.shape, **options), (slice(31, 66), slice(17, 80))
    np.testing.assert_array_equal(steps.upscale_region(labels[steps.window(*part)], *part), whole[part])
    np.testing.assert_array_equal(psyco_numba.dask.upscale(da.from_array(labels, 33), **options), whole)
