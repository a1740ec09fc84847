"""The TIFF descriptions that programs read: OME-XML, ImageJ's, and tifffile's array shape."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from psyco_numba.io.metadata.exif import DESCRIPTION
from psyco_numba.io.metadata.tags import ASCII, Directory, Tag

COLOUR_MAP, _IMAGEJ_COUNTS, IMAGEJ_DATA = 320, 50838, 50839

_OME_ATTRIBUTES = {
    "OME": "UUID",
    "Image": "ID",
    "Pixels": r"ID|DimensionOrder|Type|SignificantBits|Interleaved|BigEndian|Size[XYZCT]"
    r"|(PhysicalSize[XYZ]|TimeIncrement)(Unit)?",
    "Channel": r"ID|Name|SamplesPerPixel|Color|(Excitation|Emission)Wavelength(Unit)?",
    "TiffData": r"IFD|First[ZCT]|PlaneCount",
    "UUID": "FileName",
    "Plane": r"The[ZCT]|(DeltaT|ExposureTime)(Unit)?",
    "BinaryOnly": "MetadataFile|UUID",
}
_IMAGEJ_FIELD = (
    rb"(?m)^(?:ImageJ|SCIFIO|images|channels|slices|frames|hyperstack|mode|[tvyz]?unit|spacing|finterval|fps"
    rb"|loop|min|max|[xyz]origin|cf|c\d|zeroclip|inverty)=.*\n"
)
_SHAPE = ("shape", "axes")
_FILE_LINK = rb"<(?:\w+:)?UUID\b[^<>]*>([^<]*)</(?:\w+:)?UUID>"
_REGION = rb"(?s)<((?:\w+:)?ROI(?:Ref)?)\s[^<>]*?(?:/>|>.*?(?:</\1>|\Z))"


def is_ome(description: bytes) -> bool:
    return description.rstrip().endswith(b"OME>") or b"<OME " in description[:1024]


def is_imagej(description: bytes) -> bool:
    return description.startswith((b"ImageJ=", b"SCIFIO="))


def is_shaped(description: bytes) -> bool:
    return description.startswith(b"{") and b'"shape":' in description


def without_shape(description: bytes) -> bytes:
    """A description without tifffile's shape, for a page that says its size in another."""
    rest = re.sub(rb'"shape": \[[\d, ]*\](, )?', b"", description) if is_shaped(description) else description
    return b"" if rest == b"{}" else rest


def description_in(tags: Directory) -> bytes:
    return tags[DESCRIPTION].text if DESCRIPTION in tags else b""


def has_imagej_unit(tags: Directory) -> bool:
    return is_imagej(description_in(tags)) and b"\nunit=" in description_in(tags)


def has_regions(description: bytes) -> bool:
    return is_ome(description) and re.search(_REGION, description) is not None


def names_other_files(description: bytes) -> bool:
    """Whether OME-XML describes a set of files, which it lists by name."""
    several = len(set(re.findall(_FILE_LINK, description))) > 1
    return is_ome(description) and (several or b"BinaryOnly " in description)


def is_sound(tags: Directory) -> bool:
    """Whether the numbers in the description can be read."""
    try:
        resized(tags, (1, 1, 1), (1, 1))
    except ValueError, LookupError, TypeError, AttributeError, RecursionError:
        return False
    return True


def says_more_than_shape(tags: Directory) -> bool:
    """Whether the tags hold a lookup table, OME-XML or ImageJ's calibration."""
    description = description_in(tags)
    return COLOUR_MAP in tags or IMAGEJ_DATA in tags or is_ome(description) or has_imagej_unit(tags)


def imagej_tags(fields: Mapping[str, Any], wanted: Iterable[str]) -> Directory:
    """The `wanted` fields of ImageJ's binary metadata, for a little-endian file."""
    import tifffile

    entries = tifffile.imagej_metadata_tag({key: fields[key] for key in wanted if key in fields}, "<")
    return {
        code: Tag.of(kind, np.frombuffer(values, "<u4" if code == _IMAGEJ_COUNTS else "u1"))
        for code, kind, _, values, _ in entries
    }


def stripped(tags: Directory) -> Directory:
    """Of the microscopy tags, only dimensions, calibration, channels and lookup tables."""
    text, kept = description_in(tags), {code: tags[code] for code in {COLOUR_MAP} & tags.keys()}
    if is_ome(text):
        text = _stripped_ome(text)
    elif is_imagej(text):
        text = b"".join(re.findall(_IMAGEJ_FIELD, text + b"\n"))
    elif is_shaped(text):
        text = json.dumps({key: value for key, value in json.loads(text).items() if key in _SHAPE}).encode()
    if IMAGEJ_DATA in tags:
        from tifffile.tifffile import imagej_metadata

        fields = imagej_metadata(tags[IMAGEJ_DATA].data, tags[_IMAGEJ_COUNTS].values.tolist(), "<")
        kept |= imagej_tags(fields, ("Ranges", "LUTs"))
    return kept | {DESCRIPTION: Tag.of(ASCII, text)} if text else kept


def _stripped_ome(text: bytes) -> bytes:
    from xml.etree import ElementTree

    def copy(old: ElementTree.Element) -> ElementTree.Element:
        name = old.tag.rpartition("}")[2]
        allowed = {key: value for key, value in old.items() if re.fullmatch(_OME_ATTRIBUTES[name], key)}
        new = ElementTree.Element(name, allowed)
        new.text = old.text if name == "UUID" else None
        new.extend(copy(child) for child in old if child.tag.rpartition("}")[2] in _OME_ATTRIBUTES)
        return new

    try:
        old = ElementTree.fromstring(text)
        root = copy(old)
    except ElementTree.ParseError, LookupError, ValueError, RecursionError:  # no program can read it
        return b""
    root.set("xmlns", old.tag.rpartition("}")[0].removeprefix("{"))
    return ElementTree.tostring(root, "UTF-8", xml_declaration=True)


def resized(tags: Directory, before: tuple[int, ...], after: tuple[int, int]) -> Directory:
    """The tags once pages of size `before` have grown to `after`."""
    text = description_in(tags)
    factors = {b"Y": after[0] / before[0], b"X": after[1] / before[1]}
    if is_ome(text):
        text = _resized_ome(text, factors)
    elif is_imagej(text):
        text = re.sub(
            rb"(?m)^([xy])origin=(\S+)",
            lambda found: b"%borigin=%r" % (found[1], float(found[2]) * factors[found[1].upper()]),
            text,
        )
    elif is_shaped(text):
        text = _resized_shape(text, before, after)
    return tags | {DESCRIPTION: Tag.of(ASCII, text)} if text else tags


def _resized_ome(text: bytes, factors: dict[bytes, float]) -> bytes:
    def resize(found: re.Match[bytes]) -> bytes:
        start, physical, axis, value = found.groups()
        if physical:
            return start + repr(float(value) / factors[axis]).encode()
        return start + b"%d" % (int(value) * factors[axis] + 0.5)

    if not names_other_files(text):  # without a link to its old name, a file refers to itself
        text = re.sub(_FILE_LINK, b"", text)
    return re.sub(
        rb"<(?:\w+:)?Pixels\s[^<>]*>",
        lambda pixels: re.sub(rb"""(\s(Physical)?Size([XY])\s*=\s*["'])([^"']+)""", resize, pixels[0]),
        re.sub(_REGION, b"", text),
    )


def _resized_shape(text: bytes, before: tuple[int, ...], after: tuple[int, int]) -> bytes:
    fields = json.loads(text)
    shape = fields["shape"]
    fields.pop("truncated", None)
    places = [index for index in range(len(shape) - 1) if shape[index : index + 2] == list(before[:2])]
    if places:
        interleaved = before[2] > 1 and shape[-3:] == list(before)
        place = len(shape) - 3 if interleaved else places[-1]
        shape[place : place + 2] = after
    else:
        fields["shape"] = [*after, before[2]]
    return json.dumps(fields).encode()
