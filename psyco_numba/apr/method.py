"""What `es`, `nlm` and `sc` do alike: cut the input up, predict each patch's detail, join and deblur."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from psyco_numba.align.libraries import library_threads
from psyco_numba.apr import patches
from psyco_numba.apr.patches import Corner
from psyco_numba.imaging.resample import back_project, enlarge

# A region is as far as an image is searched for its own examples, and a block is solved at once.
# Both bound the memory, and keep the time in step with the number of pixels.
REGION, REGION_MARGIN = 512, 6
BLOCK, BLOCK_MARGIN = 128, 3
DEBLURRING_STEPS = 6

Predictor = Callable[[np.ndarray, Corner], tuple[np.ndarray, float]]
"""From a block's descriptions and corner to its details `(h, w, 9 s s)`, and the share that APR served."""


class Outcome(NamedTuple):
    """An enlarged plane, and the share of its patches that APR served."""

    plane: np.ndarray
    served: float


class PatchMethod(ABC):
    """A method that reads the whole image. The array `paper_steps` chooses APR as the paper has it."""

    halo = None

    def __init__(self, arrays: Mapping[str, np.ndarray], scale: int) -> None:
        self.scale, self.paper_steps = scale, bool(np.any(arrays.get("paper_steps", False)))

    @abstractmethod
    def predictor(self, region: np.ndarray, apr: bool, threads: int | None) -> Predictor:
        """Prepare for the blocks of a region of the input, in 0..255."""

    def __call__(self, plane: np.ndarray, *, apr: bool, threads: int | None) -> np.ndarray:
        return self.run(plane, apr=apr, threads=threads).plane

    def run(self, plane: np.ndarray, *, apr: bool, threads: int | None = None) -> Outcome:
        """Enlarge a float32 plane in any units."""
        darkest, scale, shares = plane.min(), self.scale, []
        level = (plane.max() - darkest) / 255 or np.float32(1)
        low = (plane - darkest) / level

        def of_region(region: np.ndarray, _: Corner) -> np.ndarray:
            predict = self.predictor(region, apr, threads)

            def of_block(queries: np.ndarray, corner: Corner) -> np.ndarray:
                details, share = predict(queries, corner)
                shares.append((share, queries.size))
                return patches.overlap_add(details, scale)

            return patches.in_pieces(of_block, patches.describe(region), scale, BLOCK, BLOCK_MARGIN)

        with library_threads(threads):
            estimate = patches.in_pieces(of_region, low, scale, REGION, REGION_MARGIN)
            estimate += enlarge(patches.smooth(low), scale, "lanczos", threads)
        served, sizes = np.transpose(shares)
        result = back_project(estimate, low, scale, DEBLURRING_STEPS, threads)
        return Outcome(result * level + darkest, float(np.average(served, weights=sizes)))
