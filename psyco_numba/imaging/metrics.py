"""Full-reference quality of a 2-D plane: PSNR, SSIM and IFC. `peak` is the value of white less black."""

import math
from typing import Any

import cv2
import numpy as np

from psyco_numba.runtime.driver import bind, run_bands, worker_count
from psyco_numba.runtime.integers import ceil_div
from psyco_numba.runtime.jit import band_kernel

SSIM_WINDOW = 11

_STRIP_ROWS = 64  # keeps temporaries in the cache, and memory level on large images
_BLOCK = 3  # IFC models each 3x3 block of a subband as one vector
_RUN = 64  # columns whose products stay in the cache
_IFC_WINDOWS = (17, 9, 5, 3)  # over which the distortion is estimated, from the finest level down
_IFC_FLOOR = 1e-10  # a variance that stands for none


def _unfold(quadrant: list[list[float]], sign: int = 1) -> np.ndarray:
    """A filter from its top left quadrant. With `sign` -1 it is odd from left to right."""
    top = np.array(quadrant, np.float32) / 1e8
    top = np.hstack([top, sign * top[:, -2::-1]])
    return np.vstack([top, top[-2::-1]])


# Simoncelli's six-orientation steerable pyramid ("sp5"), with which IFC is defined, in units of 1e-8.
_FIRST_LOWPASS = _unfold(
    [[341614, -1551246, -3848215], [-1551246, 5586982, 15925570], [-3848215, 15925570, 40304148]]
)
_LOWPASS = 2 * _unfold(
    [
        [85404, -244917, -387812, -944432, -962054],
        [-244917, -523281, -661117, 410600, 1002988],
        [-387812, -661117, 1396746, 3277038, 3981393],
        [-944432, 410600, 3277038, 6426333, 8169618],
        [-962054, 1002988, 3981393, 8169618, 10096540],
    ]
)
_BANDPASS = _unfold(
    [
        [277643, -986904, -1021852, 0],
        [496194, -893064, -3075356, 0],
        [1026699, 1189859, -8226445, 0],
        [1455399, 2755155, -11732297, 0],
    ],
    sign=-1,
)


def psnr(truth: np.ndarray, image: np.ndarray, peak: float = 255) -> float:
    """Peak signal-to-noise ratio in dB; infinite if the two are equal."""
    error = sum(
        float(np.square(np.subtract(truth[rows], image[rows], dtype=np.float64) / peak).sum())
        for rows in _strips(len(truth), 0)
    )
    return 10 * math.log10(truth.size / error) if error else math.inf


def ssim(truth: np.ndarray, image: np.ndarray, peak: float = 255) -> float:
    """Mean structural similarity (Wang et al., 2004), over every whole 11x11 Gaussian window of sigma 1.5."""
    edge, total = SSIM_WINDOW // 2, 0.0
    for rows in _strips(len(truth), 2 * edge):
        x, y = truth[rows] / np.float64(peak), image[rows] / np.float64(peak)
        mean_x, mean_y, power, product = (
            cv2.GaussianBlur(plane, (SSIM_WINDOW, SSIM_WINDOW), 1.5)[edge:-edge, edge:-edge]
            for plane in (x, y, x * x + y * y, x * y)
        )
        mean_product, mean_power = mean_x * mean_y, mean_x**2 + mean_y**2
        luminance = (2 * mean_product + 0.01**2) / (mean_power + 0.01**2)
        structure = (2 * (product - mean_product) + 0.03**2) / (power - mean_power + 0.03**2)
        total += float((luminance * structure).sum())
    return total / math.prod(side - 2 * edge for side in truth.shape)


def ifc(truth: np.ndarray, image: np.ndarray, peak: float = 255, threads: int | None = None) -> float:
    """The information fidelity criterion (Sheikh, Bovik and de Veciana, 2005), in bits a pixel.

    This is the vector form that super-resolution papers report: two orientations at four levels.
    """
    black = np.float64(truth.min())
    planes = [_filter((plane - black) * (255 / peak), _FIRST_LOWPASS) for plane in (truth, image)]
    bits = 0.0
    for window in _IFC_WINDOWS:
        for taps in (_BANDPASS, _BANDPASS.T):
            bits += _subband_bits(_filter(planes[0], taps), _filter(planes[1], taps), window, threads)
        planes = [_filter(plane, _LOWPASS)[::2, ::2] for plane in planes]
    return bits / truth.size


def _strips(height: int, overlap: int) -> list[slice]:
    return [slice(top, top + _STRIP_ROWS + overlap) for top in range(0, height - overlap, _STRIP_ROWS)]


def _filter(plane: np.ndarray, taps: np.ndarray) -> np.ndarray:
    return cv2.filter2D(np.ascontiguousarray(plane, np.float32), -1, taps, borderType=cv2.BORDER_REFLECT_101)


def _subband_bits(source: np.ndarray, received: np.ndarray, window: int, threads: int | None) -> float:
    """What `received` tells of `source`, a Gaussian scale mixture, after a gain and white noise."""
    rim = ceil_div(window // 2, _BLOCK)  # blocks whose window would cross the border
    down, across = (side // _BLOCK for side in source.shape)
    if min(down, across) <= 2 * rim:
        return 0.0
    eigenvalues, axes = np.linalg.eigh(_block_covariance(source, down * _BLOCK, across * _BLOCK, threads))
    eigenvalues = np.where(eigenvalues > _IFC_FLOOR, eigenvalues, 0)
    whitening = axes * (eigenvalues > 0) / np.sqrt(eigenvalues.clip(min=_IFC_FLOOR))
    bits, sums = np.zeros(down - 2 * rim), np.empty((worker_count(threads), 5, source.shape[1]))
    step = bind(_block_row_bits, source, received, window, rim, eigenvalues, whitening, sums, bits)
    run_bands(len(bits), step, threads=threads)
    return float(bits.sum())


def _block_covariance(band: np.ndarray, height: int, width: int, threads: int | None) -> np.ndarray:
    """The covariance of all 3x3 blocks in the top left of `band`, overlapping ones included."""
    corners = height - _BLOCK + 1, width - _BLOCK + 1
    size = _BLOCK**2 + 1
    moments = np.zeros((ceil_div(corners[1], _RUN), size, size, _RUN))
    lines = np.ones((worker_count(threads), size, _RUN))
    run_bands(len(moments), bind(_add_moments, band, corners, lines, moments), threads=threads)
    lower = moments.sum(axis=(0, 3)) / math.prod(corners)
    means = lower[-1, :-1]
    return (lower + np.tril(lower, -1).T)[:-1, :-1] - np.outer(means, means)


@band_kernel
def _add_moments(run: int, worker: int, band: Any, size: Any, all_lines: Any, all_moments: Any) -> None:
    """Sum the products of a block's coefficients down a run of columns. The last line holds ones."""
    height, width = size
    lines, moments, left = all_lines[worker], all_moments[run], run * _RUN
    count = min(_RUN, width - left)
    for y in range(height):
        for k in range(_BLOCK**2):
            row = band[y + k // _BLOCK, left + k % _BLOCK :]
            for x in range(count):
                lines[k, x] = row[x]
        for j in range(len(lines)):
            for k in range(j + 1):
                for x in range(count):
                    moments[j, k, x] += lines[j, x] * lines[k, x]


@band_kernel
def _block_row_bits(
    index: int,
    worker: int,
    source: Any,
    received: Any,
    window: Any,
    rim: Any,
    eigenvalues: Any,
    whitening: Any,
    all_sums: Any,
    bits: Any,
) -> None:
    """Regress `received` on `source` round each block of a row, and add up the mutual information."""
    sums, top, before = all_sums[worker], (rim + index) * _BLOCK, window // 2 - _BLOCK // 2
    sums[:] = 0
    for y in range(top - before, top - before + window):
        sent_row, got_row = source[y], received[y]
        for x in range(len(sent_row)):
            a, b = np.float64(sent_row[x]), np.float64(got_row[x])
            sums[0, x] += a
            sums[1, x] += b
            sums[2, x] += a * a
            sums[3, x] += b * b
            sums[4, x] += a * b
    area = window * window
    for left in range(rim * _BLOCK, (source.shape[1] // _BLOCK - rim) * _BLOCK, _BLOCK):
        sent = got = sent_power = got_power = product = 0.0
        for x in range(np.uint64(left - before), np.uint64(left - before + window)):
            sent, got, product = sent + sums[0, x], got + sums[1, x], product + sums[4, x]
            sent_power, got_power = sent_power + sums[2, x], got_power + sums[3, x]
        variance, covariance = (sent_power - sent * sent / area) / area, (product - sent * got / area) / area
        if variance <= _IFC_FLOOR or covariance <= 0:
            continue
        gain = covariance / variance
        noise = max((got_power - got * got / area) / area - gain * covariance, 0) + _IFC_FLOOR
        multiplier = 0.0
        for axis in range(_BLOCK**2):
            coordinate = 0.0
            for k in range(_BLOCK**2):
                coordinate += (
                    source[np.uint64(top + k // _BLOCK), np.uint64(left + k % _BLOCK)] * whitening[k, axis]
                )
            multiplier += coordinate * coordinate / _BLOCK**2
        ratio, information = gain * gain * multiplier / noise, 1.0
        for eigenvalue in eigenvalues:
            information *= 1 + ratio * eigenvalue
        bits[index] += math.log2(information)
