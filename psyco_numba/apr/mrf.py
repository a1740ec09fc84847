"""Freeman's Markov random field over patches, solved by min-sum belief propagation."""

import numpy as np

from psyco_numba.apr.candidates import COUNT
from psyco_numba.runtime.driver import bind, run_bands, worker_count
from psyco_numba.runtime.jit import band_kernel, routine
from psyco_numba.runtime.vectors import LANES, load, multiply_add, pointer, smaller, splat, store

ROUNDS = 3
RIGHT, BELOW, LEFT, ABOVE = range(4)


@routine
def _seam(
    first: np.ndarray,
    second: np.ndarray,
    scale: int,
    down: int,
    across: int,
    transposed: np.ndarray,
    costs: np.ndarray,
    back: np.ndarray,
) -> None:
    """Overwrite `costs[i, j]` and `back[j, i]` with the squared difference of `first[i]` and `second[j]`.

    It is taken where they overlap: `second` lies `down` and `across` pixels on. `transposed` is scratch,
    for one of its patches in each lane.
    """
    # Loops of a known length would be unrolled, and compile slowly.
    side, count = 3 * scale, costs.shape[1]
    for j in range(count):
        for pixel in range(side * side):
            transposed[pixel, j] = second[j, pixel]
    lanes = pointer(transposed)
    for i in range(0, count, 2):
        upper = lower = splat(0.0)
        for row in range(side - down):
            for column in range(side - across):
                theirs = load(lanes, (row * side + column) * COUNT)
                ours = np.uint64((row + down) * side + column + across)
                a, b = theirs - splat(first[i, ours]), theirs - splat(first[i + 1, ours])
                upper, lower = multiply_add(upper, a, a), multiply_add(lower, b, b)
        spare = side * side * COUNT
        store(lanes, spare, upper)
        store(lanes, spare + COUNT, lower)
        for j in range(count):
            costs[i, j] = back[j, i] = transposed[side * side, j]
            costs[i + 1, j] = back[j, i + 1] = transposed[side * side + 1, j]


@band_kernel
def _seams_band(
    y: int, worker: int, details: np.ndarray, scale: int, seams: np.ndarray, scratch: np.ndarray
) -> None:
    for x in range(details.shape[1]):
        for way in (RIGHT, BELOW):
            down, across = way, 1 - way
            if y + down < len(details) and x + across < details.shape[1]:
                there, back = seams[y, x, way], seams[y + down, x + across, way + 2]
                first, second = details[y, x], details[y + down, x + across]
                _seam(first, second, scale, down * scale, across * scale, scratch[worker], there, back)


@band_kernel
def _send_band(
    y: int,
    worker: int,
    costs: np.ndarray,
    seams: np.ndarray,
    messages: np.ndarray,
    colour: int,
    scratch: np.ndarray,
) -> None:
    """Patches of one colour of the chessboard send messages to their neighbours, which none then reads."""
    height, width, count = costs.shape
    belief, spare = scratch[worker, 0], scratch[worker, 1]
    for x in range((y + colour) % 2, width, 2):
        heard = messages[y, x]
        for way in range(4):
            to_y, to_x = y + (way == BELOW) - (way == ABOVE), x + (way == RIGHT) - (way == LEFT)
            if not (0 <= to_y < height and 0 <= to_x < width):
                continue
            least = np.float32(np.inf)
            for i in range(count):
                belief[i] = (
                    costs[y, x, i] + heard[0, i] + heard[1, i] + heard[2, i] + heard[3, i] - heard[way, i]
                )
                least = min(least, belief[i])
            seam, message = seams[y, x, way], messages[to_y, to_x, (way + 2) % 4]
            best = splat(np.inf)
            for i in range(count):
                best = smaller(best, splat(belief[i] - least) + load(pointer(seam), i * COUNT))
            store(pointer(spare), 0, best)
            for j in range(count):
                message[j] = spare[j]


def beliefs(costs: np.ndarray, details: np.ndarray, scale: int, threads: int | None) -> np.ndarray:
    """For each candidate `(h, w, 16)`, the least energy of a field that has it, up to a constant.

    The energy is the sum of the chosen `costs` and of squared differences where `details` overlap.
    """
    height, width = costs.shape[:2]
    # A vector may be longer than a row of 16, so loads need a spare row at the end.
    seams = np.zeros((height, width, 4, COUNT + 1, COUNT), np.float32)
    messages = np.zeros((height, width, 4, COUNT), np.float32)
    scratch = np.zeros((worker_count(threads), details.shape[3] + 2 + LANES // COUNT, COUNT), np.float32)
    run_bands(height, bind(_seams_band, details, scale, seams, scratch), threads=threads)
    for turn in range(2 * ROUNDS):
        run_bands(height, bind(_send_band, costs, seams, messages, turn % 2, scratch), threads=threads)
    return costs + messages.sum(axis=2)
