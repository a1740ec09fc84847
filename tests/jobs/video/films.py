"""Small clips for tests, made and read back by PyAV alone."""

import io
from fractions import Fraction

import av
import numpy as np

import psyco_numba

RED = (200, 40, 30)


def y4m(header, frames):
    planes = (b"FRAME\n" + b"".join(map(np.ndarray.tobytes, planes)) for planes in frames)
    return b"YUV4MPEG2 " + header + b"\n" + b"".join(planes)


def piped(data, scale=2, **options):
    result = io.BytesIO()
    psyco_numba.upscale_file(io.BytesIO(data), result, scale, **{"model": "bicubic"} | options)
    return result.getvalue()


def upscaled(source, name=None, **options):
    """The report of a quick job, whose result is `name` beside the source."""
    return psyco_numba.upscale_file(source, name and source.with_name(name), **{"model": "bicubic"} | options)


def planes_of(frame):
    dtype = np.dtype("u1" if frame.format.components[0].bits == 8 else "<u2")
    return [np.frombuffer(plane, dtype).reshape(plane.height, -1)[:, : plane.width] for plane in frame.planes]


def decoded(source):
    with av.open(io.BytesIO(source) if isinstance(source, bytes) else str(source)) as container:
        return list(container.decode(video=0))


def codecs(path):
    with av.open(str(path)) as container:
        return [each.codec_context and each.codec_context.codec.canonical_name for each in container.streams]


def bar(size, left):
    """A white bar on red."""
    picture = np.full((*size, 3), RED, np.uint8)
    picture[:, left : left + 8] = 255
    return picture


def bar_at(frame):
    """Where the bar's middle is, as a share of the width."""
    row = planes_of(frame)[0][frame.height // 2]
    return (np.flatnonzero(row > (int(row.max()) + int(row.min())) / 2).mean() + 0.5) / frame.width


def tape(
    path,
    video="libx264",
    sound=None,
    *,
    count=10,
    size=(64, 96),
    pixels="yuv420p",
    pictures=None,
    beep=0.2,
    settings=None,
    interlaced=False,
    prepare=lambda container, stream: None,
    **how,
):
    """25 frames a second of a bar that moves by 2 pixels a frame, and silence until `beep` seconds."""
    if pictures is None:
        pictures = [bar(size, 2 * index % (size[1] - 8)) for index in range(count)]
    with av.open(str(path), "w", **how) as container:
        stream = container.add_stream(video, 25, settings or {})
        encoder = stream.codec_context
        (encoder.height, encoder.width), encoder.pix_fmt, encoder.thread_count = (
            pictures[0].shape[:2],
            pixels,
            1,
        )
        rate = 44_100 if path.suffix == ".flv" else 48_000
        audio = sound and container.add_stream(sound, rate, layout="stereo")
        if sound == "wmav2":
            audio.codec_context.bit_rate = 96_000
        prepare(container, stream)
        for index, picture in enumerate(pictures):
            frame = av.VideoFrame.from_ndarray(picture, "rgb24").reformat(format=pixels)
            frame.pts, frame.time_base, frame.colorspace = index, Fraction(1, 25), 2
            container.mux(stream.encode(_flagged(frame, interlaced) if interlaced else frame))
            if audio:
                at = np.arange(index * rate // 25, (index + 1) * rate // 25)
                tone = np.int16(9000 * np.sin(at / 9) * (at >= beep * rate)).repeat(2)[None]
                samples = av.AudioFrame.from_ndarray(tone, "s16", "stereo")
                samples.sample_rate, samples.pts = rate, int(at[0])
                container.mux(audio.encode(samples))
        container.mux([*stream.encode(), *(audio.encode() if audio else ())])
    return path


def _flagged(frame, parity):
    graph = av.filter.Graph()
    graph.link_nodes(
        graph.add_buffer(frame, time_base=frame.time_base),
        graph.add("setfield", parity),
        graph.add("buffersink"),
    ).configure()
    graph.vpush(frame)
    return graph.vpull()


def woven(size, count, parity):
    """Frames of two fields each, of a bar that moves by 4 pixels a field."""
    pictures = [bar(size, 8 * index) for index in range(count)]
    for index, picture in enumerate(pictures):
        later = np.s_[parity == "tff" :: 2]
        picture[later] = bar(size, 8 * index + 4)[later]
    return pictures


def beeps(path):
    """The seconds, from the first frame, at which sound follows silence."""
    first = decoded(path)[0].time
    with av.open(str(path)) as container:
        times, loud = [], []
        for frame in container.decode(audio=0):
            mono = av.AudioResampler("flt", "mono").resample(frame)[0].to_ndarray()[0]
            times.append(
                (times[-1][-1] if frame.time is None else frame.time)
                + np.arange(len(mono)) / frame.sample_rate
            )
            loud.append(np.abs(mono) > 0.1)
    heard = np.concatenate(times)[np.concatenate(loud)]
    return heard[np.diff(heard, prepend=-1) > 0.1] - first
