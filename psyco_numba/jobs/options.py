"""The settings of a job, checked once for all its files."""

import hashlib
import math
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral, Real
from pathlib import Path

from psyco_numba.errors import InputError
from psyco_numba.io.formats import table as formats
from psyco_numba.io.limits import MAX_PIXELS
from psyco_numba.jobs.records import UsageError
from psyco_numba.models import catalogue, load_model
from psyco_numba.pipeline import Plan, plan
from psyco_numba.pipeline.planning import ModelChoice


@dataclass(frozen=True)
class Options:
    """The keyword options of `upscale_file`, which describes them."""

    scale: float | None = None
    size: tuple[int | None, int | None] | None = None
    model: ModelChoice = catalogue.DEFAULT
    apr: bool = False
    references: tuple[Path, ...] = ()
    confidence: Path | None = None
    refocus: bool = False
    channels: str = "auto"
    nodata: float | None = None
    format: str | None = None
    quality: int | None = None
    depth: int | None = None
    steady: bool = True
    strip: bool = False
    overwrite: bool = False
    max_pixels: int = MAX_PIXELS
    threads: int | None = None

    def __post_init__(self) -> None:
        self._check_size()
        for name, most in (("quality", 100), ("max_pixels", math.inf), ("threads", math.inf)):
            _check_whole(name, getattr(self, name), most)
        if self.depth not in (None, 8, 16):
            raise UsageError(f"the depth is {self.depth!r}: expected 8 or 16")
        if self.channels not in ("auto", "bands"):
            raise UsageError(f"channels is {self.channels!r}: expected auto or bands")
        if not isinstance(self.nodata, Real | None):
            raise UsageError(f"nodata is {self.nodata!r}: expected one number")
        if (self.confidence or self.refocus) and not self.references:
            raise UsageError("--confidence and --refocus need a --reference")
        if self.confidence and not ((kind := formats.by_suffix(self.confidence.suffix)) and not kind.video):
            raise UsageError(f"the confidence map {self.confidence} needs an image's extension, such as .png")
        try:
            if self.format is not None:
                formats.by_name(self.format)
        except InputError as error:
            raise UsageError(error) from error
        if not (isinstance(self.model, str) and self.model in catalogue.NAMES):
            object.__setattr__(self, "model", load_model(self.model))  # read once, and sent to any workers
        first = self.plan((1, 1)).models[0] if self.size is None else load_model(self.model)
        if self.apr and first.halo is not None:
            raise UsageError(f"APR works with es, nlm and sc, not with {first.name}: choose one with -m")

    def _check_size(self) -> None:
        if self.scale is not None and not (isinstance(self.scale, Real) and 1 < self.scale < 2**31):
            raise UsageError(f"the scale is {self.scale!r}: expected a number above 1")
        if self.size is None:
            return
        if self.scale is not None:
            raise UsageError("give a scale or a size, not both")
        if not isinstance(self.size, tuple) or len(self.size) != 2 or self.size == (None, None):
            raise UsageError(f"the size is {self.size!r}: expected (height, width), one of which may be None")
        _check_whole("height", self.size[0], math.inf)
        _check_whole("width", self.size[1], math.inf)

    def plan(self, shape: tuple[int, ...]) -> Plan:
        return plan(shape, self.scale, model=self.model, size=self.size)

    @property
    def tag(self) -> str:
        """What the default name of an output adds to that of its input."""
        if self.size is None:
            return f"_x{float(self.scale or load_model(self.model).scale):g}"
        return "_" + "".join(
            f"{letter}{side}" for letter, side in zip("wh", self.size[::-1], strict=True) if side
        )

    @cached_property
    def identity(self) -> tuple[object, ...]:
        """The settings that change the result, apart from its size, format and models."""
        references = [digest_of(path) for path in self.references]
        pixels = self.apr, references, self.refocus, self.channels, self.nodata, self.steady
        return *pixels, self.quality, self.depth, self.strip


def _check_whole(name: str, value: object, most: float) -> None:
    if value is not None and not (isinstance(value, Integral) and 1 <= int(value) <= most):
        span = "up" if most == math.inf else f"to {most}"
        raise UsageError(f"{name} is {value!r}: expected a whole number from 1 {span}")


def digest_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
