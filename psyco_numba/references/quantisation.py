"""Undoing JPEG's rounding of an input, as far as a reference shows what was rounded away.

The steps are read from the pixels, so an input that was once a JPEG counts too, if it was not cropped.
"""

import numpy as np

BLOCK = 8
ROUNDING = 2.5  # no coefficient that JPEG set to zero comes back from 8-bit pixels larger than this
MOST_BLOCKS = 20000

_ORDERS = np.arange(BLOCK)
_DCT = (
    np.cos(np.pi * _ORDERS[:, None] * (_ORDERS + 0.5) / BLOCK)
    * np.sqrt((2 - (_ORDERS[:, None] == 0)) / BLOCK)
).astype(np.float32)


def _coefficients(plane: np.ndarray) -> np.ndarray:
    """The DCT of each whole block, as `(rows, columns, 8, 8)`."""
    rows, columns = plane.shape[0] // BLOCK, plane.shape[1] // BLOCK
    blocks = plane[: rows * BLOCK, : columns * BLOCK].reshape(rows, BLOCK, columns, BLOCK).swapaxes(1, 2)
    return _DCT @ blocks @ _DCT.T


def estimate_steps(plane: np.ndarray) -> np.ndarray | None:
    """The 8x8 quantisation steps of a plane in 8-bit levels, or None if it shows none.

    A quantised coefficient is zero or at least one step, so its smallest other values give the step.
    """
    sizes = np.abs(_coefficients(plane)).reshape(-1, BLOCK * BLOCK)
    sizes = sizes[:: len(sizes) // MOST_BLOCKS + 1]
    steps, gaps = np.zeros(BLOCK * BLOCK, np.float32), []
    for index, column in enumerate(sizes.T[1:], 1):
        values = column[column > ROUNDING]
        if len(values) >= 10:
            steps[index] = step = np.quantile(values, 0.2)
            gaps.append(
                np.mean(np.abs(column - step / 2) < step / 4)
                < 0.25 * np.mean(np.abs(column - step) < step / 4)
            )
    if not gaps or np.mean(gaps) < 0.4:
        return None
    steps[0] = min(steps[1], steps[BLOCK])
    table = steps.reshape(BLOCK, BLOCK)
    below = np.maximum.accumulate(np.maximum.accumulate(table, axis=0), axis=1)
    return np.where(table > 2 * ROUNDING, table, below)


def within_steps(change: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """As much of `change` as rounding to `steps` could have taken away. It starts on a block's corner."""
    whole = np.pad(change, [(0, -side % BLOCK) for side in change.shape], "edge")
    blocks = _DCT.T @ _coefficients(whole).clip(-steps / 2, steps / 2) @ _DCT
    return blocks.swapaxes(1, 2).reshape(whole.shape)[: change.shape[0], : change.shape[1]]
