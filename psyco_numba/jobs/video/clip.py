"""The work of upscaling a video."""

import math
from collections.abc import Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any, BinaryIO

from psyco_numba.errors import InputError
from psyco_numba.io.document import Encoding
from psyco_numba.io.formats.table import Format
from psyco_numba.io.video import y4m
from psyco_numba.io.video.clips import Clip, Frame
from psyco_numba.jobs.options import FileOptions
from psyco_numba.jobs.records import Progress, Work, require_extra, tell
from psyco_numba.jobs.sources import Source
from psyco_numba.jobs.video.frames import FrameUpscaler, resized_raster
from psyco_numba.pipeline.planning import plan_for

_LONGEST_SIDE = 16_384


def decide(source: Source, format: Format, options: FileOptions, stack: ExitStack) -> Work:
    """Open the clip, check that `format` can hold the result, and return the work of writing it."""
    if source.format.name == "y4m":
        clip = y4m.read(source.file, options.max_pixels, source.size)
    else:
        require_extra("av", "video", f"reading {source.format}")
        from psyco_numba.io.video import reader as video_reader

        clip = stack.enter_context(video_reader.read(source.file, source.format, options.max_pixels))
    if options.references or options.depth or options.nodata is not None:
        raise InputError("references, --depth and --nodata are for images, not video")
    plan = plan_for(clip.raster.size, options)
    if format.name != "y4m":  # encoders need whole chroma samples
        steps = zip(plan.size, clip.raster.subsampling, strict=True)
        height, width = (side + -side % step for side, step in steps)
        plan = plan_for(clip.raster.size, options, (height, width))
        if max(plan.size) > _LONGEST_SIDE:
            raise InputError(f"{format} cannot hold {width}x{height} frames: use a smaller scale, or -f y4m")
    upscaler = FrameUpscaler(clip.raster, plan, apr=options.apr, steady=options.steady)
    result = replace(clip, raster=resized_raster(clip.raster, plan.size))
    if format.name == "y4m":
        y4m.sampling_name(result.raster)
        notes = ["Y4M holds only the frames, at a constant rate"] if clip.origin else []
    else:
        require_extra("av", "video", f"writing {format}")
        from psyco_numba.io.video import writer as video_writer

        notes = video_writer.check(result, format, Encoding(options.quality))

    def encode(items: Iterator[Any], file: BinaryIO, encoding: Encoding) -> None:
        if format.name == "y4m":
            y4m.write(replace(result, items=items), file, encoding.stamp)
        else:
            video_writer.write(replace(result, items=items), format, file, encoding, strip=options.strip)

    identity = plan.size, [model.digest for model in plan.models]
    return Work(format, plan.size, identity, math.inf, partial(_upscaled, clip, upscaler), encode, notes)


def _upscaled(
    clip: Clip, upscaler: FrameUpscaler, threads: int, progress: Progress | None
) -> Generator[Any, None, None]:
    """The clip's items. Each frame is computed while the one before is written and the next is read."""
    with ThreadPoolExecutor(1) as pool:
        pending: Future[Frame] | None = None
        count = 0
        for item in clip.items:
            if not isinstance(item, Frame):
                yield item
                continue
            finished, pending = pending, pool.submit(upscaler, item, threads)
            if finished:
                yield finished.result()
            tell(progress, min(count / clip.count, 1) if clip.count else 0)
            count += 1
        if pending:
            yield pending.result()
