"""The frame rate of Y4M from 540p to 1080p, and the flicker of a still, noisy clip beside Lanczos."""

import io
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

import psyco_numba
from bench import images, report
from bench.timing import PSYCO, THREADS, run_command

FRAMES = 300
_STILL_FRAMES, _SETTLING = 16, 4


def _y4m(frames: Iterable[np.ndarray], height: int, width: int) -> Iterator[bytes]:
    """4:2:0 from `(H, W, 3)` frames of luma and chroma."""
    yield b"YUV4MPEG2 W%d H%d F30:1 Ip A1:1 C420mpeg2\n" % (width, height)
    for frame in frames:
        yield (
            b"FRAME\n" + frame[..., 0].tobytes() + frame[::2, ::2, 1].tobytes() + frame[::2, ::2, 2].tobytes()
        )


def _scene(height: int, width: int) -> np.ndarray:
    return np.asarray(Image.fromarray(images.mosaic(height, width)).convert("YCbCr"))


def _rates(folder: Path) -> Iterator[Sequence[object]]:
    scene, source = _scene(540, 960 + FRAMES), folder / "pan.y4m"
    with source.open("wb") as file:
        file.writelines(_y4m((scene[:, left : left + 960] for left in range(FRAMES)), 540, 960))
    for model in ("fast", "photo-fast"):
        _upscaled_luma([scene[:64, :64]] * 2, model)  # so that the command finds its kernels compiled
        usage = run_command([*PSYCO, "upscale", source, "-o", "-", "-m", model, "-j", THREADS])
        rate = FRAMES / usage.seconds
        yield (
            model,
            f"{rate:.0f}",
            f"{usage.megabytes:.0f} MB",
        )


def _upscaled_luma(frames: Sequence[np.ndarray], model: str) -> np.ndarray:
    height, width, _ = frames[0].shape
    result = io.BytesIO()
    psyco_numba.upscale_file(io.BytesIO(b"".join(_y4m(frames, height, width))), result, model=model)
    data = np.frombuffer(result.getvalue().partition(b"\n")[2], np.uint8).reshape(len(frames), -1)
    return data[:, len(b"FRAME\n") :][:, : 4 * height * width].reshape(-1, 2 * height, 2 * width)


def _flicker(frames: np.ndarray) -> float:
    """The RMS change from one frame to the next."""
    return float(np.sqrt(np.mean(np.diff(frames[_SETTLING:].astype(np.float32), axis=0) ** 2)))


def _flickers() -> Iterator[Sequence[object]]:
    scene, rng = _scene(540, 960), np.random.default_rng(0)
    for sigma in (1, 2, 4):
        noisy = [
            np.rint(scene + rng.normal(0, sigma, scene.shape)).clip(0, 255).astype(np.uint8)
            for _ in range(_STILL_FRAMES)
        ]
        lanczos = [
            Image.fromarray(frame[..., 0]).resize((1920, 1080), Image.Resampling.LANCZOS) for frame in noisy
        ]
        ratios = [
            _flicker(_upscaled_luma(noisy, model)) / _flicker(np.array(lanczos))
            for model in ("fast", "photo-fast")
        ]
        yield sigma, *(f"{ratio:.2f}x" for ratio in ratios)


def main() -> None:
    method = f"{FRAMES} frames of a pan to standard output, start-up included, on {report.machine()}."
    report.heading("Y4M from 540p to 1080p", method)
    with tempfile.TemporaryDirectory() as name:
        report.table(["Model", "Frames a second", "Peak memory"], _rates(Path(name)))
    report.heading(
        "Flicker", "RMS change of luma between frames of a still clip with noise, over that of Lanczos."
    )
    report.table(["Noise, sigma of 255", "fast", "photo-fast"], _flickers())


if __name__ == "__main__":
    main()
