"""APR (Fig. 4): match features, fit a map to each match, warp its example, and search that finely."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from psyco_numba.align.features import Features, nearest
from psyco_numba.align.homography import project
from psyco_numba.apr import affine, hog, patches
from psyco_numba.apr.candidates import Candidates, Pool, copy_detail, make_room
from psyco_numba.apr.patches import SIDE, Bands, Corner
from psyco_numba.apr.sharp_planes import Matches, Sources, find_features, warp_tiles
from psyco_numba.imaging.resample import enlarge
from psyco_numba.runtime.driver import bind, run_bands, worker_count
from psyco_numba.runtime.jit import band_kernel
from psyco_numba.runtime.vectors import LANES, load, multiply_add, pointer, splat, store

PIXELS_PER_FEATURE = 25
DESCRIPTORS_TRIED = 4
# Examples in the input itself that are little larger than their match bring less detail than those
# at the full scale, but they are far more numerous.
LEAST_OWN_ZOOM = 1.2
EXAMPLES_PER_PATCH = 20
FIRST_LEVEL = 4.0  # the largest diameter, in input pixels, of a feature from SIFT's first octave or so
SERVED_RADIUS = 5  # input pixels each way that a match serves
SEARCH_RADIUS = 4  # result pixels each way in the fine search, whose window is then twice the patch at x3


class Tiles(NamedTuple):
    """Warped examples, each a square of `side`, one above another, for the input pixels `centres`."""

    bands: Bands
    usable: np.ndarray
    centres: np.ndarray
    side: int


class Matcher:
    """The matches of an input plane in 0..255, in `others` and, with `own`, in itself.

    With `paper_steps`, a feature takes its nearest descriptor, four HoG pairs, a bilinear warp and only
    the fine search. Otherwise it takes the best of several after affine refinement, a Lanczos warp,
    and its tile is searched by every patch of the block.
    """

    def __init__(
        self,
        low: np.ndarray,
        scale: int,
        others: Sequence[Sources],
        paper_steps: bool,
        threads: int | None,
        *,
        own: bool = True,
    ) -> None:
        self._low, self._scale, self._paper_steps, self._threads = low, scale, paper_steps, threads
        features = find_features(low, 1, low.size // PIXELS_PER_FEATURE + 1)
        self._keypoints = features.take(features.sizes < FIRST_LEVEL)
        everywhere = [Sources([low], [features], scale, LEAST_OWN_ZOOM, threads), *others] if own else others
        self._found = [(sources, self._match(sources)) for sources in everywhere]

    def _match(self, sources: Sources) -> Matches:
        keypoints, scale = self._keypoints, self._scale
        count = 1 if self._paper_steps else DESCRIPTORS_TRIED
        indices, distances = nearest(keypoints, sources.features, count, sources.least_zoom)
        found = np.isfinite(distances)
        matches = self._from_frames(keypoints.take(np.nonzero(found)[0]), sources, indices[found])
        if not found.any():
            return matches
        if self._paper_steps:
            return self._fit_four_pairs(sources, matches)
        errors = np.full(found.shape, np.inf)
        fitted = affine.refine(sources.pyramids, matches, self._low, scale, self._threads)
        zooms = np.linalg.svdvals(matches.maps[:, :2, :2])[:, 1] * scale
        errors[found] = np.where(zooms < 0.9 * sources.least_zoom, np.inf, fitted)
        best = (errors.argmin(axis=1)[:, None] == np.arange(found.shape[1])) & np.isfinite(errors)
        return matches.take(best[found])

    def _from_frames(self, ours: Features, sources: Sources, indices: np.ndarray) -> Matches:
        """Eq. 3: the similarities that the sizes and angles of paired features give."""
        theirs = sources.features.take(indices)
        centres = np.rint(ours.points).astype(np.int64).clip(0, np.array(self._low.shape[::-1]) - 1)
        turn = theirs.sizes / ours.sizes * np.exp(1j * (theirs.angles - ours.angles))
        linear = np.stack([turn.real, -turn.imag, turn.imag, turn.real], axis=1).reshape(-1, 2, 2)
        maps = np.zeros((len(indices), 3, 3))
        maps[:, :2, :2], maps[:, 2, 2] = linear / self._scale, 1
        maps[:, :2, 2] = theirs.points + np.einsum("nij,nj->ni", linear, centres - ours.points)
        return Matches(centres, *sources.place(sources.owners[indices], maps))

    def _fit_four_pairs(self, sources: Sources, matches: Matches) -> Matches:
        enlarged = enlarge(self._low, self._scale, threads=self._threads)
        ours = hog.surroundings(enlarged, matches.centres, self._scale)
        theirs = warp_tiles(sources.pyramids.reduced, matches, ours.shape[1], "bilinear", self._threads)
        homographies = hog.homographies(ours, theirs, self._scale, self._threads)
        # Four pairs can give a map that folds the surroundings over, or sends them past the horizon.
        square = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * hog.SURROUNDINGS / 2
        sound = (np.abs(project(homographies, square) - square) < hog.SURROUNDINGS / 2).all(axis=(1, 2))
        return matches._replace(maps=matches.maps @ homographies).take(sound)

    def warped(self, corner: Corner, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        """The warped examples `(N, side, side)` for a block of the input, and their centres in it."""
        scale = self._scale
        side = 2 * (SERVED_RADIUS * scale + SEARCH_RADIUS + patches.margin_of(scale)) + scale
        interpolation = "bilinear" if self._paper_steps else "lanczos"
        squares, centres = [], []
        for sources, matches in self._found:
            places = matches.centres - corner[::-1]
            near = ((places >= 0) & (places < shape[1::-1])).all(axis=1)
            squares.append(
                warp_tiles(sources.pyramids.sharp, matches.take(near), side, interpolation, self._threads)
            )
            centres.append(places[near])
        return np.concatenate(squares), np.concatenate(centres)

    def tiles(self, corner: Corner, shape: tuple[int, ...]) -> Tiles | None:
        """Those examples, if any, ready to be searched."""
        sheet, centres = self.warped(corner, shape)
        scale, margin, side = self._scale, patches.margin_of(self._scale), sheet.shape[1]
        if not len(sheet):
            return None
        usable = np.zeros(sheet.shape, bool)
        usable[:, margin : side - margin - scale + 1, margin : side - margin - scale + 1] = True
        bands = patches.split(sheet.reshape(-1, side), scale)
        return Tiles(bands, usable.reshape(-1, side), centres, side)

    def offer(self, candidates: Candidates, queries: np.ndarray, corner: Corner) -> None:
        """Add warped examples to the candidates of a block. Those already there are the fall-back."""
        tiles = self.tiles(corner, queries.shape)
        if tiles is None:
            return
        fine_search(candidates, queries, tiles, self._scale, self._threads)
        if not self._paper_steps:
            most = EXAMPLES_PER_PATCH * queries[..., 0].size
            pool = Pool(tiles.bands, tiles.usable, most, self._scale, self._threads)
            pool.offer(candidates, queries, self._threads, warped=True)


@band_kernel
def _search_row(
    y: int,
    worker: int,
    queries: np.ndarray,
    energies: np.ndarray,
    tiles: Tiles,
    scale: int,
    candidates: Candidates,
    scratch: np.ndarray,
) -> None:
    side, centres, middle, contrasts = tiles.side, tiles.centres, tiles.bands.middle, tiles.bands.contrasts
    products, origin = scratch[worker], (side - scale) // 2 - SEARCH_RADIUS
    for tile in range(len(centres)):
        centre_x, centre_y = centres[tile]
        if abs(y - centre_y) > SERVED_RADIUS:
            continue
        for x in range(max(centre_x - SERVED_RADIUS, 0), min(centre_x + SERVED_RADIUS + 1, queries.shape[1])):
            top, left = tile * side + origin + (y - centre_y) * scale, origin + (x - centre_x) * scale
            query, best, best_y, best_x = queries[y, x], np.float32(0), top, left
            for row in range(top, top + 2 * SEARCH_RADIUS + 1):
                total = splat(0.0)  # one step to the right in each lane
                for i in range(SIDE):
                    for j in range(SIDE):
                        at = (row + (i - SIDE // 2) * scale) * side + left + (j - SIDE // 2) * scale
                        total = multiply_add(total, splat(query[SIDE * i + j]), load(pointer(middle), at))
                store(pointer(products), 0, total / load(pointer(contrasts), row * side + left))
                for lane in range(2 * SEARCH_RADIUS + 1):
                    if abs(products[lane]) > abs(best):
                        best, best_y, best_x = products[lane], row, left + lane
            slot = make_room(candidates, y, x, 1 - best * best / energies[y, x], 1)
            if slot >= 0:
                gain = best / contrasts[best_y, best_x]
                copy_detail(tiles.bands.high, best_y, best_x, scale, gain, candidates.details[y, x, slot])


def fine_search(
    candidates: Candidates, queries: np.ndarray, tiles: Tiles, scale: int, threads: int | None
) -> None:
    """Fig. 5: offer each patch near a match the best example that lies close to its own place in the tile."""
    scratch = np.empty((worker_count(threads), 4 * LANES), np.float32)
    weighted, energies = queries * patches.WEIGHTS, patches.energies(queries)
    step = bind(_search_row, weighted, energies, tiles, scale, candidates, scratch)
    run_bands(len(queries), step, threads=threads)
