"""A cascade's matrices as views of one vector, and their values before training."""

from collections.abc import Mapping

import numpy as np

from psyco_numba.cascade.design import Design


def split(design: Design, vector: np.ndarray) -> dict[str, np.ndarray]:
    """Each matrix by name, sharing memory with `vector`."""
    ends = np.cumsum([rows * columns for rows, columns in design.shapes.values()])
    parts = np.split(vector, ends[:-1])
    return {
        name: part.reshape(shape) for (name, shape), part in zip(design.shapes.items(), parts, strict=True)
    }


def initial_weights(design: Design, start: Mapping[str, np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """A vector that upscales like bicubic, but for the stages that `start` has in the same shape."""
    vector = np.zeros(sum(rows * columns for rows, columns in design.shapes.values()), np.float32)
    matrices = split(design, vector)
    for stage in design.stages:
        for layer, (name, shape) in enumerate(stage.matrices()):
            if name in start and start[name].shape == shape:
                matrices[name][:] = start[name]
            elif layer < len(stage.hidden):
                matrices[name][:] = rng.normal(0, shape[1] ** -0.5, shape)
    return vector
