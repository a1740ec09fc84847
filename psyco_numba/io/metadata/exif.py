"""EXIF: who took a picture, when, where and how, with nothing that describes the old pixels."""

from dataclasses import dataclass, field, replace
from io import BytesIO

from psyco_numba.io.metadata import tags
from psyco_numba.io.metadata.tags import EXIF, LONG, MAKER_NOTE, RATIONAL, SHORT, Dialect, Directories, Tag

ORIENTATION, X_RESOLUTION, Y_RESOLUTION, RESOLUTION_UNIT, DESCRIPTION = 274, 282, 283, 296, 270
_WIDTH, _HEIGHT, _FOCAL_PLANE_X, _FOCAL_PLANE_Y = 40962, 40963, 41486, 41487
_SUBJECT_AREA, _SUBJECT_LOCATION, _COLOUR_SPACE = 37396, 41492, 40961
_YCBCR_POSITIONING, _ISO = 531, 34855

FIRST_DIRECTORY = frozenset(
    {11, 269, DESCRIPTION, 271, 272, 285, 297, 305, 306, 315, 316, 33432}  # titles, maker, date and rights
    | {301, 318, 319, 50341}  # colorimetry, and a camera's settings for printers
    | {18246, 18249, *range(40091, 40096)}  # Windows' rating, title, comment, author, keywords and subject
    | {ORIENTATION, X_RESOLUTION, Y_RESOLUTION, RESOLUTION_UNIT}
)
"""The tags that are kept. The others say how the old pixels were stored."""

SIZE_AND_RESOLUTION = (_WIDTH, _HEIGHT, X_RESOLUTION, Y_RESOLUTION, RESOLUTION_UNIT)
"""What a TIFF says with tags of its own."""

PREFIX = b"Exif\0\0"


@dataclass(frozen=True)
class Exif:
    """The directories of an EXIF record, without its thumbnail."""

    directories: Directories = field(default_factory=dict)
    order: tags.ByteOrder = "<"
    left_out: tuple[str, ...] = ()
    """Names for what the record held besides."""

    @classmethod
    def parse(cls, record: bytes) -> Exif:
        record = bytes(record).removeprefix(PREFIX)
        if record[:2] not in (b"II", b"MM") or len(record) < 8:
            return cls(left_out=("unreadable EXIF",) if record else ())
        order: tags.ByteOrder = "<" if record[:2] == b"II" else ">"
        (offset,) = Dialect(order).pointer.unpack_from(record, 4)
        file = BytesIO(record)
        codes = {code for code, *_ in tags.entries(file, offset, Dialect(order))}
        left_out = ("thumbnail",) * bool(codes and any(file.read(4))) + tags.named(codes - FIRST_DIRECTORY)
        directories = tags.read_directories(file, offset, Dialect(order), FIRST_DIRECTORY)
        if codes & FIRST_DIRECTORY - directories[None].keys() or offset > len(record):
            left_out += ("unreadable EXIF",)
        exif = cls(directories, order, left_out)
        # A preview in a maker note, like a thumbnail, can show what was cropped out.
        return exif.without_maker_note() if b"\xff\xd8\xff" in exif.maker_note else exif

    @property
    def maker_note(self) -> bytes:
        note = self.directories.get(EXIF, {}).get(MAKER_NOTE)
        return note.data if note else b""

    def without_maker_note(self) -> Exif:
        if not self.maker_note:
            return self
        return replace(self.without(MAKER_NOTE), left_out=(*self.left_out, "maker note"))

    def __bool__(self) -> bool:
        return any(self.directories.values())

    def number(self, code: int, directory: int | None = None) -> float:
        """The value of a tag, by default in the first directory, or 0."""
        tag = self.directories.get(directory, {}).get(code)
        return tag.number if tag else 0

    @property
    def iso(self) -> float:
        """The camera's ISO speed, or 0."""
        return self.number(_ISO, EXIF)

    @property
    def adobe_rgb(self) -> bool:
        """Whether it declares Adobe RGB as cameras do, with no ICC profile."""
        index = self.directories.get(tags.INTEROPERABILITY, {}).get(1)
        return index is not None and index.text == b"R03"

    def colour_only(self) -> Exif:
        """No more than it takes to declare the colour space."""
        if not self.adobe_rgb:
            return Exif()
        uncalibrated = {_COLOUR_SPACE: Tag.of(SHORT, 0xFFFF)}
        return Exif({EXIF: uncalibrated, tags.INTEROPERABILITY: {1: Tag.of(tags.ASCII, b"R03")}})

    def without(self, *codes: int) -> Exif:
        kept = {
            name: {code: tag for code, tag in directory.items() if code not in codes}
            for name, directory in self.directories.items()
        }
        return replace(self, directories=kept)

    def updated(self, name: int | None, changes: tags.Directory) -> Exif:
        directory = self.directories.get(name, {}) | changes
        return replace(self, directories=self.directories | {name: directory})

    def upright(self, *, transposed: bool) -> Exif:
        """The record once the pixels have been turned."""
        exif = self.without(_SUBJECT_AREA, _SUBJECT_LOCATION, ORIENTATION)
        if exif:
            exif = exif.updated(None, {ORIENTATION: Tag.of(SHORT, 1)})
        old = self.directories.get(EXIF, {})
        if transposed and _FOCAL_PLANE_X in old and _FOCAL_PLANE_Y in old:
            exif = exif.updated(
                EXIF, {_FOCAL_PLANE_X: old[_FOCAL_PLANE_Y], _FOCAL_PLANE_Y: old[_FOCAL_PLANE_X]}
            )
        return exif

    def resized(self, size: tuple[int, int], down: float, across: float) -> Exif:
        """The record once the pixels have grown by these factors to `size`."""
        old = self.directories.get(EXIF)
        if not old:
            return self
        new = {_HEIGHT: Tag.of(LONG, size[0]), _WIDTH: Tag.of(LONG, size[1])}
        for code, factor in ((_FOCAL_PLANE_X, across), (_FOCAL_PLANE_Y, down)):
            if code in old:
                new[code] = Tag.of(RATIONAL, abs(old[code].number) * factor)
        for code in (_SUBJECT_AREA, _SUBJECT_LOCATION):
            if code in old and old[code].kind == SHORT and old[code].count <= 4:
                factors = [across, down, across, down][: old[code].count]
                new[code] = Tag.of(SHORT, (old[code].values * factors).round().clip(0, 0xFFFF))
        return self.updated(EXIF, new)

    def record(self, *, jpeg: bool = False) -> bytes:
        """The bytes of the record, from its TIFF header on."""
        exif = self.updated(None, {_YCBCR_POSITIONING: Tag.of(SHORT, 1)}) if jpeg else self
        blob = bytearray(8)
        # Most maker notes hold offsets from the start of the record, so they must not move.
        note = self.directories.get(EXIF, {}).get(MAKER_NOTE)
        if note and 8 <= note.offset < 2**16:
            blob += bytes(note.offset - 8) + note.data
        dialect = Dialect(self.order)
        offset = tags.append_directory(blob, 0, exif.directories, None, dialect)
        return (b"II*\0" if self.order == "<" else b"MM\0*") + dialect.pointer.pack(offset) + blob[8:]
