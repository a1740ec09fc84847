"""Training examples: pieces of the images at several sizes, each reduced and degraded in its own way."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from psyco_numba.cascade.design import Design
from psyco_numba.cascade.training.harm import Settings, degrade, harm
from psyco_numba.engine.learning import Example, Run, pieces
from psyco_numba.engine.method import luma_shares
from psyco_numba.imaging.colour import Shares, luma
from psyco_numba.imaging.resample import crop_to_multiple, resize

_PIECE = 128  # cells along a side, about
_HELD_OUT, _HELD_OUT_SIDE = 32, 512


def hold_out[Item](images: Sequence[Item]) -> tuple[list[Item], list[Item]]:
    """Training and validation images, of two or more. With no seed, a model and its fine-tunings share it."""
    every = max(min(len(images), 8), len(images) // _HELD_OUT)
    return [image for index, image in enumerate(images) if index % every != every // 2], list(
        images[every // 2 :: every]
    )


def hold_out_images(images: Sequence[np.ndarray]) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """The same for any number of images, with only the middle of a large one kept for validation."""
    cut = len(images[0]) * 4 // 5
    training, held = hold_out(images) if len(images) > 1 else ([images[0][:cut]], [images[0][cut:]])
    corners = [np.maximum(np.array(image.shape[:2]) - _HELD_OUT_SIDE, 0) // 2 for image in held]
    return training, [
        image[y:, x:][:_HELD_OUT_SIDE, :_HELD_OUT_SIDE] for image, (y, x) in zip(held, corners, strict=True)
    ]


def make_examples(
    images: Sequence[np.ndarray],
    design: Design,
    settings: Settings,
    rng: np.random.Generator,
    run: Run,
    most: float = np.inf,
) -> Iterator[Example]:
    """Pieces of each image at each of the recipe's sizes, chosen at random if over `most` pixels.

    The fold makes flips pointless.
    """
    scale, spoil = design.scale, harm if design.restores else degrade
    pixels = sum(image.shape[0] * image.shape[1] for image in images) * sum(
        size**2 for size in settings["sizes"]
    )
    for image in images:
        for size in settings["sizes"]:
            shape = round(image.shape[0] * size), round(image.shape[1] * size)
            if min(shape) < 3 * design.zoom + scale:
                continue
            sized = image if size == 1 else resize(image, shape, "lanczos", run.threads).clip(0, 255)
            for piece in pieces(sized[rng.integers(scale) :, rng.integers(scale) :], _PIECE * design.zoom):
                if pixels <= most or rng.random() < most / pixels:
                    yield spoil(crop_to_multiple(piece, scale).astype(np.float32), scale, settings, rng, run)


def planar(examples: Iterable[Example], design: Design, colour: bool) -> Iterator[Example]:
    """Examples in whole cells, as `(C, H, W)`: luma, and with `colour` also R - G and B - G."""

    def planes(image: np.ndarray, shares: Shares) -> np.ndarray:
        if image.ndim == 2:
            return image[None]
        differences = (image[..., channel].astype(np.float32) - image[..., 1] for channel in (0, 2) if colour)
        return np.stack([luma(image, shares), *differences])

    for low, high, damage in examples:
        harmless = design.scale == 1 and not (damage and damage.harmful)  # comes back unchanged
        if not (harmless or (colour and low.ndim == 2)):
            yield Example(
                planes(crop_to_multiple(low, design.cell), luma_shares(damage)),
                planes(crop_to_multiple(high, design.zoom), luma_shares(damage)),
                damage,
            )
