"""A look at a few places in a clip, for what its header and its first frames, often black, do not tell."""

from collections import deque
from contextlib import suppress
from itertools import dropwhile, islice
from typing import NamedTuple

import av
from av.container import InputContainer

from psyco_numba.io.video.reading.clock import length_of, start_of
from psyco_numba.io.video.reading.decoder import Decoder
from psyco_numba.io.video.reading.deinterlacing import FLAGGED, hidden_parity
from psyco_numba.io.video.reading.metering import DamageMeter

_PLACES, _RUN, _MOST_PACKETS = (0.25, 0.5, 0.75), 8, 600
_SHORT = 2  # seconds
_TELEVISION_LINES = (480, 486, 576, 1080)
_FIELD_ORDERS = {2: "tff", 3: "bff", 4: "tff", 5: "bff"}  # as FFmpeg's own command writes and reads them
_CODECS_THAT_FLAG = ("h264", "hevc", "mpeg2video", "vc1", "dvvideo")


class Survey(NamedTuple):
    frames: list[av.VideoFrame]
    parity: str | None
    """As `deinterlaced` takes it, or None if the clip seems progressive."""
    lossless: bool


def survey(container: InputContainer, stream: av.VideoStream, meter: DamageMeter, threads: int) -> Survey:
    """Leaves `container` anywhere, and `meter` at the clip's usual damage."""
    decoder, context = Decoder(stream, meter, threads), stream.codec_context
    unsure = not context.field_order and context.height in _TELEVISION_LINES  # as in a capture of a tape
    runs, length = [], length_of(container)
    for place in _PLACES if length > _SHORT else (0,):
        with suppress(av.FFmpegError):  # some containers cannot seek, and damage is for the reader to report
            if place:
                container.seek(int((start_of(container) + place * length) * av.time_base))
                decoder.restart()
            packets = dropwhile(
                lambda each: not each.is_keyframe, islice(container.demux(stream), _MOST_PACKETS)
            )
            frames = (frame for packet in packets for frame in decoder(packet))
            run = list(deque(islice(frames, _RUN), _RUN if unsure else 1))
            runs += [run] * (len({(each.width, each.height, each.format.name) for each in run}) == 1)
    meter.settle()
    samples = [run[-1] for run in runs]
    if any(frame.interlaced_frame for frame in samples):
        parity: str | None = FLAGGED
    elif context.codec.canonical_name in _CODECS_THAT_FLAG:
        parity = None
    else:
        parity = hidden_parity(runs) if unsure else _FIELD_ORDERS.get(context.field_order)
    lossless = (context.codec.lossless and not context.codec.lossy) or (bool(samples) and meter.exact)
    lossless |= b" lossless " in (context.extradata or b"")  # among x265's settings
    return Survey(samples, parity, lossless)
