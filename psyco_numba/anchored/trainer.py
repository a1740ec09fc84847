"""Training PSyCo: a pool of patches, its anchors, and a ridge regressor for each."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from psyco_numba.anchored.dictionary import k_svd, shortlists, similarity
from psyco_numba.anchored.patches import unit_patches
from psyco_numba.engine.learning import Run
from psyco_numba.errors import InputError
from psyco_numba.fold.symmetry import AXES
from psyco_numba.runtime.driver import worker_count

Batch = tuple[np.ndarray, np.ndarray]

_MOST_ATOMS, _LARGEST_POOL = 8192, 20_000_000
_BASIS_PATCHES, _DICTIONARY_PATCHES = 200_000, 400_000
_PRUNED_FROM = 256  # atoms; a smaller dictionary is searched as quickly whole
_ATOMS_IN_A_CELL = 16
_ATOMS_AT_ONCE, _MOST_WORKERS = 12, 8  # each worker holds that many scores for every patch


def _first(batches: Iterable[Batch], count: int) -> Iterator[Batch]:
    for coarse, residuals in batches:
        yield coarse[:count], residuals[:count]
        if (count := count - len(coarse)) <= 0:
            return


def _fill_pool(
    batches: Iterator[Batch], size: int, rank: int, run: Run
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The principal axes of the coarse patches, each patch's unit code in them, and its residual.

    The coarse image is an enlargement, so its patches have about the same low rank at every scale.
    """
    opening = list(_first(batches, min(_BASIS_PATCHES, size)))
    if not sum(len(coarse) for coarse, _ in opening):
        raise InputError("the images are too small or too plain to train on")
    moments = sum(coarse.T.astype(np.float64) @ coarse for coarse, _ in opening)
    basis = np.linalg.eigh(moments)[1].T[::-1][:rank]
    basis = (basis - basis.mean(axis=1, keepdims=True)).astype(np.float32)  # so it subtracts a patch's mean
    codes, residuals, filled = (
        np.empty((size, rank), np.float32),
        np.empty((size, basis.shape[1]), np.float16),
        0,
    )
    for coarse, residual in _first(chain(opening, batches), size):
        run.report(0.4 * filled / size, "collecting patches")
        rows = np.s_[filled : filled + len(coarse)]
        codes[rows], residuals[rows], filled = coarse @ basis.T, residual, rows.stop
    return basis, codes[:filled], residuals[:filled]


def ridge(codes: np.ndarray, residuals: np.ndarray, regularisation: float) -> np.ndarray:
    """The paper's Eq. 8, from rows of coarse patches C and of residuals X - C."""
    codes = codes.astype(np.float64)
    gram = codes.T @ codes + regularisation * np.eye(codes.shape[1])
    return (1 + regularisation) * np.linalg.solve(gram, codes.T @ residuals.astype(np.float64)).T


def _regressors(
    codes: np.ndarray, residuals: np.ndarray, settings: Mapping[str, Any], anchors: np.ndarray
) -> list[np.ndarray]:
    """Each anchor's regressor, from the patches that are most like it."""
    regressors, size = [], min(settings["neighbourhood"], len(codes))
    for scores in similarity(anchors, codes, "sign" in settings["symmetries"]):
        near = np.flatnonzero(scores >= np.partition(scores, -size)[-size])
        near = near[np.argsort(-scores[near], kind="stable")[:size]]
        regressors.append(ridge(codes[near], residuals[near], settings["regularisation"]))
    return regressors


def _check(settings: Mapping[str, Any]) -> None:
    if unknown := set(settings["symmetries"]) - set(AXES):
        raise InputError(f"there is no symmetry {min(unknown)!r}: choose from {', '.join(AXES)}")
    for key, most in (("atoms", _MOST_ATOMS), ("neighbourhood", _LARGEST_POOL), ("pool", _LARGEST_POOL)):
        if not 1 <= settings[key] <= most:
            raise InputError(f"{key} must be from 1 to {most}, not {settings[key]}")
    if settings["rank"] not in range(4, 37, 4):
        raise InputError(f"rank must be a multiple of 4 up to 36, not {settings['rank']}")
    if settings["regularisation"] < 1e-6:
        raise InputError("lambda must be at least 1e-6, or a regressor may have no solution")


def fit(
    images: Sequence[np.ndarray], scale: int, settings: Mapping[str, Any], run: Run
) -> dict[str, np.ndarray]:
    """The arrays of a model. A pool smaller than the neighbourhood gives all of itself to every anchor."""
    _check(settings)
    rng, axes, atoms = np.random.default_rng(run.seed), settings["symmetries"], settings["atoms"]
    antipodal = "sign" in axes
    # BLAS's own threads would make the order of its sums, and so the model, depend on their number.
    with (
        threadpool_limits(1, "blas"),
        ThreadPoolExecutor(min(worker_count(run.threads), _MOST_WORKERS)) as workers,
    ):
        batches = unit_patches(images, scale, settings["sizes"], axes, rng)
        basis, codes, residuals = _fill_pool(batches, settings["pool"], settings["rank"], run)
        if len(codes) < atoms:
            raise InputError(f"the images have {len(codes)} patches with detail, too few for {atoms} atoms")
        run.report(0.4, "learning anchors")
        sample = codes[rng.choice(len(codes), min(len(codes), _DICTIONARY_PATCHES), replace=False)]
        anchors = k_svd(sample, atoms, antipodal, rng, workers)
        arrays = {"symmetries": np.isin(AXES, axes), "basis": basis, "anchors": anchors}
        if atoms >= _PRUNED_FROM:
            cells = k_svd(sample, atoms // _ATOMS_IN_A_CELL, antipodal, rng, workers)
            arrays |= {"cells": cells, "shortlists": shortlists(sample, anchors, cells, antipodal, workers)}

        regressors: list[np.ndarray] = []
        groups = np.split(anchors, range(_ATOMS_AT_ONCE, atoms, _ATOMS_AT_ONCE))
        for fitted in workers.map(partial(_regressors, codes, residuals, settings), groups):
            regressors += fitted
            run.report(0.6 + 0.4 * len(regressors) / atoms, "fitting regressors")
    run.findings["patches"] = len(codes)
    return arrays | {"regressors": np.array(regressors, np.float16)}
