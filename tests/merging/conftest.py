import pytest

from bench.bursts import hand_held


@pytest.fixture(scope="session")
def scene(photo):
    """A face, which gives frames of 48x48 at x2."""
    return photo[40:168, 64:192]


@pytest.fixture(scope="session")
def shots(scene):
    shots = hand_held(scene, count=4)
    for frame in shots.frames:
        frame.flags.writeable = False
    return shots
