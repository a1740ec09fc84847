"""What a page says about itself, and how that changes when its pixels are turned or enlarged."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from psyco_numba.io.metadata import exif, geo, microscopy, tags, xmp
from psyco_numba.io.metadata.exif import Exif
from psyco_numba.io.metadata.tags import Tag

NO_UNIT, INCH, CENTIMETRE = 1, 2, 3
INKS_AND_POSITION = frozenset({286, 287, 332, 333, 334, 336, 337})
"""TIFF's tags for printing."""

_EXR_KEPT = frozenset({"chromaticities", "whiteLuminance", "adoptedNeutral", "pixelAspectRatio", "envmap"})
_RADIANCE_KEPT = (b"EXPOSURE=", b"COLORCORR=", b"PRIMARIES=", b"PIXASPECT=")


class Resolution(NamedTuple):
    """Pixels for each unit of length. With no unit it gives just the shape of a pixel."""

    across: float
    down: float
    unit: int

    @classmethod
    def of(cls, across: float, down: float, unit: float) -> Resolution | None:
        """None for the zeros and nonsense that writers leave when they do not know."""
        known = across > 0 and down > 0 and unit in (NO_UNIT, INCH, CENTIMETRE)
        return cls(across, down, int(unit)) if known else None

    @classmethod
    def in_exif(cls, record: Exif) -> Resolution | None:
        across, down = record.number(exif.X_RESOLUTION), record.number(exif.Y_RESOLUTION)
        return cls.of(across, down, record.number(exif.RESOLUTION_UNIT) or INCH)

    def whole(self, metres: float, limit: int) -> tuple[int, int] | None:
        """Whole pixels in a length of `metres`, or else their ratio, if both are from 1 to `limit`."""
        if self.unit == NO_UNIT:
            exact = self.across % 1 == self.down % 1 == 0 and max(self.across, self.down) <= limit
            factor = 1 if exact else 10_000 / max(self.across, self.down)
        else:
            factor = metres / (0.0254 if self.unit == INCH else 0.01)
        pair = round(self.across * factor), round(self.down * factor)
        return pair if min(pair) >= 1 and max(pair) <= limit else None

    def as_tags(self) -> tags.Directory:
        return {
            exif.X_RESOLUTION: Tag.of(tags.RATIONAL, self.across),
            exif.Y_RESOLUTION: Tag.of(tags.RATIONAL, self.down),
            exif.RESOLUTION_UNIT: Tag.of(tags.SHORT, self.unit),
        }


class TiffStorage(NamedTuple):
    """How a TIFF page was stored, which a TIFF made from it follows."""

    compression: str | None = "zlib"
    planar: bool = False
    tiled: bool = False
    big: bool = False
    premultiplied: bool = False


@dataclass(frozen=True)
class Metadata:
    """Everything about a page but its pixels. Empty means absent."""

    icc: bytes = b""
    cicp: tuple[int, int] | None = None
    """Colour primaries and transfer function, as H.273 numbers them."""
    narrow_range: bool = False
    """Whether black and white are 16 and 235 in 256, as in video."""
    resolution: Resolution | None = None
    exif: Exif = field(default_factory=Exif)
    xmp: bytes = b""
    iptc: bytes = b""
    comments: tuple[bytes, ...] = ()
    png_colour: tuple[tuple[bytes, bytes], ...] = ()
    png_text: tuple[tuple[bytes, bytes], ...] = ()
    tiff_tags: tags.Directory = field(default_factory=dict)
    """Georeferencing, microscopy and ink tags."""
    tiff_storage: TiffStorage = field(default_factory=TiffStorage)
    exr_channels: tuple[str, ...] = ()
    """The name of each sample."""
    exr_attributes: dict[str, Any] = field(default_factory=dict)
    exr_windows: tuple[tuple[float, ...], ...] = ()
    """The top and left of the pixels, then the top, left, bottom and right edges of the display window."""
    radiance_header: tuple[bytes, ...] = ()

    @classmethod
    def of_records(cls, icc: bytes, exif_record: bytes, xmp: bytes) -> Metadata:
        """The metadata of a format that keeps its resolution in EXIF."""
        record = Exif.parse(exif_record)
        return cls(icc=icc, resolution=Resolution.in_exif(record), exif=record, xmp=xmp)

    def exif_record(self) -> bytes:
        """The EXIF for a format that has no other place for the resolution."""
        record = self.exif
        if self.resolution and self.resolution != (1, 1, NO_UNIT):
            record = record.updated(None, self.resolution.as_tags())
        return record.record() if record else b""

    @property
    def orientation(self) -> int:
        """EXIF's, or XMP's where EXIF has none."""
        value = self.exif.number(exif.ORIENTATION) or xmp.orientation(self.xmp)
        return int(value) if value in range(1, 9) else 1

    def oriented(self, orientation: int) -> Metadata:
        """With the orientation of a format that has its own, which overrules EXIF's and XMP's."""
        if orientation == self.orientation:
            return self
        return replace(
            self, exif=self.exif.updated(None, {exif.ORIENTATION: Tag.of(tags.SHORT, orientation)})
        )

    @property
    def left_out(self) -> list[str]:
        """Names for what the records held and a result will not."""
        return [*self.exif.left_out, *xmp.left_out(self.xmp, turned=self.orientation != 1)]

    def upright(self) -> Metadata:
        """The metadata once the pixels have been turned as `orientation` asks."""
        transposed, resolution = self.orientation > 4, self.resolution
        if resolution and transposed:
            resolution = Resolution(resolution.down, resolution.across, resolution.unit)
        return replace(
            self,
            resolution=resolution,
            exif=self.exif.upright(transposed=transposed),
            xmp=xmp.upright(self.xmp, transposed=transposed),
        )

    def resized(self, before: tuple[int, ...], after: tuple[int, int]) -> Metadata:
        """The metadata of the same scene, at the same physical size and place, in `after` pixels."""
        down, across = after[0] / before[0], after[1] / before[1]
        resolution, record = self.resolution, self.exif.resized(after, down, across)
        # 1:1 with no unit is how most writers say nothing at all; ImageJ keeps its unit elsewhere.
        if resolution and (resolution != (1, 1, NO_UNIT) or microscopy.has_imagej_unit(self.tiff_tags)):
            resolution = Resolution(resolution.across * across, resolution.down * down, resolution.unit)
        if resolution and record.number(exif.X_RESOLUTION):
            record = record.updated(None, resolution.as_tags())
        return replace(
            self,
            resolution=resolution,
            exif=record,
            xmp=xmp.resized(self.xmp, after, down, across),
            tiff_tags=microscopy.resized(geo.resized(self.tiff_tags, down, across), before, after),
            exr_windows=tuple(
                tuple(edge * (down, across)[index % 2] for index, edge in enumerate(window))
                for window in self.exr_windows
            ),
        )

    def stripped(self) -> Metadata:
        """Only what is known to give the pixels their colour, size, place and meaning."""
        return Metadata(
            icc=self.icc,
            cicp=self.cicp,
            narrow_range=self.narrow_range,
            resolution=self.resolution,
            exif=self.exif.colour_only(),
            png_colour=self.png_colour,
            tiff_tags=geo.stripped(self.tiff_tags)
            | microscopy.stripped(self.tiff_tags)
            | {code: self.tiff_tags[code] for code in INKS_AND_POSITION & self.tiff_tags.keys()},
            tiff_storage=self.tiff_storage,
            exr_channels=self.exr_channels,
            exr_attributes={key: self.exr_attributes[key] for key in _EXR_KEPT & self.exr_attributes.keys()},
            exr_windows=self.exr_windows,
            radiance_header=tuple(line for line in self.radiance_header if line.startswith(_RADIANCE_KEPT)),
        )
