"""A cascade's matrices as views of one vector, and their values before training."""

from collections.abc import Mapping

import numpy as np

from psyco_numba.cascade.design import DAMAGE_FEATURES, Design, Filter, Shapes, Stage


def count_of(shapes: Shapes) -> int:
    """The numbers in all the matrices."""
    return sum(rows * columns for rows, columns in shapes.values())


def split(shapes: Shapes, vector: np.ndarray) -> dict[str, np.ndarray]:
    """Each matrix by name, sharing memory with `vector`."""
    parts = np.split(vector, np.cumsum([rows * columns for rows, columns in shapes.values()]))
    return {name: part.reshape(shape) for (name, shape), part in zip(shapes.items(), parts, strict=False)}


def _lent(design: Design, start: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The matrices of `start`, by their names in `design`."""
    had, last = len(start.get("widths", ())), design.stages[-1]
    lent = dict(start)
    if 0 < had < len(design.stages):  # new stages go before the last
        for layer in range(3):
            lent[f"{last.name}_{layer}"] = lent.pop(f"stage{had - 1}_{layer}")
    for stage in design.stages:
        first, middle, final = (name for name, _ in stage.matrices())
        if first not in lent:
            continue
        if start.get("restores") and not design.restores:  # as it is when told of no damage
            lent[first] = lent[first][:, :-DAMAGE_FEATURES]
        if (more := stage.hidden[0] - len(lent[first])) > 0:  # new units, which the old ones do not read yet
            lent |= {name: np.pad(lent[name], ((0, 0), (0, more))) for name in (middle, final)}
    return lent


def initial_weights(design: Design, start: Mapping[str, np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """A vector that upscales like bicubic, but for the matrices of `start` that fit.

    A design that only adds stages or units to `start` begins with the same result.
    """
    vector = np.zeros(count_of(design.shapes), np.float32)
    matrices, lent = split(design.shapes, vector), _lent(design, start)
    parts: list[Stage | Filter] = [*design.stages, *design.coarse, *design.fine]
    for stage in parts:
        names = [name for name, _ in stage.matrices()]
        for name in names:
            matrix, rows = matrices[name], len(lent.get(name, ()))
            grows = isinstance(stage, Stage) and name != names[-1] and rows < len(matrix)
            if rows and lent[name].shape == (rows if grows else len(matrix), matrix.shape[1]):
                matrix[:rows], matrix = lent[name], matrix[rows:]
            if name != names[-1]:
                matrix[:] = rng.normal(0, matrix.shape[1] ** -0.5, matrix.shape)
    return vector
