"""Learning the coupled dictionaries of `sc`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from psyco_numba.align.libraries import library_threads
from psyco_numba.apr import patches
from psyco_numba.apr.framework import Matcher
from psyco_numba.apr.index import cluster
from psyco_numba.apr.lasso import Coder
from psyco_numba.apr.sharp_planes import sources_of
from psyco_numba.engine.learning import Run
from psyco_numba.errors import InputError
from psyco_numba.imaging.resample import reduce
from psyco_numba.runtime.integers import ceil_div

TYPICAL_CONTRAST = 30.0
LEAST_ZOOM = 0.7  # of the scale: examples that the warp enlarges much would teach blur
PIECE = 512  # a larger plane is cut up, which bounds the memory
MOST_SOURCE_PIXELS = 8_000_000
SAMPLES_PER_ATOM = 200  # that shape the atoms; the whole pool then fits their details


def _least_squares(normal: np.ndarray, moments: np.ndarray, ridge: float, prior: np.ndarray) -> np.ndarray:
    """Ridge regression towards `prior`."""
    with threadpool_limits(1, "blas"):  # LAPACK's rounding depends on its threads
        return np.linalg.solve(normal + ridge * np.eye(len(normal)), moments + ridge * prior).astype(
            np.float32
        )


def _pool(
    planes: Sequence[np.ndarray], scale: int, settings: Mapping[str, Any], enriched: bool, run: Run
) -> Iterator[tuple[patches.Bands, np.ndarray]]:
    """The training examples in parts, each as bands and places: those of each plane, then its warped ones."""
    pieces = [
        np.ascontiguousarray(plane[y : y + PIECE, x : x + PIECE])
        for plane in planes
        for y in range(0, plane.shape[0], PIECE)
        for x in range(0, plane.shape[1], PIECE)
    ]
    pixels = sum(piece.size for piece in pieces)
    some = pieces[:: pixels // MOST_SOURCE_PIXELS + 1]
    sources = [sources_of(some, scale, LEAST_ZOOM * scale, run.threads)] if enriched else []
    for piece in pieces:
        most = ceil_div(settings["pool"] * piece.size, pixels)
        bands, usable = patches.stack([piece], scale)
        yield bands, patches.choose(bands, usable, most, run.seed)
        if enriched and min(piece.shape) >= scale:
            low = reduce(piece, scale, threads=run.threads)
            if tiles := Matcher(low, scale, sources, settings["paper_steps"], run.threads, own=False).tiles(
                (0, 0), low.shape
            ):
                yield tiles.bands, patches.choose(tiles.bands, tiles.usable, most, run.seed)


def _learn_atoms(samples: np.ndarray, settings: Mapping[str, Any], run: Run) -> np.ndarray:
    """The method of optimal directions: code the samples, refit the atoms to the codes, and repeat."""
    atoms = cluster(samples, settings["atoms"], 5, run.threads)
    for _ in range(settings["rounds"]):
        codes = Coder(atoms, settings["penalty"])(samples, run.threads)
        atoms = _least_squares((codes.T @ codes).toarray(), codes.T @ samples, 1e-3, atoms)
        atoms /= np.linalg.norm(atoms, axis=1, keepdims=True) + 1e-12
    return atoms


def _fit_details(
    atoms: np.ndarray,
    pool: Iterator[tuple[patches.Bands, np.ndarray]],
    scale: int,
    settings: Mapping[str, Any],
    run: Run,
) -> np.ndarray:
    """The details that the examples' codes best predict. Strong ones count for more, as their errors do."""
    code = Coder(atoms, settings["penalty"])
    normal, moments = np.zeros((len(atoms),) * 2), np.zeros((len(atoms), 9 * scale**2))
    for bands, places in pool:
        codes = code(patches.descriptions_at(bands, places, scale), run.threads)
        weighted = codes.multiply(bands.contrasts[tuple(places.T)][:, None] / TYPICAL_CONTRAST).T.tocsr()
        normal += (weighted @ codes).toarray()
        moments += weighted @ patches.details_at(bands, places, scale)
    return _least_squares(normal, moments, 0.1, np.zeros_like(moments))


def learn(
    planes: Sequence[np.ndarray], scale: int, settings: Mapping[str, Any], enriched: bool, run: Run
) -> tuple[np.ndarray, np.ndarray]:
    """Atoms `(N, 25)` and their details `(N, 9 s s)`. With `enriched`, warped examples join the pool."""
    count, start, share = settings["atoms"], enriched / 2, 1 / (1 + settings["apr"])
    with library_threads(run.threads):
        run.report(start, "learning atoms")
        few = {**settings, "pool": min(SAMPLES_PER_ATOM * count, settings["pool"])}
        samples = np.concatenate(
            [patches.descriptions_at(*part, scale) for part in _pool(planes, scale, few, enriched, run)]
        )
        samples = samples[patches.energies(samples) > 0.1]
        if len(samples) < 10 * count:
            raise InputError(
                f"only {len(samples)} patches have detail, too few for {count} atoms: "
                "add images, or use fewer atoms"
            )
        atoms = _learn_atoms(samples, settings, run)
        run.report(start + share / 2, "fitting details")
        return atoms, _fit_details(atoms, _pool(planes, scale, settings, enriched, run), scale, settings, run)
