"""The one record of what is asked for, from the command line to the plan. Importing it loads no Numba."""

import math
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real
from os import PathLike
from typing import TYPE_CHECKING, Any, Union

import numpy as np

from psyco_numba.errors import InputError
from psyco_numba.imaging.damage import WHITE_CHROMA, WHITE_LUMA, Damage
from psyco_numba.models import catalogue
from psyco_numba.pipeline import sizes
from psyco_numba.pipeline.checks import check_channels, check_count, check_nodata
from psyco_numba.pipeline.sizes import MAX_SIDE, PrintSize, Sides, Size

if TYPE_CHECKING:
    from psyco_numba.models import Model

ModelChoice = Union[str, PathLike[str], "Model"]

DEFAULT_SCALE = 2
DEFAULT_DPI = 300
MAX_DPI = 100_000
MAX_SHARPEN = 2  # the most blur that the models are trained to undo


@dataclass(frozen=True, kw_only=True)
class Options:
    """The options of `upscale`, which describes them. Making the record checks them, and reads their text
    forms and any model file. A record with more options, such as those of a file, extends this one."""

    scale: float | None = None
    size: Sides | None = None
    fit: Sides | str | None = None
    print_size: PrintSize | str | None = None
    dpi: float | None = None
    model: ModelChoice | None = None
    """None leaves the choice open: `catalogue.DEFAULT`, unless the kind of input has a better one."""
    channels: str = "auto"
    nodata: float | None = None
    apr: bool = False
    threads: int | None = None
    denoise: float | str | None = None
    sharpen: float = 0

    def __post_init__(self) -> None:
        for name, value in (self._checked_size() | self._checked_strengths()).items():
            object.__setattr__(self, name, value)
        check_channels(self.channels)
        check_count("threads", self.threads)
        check_nodata(self.nodata, np.dtype(float))  # whether the image can hold it comes later
        if self.model is not None and not (isinstance(self.model, str) and self.model in catalogue.NAMES):
            from psyco_numba.models import load_model

            object.__setattr__(self, "model", load_model(self.model))  # read once, and sent to any workers

    def _checked_size(self) -> dict[str, Any]:
        ways = {"scale": self.scale, "size": self.size, "box to fit": self.fit, "print size": self.print_size}
        given = [name for name, value in ways.items() if value is not None]
        if len(given) > 1:
            raise InputError(f"give a {given[0]} or a {given[1]}, not both")
        if self.print_size is not None:
            dpi = DEFAULT_DPI if self.dpi is None else _number("dpi", self.dpi, 1, MAX_DPI)
            return {"print_size": PrintSize.parse(self.print_size), "dpi": dpi}
        if self.dpi is not None:
            raise InputError("dpi needs a print size, such as 8x10in")
        if self.size is not None:
            return {"size": sizes.check_sides("the size", self.size)}
        if self.fit is not None:
            return {"fit": sizes.parse_box(self.fit)}
        return {} if self.scale is None else {"scale": _number("the scale", self.scale, 1, MAX_SIDE)}

    def _checked_strengths(self) -> dict[str, Any]:
        denoise = self.denoise
        if isinstance(denoise, str):
            denoise = denoise.strip().lower()
            with suppress(ValueError):
                denoise = float(denoise)
        if denoise is not None and not (isinstance(denoise, str) and denoise == "auto"):
            denoise = _number("denoise", denoise, 0, math.inf, "auto, or a sigma")
        return {"denoise": denoise, "sharpen": _number("sharpen", self.sharpen, 0, MAX_SHARPEN, "a sigma")}

    @property
    def chosen_model(self) -> str | Model:
        """The name of a shipped model, or a `Model`."""
        return self.model or catalogue.DEFAULT  # type: ignore[return-value]  # a path has been read

    @property
    def factor(self) -> float | None:
        """The scale, given or by default; None if a size decides it."""
        if self.size or self.fit or self.print_size:
            return None
        return self.scale or (
            DEFAULT_SCALE if isinstance(self.chosen_model, str) else self.chosen_model.scale
        )

    @property
    def asks_to_restore(self) -> bool:
        """Whether noise or blur is to be removed on request."""
        return bool(self.denoise or self.sharpen)

    def result_size(self, before: Size) -> Size:
        """The size asked for an image of size `before`. It may be no larger."""
        if self.size is not None:
            return sizes.completed(before, self.size)
        if isinstance(self.print_size, PrintSize):
            return sizes.fitted(before, self.print_size.box(before, self.dpi or DEFAULT_DPI))
        if isinstance(self.fit, tuple):
            return sizes.fitted(before, self.fit)
        return sizes.scaled(before, self.factor or 1)

    def print_resolution(self, size: Size) -> float | None:
        """The pixels to an inch that print a picture of `size` at the print size, if one was asked for.

        That is `dpi`, or more for a picture that was already larger than it needed to be.
        """
        if not isinstance(self.print_size, PrintSize) or self.dpi is None:
            return None
        box = self.print_size.box(size, self.dpi)
        return self.dpi if size[0] <= box[0] and size[1] <= box[1] else self.print_size.resolution(size)

    def told(self, damage: Damage | None, *, rgb: bool) -> Damage | None:
        """`damage` with the noise and the blur that were given as numbers in place of its own."""
        if isinstance(self.denoise, float):
            luma, chroma = (WHITE_LUMA, WHITE_CHROMA) if rgb else (1, 0)
            damage = (damage or Damage())._replace(
                noise=luma * self.denoise, chroma_noise=chroma * self.denoise
            )
        return (damage or Damage())._replace(blur=self.sharpen) if self.sharpen else damage


def _number(name: str, value: Any, least: float, most: float, expected: str = "a number") -> float:
    real = isinstance(value, Real) and not isinstance(value, bool)
    if not (real and least <= value <= min(most, 1e300)):
        span = "up" if most == math.inf else f"to the limit of {most:,}"
        raise InputError(f"{name} is {value!r}: expected {expected} from {least} {span}")
    return float(value)
