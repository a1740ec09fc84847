"""The command's options as a query, derived from the library's record of them."""

from collections.abc import Container
from dataclasses import fields
from typing import Any, get_args

from pydantic import BaseModel, ConfigDict, Field, create_model

from psyco_numba.jobs.options import FileOptions

# Paths, and what the server decides for itself.
_WITHHELD = {"references", "confidence", "overwrite", "max_pixels", "max_result_pixels", "threads"}
_NOT_FOR_MERGING = {"apr", "refocus", "steady", "codec", "start", "duration"}
_AS_TEXT = {"fit", "print_size", "model", "denoise", "start", "duration"}
_ALIASES = {"print_size": "print"}
_DESCRIPTIONS = {
    "scale": "Any number from 1 up. The default is 2, or the model's own.",
    "width": "The width of the result, in place of a scale.",
    "height": "Its height, in place of a scale.",
    "fit": "A box to fit inside, such as 1920x1080.",
    "print_size": "A print size, such as 8x10in, in in, cm or mm.",
    "dpi": "The resolution of that print; 300 by default.",
    "model": "A name from /about.",
    "channels": "auto, or bands to upscale each channel apart.",
    "nodata": "The value of missing samples; by default the file's own.",
    "apr": "Give es, nlm or sc affine-transformed patches too.",
    "denoise": "auto, or the sigma of the noise in the image's own units. 0 keeps the grain.",
    "sharpen": "The sigma, in pixels, of a blur to undo.",
    "refocus": "Sharpen an out-of-focus input all the way to its reference.",
    "format": "That of the result, such as png or jpg; by default the input's.",
    "quality": "From 1 to 100, for lossy formats.",
    "depth": "8 or 16: rescale to this many bits.",
    "strip": "Leave out EXIF, XMP, IPTC and comments.",
    "steady": "Keep the model from sharpening a video's noise into flicker.",
    "codec": "The codec of a video result.",
    "start": "Where a video result starts, in seconds or as 1:30.",
    "duration": "How long it lasts.",
}


def _parameters() -> dict[str, Any]:
    """Each option's type and default. The library checks the values."""
    kinds: dict[str, tuple[Any, Any]] = {}
    for field in fields(FileOptions):
        if field.name == "size":
            kinds |= dict.fromkeys(("width", "height"), (int, None))
        elif field.name not in _WITHHELD:
            kind = str if field.name in _AS_TEXT else (get_args(field.type) or [field.type])[0]
            kinds[field.name] = kind, field.default
    return {
        name: (kind, Field(default, alias=_ALIASES.get(name), description=_DESCRIPTIONS.get(name)))
        for name, (kind, default) in kinds.items()
    }


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")  # a misspelt option must not pass for the default


def _model(name: str, without: Container[str] = ()) -> Any:
    kept = {key: value for key, value in _parameters().items() if key not in without}
    return create_model(name, __base__=_Strict, **kept)


Settings = _model("Settings")
_MergeSettings = _model("MergeSettings", _NOT_FOR_MERGING)


class Frames(_Strict):
    """Which frames to merge."""

    base: int = Field(
        None, ge=1, description="The frame, from 1, whose view is kept; by default the sharpest."
    )  # type: ignore[assignment]
    at: str = Field(None, description="For a clip: the time of the result, in seconds or as 1:30.")  # type: ignore[assignment]
    frames: int = Field(None, description="How many to take round the base; by default all, or 15 of a clip.")  # type: ignore[assignment]


class Region(_Strict):
    """A rectangle of pixels, without its right and bottom edges, and a factor to reduce it by."""

    left: int = Field(ge=0)
    top: int = Field(ge=0)
    right: int
    bottom: int
    shrink: int = Field(1, ge=1, le=4096)


class MergeQuery(_MergeSettings, Frames):  # type: ignore[valid-type, misc]
    pass


class PreviewQuery(Settings, Region):  # type: ignore[valid-type, misc]
    pass


class UpscaleJob(Settings):  # type: ignore[valid-type, misc]
    file: str
    reference: list[str] = Field([])


class MergeJob(MergeQuery):
    file: list[str]


def given(query: BaseModel, part: type[BaseModel]) -> dict[str, Any]:
    """The parameters of `part` that a client has set, as the library's keywords."""
    values = query.model_dump(include=set(part.model_fields), exclude_unset=True)
    if "width" in values or "height" in values:
        values["size"] = values.pop("height", None), values.pop("width", None)
    return values
