"""Reducing and damaging a sharp piece as real files are, and saying what a model would be told of it."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

from psyco_numba.engine.learning import Example, Run
from psyco_numba.errors import require_extra
from psyco_numba.imaging.colour import luma
from psyco_numba.imaging.damage import WHITE_CHROMA, WHITE_LUMA, Damage
from psyco_numba.imaging.resample import crop_to_multiple, reduce
from psyco_numba.imaging.units import to_dtype
from psyco_numba.io.formats import webp
from psyco_numba.io.quantisers import pillow_damage

Settings = Mapping[str, Any]

_UNTOLD_JPEG = 55  # the lowest quality that a model must cope with unaided
_NOISE_TOLD = 0.7, 1.1  # a measurement errs low
_NOISE_FREQUENCY = 0.25  # cycles a pixel, at which `Damage.noise` is defined
_BLOCK = 8


def with_soft_chroma(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """RGB as a camera's mosaic leaves it. Most training photographs were reduced, which hides that."""
    brightness = luma(image)[..., None]
    chroma = gaussian_filter(image - brightness, rng.uniform(0.5, 1.1), axes=(0, 1))
    return to_dtype((brightness + chroma).clip(0, 255), image.dtype)


def _reduced(
    high: np.ndarray, scale: int, blur: float, settings: Settings, rng: np.random.Generator, run: Run
) -> np.ndarray:
    if blur:
        high = gaussian_filter(high, blur * scale, axes=(0, 1))
    return (
        reduce(high, scale, str(rng.choice(settings["kernels"])), run.threads) if scale > 1 else high.copy()
    )


def _coded(pixels: np.ndarray, format: str, **options: Any) -> io.BytesIO:
    file = io.BytesIO()
    Image.fromarray(to_dtype(pixels, np.dtype(np.uint8))).save(file, format, **options)
    return file


def _jpeg(
    pixels: np.ndarray, lowest: int, highest: int, rng: np.random.Generator
) -> tuple[np.ndarray, Damage]:
    subsampling = int(rng.choice([0, 1, 2], p=[0.2, 0.08, 0.72]))
    quality = int(rng.integers(lowest, max(lowest, highest) + 1))
    coded = Image.open(_coded(pixels, "JPEG", quality=quality, subsampling=subsampling))
    return np.asarray(coded, np.float32), pillow_damage(coded) or Damage()


def _webp(pixels: np.ndarray, lowest: int, rng: np.random.Generator) -> tuple[np.ndarray, Damage]:
    """WebP stands for every codec that smooths its blocks. Their steps are known only roughly."""
    file = _coded(pixels, "WEBP", quality=rng.uniform(lowest / 3, 95), method=1)
    damage = webp.damage_of(file.getvalue()).scaled(rng.lognormal(0, 0.2))
    decoded = Image.open(file).convert("RGB" if pixels.ndim == 3 else "L")
    return np.asarray(decoded, np.float32), damage._replace(subsampled=pixels.ndim == 3)


def _noise(low: np.ndarray, most: float, rng: np.random.Generator) -> tuple[np.ndarray, float, float]:
    """Noise for `low`, and its strength in luma and chroma: white, or softened and uneven like a camera's."""
    sigma = most * rng.uniform(0.17, 1) ** 2
    noise = rng.standard_normal(low.shape, np.float32) * sigma
    if rng.random() < 0.5:
        return noise, sigma * (WHITE_LUMA if low.ndim == 3 else 1), sigma * WHITE_CHROMA * (low.ndim == 3)

    def softened(values: np.ndarray, radius: float) -> tuple[np.ndarray, float]:
        impulse = gaussian_filter(np.eye(1, 15, 7)[0], radius)
        gain = impulse @ np.cos(2 * np.pi * _NOISE_FREQUENCY * np.arange(-7, 8))
        return gaussian_filter(values, radius, axes=(0, 1)), float(gain)

    grey = luma(noise) if low.ndim == 3 else noise
    result, gain = softened(grey, rng.uniform(0.3, 0.8))
    strengths = [sigma * gain * (WHITE_LUMA if low.ndim == 3 else 1), 0.0]
    if low.ndim == 3:
        (colour, gain), share = softened(noise - grey[..., None], rng.uniform(0.4, 1.3)), rng.uniform(0, 1.5)
        result, strengths[1] = result[..., None] + share * colour, sigma * gain * share * WHITE_CHROMA
    tone = (luma(low)[..., None] if low.ndim == 3 else low) / 255
    return result * (1 + rng.uniform(-0.7, 0.7) * (tone - tone.mean())), strengths[0], strengths[1]


def _from_a_clip(
    high: np.ndarray, scale: int, settings: Settings, rng: np.random.Generator, run: Run
) -> Example:
    require_extra("av", "video", "training on frames of video")
    from psyco_numba.cascade.training.clip_coding import FRAMES, coded_frame

    high, speed, index = (
        crop_to_multiple(high, 2 * scale),
        rng.normal(0, scale, 2),
        int(rng.integers(1, FRAMES)),
    )
    optics, sigma = (
        {"kernels": [rng.choice(settings["kernels"])]},
        8 * rng.random() ** 2 * (rng.random() < 0.3),
    )
    views = (np.roll(high, np.rint(speed * (number - index)).astype(int), (0, 1)) for number in range(FRAMES))
    frames = [_reduced(view, scale, 0, optics, rng, run) for view in views]
    if sigma:
        frames = [frame + sigma * rng.standard_normal(frame.shape, np.float32) for frame in frames]
    low, damage = coded_frame(frames, index, rng)
    # What a codec leaves of noise is mostly too faint to be measured.
    told = sigma * rng.uniform(0, 0.7)
    return Example(low, high, damage._replace(noise=told * WHITE_LUMA, chroma_noise=told * WHITE_CHROMA))


def _rounded(low: np.ndarray, run: Run) -> np.ndarray:
    return np.rint(low).clip(0, 255) if run.eight_bit else low


def degrade(high: np.ndarray, scale: int, settings: Settings, rng: np.random.Generator, run: Run) -> Example:
    """For a cascade that is told nothing: the recipe's shares of blur, noise and JPEG."""
    blur = (
        rng.uniform(0, settings["blur"]) if settings["blur"] and rng.random() < settings["blur_share"] else 0
    )
    low = _reduced(high, scale, blur, settings, rng, run)
    if settings["noise"] and rng.random() < settings["noise_share"]:
        low += rng.normal(0, rng.uniform(0, settings["noise"]), low.shape)
    if settings["jpeg"] and rng.random() < settings["jpeg_share"]:
        return Example(_jpeg(low, settings["jpeg"], 95, rng)[0], high)
    return Example(_rounded(low, run), high)


def harm(high: np.ndarray, scale: int, settings: Settings, rng: np.random.Generator, run: Run) -> Example:
    """For a cascade that restores: damage of every kind, told rightly, roughly, in part or not at all."""

    def happens(name: str) -> bool:
        return rng.random() < settings[f"{name}_share"] and bool(settings.get(name, 1))

    if high.ndim == 3:
        high = (
            luma(high) if happens("grey") else high[..., rng.permutation(3)] if rng.random() < 0.3 else high
        )
    if happens("grain"):  # which is part of the picture, and so is neither told nor removed
        high = (high + _noise(high, 8.0 * scale**0.5, rng)[0]).clip(0, 255).astype(np.float32)
    if high.ndim == 3 and min(high.shape[:2]) >= 32 * scale and "clip_share" in settings and happens("clip"):
        return _from_a_clip(high, scale, settings, rng, run)
    if happens("untold"):
        low = _reduced(high, scale, 0, settings, rng, run)
        lossy = settings["jpeg"] and rng.random() < 0.5
        return Example(
            _jpeg(low, max(settings["jpeg"], _UNTOLD_JPEG), 95, rng)[0] if lossy else _rounded(low, run), high
        )

    blur = settings["blur"] * rng.uniform(0.4, 1) ** 2 if happens("blur") else 0.0
    low, noise, chroma_noise = _reduced(high, scale, blur, settings, rng, run), 0.0, 0.0
    if happens("noise"):
        added, noise, chroma_noise = _noise(low, settings["noise"], rng)
        low += added
    codec = rng.random() if settings["jpeg"] else 1
    if codec < settings["jpeg_share"]:
        low, damage = _jpeg(low, settings["jpeg"], 97, rng)
        if happens("resaved") and min(low.shape[:2]) > 2 * _BLOCK:
            top, left = (int(cut) for cut in rng.integers(_BLOCK, size=2))
            low, high = low[top:, left:], high[top * scale :, left * scale :]
            damage = damage.scaled(rng.uniform(0.6, 1.1))._replace(grid=(-top % _BLOCK, -left % _BLOCK))
            if rng.random() < 0.6:
                low, header = _jpeg(low, 85, 97, rng)
                damage = header if rng.random() < 0.3 else damage  # the first coding may go unnoticed
    elif codec < settings["jpeg_share"] + settings["webp_share"]:
        low, damage = _webp(low, settings["jpeg"], rng)
    else:
        low, damage = _rounded(low, run), Damage()
    told = 1.0 if rng.random() < 0.4 else rng.uniform(*_NOISE_TOLD)
    damage = damage._replace(
        noise=told * noise, chroma_noise=told * chroma_noise, blur=blur * rng.uniform(0.95, 1.15)
    )
    return Example(low, high, damage)
