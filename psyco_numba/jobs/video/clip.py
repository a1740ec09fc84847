"""The work of upscaling a video."""

import math
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, BinaryIO

from psyco_numba.errors import InputError, LimitError, require_extra
from psyco_numba.io.document import Encoding
from psyco_numba.io.formats.table import Format
from psyco_numba.io.limits import check_memory
from psyco_numba.io.video import y4m
from psyco_numba.io.video.clips import Clip, Excerpt, Frame, Raster, is_high_definition
from psyco_numba.jobs.options import FileOptions
from psyco_numba.jobs.records import Progress, Work, tell
from psyco_numba.jobs.sources import Source
from psyco_numba.jobs.video import sizing
from psyco_numba.jobs.video.diagnosing import Diagnosis
from psyco_numba.jobs.video.frames import FrameUpscaler
from psyco_numba.models.catalogue import NEAREST, VIDEO_DEFAULT
from psyco_numba.pipeline.diagnosis import describe
from psyco_numba.pipeline.options import Options
from psyco_numba.pipeline.planning import Plan, plan_for
from psyco_numba.pipeline.sizes import AlreadyLargeEnough, Size
from psyco_numba.runtime.driver import worker_count

if TYPE_CHECKING:
    from psyco_numba.io.video.writing.writer import Writer

_LONGEST_SIDE = 16_384
_DECODED_FRAMES, _Y4M_FRAMES, _WORKING_FRAMES = 24, 8, 4  # held at once, beside one for each thread
_FIRST_FRAMES = 3  # by which to measure a stream that cannot seek


def decide(
    source: Source, format: Format, options: FileOptions, stack: ExitStack, may_pass: bool = False
) -> Work:
    """Open the clip, check that `format` and the memory can hold its result, and return the work.

    A clip that is already as large as was asked is refused, unless it `may_pass`.
    """
    if options.references or options.depth or options.nodata is not None:
        raise InputError("references, --depth and --nodata are for images, not video")
    threads = worker_count(options.threads)
    clip = _open(source, format, options, threads, stack)
    old = clip.raster
    try:
        plan = plan_for(old.size, options, sizing.asked_size(clip, options))
    except AlreadyLargeEnough:
        if not may_pass:
            raise
        changes = options.strip or options.quality or options.asks_to_restore or any(options.video_identity)
        if format == source.format and source.path and not changes:
            return _copy(source, clip)
        clip.notes.append("it is already large enough, and keeps its size")
        plan = plan_for(old.size, options if options.asks_to_restore else Options(model=NEAREST), old.size)
    writer = None if format.name == "y4m" else _writer(clip, plan.size, format, options)
    new = writer.raster if writer else replace(old, size=plan.size)
    new = replace(new, aspect=sizing.pixel_aspect(old, new.size, square=not options.factor))
    _check_memory(clip, new, plan, writer.frames_held(threads) if writer else 0, threads)
    if clip.deinterlaced:
        clip.notes.append("it is interlaced, so each field becomes a frame")
    clip.notes.extend(writer.notes if writer else _y4m_notes(clip, plan, options))
    findings: list[str] = []

    def encode(items: Iterator[Any], file: BinaryIO, encoding: Encoding) -> None:
        result = replace(clip, raster=new, items=items, y4m_extras=() if options.strip else clip.y4m_extras)
        if writer:
            writer.write(result, file, encoding)
        else:
            y4m.write(result, file, encoding.stamp)

    identity = new.size, [model.digest for model in plan.models]
    enlarge = partial(_upscaled, clip, new, plan, options, findings)
    advice = "" if clip.lossless else options.lossy_advice.replace("-m photo", f"-m {VIDEO_DEFAULT}")
    return Work(format, new.size, identity, math.inf, enlarge, encode, clip.notes, findings, advice=advice)


def _copy(source: Source, clip: Clip) -> Work:
    def check(threads: int, progress: Progress | None) -> Generator[None]:
        """Decode it, so that a damaged file does not pass as whole."""
        deque(_reported(clip.items, progress), maxlen=0)
        yield

    clip.notes.append("it is already large enough, and is copied as it is")
    size = clip.raster.size
    return Work(source.format, size, size, math.inf, check, source.copy_to, clip.notes, copy=True)


def _open(source: Source, format: Format, options: FileOptions, threads: int, stack: ExitStack) -> Clip:
    start = options.start or 0.0
    excerpt = Excerpt(start, start + (options.duration or math.inf))
    if source.format.name == "y4m":
        clip = y4m.read(source.file, options.max_pixels, source.size, excerpt)
        if clip.deinterlaced:
            require_extra("av", "video", "deinterlacing")
        return clip
    require_extra("av", "video", f"reading {source.format}")
    from psyco_numba.io.video.reading import reader

    def admit(size: Size) -> None:
        check_memory((_DECODED_FRAMES + threads) * Raster(size).frame_bytes, "decoding it")

    opened = reader.read(
        source.file,
        source.format,
        options.max_pixels,
        excerpt,
        keep_clock=format == source.format,
        threads=threads,
        admit=admit,
    )
    return stack.enter_context(opened)


def _writer(clip: Clip, size: Size, format: Format, options: FileOptions) -> Writer:
    require_extra("av", "video", f"writing {format}")
    from psyco_numba.io.video.writing import encoders
    from psyco_numba.io.video.writing.writer import Writer

    if max(size) > _LONGEST_SIDE:
        raise LimitError(f"{format} cannot hold {size[1]}x{size[0]} frames: use a smaller scale, or -f y4m")
    choice = encoders.choose(clip, size, format, options.codec, options.quality)
    size = sizing.whole_samples(size, choice.raster.subsampling, options, clip.turned)
    return Writer(clip, size, format, choice, options.strip)


def _y4m_notes(clip: Clip, plan: Plan, options: FileOptions) -> list[str]:
    y4m.sampling_name(clip.raster)
    if options.codec:
        raise InputError("Y4M holds raw frames, and takes no --codec: use -f mp4 or -f mkv")
    notes = ["Y4M holds only the frames, at a constant rate"] if clip.origin else []
    if clip.display_matrix:
        notes.append("its rotation is left out")
    matrix = clip.colour.as_shown(clip.raster.size).matrix
    if clip.origin and clip.raster.planes > 1 and is_high_definition(plan.size) and matrix in (5, 6):
        notes.append("Y4M has no tag for its BT.601 colours: give FFmpeg -colorspace smpte170m")
    return notes


def _check_memory(clip: Clip, new: Raster, plan: Plan, encoder_frames: int, threads: int) -> None:
    old = clip.raster
    held = (_DECODED_FRAMES + threads if clip.origin else _Y4M_FRAMES) * old.frame_bytes
    enlarged = plan.down.enlarged * plan.across.enlarged * (6 * old.dtype.itemsize + 4)
    check_memory(held + enlarged + (_WORKING_FRAMES + encoder_frames) * new.frame_bytes, "upscaling it")


def _upscaled(
    clip: Clip,
    new: Raster,
    plan: Plan,
    options: FileOptions,
    findings: list[str],
    threads: int,
    progress: Progress | None,
) -> Generator[Any]:
    """The clip's items. Each frame is computed while the one before is written and the next is read."""
    upscaler = FrameUpscaler(clip.raster, new, plan, steady=options.steady)
    first = [] if clip.samples or not upscaler.restores else list(islice(clip.items, _FIRST_FRAMES))
    diagnosis = Diagnosis(clip.samples or first, clip.raster, options) if upscaler.restores else None

    def upscale(frame: Frame) -> Frame:
        damage = diagnosis.told(frame.damage) if diagnosis else None
        if not findings and (found := describe(damage)):
            findings.append(found)
        return frame._replace(planes=upscaler(frame.planes, damage, threads))

    with ThreadPoolExecutor(1) as pool:
        pending: Future[Frame] | None = None
        for item in _reported(chain(first, clip.items), progress):
            if not isinstance(item, Frame):
                yield item
                continue
            finished, pending = pending, pool.submit(upscale, item)
            if finished:
                yield finished.result()
        if pending:
            yield pending.result()


def _reported(items: Iterable[Any], progress: Progress | None) -> Iterator[Any]:
    for item in items:
        if isinstance(item, Frame):
            tell(progress, min(max(item.done, 0), 1))
        yield item
