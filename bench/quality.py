"""PSNR on luma with the reduced image rounded to uint8, for our models and the peers alike."""

import hashlib
import json
from collections.abc import Callable, Mapping
from statistics import fmean

import numpy as np

import psyco_numba as psyco
from bench.images import OUT, as_luma
from bench.peers import Peer
from psyco_numba.evaluation import quantise, reduced, without_border
from psyco_numba.imaging.metrics import psnr
from psyco_numba.imaging.resample import crop_to_multiple

Images = Mapping[str, np.ndarray]

SETS = ("Set14", "Kodak", "Urban100")


def luma_psnr(truth: np.ndarray, result: np.ndarray, scale: int) -> float:
    return psnr(*(without_border(as_luma(quantise(each, truth.dtype)), scale) for each in (truth, result)))


def _score(enlarge: Callable[[np.ndarray], np.ndarray], image: np.ndarray, scale: int, colour: bool) -> float:
    truth = crop_to_multiple(image if colour else as_luma(image), scale)
    return luma_psnr(truth, enlarge(reduced(truth, scale, rounded=True)), scale)


def our_psnr(model: str | psyco.Model, scale: int, images: Images, colour: bool = False) -> float:
    """The mean PSNR of a model. With `colour`, it gets RGB where there is some, as an RGB peer does."""
    return fmean(
        _score(lambda low: psyco.upscale(low, scale, model=model), image, scale, colour)
        for image in images.values()
    )


def peer_psnr(peer: Peer, images: Images) -> float:
    """The mean PSNR of a peer. Scores are kept under bench/out by each image's hash: peers never change."""
    path = OUT / "peers" / f"{peer.name}_x{peer.scale}_{peer.runtime}.json"
    known = json.loads(path.read_text()) if path.exists() else {}
    keys = [hashlib.sha256(image.tobytes()).hexdigest()[:16] for image in images.values()]
    for key, image in zip(keys, images.values(), strict=True):
        if key not in known:
            known[key] = _score(peer, image, peer.scale, peer.colour == "rgb")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(known))
    return fmean(known[key] for key in keys)
