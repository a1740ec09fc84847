"""The work of upscaling a video."""

import math
from collections.abc import Generator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from typing import Any, BinaryIO

from psyco_numba.errors import InputError
from psyco_numba.io.document import Encoding
from psyco_numba.io.formats.table import Format
from psyco_numba.io.video import y4m
from psyco_numba.io.video.clips import Clip, Frame
from psyco_numba.jobs.options import Options
from psyco_numba.jobs.pace import Pace
from psyco_numba.jobs.records import Work, require_extra
from psyco_numba.jobs.video.frames import FrameUpscaler, resized_raster
from psyco_numba.pipeline import plan as make_plan

_LONGEST_SIDE = 16_384


def prepare(clip: Clip, format: Format, options: Options, pace: Pace) -> Work:
    """Check that `format` can hold the result, and return the work of writing it."""
    if options.references or options.depth or options.nodata is not None:
        raise InputError("references, --depth and --nodata are for images, not video")
    plan = options.plan(clip.raster.size)
    if format.name != "y4m":  # encoders need whole chroma samples
        steps = zip(plan.size, clip.raster.subsampling, strict=True)
        height, width = (side + -side % step for side, step in steps)
        plan = make_plan(clip.raster.size, model=options.model, size=(height, width))
        if max(plan.size) > _LONGEST_SIDE:
            raise InputError(f"{format} cannot hold {width}x{height} frames: use a smaller scale, or -f y4m")
    items = _upscaled(clip, FrameUpscaler(clip.raster, plan, apr=options.apr, steady=options.steady), pace)
    result = replace(clip, raster=resized_raster(clip.raster, plan.size), items=items)
    if format.name == "y4m":
        y4m.sampling_name(result.raster)
        notes = ["Y4M holds only the frames, at a constant rate"] if clip.origin else []
    else:
        require_extra("av", "video", f"writing {format}")
        from psyco_numba.io.video import writer as video_writer

        notes = video_writer.check(result, format, Encoding(options.quality))

    def write(file: BinaryIO, stamp: bytes) -> None:
        with closing(items):
            if format.name == "y4m":
                y4m.write(result, file, stamp)
            else:
                encoding = Encoding(options.quality, stamp, pace.threads)
                video_writer.write(result, format, file, encoding, strip=options.strip)

    return Work(
        plan.size, (plan.size, [model.digest for model in plan.models]), math.inf, write, tuple(notes)
    )


def _upscaled(clip: Clip, upscaler: FrameUpscaler, pace: Pace) -> Generator[Any, None, None]:
    """The clip's items. Each frame is computed while the one before is written and the next is read."""
    with ThreadPoolExecutor(1) as pool:
        pending: Future[Frame] | None = None
        count = 0
        for item in clip.items:
            if not isinstance(item, Frame):
                yield item
                continue
            finished, pending = pending, pool.submit(upscaler, item, pace.threads)
            if finished:
                yield finished.result()
            pace.progress(min(count / clip.count, 1) if clip.count else 0)
            count += 1
        if pending:
            yield pending.result()
