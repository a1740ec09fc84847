"""The settings of a job, checked once for all its files."""

import hashlib
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from psyco_numba.errors import InputError, LimitError, UsageError
from psyco_numba.io.folders import find_images
from psyco_numba.io.formats import table as formats
from psyco_numba.io.limits import MAX_PIXELS
from psyco_numba.io.metadata.stamps import read_stamp
from psyco_numba.jobs.records import PathLike
from psyco_numba.models import catalogue, load_model
from psyco_numba.pipeline.checks import check_count
from psyco_numba.pipeline.options import Options
from psyco_numba.pipeline.planning import check_model

_FOR_CLEAN_INPUT = ("fast", "balanced", "best")
_CLOCK = re.compile(r"(?:(?:(\d{1,6}):)?(\d{1,6}):)?(\d{1,9}(?:\.\d*)?|\.\d+)s?", re.ASCII)


@dataclass(frozen=True, kw_only=True)
class FileOptions(Options):
    """The keyword options of `upscale_file`, which describes them. Wrong ones raise `UsageError`."""

    references: tuple[Path, ...] = ()
    confidence: Path | None = None
    refocus: bool = False
    format: str | None = None
    quality: int | None = None
    depth: int | None = None
    strip: bool = False
    overwrite: bool = False
    max_pixels: int = MAX_PIXELS
    max_result_pixels: int | None = None
    steady: bool = True
    codec: str | None = None
    start: float | None = None
    duration: float | None = None

    def __post_init__(self) -> None:
        # A file that cannot be read is a failed input, not wrong usage, so these come first.
        self._set(references=_reference_files(self.references))
        if self.model is not None and self.model not in catalogue.NAMES:
            self._set(model=load_model(self.model))
        try:
            super().__post_init__()
            self._check()
        except InputError as error:
            raise UsageError(error) from error

    def _set(self, **values: object) -> None:
        for name, value in values.items():
            object.__setattr__(self, name, value)

    def _check(self) -> None:
        self._set(
            confidence=Path(self.confidence) if self.confidence else None,
            start=seconds("start", self.start),
            duration=seconds("duration", self.duration),
        )
        check_count("quality", self.quality, 100)
        check_count("max_pixels", self.max_pixels)
        check_count("max_result_pixels", self.max_result_pixels)
        if self.duration == 0:
            raise InputError("the duration is 0: expected a longer one")
        if self.depth not in (None, 8, 16):
            raise InputError(f"the depth is {self.depth!r}: expected 8 or 16")
        if self.channels not in ("auto", "bands"):
            raise InputError(f"channels is {self.channels!r}: expected auto or bands")
        if (self.confidence or self.refocus) and not self.references:
            raise InputError("--confidence and --refocus need a --reference")
        if self.confidence:
            kind = formats.by_suffix(self.confidence.suffix)
            if not kind or kind.video or kind.written_as:
                raise InputError(
                    f"the confidence map {self.confidence} needs an image's extension, such as .png"
                )
        if self.format is not None:
            formats.by_name(self.format)
        check_model(self)

    def for_video(self) -> FileOptions:
        """The options with video's own default model."""
        return self if self.model else replace(self, model=catalogue.VIDEO_DEFAULT)

    def check_result(self, pixels: int) -> None:
        """Refuse a result with more than `max_result_pixels`."""
        if self.max_result_pixels and pixels > self.max_result_pixels:
            raise LimitError(
                f"the result would have {pixels:,} pixels, over the limit of {self.max_result_pixels:,}: "
                "use a smaller scale"
            )

    @property
    def lossy_advice(self) -> str:
        """What to tell someone who has given this model a lossy file, if anything."""
        if self.model not in _FOR_CLEAN_INPUT:
            return ""
        return f"{self.model} is for clean images, and sharpens a lossy file's artefacts: try -m photo"

    @property
    def tag(self) -> str:
        """What the default name of an output adds to that of its input."""
        if self.print_size:
            return f"_{self.print_size}"
        if isinstance(self.fit, tuple) and all(self.fit):
            return f"_{self.fit[1]}x{self.fit[0]}"
        if isinstance(sides := self.size or self.fit, tuple):
            return "_" + "".join(
                f"{letter}{side}" for letter, side in zip("wh", sides[::-1], strict=True) if side
            )
        return f"_x{self.factor:g}"

    @cached_property
    def identity(self) -> tuple[object, ...]:
        """The settings that change the result, apart from its size, format and models."""
        references = [digest_of(path) for path in self.references]
        always = self.apr, references, self.refocus, self.channels, self.nodata, self.steady
        # The rest count only when given, so that a new option changes no stamp of a run without it.
        given = {name: getattr(self, name) for name in ("denoise", "print_size", "dpi")}
        given["sharpen"] = self.sharpen or None
        chosen = [(name, str(value)) for name, value in given.items() if value is not None]
        return *always, self.quality, self.depth, self.strip, *chosen

    @property
    def video_identity(self) -> tuple[object, ...]:
        """The settings that change a video alone."""
        return self.codec, self.start, self.duration


def seconds(name: str, time: object) -> float | None:
    """A time given in seconds, or as text such as `90`, `1:30` or `0:01:30.5`."""
    if time is None:
        return None
    found = _CLOCK.fullmatch(time.strip() if isinstance(time, str) else _digits(time))
    if not found:
        raise InputError(f"the {name} is {time!r}: expected seconds, or a time such as 1:30")
    return sum(float(part or 0) * unit for part, unit in zip(found.groups(), (3600, 60, 1), strict=True))


def _digits(number: object) -> str:
    return f"{float(number):.9f}" if hasattr(number, "__float__") else ""


def _reference_files(places: Iterable[PathLike] | PathLike | None) -> tuple[Path, ...]:
    """The files named, and the images in the folders named, less any that an earlier run wrote there."""
    found: list[Path] = []
    for place in map(Path, [places] if isinstance(places, str | os.PathLike) else places or ()):
        images = [path for path in find_images([place]) if path == place or not read_stamp(path)]
        if not images:
            raise InputError(f"there are no reference images in {place}")
        found += images
    return tuple(dict.fromkeys(found))


def digest_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
