"""`photo` and `photo-fast` on damaged files, beside Lanczos, waifu2x, Real-ESRGAN and the `photo` of 0.1."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import psyco_numba as psyco
from bench.images import released_photo, test_set
from bench.peers import Peer
from bench.quality import Images
from bench.report import heading, table, wants_full
from bench.spoiling import Case, Sample, as_array, as_file, gains, peer_gains, samples

MODELS = ("photo", "photo-fast")
jpeg = partial(Case, "JPEG")

# With the levels of waifu2x that can be its best.
FILES = {
    "PNG": (Case(), ("clean",)),
    "JPEG 90": (jpeg(90), ("noise0", "noise1")),
    "JPEG 75": (jpeg(75), ("noise0", "noise1", "noise2")),
    "JPEG 50": (jpeg(50), ("noise2", "noise3")),
    "JPEG 30": (jpeg(30), ("noise2", "noise3")),
}
HARDER = {
    "JPEG 90 with noise of sigma 10": (jpeg(90, noise=10), as_file),
    "JPEG 60, cropped and saved as PNG": (jpeg(60, resaved=Case()), as_file),
    "JPEG 60, cropped and saved at 95": (jpeg(60, resaved=jpeg(95)), as_file),
    "WebP 70": (Case("WEBP", 70), as_file),
    "WebP 70, cropped and saved as PNG": (Case("WEBP", 70, resaved=Case()), as_file),
    "AVIF 60": (Case("AVIF", 60), as_file),
    "A clean grey array, told nothing": (Case(grey=True), as_array),
    "A grey array from JPEG 75, told nothing": (jpeg(75, grey=True), as_array),
}


def cell(found: np.ndarray) -> str:
    return f"{found.mean():+.2f} / {found.min():+.2f}"


def ours(spoilt: list[Sample], how=as_file, **options: object) -> list[str]:
    return [cell(gains(spoilt, partial(how, model=model, **options))) for model in MODELS]


def released(spoilt: list[Sample]) -> str:
    return cell(gains(spoilt, partial(as_array, model=released_photo(spoilt[0].scale))))


def waifu2x(spoilt: list[Sample], levels: tuple[str, ...]) -> str:
    """At its best level. At x4 a clean pass follows."""
    chains = [(level, "clean")[: spoilt[0].scale // 2] for level in levels]
    peers = [[Peer(f"waifu2x-photo-{each}", 2) for each in chain] for chain in chains]
    return cell(max((peer_gains(spoilt, chain) for chain in peers), key=np.mean))


def file_rows(images: Images, scale: int) -> Iterator[list[str]]:
    for name, (case, levels) in FILES.items():
        spoilt = samples(images, scale, case)
        rivalled = scale == 2 or (scale == 4 and name in ("PNG", "JPEG 75"))  # the peers take minutes a row
        peer = waifu2x(spoilt, levels) if rivalled else ""
        gan = cell(peer_gains(spoilt, [Peer("RealESRGAN-general", 4)])) if rivalled and scale == 4 else ""
        yield [f"x{scale}", name, *ours(spoilt), peer, gan, released(spoilt)]


def cleaning_rows(images: Images) -> Iterator[list[str]]:
    spoilt = samples(images, 1, Case(noise=25))
    for label, options in (("told", {"denoise": 25}), ("measured", {})):
        scores = (
            np.mean([each.psnr(as_file(each, model, **options)) for each in spoilt]) for model in MODELS
        )
        yield [f"Noise of sigma 25, {label}: PSNR", *(f"{score:.2f}" for score in scores)]
    noisy = [
        each + np.random.default_rng(0).normal(0, 25, each.shape).astype("f") for each in images.values()
    ]
    cleaned = (
        [psyco.upscale(each, 1, model=m, denoise=25, channels="rgb") for each in noisy] for m in MODELS
    )
    scores = (np.mean([*map(Sample.psnr, spoilt, results)]) for results in cleaned)
    yield ["The same in floats, unclipped as in papers: PSNR", *(f"{score:.2f}" for score in scores)]
    for quality in (20, 30, 40, 75, 90, 97):
        yield [f"Grey JPEG {quality}", *ours(samples(images, 1, jpeg(quality, grey=True)))]
    for quality in (50, 90, 100):
        yield [f"JPEG {quality}", *ours(samples(images, 1, jpeg(quality)))]


def main() -> None:
    every = 1 if wants_full("use all of Urban100") else 4
    kodak, urban = test_set("Kodak"), test_set("Urban100", every)
    images, names = kodak | test_set("Set14"), [f"`{model}`" for model in MODELS]
    heading(
        "Files",
        "RGB PSNR in dB over Pillow's Lanczos, mean / worst image, on Kodak and Set14. They are reduced by "
        "Pillow's bicubic, Lanczos, box and bilinear in turn. No option is given. "
        "waifu2x is at its best level.",
    )
    rows = (row for scale in (2, 3, 4) for row in file_rows(images, scale))
    table(["Scale", "File", *names, "waifu2x", "Real-ESRGAN", "`photo` of 0.1"], rows)
    heading("Damage that no header tells", "The same at x2.")
    harder = ((name, samples(images, 2, case), how) for name, (case, how) in HARDER.items())
    table(
        ["Input", *names, "`photo` of 0.1"],
        ([name, *ours(each, how), released(each)] for name, each, how in harder),
    )
    heading("Buildings", f"The same at x2, on the luma of {len(urban)} images of Urban100.")
    cases = (
        (name, samples(urban, 2, FILES[name][0]._replace(grey=True)))
        for name in ("PNG", "JPEG 90", "JPEG 50")
    )
    table(["File", *names, "`photo` of 0.1"], ([name, *ours(each), released(each)] for name, each in cases))
    heading(
        "Scale 1", "On Kodak. Noise is clipped and rounded. JPEG rows are dB over the file, mean / worst."
    )
    table(["Input", *names], cleaning_rows(kodak))


if __name__ == "__main__":
    main()
