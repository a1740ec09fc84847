"""A cascade that restores, against its NumPy twin."""

import numpy as np
import pytest

import psyco_numba as psyco
from psyco_numba.cascade.design import Design
from psyco_numba.imaging.damage import Damage
from tests.cascade import twins


def random_model(design, rng):
    shape = {key: np.array(value, np.int64) for key, value in design.settings.items()}
    matrices = {
        name: rng.normal(0, 0.5 / np.sqrt(each[1]), each).astype("f") for name, each in design.shapes.items()
    }
    return psyco.Model("random", "cascade", design.scale, shape | matrices, {})


@pytest.mark.parametrize(
    ("design", "damage"),
    [
        (Design(2, (8, 8), (5, 6, 4, 6), True, (8,), (4,), 4), Damage(9, 14, 3, True, 2, 3, 0.5)),
        (Design(3, (8, 8), (3, 6, 7), True, (4, 4), (4,), 5), None),
        (Design(4, (4, 4), (5, 4, 6), True, (), (4,), 6), Damage(noise=0.7)),
        (Design(1, (8, 8), (6, 6, 6), True, (4,), (8, 4), 6), Damage(20, 30, 0, True, 1, 2, grid=(3, 6))),
    ],
)
def test_a_random_model(photo, rng, design, damage):
    model, image = (
        random_model(design, rng),
        photo[88:96, 100:120] + rng.uniform(0, 5, (8, 20, 3)).astype("f"),
    )
    image[:, 12:, 0] = 255  # a channel that is flat where the others are not
    expected = twins.restore(model.arrays, design.scale, image, damage)
    assert (
        np.abs(
            expected - np.dstack([twins.naive.enlarge(image[..., k], design.scale) for k in range(3)])
        ).max()
        > 3
    )
    # Three layers of int16 keep about 10 bits of a random network's output.
    np.testing.assert_allclose(model.apply(image, rgb=True, damage=damage, threads=1), expected, atol=0.15)
