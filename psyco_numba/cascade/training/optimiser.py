"""SOAP (Vyas et al., 2024): Adam in the eigenbasis of each matrix's gradient covariances.

Neighbouring pixels are so alike that plain gradients point almost all one way. The rotation undoes
that, and for matrices this small it costs little beside the batch.
"""

import numpy as np

from psyco_numba.runtime.jit import kernel

_MOMENTUM, _SECOND_MOMENT, _COVARIANCE = 0.95, 0.99, 0.99
_STEPS_BETWEEN_BASES = 40

STATE = ("mean", "square", "left", "right", "left_basis", "right_basis")


def fresh_state(outputs: int, inputs: int) -> list[np.ndarray]:
    """The arrays named in `STATE`, before the first step."""
    moments = [np.zeros((outputs, inputs)), np.zeros((outputs, inputs))]
    covariances = [np.zeros((outputs, outputs)), np.zeros((inputs, inputs))]
    return [array.astype(np.float32) for array in (*moments, *covariances, np.eye(outputs), np.eye(inputs))]


def update(
    weights: np.ndarray, gradient: np.ndarray, state: list[np.ndarray], step: int, rate: float, decay: float
) -> None:
    """Take step number `step`, counted from 1, in place."""
    _advance(weights, gradient, *state, step, rate, decay)
    if step % _STEPS_BETWEEN_BASES == 0 or step < _STEPS_BETWEEN_BASES:
        mean, square, left, right, left_basis, right_basis = state
        new_left, new_right = (np.linalg.eigh(matrix.astype(np.float64))[1] for matrix in (left, right))
        turn_left, turn_right = new_left.T @ left_basis, right_basis.T @ new_right
        mean[:], square[:] = turn_left @ mean @ turn_right, turn_left**2 @ square @ turn_right**2
        left_basis[:], right_basis[:] = new_left, new_right


@kernel
def _blend(average: np.ndarray, sample: np.ndarray, keep: float) -> None:
    for row in range(average.shape[0]):
        for column in range(average.shape[1]):
            # The constant keeps a dead unit's averages from decaying into slow subnormal numbers.
            value = np.float32(keep) * average[row, column] + np.float32(1 - keep) * sample[row, column]
            average[row, column] = value + np.float32(1e-30)


@kernel
def _advance(
    weights: np.ndarray,
    gradient: np.ndarray,
    mean: np.ndarray,
    square: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    left_basis: np.ndarray,
    right_basis: np.ndarray,
    step: int,
    rate: float,
    decay: float,
) -> None:
    _blend(left, gradient @ gradient.T, _COVARIANCE)
    _blend(right, gradient.T @ gradient, _COVARIANCE)
    turned = left_basis.T @ gradient @ right_basis
    _blend(mean, turned, _MOMENTUM)
    _blend(square, turned * turned, _SECOND_MOMENT)
    unbias = np.float32(rate * np.sqrt(1 - _SECOND_MOMENT**step) / (1 - _MOMENTUM**step))
    change = left_basis @ (unbias * mean / (np.sqrt(square) + np.float32(1e-10))) @ right_basis.T
    for row in range(weights.shape[0]):
        for column in range(weights.shape[1]):
            weights[row, column] -= change[row, column] + np.float32(rate * decay) * weights[row, column]
