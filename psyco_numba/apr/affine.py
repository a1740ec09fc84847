"""Eq. 11 solved directly: the affine map under which an example best explains the pixels round a keypoint."""

import numpy as np

from psyco_numba.apr.sharp_planes import Matches, Pyramids
from psyco_numba.imaging.resample import bilinear_at
from psyco_numba.runtime.driver import bind, run_bands, worker_count
from psyco_numba.runtime.integers import ceil_div
from psyco_numba.runtime.jit import band_kernel, routine

FIT_RADIUS = 5  # input pixels
STEPS = 3
DAMPING = 0.02
MATCHES_PER_BAND = 32
UNKNOWNS = 8
GAIN, OFFSET, INPUT = 6, 7, 8  # the rows and columns that follow the map's six


@routine
def _solve(system: np.ndarray) -> None:
    """Gauss and Jordan on a positive definite `(n, n + 1)` system. The last column becomes the answer."""
    for pivot in range(UNKNOWNS):
        inverse = 1 / system[pivot, pivot]
        for column in range(UNKNOWNS + 1):
            system[pivot, column] *= inverse
        for row in range(UNKNOWNS):
            factor = system[row, pivot] if row != pivot else 0
            for column in range(UNKNOWNS + 1):
                system[row, column] -= factor * system[pivot, column]


@routine
def _normal_equations(
    source: np.ndarray, m: np.ndarray, low: np.ndarray, centre: np.ndarray, scale: int, system: np.ndarray
) -> None:
    """Overwrite the top of `system` with the normal equations at map `m`; the input's pixels come last."""
    terms = system[UNKNOWNS + 1]
    system[:] = 0
    for y in range(max(-FIT_RADIUS, -centre[1]), min(FIT_RADIUS + 1, low.shape[0] - centre[1])):
        for x in range(max(-FIT_RADIUS, -centre[0]), min(FIT_RADIUS + 1, low.shape[1] - centre[0])):
            u, v = (
                (m[0, 0] * x + m[0, 1] * y) * scale + m[0, 2],
                (m[1, 0] * x + m[1, 1] * y) * scale + m[1, 2],
            )
            value, along_u, along_v = bilinear_at(source, u, v)
            weight = 1 - (x * x + y * y) / (2 * FIT_RADIUS * FIT_RADIUS)
            gradient_u, gradient_v = weight * along_u, weight * along_v
            terms[0], terms[1], terms[2] = gradient_u * x, gradient_u * y, gradient_u
            terms[3], terms[4], terms[5] = gradient_v * x, gradient_v * y, gradient_v
            terms[GAIN], terms[OFFSET] = weight * value, weight
            terms[INPUT] = weight * low[centre[1] + y, centre[0] + x]
            for row in range(UNKNOWNS + 1):
                for column in range(UNKNOWNS + 1):
                    system[row, column] += terms[row] * terms[column]


@band_kernel
def _refine_band(
    band: int,
    worker: int,
    reduced: np.ndarray,
    matches: Matches,
    low: np.ndarray,
    scale: int,
    errors: np.ndarray,
    scratch: np.ndarray,
) -> None:
    system = scratch[worker]
    for match in range(band * MATCHES_PER_BAND, min((band + 1) * MATCHES_PER_BAND, len(errors))):
        start, height, width = matches.entries[match]
        source, m = reduced[start : start + height * width].reshape(height, width), matches.maps[match]
        _normal_equations(source, m, low, matches.centres[match], scale, system)
        for _ in range(STEPS):
            for row in range(3):  # along an edge, the pixels leave the map free
                damping = DAMPING * (system[row, row] + system[row + 3, row + 3]) + 1e-6
                system[row, row] += damping
                system[row + 3, row + 3] += damping
            system[GAIN, GAIN] += 1e-3
            _solve(system)
            gain = system[GAIN, INPUT] if abs(system[GAIN, INPUT]) > 1e-6 else 1e-6
            for axis in range(2):
                m[axis, 0] += min(max(system[3 * axis, INPUT] / gain / scale, -0.15), 0.15)
                m[axis, 1] += min(max(system[3 * axis + 1, INPUT] / gain / scale, -0.15), 0.15)
                m[axis, 2] += min(max(system[3 * axis + 2, INPUT] / gain, -scale), scale)
            _normal_equations(source, m, low, matches.centres[match], scale, system)
        theirs, ours = system[GAIN, OFFSET], system[INPUT, OFFSET]
        shared = system[GAIN, INPUT] - theirs * ours / system[OFFSET, OFFSET]
        their_energy = system[GAIN, GAIN] - theirs * theirs / system[OFFSET, OFFSET] + 1
        our_energy = system[INPUT, INPUT] - ours * ours / system[OFFSET, OFFSET] + 1
        errors[match] = 1 - shared * shared / (their_energy * our_energy)


def refine(
    pyramids: Pyramids, matches: Matches, low: np.ndarray, scale: int, threads: int | None
) -> np.ndarray:
    """Improve the affine maps of `matches` in place, by Gauss and Newton's method.

    Returns the share of the variance round each keypoint that its example then leaves unexplained.
    """
    errors = np.empty(len(matches.maps))
    scratch = np.empty((worker_count(threads), 2 * UNKNOWNS, UNKNOWNS + 1))
    step = bind(_refine_band, pyramids.reduced, matches, low, scale, errors, scratch)
    run_bands(ceil_div(len(errors), MATCHES_PER_BAND), step, threads=threads)
    return errors
