"""`photo-fast` on compressed video at x2, beside Lanczos and the `photo` of release 0.1."""

import io
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import av
import numpy as np

import psyco_numba
from bench import images, report
from psyco_numba.imaging.resample import reduce, resize
from psyco_numba.imaging.units import to_dtype
from psyco_numba.io.video.clips import Raster
from psyco_numba.io.video.planes import ACCURATE, planes_of

CODINGS = {
    "H.264, CRF 20": ("libx264", {"crf": "20"}),
    "H.264, CRF 28": ("libx264", {"crf": "28"}),
    "MPEG-2, q 4": ("mpeg2video", {"qmin": "4", "qmax": "4", "bf": "2"}),
    "MPEG-2, q 10": ("mpeg2video", {"qmin": "10", "qmax": "10", "bf": "2"}),
}
_TO_RGB = np.array([[1.164, 0, 1.596], [1.164, -0.392, -0.813], [1.164, 2.017, 0]], np.float32)  # BT.601
_STILL_FRAMES, _SETTLING = 20, 4

Planes = list[np.ndarray]
"""Y, Cb and Cr, each as `(frames, rows, columns)`."""


class Score(NamedTuple):
    rgb: float
    luma: float
    chroma: float
    flicker: float
    """The RMS error of luma's change from one frame to the next."""


def _yuv(picture: np.ndarray) -> av.VideoFrame:
    frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), "rgb24")
    return frame.reformat(format="yuv420p", interpolation=ACCURATE)


def _stacked(frames: Sequence[av.VideoFrame]) -> Planes:
    planes = [planes_of(frame, Raster((frame.height, frame.width))) for frame in frames]
    return [np.array(each, np.float32) for each in zip(*planes, strict=True)]


def truth_of(pictures: Sequence[np.ndarray]) -> Planes:
    return _stacked([_yuv(picture) for picture in pictures])


def coded(pictures: Sequence[np.ndarray], codec: str, settings: Mapping[str, str], noise: float = 0) -> bytes:
    """The RGB pictures at half size, with noise of this sigma, in Matroska."""
    file, rng = io.BytesIO(), np.random.default_rng(0)
    with av.open(file, "w", "matroska") as container:
        stream: Any = container.add_stream(codec, 25, dict(settings))
        encoder = stream.codec_context
        encoder.height, encoder.width = (side // 2 for side in pictures[0].shape[:2])
        encoder.thread_count, encoder.chroma_sample_location = 1, 2  # swscale centres chroma
        for picture in pictures:
            small = reduce(picture, 2)
            container.mux(
                stream.encode(_yuv(to_dtype(small + rng.normal(0, noise, small.shape), picture.dtype)))
            )
        container.mux(stream.encode())
    return file.getvalue()


def _decoded(clip: bytes) -> Planes:
    with av.open(io.BytesIO(clip)) as container:
        return _stacked(list(container.decode(video=0)))


def upscaled(clip: bytes, model: Any, **options: Any) -> Planes:
    """By Lanczos if `model` is None."""
    if model is None:
        return [
            np.array([resize(each, (2 * len(each), 2 * each.shape[1]), "lanczos") for each in plane])
            .round()
            .clip(0, 255)
            for plane in _decoded(clip)
        ]
    result = io.BytesIO()
    psyco_numba.upscale_file(io.BytesIO(clip), result, 2, model=model, format="y4m", **options)
    return _decoded(result.getvalue())


def score(result: Planes, truth: Planes) -> Score:
    errors = [ours - true for ours, true in zip(result, truth, strict=True)]
    colours = [errors[0], *(each.repeat(2, axis=1).repeat(2, axis=2) for each in errors[1:])]
    kinds = np.tensordot(_TO_RGB, colours, 1), errors[0], errors[1:]
    rgb, luma, chroma = (float(10 * np.log10(255**2 / np.mean(np.square(each)))) for each in kinds)
    return Score(rgb, luma, chroma, float(np.diff(errors[0][_SETTLING:], axis=0).std()))


def _rows(
    clips: Mapping[str, list[np.ndarray]], noise: float, old: psyco_numba.Model
) -> Iterator[Sequence[object]]:
    for coding, (codec, settings) in CODINGS.items():
        scores = []
        for pictures in clips.values():
            clip, truth = coded(pictures, codec, settings, noise), truth_of(pictures)
            scores.append([score(upscaled(clip, model), truth) for model in (None, old, "photo-fast")])
        lanczos, *ours = map(Score._make, np.mean(scores, axis=0))
        yield (
            coding,
            " / ".join(f"{each.rgb - lanczos.rgb:+.2f}" for each in ours),
            " / ".join(f"{each.luma - lanczos.luma:+.2f}" for each in ours),
            " / ".join(f"{each.chroma - lanczos.chroma:+.2f}" for each in ours),
            " / ".join(f"{each.flicker / lanczos.flicker:.2f}" for each in ours),
        )


def main() -> None:
    folders = sorted((images.SHARED / "datasets" / "clips").iterdir())
    clips = {each.name: [images.read(path) for path in sorted(each.glob("*.png"))] for each in folders}
    stills = {name: pictures[:1] * _STILL_FRAMES for name, pictures in clips.items()}
    old, header = images.released_photo(2), ["Coding", "RGB, dB", "Luma, dB", "Chroma, dB", "Flicker"]
    method = (
        "Each cell is the `photo` of 0.1 / `photo-fast`. PSNR is the gain over Lanczos. Flicker is the RMS "
        "error of luma's change between frames, over that of Lanczos."
    )
    report.heading(f"Compressed video at x2: {' and '.join(clips)} from Vid4", method)
    report.table(header, _rows(clips, 0, old))
    report.heading("The first frame of each, held still, with fresh noise of sigma 5 in each frame")
    report.table(header, _rows(stills, 5, old))


if __name__ == "__main__":
    main()
