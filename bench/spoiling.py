"""Small, damaged files made of sharp images by Pillow, and what an upscaler gains on them."""

import hashlib
import json
from collections.abc import Callable, Mapping
from functools import partial
from io import BytesIO
from itertools import cycle
from typing import NamedTuple

import numpy as np
from PIL import Image

import psyco_numba as psyco
from bench.images import OUT
from bench.peers import Peer
from psyco_numba.evaluation import without_border
from psyco_numba.imaging.metrics import psnr
from psyco_numba.imaging.resample import crop_to_multiple
from psyco_numba.imaging.units import to_dtype

KERNELS = ("BICUBIC", "LANCZOS", "BOX", "BILINEAR")
UINT8 = np.dtype(np.uint8)


class Case(NamedTuple):
    """How a reduced image is spoilt: noise, then a codec, then a crop that is saved again."""

    format: str = "PNG"
    quality: int = 0
    noise: float = 0
    resaved: Case | None = None
    grey: bool = False


class Sample(NamedTuple):
    truth: np.ndarray
    file: bytes
    scale: int

    @property
    def image(self) -> Image.Image:
        return Image.open(BytesIO(self.file))

    def psnr(self, result: np.ndarray) -> float:
        result = to_dtype(result, UINT8) if result.dtype.kind == "f" else result
        return psnr(*(without_border(each, self.scale) for each in (self.truth, result)))

    def lanczos(self) -> np.ndarray:
        return np.asarray(self.image.resize(self.truth.shape[1::-1], Image.Resampling.LANCZOS))


def spoil(truth: np.ndarray, scale: int, kernel: str, case: Case) -> Sample:
    sharp = Image.fromarray(crop_to_multiple(truth, scale)).convert("L" if case.grey else "RGB")
    truth, low = (
        np.asarray(sharp),
        sharp.resize((sharp.width // scale, sharp.height // scale), Image.Resampling[kernel]),
    )
    if case.noise:
        noise = np.random.default_rng(truth.size).normal(0, case.noise, np.shape(low))
        low = Image.fromarray(to_dtype(np.asarray(low) + noise, UINT8))
    low.save(file := BytesIO(), case.format, quality=case.quality)
    if again := case.resaved:
        cropped, truth = Image.open(file).crop((5, 3, *low.size)), truth[3 * scale :, 5 * scale :]
        Image.fromarray(np.asarray(cropped)).save(file := BytesIO(), again.format, quality=again.quality)
    return Sample(truth, file.getvalue(), scale)


def samples(images: Mapping[str, np.ndarray], scale: int, case: Case) -> list[Sample]:
    """The images take the four reductions in turn."""
    return [spoil(image, scale, kernel, case) for image, kernel in zip(images.values(), cycle(KERNELS))]


def gains(spoilt: list[Sample], enlarge: Callable[[Sample], np.ndarray]) -> np.ndarray:
    """dB over Lanczos, which at scale 1 is the file itself."""
    return np.array([sample.psnr(enlarge(sample)) - sample.psnr(sample.lanczos()) for sample in spoilt])


def as_file(sample: Sample, model: str | psyco.Model, **options: object) -> np.ndarray:
    """What a user gets from the file."""
    return np.asarray(psyco.upscale_image(sample.image, sample.scale, model=model, **options))


def as_array(sample: Sample, model: str | psyco.Model, **options: object) -> np.ndarray:
    """What a user gets from its pixels alone."""
    return psyco.upscale(np.asarray(sample.image), sample.scale, model=model, **options)


def run_peer(peers: list[Peer], sample: Sample) -> np.ndarray:
    """`peers` one after another."""
    result = np.asarray(sample.image.convert("RGB"))
    for peer in peers:
        result = peer(result).clip(0, 255)
    return result


def peer_gains(spoilt: list[Sample], peers: list[Peer]) -> np.ndarray:
    """`gains` of `run_peer`, kept under bench/out: peers never change."""
    key = repr([(peer.name, peer.runtime) for peer in peers]).encode() + b"".join(
        sample.file for sample in spoilt
    )
    path = OUT / "peers" / f"{hashlib.sha256(key).hexdigest()[:16]}.json"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(gains(spoilt, partial(run_peer, peers)).tolist()))
    return np.array(json.loads(path.read_text()))
