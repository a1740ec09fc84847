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


def initial_weights(design: Design, start: Mapping[str, np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """A vector that upscales like bicubic, but for the matrices that `start` has in the same shape.

    A cascade that is told nothing can start from one that restores, as that is when told of no damage.
    """
    vector = np.zeros(count_of(design.shapes), np.float32)
    matrices = split(design.shapes, vector)
    parts: list[Stage | Filter] = [*design.stages, *design.coarse, *design.fine]
    for stage in parts:
        names = [name for name, _ in stage.matrices()]
        for name in names:
            matrix = matrices[name]
            spare = DAMAGE_FEATURES * (name == names[0] and not design.restores)
            if name in start and start[name].shape in (matrix.shape, (len(matrix), matrix.shape[1] + spare)):
                matrix[:] = start[name][:, : matrix.shape[1]]
            elif name != names[-1]:
                matrix[:] = rng.normal(0, matrix.shape[1] ** -0.5, matrix.shape)
    return vector
