"""Everything that one run learns from and is judged on."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

import numpy as np

from psyco_numba.cascade.design import Design
from psyco_numba.cascade.method import Cascade
from psyco_numba.cascade.training import chroma_gradient, gradient
from psyco_numba.cascade.training.drawings import render_drawings
from psyco_numba.cascade.training.examples import hold_out, hold_out_images, make_examples, planar
from psyco_numba.cascade.training.harm import Settings, harm, with_soft_chroma
from psyco_numba.cascade.training.pool import Pool
from psyco_numba.cascade.training.textures import render_textures, tinted
from psyco_numba.engine.apply import apply_method
from psyco_numba.engine.learning import Example, Run
from psyco_numba.engine.method import NOISE, Colour, describe
from psyco_numba.errors import InputError
from psyco_numba.imaging.units import to_dtype

_MOST_LUMA, _MOST_COLOUR = 100e6, 20e6  # cells in a pool
_SAMPLE_IMAGES = 80
_MOST_OUTPUT = 100e6  # pixels of colour, which take 16 bytes each


class Material:
    """Images, or the run's real pairs, split for training and validation."""

    def __init__(
        self,
        images: Sequence[np.ndarray],
        design: Design,
        settings: Settings,
        rng: np.random.Generator,
        run: Run,
    ) -> None:
        self._design, self._settings, self._run = design, settings, run
        self._images: list[np.ndarray] = []
        if run.pairs:
            if len(run.pairs) < 2:
                raise InputError("training needs at least two pairs: one is held out")
            self._pairs, self.checks = hold_out(run.pairs)
            run.findings["held_out"] = len(self.checks)
            return
        self._pairs, (self._images, held) = [], hold_out_images(images)
        drawings = render_drawings(round(settings["drawings"] * len(self._images)), rng, run.threads)
        self._textures = round(settings.get("textures", 0) * len(self._images))
        self._images += [tinted(drawing, rng) for drawing in drawings] if design.restores else drawings
        self.checks = list(
            make_examples(held, design, {**settings, "sizes": [1]}, np.random.default_rng(0), run)
        )
        if not self.checks:
            raise InputError("the images are too small to hold any out for validation")
        run.findings["held_out"] = len(held)

    @property
    def has_colour(self) -> bool:
        return any(low.ndim == 3 for low, _, _ in self.checks)

    def _examples(self, colour: bool, most: float, every: int = 1) -> Iterator[Example]:
        design, settings, run = self._design, self._settings, self._run
        if self._pairs:
            return planar(self._pairs, design, colour)
        rng = np.random.default_rng([run.seed, colour])
        images = [image for image in self._images[::every] if image.ndim == 3 or not colour]
        if colour:
            settings = {**settings, "grey_share": 0}
            if share := settings.get("soft_chroma_share"):
                images = [with_soft_chroma(image, rng) if rng.random() < share else image for image in images]
        textures = render_textures(self._textures // (every + 2 * colour), design.scale, rng)
        spoilt = (harm(texture, design.scale, settings, rng, run) for texture in textures)
        return planar(chain(make_examples(images, design, settings, rng, run, most), spoilt), design, colour)

    def luma_pool(self, every: int = 1) -> Pool:
        """Examples of luma, from one image in `every`."""
        examples = self._examples(False, _MOST_LUMA * min(self._design.zoom**2, 4), every)
        return Pool(examples, self._design.cell, gradient.TILE - 2 * gradient.MARGIN, gradient.MARGIN)

    def sample_pool(self) -> Pool:
        """Enough examples of luma to show the range of what the stages see."""
        return self.luma_pool(len(self._images) // _SAMPLE_IMAGES | 1)

    def chroma_pool(self, arrays: Mapping[str, np.ndarray]) -> Pool:
        """Examples in colour, with the luma that the stages in `arrays` restore."""
        design = self._design
        method = Cascade(arrays, design.scale)

        def guided(example: Example) -> Example:
            low, high, damage = example
            in_luma = damage and damage._replace(noise=float(describe(damage)[NOISE]))
            guide = apply_method(
                method, design.scale, low[0, ..., None], Colour.BANDS, in_luma, False, self._run.threads
            )
            return Example(low, np.concatenate([high, guide[None, ..., 0]]), damage)

        examples = self._examples(True, min(_MOST_COLOUR * design.zoom**2, _MOST_OUTPUT))
        return Pool(map(guided, examples), design.cell, chroma_gradient.TILE, 0)

    def score(self, arrays: Mapping[str, np.ndarray]) -> float:
        """Mean PSNR, with the error of rounding to 8 bits added so that a blank piece cannot dominate."""
        scale = self._design.scale
        method, errors = Cascade(arrays, scale), []
        # A cascade learns nothing of the quiet pixels that it skips, so it is scored as it runs.
        dtype = np.uint8 if self._run.eight_bit and self._design.quiet else np.float32
        for low, high, damage in self.checks:
            colour, pixels = (
                Colour.RGB if low.ndim == 3 else Colour.BANDS,
                to_dtype(np.atleast_3d(low), np.dtype(dtype)),
            )
            estimate = apply_method(method, scale, pixels, colour, damage, False, self._run.threads)
            errors.append(np.mean((estimate.astype(np.float32) - np.atleast_3d(high)) ** 2) + 1 / 12)
        return float(np.mean(10 * np.log10(255**2 / np.array(errors))))
