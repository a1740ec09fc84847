"""Examples cut from real video codecs: a short pan over the piece, in H.264 or MPEG-2."""

from fractions import Fraction
from typing import Any

import av
import numpy as np

from psyco_numba.imaging.damage import Damage
from psyco_numba.imaging.units import to_dtype
from psyco_numba.io.video.planes import ACCURATE
from psyco_numba.io.video.reading.metering import EXPORT, DamageMeter

FRAMES = 6
_FULL_RANGE = 255 / 219


def coded_frame(frames: list[np.ndarray], index: int, rng: np.random.Generator) -> tuple[np.ndarray, Damage]:
    """Frame `index` of RGB `frames`, of even sides, once coded, and what upscaling would be told of it."""
    if rng.random() < 0.6:
        encoding, decoding, options = (
            "libx264",
            "h264",
            {"crf": f"{rng.uniform(15, 34):.1f}", "preset": "faster"},
        )
    else:
        step = str(round(2 ** rng.uniform(1, 4)))
        encoding, decoding, options = "mpeg2video", "mpeg2video", {"qmin": step, "qmax": step, "bf": "2"}
    encoder: Any = av.CodecContext.create(encoding, "w")
    encoder.height, encoder.width = frames[0].shape[:2]
    encoder.pix_fmt, encoder.time_base, encoder.thread_count, encoder.options = (
        "yuv420p",
        Fraction(1, 25),
        1,
        options,
    )
    packets = []
    for number, pixels in enumerate(frames):
        frame = av.VideoFrame.from_ndarray(to_dtype(pixels, np.dtype(np.uint8)), "rgb24")
        frame = frame.reformat(format="yuv420p", interpolation=ACCURATE)
        frame.pts = number
        packets += encoder.encode(frame)
    decoder: Any = av.CodecContext.create(decoding, "r")
    decoder.thread_count, decoder.options = 1, dict(EXPORT)
    decoded = [frame for packet in (*packets, *encoder.encode(), None) for frame in decoder.decode(packet)]
    meter = DamageMeter(decoder.codec)
    for frame in decoded:
        meter.see_frame(frame)
    pixels = decoded[index].reformat(format="rgb24", interpolation=ACCURATE).to_ndarray().astype(np.float32)
    return pixels, meter.damage.scaled(_FULL_RANGE * rng.lognormal(0, 0.15))._replace(subsampled=True)
