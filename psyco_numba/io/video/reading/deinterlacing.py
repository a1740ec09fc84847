"""A frame from each field, by FFmpeg's bwdif; and finding interlacing that no flag declares."""

from collections import Counter
from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import Any

import av
import av.filter

from psyco_numba.io.video.clips import Frame, Raster
from psyco_numba.io.video.planes import frame_of, planes_of

FLAGGED = "auto"
"""The parity of a clip whose frames each say whether they are interlaced, and how. Else "tff" or "bff"."""


class _Filter:
    def __init__(self, first: av.VideoFrame, name: str, options: str) -> None:
        self._graph = graph = av.filter.Graph()
        graph.threads = 1
        source = graph.add_buffer(
            width=first.width, height=first.height, format=first.format, time_base=Fraction(1)
        )
        graph.link_nodes(source, graph.add(name, options), graph.add("buffersink")).configure()

    def __call__(self, frame: av.VideoFrame | None) -> Iterator[av.VideoFrame]:
        """The frames that are ready once this one is in. None ends the stream."""
        self._graph.vpush(frame)
        while True:
            try:
                yield self._graph.vpull()
            except av.BlockingIOError, av.EOFError:
                return


def deinterlaced(items: Iterable[Any], parity: str) -> Iterator[Any]:
    """The items, with each interlaced frame made into two. The frames' times come out in half ticks."""
    bwdif = None
    for item in items:
        if not isinstance(item, av.VideoFrame):
            yield item
        elif bwdif or item.interlaced_frame or parity != FLAGGED:
            which = "interlaced" if parity == FLAGGED else "all"
            bwdif = bwdif or _Filter(item, "bwdif", f"mode=send_field:parity={parity}:deint={which}")
            yield from bwdif(item)
        else:
            item.pts, item.duration = 2 * (item.pts or 0), 2 * item.duration
            yield item
    if bwdif:
        yield from bwdif(None)


def deinterlaced_planes(frames: Iterable[Frame], raster: Raster, parity: str) -> Iterator[Frame]:
    """The same for frames at a constant rate, which come out numbered from 0."""

    done = 0.0

    def converted() -> Iterator[av.VideoFrame]:
        nonlocal done
        for frame in frames:
            result = frame_of(frame.planes, raster)
            result.pts, done = frame.time, frame.done
            yield result

    for index, frame in enumerate(deinterlaced(converted(), parity)):
        yield Frame(planes_of(frame, raster), index, 1, done=done)


def hidden_parity(runs: Iterable[list[av.VideoFrame]]) -> str | None:
    """The field order of runs of consecutive frames, if FFmpeg's idet finds them plainly interlaced."""
    verdicts: Counter[str] = Counter()
    for run in runs:
        idet = _Filter(run[0], "idet", "")
        judged = [each for frame in (*run, None) for each in idet(frame)]
        verdicts.update(each.metadata["lavfi.idet.single.current_frame"] for each in judged[1:-1])
    parity, other = sorted(("tff", "bff"), key=lambda name: -verdicts[name])
    return parity if verdicts[parity] >= max(4, 8 * verdicts[other], 2 * verdicts["progressive"]) else None
