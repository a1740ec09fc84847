"""Finding the frames to merge: files, the images in folders, the pages of a stack, or part of a clip."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from psyco_numba.errors import InputError, UsageError, require_extra
from psyco_numba.io.document import Document, Page
from psyco_numba.io.folders import likely_format, walk
from psyco_numba.io.formats import table as formats
from psyco_numba.io.formats.codecs import read_document
from psyco_numba.io.formats.table import Format
from psyco_numba.io.limits import check_pixels
from psyco_numba.io.metadata import microscopy
from psyco_numba.io.metadata.record import Metadata
from psyco_numba.io.metadata.stamps import read_stamp
from psyco_numba.jobs.records import Place, path_of
from psyco_numba.jobs.sources import Source, open_source
from psyco_numba.jobs.still import sidecars
from psyco_numba.jobs.tasks import file_errors
from psyco_numba.pipeline.merging import check_base, check_frame_count

CLIP_FRAMES = 15
_WIDE_GAMUTS, _HIGH_RANGES = (9, 11, 12), (16, 18)  # H.273: BT.2020 and P3; PQ and HLG


class Frame(NamedTuple):
    """A document of one page, and where it came from."""

    name: str
    place: Place
    format: Format
    """The one that the result has by default."""
    document: Document


class Selection(NamedTuple):
    """The frames to merge."""

    frames: list[Frame]
    base: int | None
    moment: int | None = None
    """For a clip, the frame near which to look for a base."""
    aspect: float = 1
    """The width of a pixel over its height."""


@contextmanager
def blaming(name: str, place: Place) -> Iterator[None]:
    """Put a frame's name before the errors that it causes."""
    try:
        with file_errors(place):
            yield
    except InputError as error:
        error.args = (f"{name}: {error}",)
        raise


def expand(places: Sequence[Place]) -> list[Place]:
    """The places with each folder's own images, in order of name, less any that an earlier run wrote."""
    found: list[Place] = []
    for place in places:
        if not (isinstance(place, Path) and place.is_dir()):
            found.append(place)
            continue
        before = len(found)
        for path in walk(place, recursive=False):
            if isinstance(path, OSError):
                raise InputError(f"cannot read {path.filename}: {path.strerror}")
            if (format := likely_format(path)) and not format.video and not read_stamp(path):
                found.append(path)
        if len(found) == before:
            raise InputError(f"there are no images in {place}, other than earlier results")
    return found


def select(
    places: Sequence[Place],
    base: int | None,
    at: float | None,
    count: int | None,
    max_pixels: int,
    stack: ExitStack,
) -> Selection:
    """Read the headers, and keep `count` frames round the base. Files stay open until `stack` closes."""
    frames: list[Frame] = []
    check_frame_count(len(places))
    for number, place in enumerate(places, 1):
        name = str(path_of(place) or f"input {number}")
        with blaming(name, place):
            source = open_source(place, stack)
            if not source.format.video:
                frames += _pages(name, place, source, max_pixels)
            elif len(places) == 1:
                return _clip(place, source, base, at, count or CLIP_FRAMES, max_pixels)
            else:
                raise UsageError("it is a video: merge one clip, or only images")
    if at is not None:
        raise UsageError("--at is for a clip, not images: name the base frame with --base")
    base = check_base(base, len(frames))
    if count and count < len(frames):
        middle = len(frames) // 2 if base is None else base
        first = min(max(middle - count // 2, 0), len(frames) - count)
        frames, base = frames[first : first + count], None if base is None else base - first
    check_frame_count(len(frames))
    return Selection(frames, base)


def _pages(name: str, place: Place, source: Source, max_pixels: int) -> list[Frame]:
    document = sidecars.described(read_document(source.file, max_pixels), source.path)
    if any(page.labels for page in document.pages):
        raise InputError("its values are classes, which cannot be merged")
    if len(document.pages) == 1 and not document.named_by_others:
        return [Frame(name, place, source.format, replace(document, plays=None))]
    frames = []
    for number, page in enumerate(document.pages, 1):
        tags, notes = dict(page.metadata.tiff_tags), document.notes
        if tags.pop(microscopy.DESCRIPTION, None):
            notes += ("its TIFF description is left out: it describes the whole stack",)
        alone = replace(page, duration=0, metadata=replace(page.metadata, tiff_tags=tags))
        single = Document(document.format, [alone], document.lossless, notes=notes)
        frames.append(Frame(f"{name}, page {number}", place, source.format, single))
    return frames


def _clip(
    place: Place, source: Source, base: int | None, at: float | None, count: int, max_pixels: int
) -> Selection:
    require_extra("av", "video", "merging a clip")
    from psyco_numba.io.video.reading import reader
    from psyco_numba.io.video.stills import frames_near

    if not source.file.seekable():
        raise InputError("a clip is read more than once, so it cannot come from a pipe: name a file")
    if base is not None and base < 0:
        raise UsageError("a clip's frames are counted from its start")
    check_frame_count(count)
    source.file.seek(0)
    with reader.read(source.file, source.format, max_pixels) as clip:
        check_pixels(*clip.raster.size, max_pixels, count)
        at = at if base is None else float(base / clip.rate)
    stills = frames_near(source.file, source.format, at, count, max_pixels)
    primaries, transfer, _ = stills.colour
    tagged = primaries in _WIDE_GAMUTS or transfer in _HIGH_RANGES
    metadata, frames = Metadata(cicp=(primaries, transfer) if tagged else None), []
    for image, time in zip(stills.images, stills.times, strict=True):
        page = Page.plain((image.shape[0], image.shape[1], 3), image.dtype, image.view)
        page = replace(page, damage=stills.damage, metadata=metadata)
        document = Document(source.format.name, [page], notes=tuple(stills.notes))
        frames.append(Frame(f"the frame at {time:.3f} s", place, formats.by_name("png"), document))
    if base is None:
        return Selection(frames, None, stills.base, float(stills.aspect))
    return Selection(frames, stills.base, None, float(stills.aspect))
