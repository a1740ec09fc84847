"""Pairs of shots of one scene, made from a single large photograph, with and without altered writing."""

from io import BytesIO

import cv2
import numpy as np
from PIL import Image, ImageDraw

from psyco_numba.evaluation import quantise, reduced
from psyco_numba.imaging.damage import Damage, mean_step
from psyco_numba.imaging.resample import resize

TRUE_WRITING, ALTERED_WRITING = "Lot 3,513.30", "Lot 8,678.80"


def as_jpeg(pixels, quality):
    file = BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=quality)
    return np.array(Image.open(file))


def jpeg_damage(quality, colour=False):
    """What the header of a JPEG of that `quality` says."""
    file = BytesIO()
    Image.new("RGB", (8, 8)).save(file, "JPEG", quality=quality)
    luma, chroma = (tuple(map(float, each)) for each in Image.open(file).quantization.values())
    return Damage(mean_step(luma), colour * mean_step(chroma), subsampled=colour, table=luma)


def damaged(truth, scale, blur=0.0, quality=None):
    """The input: reduced, after a Gaussian of sigma `blur` and before JPEG at `quality`."""
    source = cv2.GaussianBlur(truth.astype(np.float32), (0, 0), blur) if blur else truth
    low = quantise(reduced(source, scale, rounded=False), truth.dtype)
    return as_jpeg(low, quality) if quality else low


def written(photograph, text, place, font, ink):
    """`photograph` with `text` at the `(x, y)` of `place`."""
    page = Image.fromarray(photograph)
    ImageDraw.Draw(page).text(place, text, fill=ink, font=font)
    return np.array(page)


def _waves(rng, side, length):
    """A smooth random plane of unit deviation that changes over about `length` pixels."""
    count = int(side / length) + 2
    return cv2.resize(
        rng.normal(size=(count, count)).astype(np.float32), (side, side), None, 0, 0, cv2.INTER_CUBIC
    )


def _exposed(rng, scene, side):
    """`scene` through a lens whose focus varies, on a noisy sensor of `side` pixels."""
    step = len(scene) / side
    sharp, soft = (
        cv2.GaussianBlur(scene, (0, 0), sigma * step) for sigma in np.sort(0.05 + 0.8 * rng.random(2) ** 2)
    )
    focused = sharp + (soft - sharp) * (0.5 + 0.4 * _waves(rng, len(scene), 300)).clip(0, 1)
    shot = resize(focused, (side, side), str(rng.choice(["bicubic", "lanczos"])))
    return shot + rng.normal(0, 0.3 + 3 * rng.random() ** 2, shot.shape)


def two_shots(rng, scene, side):
    """Two uint8 shots of a square float32 plane, the first of `side` pixels.

    The second is from another place, with depth, wind, and other light and tones.
    """
    size = len(scene)
    grid = np.dstack(np.meshgrid(*[np.arange(size, dtype=np.float32) - size / 2] * 2))
    angle, slant = rng.uniform(-0.5, 0.5), rng.uniform(1, 1.4)
    turn = np.array([[np.cos(angle) * slant, -np.sin(angle)], [np.sin(angle) * slant, np.cos(angle)]])
    places = grid @ turn.T.astype(np.float32) + size / 2
    depth = _waves(rng, size, 200) + 0.5 * np.tanh(4 * _waves(rng, size, 120))
    places[..., 0] += 2.5 * rng.random() ** 2 * depth
    places += rng.random() ** 3 * np.dstack([_waves(rng, size, 14), _waves(rng, size, 14)])
    other = cv2.remap(scene, places, None, cv2.INTER_LANCZOS4)
    other *= 1 + 0.05 * _waves(rng, size, 200) + 0.04 * rng.random() ** 2 * _waves(rng, size, 6)
    other = rng.uniform(150, 255) * (other.clip(0) / 255) ** rng.uniform(0.8, 1.3)
    shots = _exposed(rng, scene, side), _exposed(rng, other, int(side * rng.uniform(0.65, 1.4)))
    first, second = (quantise(shot, np.dtype(np.uint8)) for shot in shots)
    return first, as_jpeg(second, int(rng.integers(85, 100)))
