import math

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view as windows
from scipy.ndimage import gaussian_filter

from psyco_numba.imaging import metrics
from psyco_numba.imaging.metrics import ifc, psnr, ssim


@pytest.fixture
def pair(photo):
    truth = photo[:150, :131, 1]
    return truth, truth & 0xF0


def plain_ssim(x, y):
    bell = np.exp(-(np.arange(-5, 6) ** 2) / 4.5)
    weights = np.outer(bell, bell) / bell.sum() ** 2
    a, b = windows(x.astype(float), (11, 11)), windows(y.astype(float), (11, 11))

    def mean(values):
        return (values * weights).sum(axis=(2, 3), keepdims=True)

    m, n = mean(a), mean(b)
    spread = mean((a - m) ** 2) + mean((b - n) ** 2)
    structure = (2 * mean((a - m) * (b - n)) + 7.65**2) / (spread + 7.65**2)
    return np.mean((2 * m * n + 2.55**2) / (m * m + n * n + 2.55**2) * structure)


def plain_subband_bits(source, received, window):
    height, width = (side // 3 * 3 for side in source.shape)
    covariance = np.cov(windows(source[:height, :width], (3, 3)).reshape(-1, 9).T, bias=True)
    eigenvalues, rim, bits = np.linalg.eigvalsh(covariance), 3 * math.ceil(window // 2 / 3), 0
    for y in range(rim + 1, height - rim, 3):
        for x in range(rim + 1, width - rim, 3):
            block = source[y - 1 : y + 2, x - 1 : x + 2].ravel()
            around = np.s_[y - window // 2 : y + window // 2 + 1, x - window // 2 : x + window // 2 + 1]
            sent, got = source[around].ravel(), received[around].ravel()
            gain = max(np.polyfit(sent, got, 1)[0], 0)
            multiplier = block @ np.linalg.solve(covariance, block) / 9
            bits += np.log2(1 + gain**2 * multiplier * eigenvalues / np.var(got - gain * sent)).sum()
    return bits


def test_psnr(pair):
    truth, _ = pair
    assert psnr(truth, truth) == math.inf
    assert psnr(truth, truth ^ 1) == pytest.approx(20 * math.log10(255))


def test_ssim_matches_its_definition(pair):
    assert ssim(*pair) == pytest.approx(plain_ssim(*pair), abs=1e-9)
    assert ssim(pair[0], pair[0]) == pytest.approx(1)


@pytest.mark.parametrize("window", [3, 5, 9, 17])
def test_subband_information_matches_its_plain_twin(rng, window):
    source = gaussian_filter(rng.normal(size=(29, 70)), 0.6).astype(np.float32)
    received = (0.3 * source + 0.3 * rng.normal(size=source.shape)).astype(np.float32)
    expected = plain_subband_bits(source.astype(float), received.astype(float), window)
    assert metrics._subband_bits(source, received, window, 2) == pytest.approx(expected, rel=1e-6)


def test_ifc_falls_with_blur_and_is_zero_for_flat_images(pair):
    truth = pair[0].astype(np.float32)
    assert ifc(truth, gaussian_filter(truth, 0.7)) > ifc(truth, gaussian_filter(truth, 2)) > 0
    assert ifc(truth, 0 * truth) == ifc(0 * truth + 9, truth) == 0


@pytest.mark.parametrize("metric", [psnr, ssim, ifc])
def test_units_do_not_matter(pair, metric):
    assert metric(*(each * 1e-5 for each in pair), 255e-5) == pytest.approx(metric(*pair), rel=1e-4)
