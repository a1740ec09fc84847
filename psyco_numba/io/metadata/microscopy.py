"""The TIFF descriptions that programs read: OME-XML, ImageJ's, and tifffile's array shape."""

import json
import re

from psyco_numba.io.metadata.exif import DESCRIPTION
from psyco_numba.io.metadata.tags import ASCII, Directory, Tag

_FILE_LINK = rb"<(?:\w+:)?UUID\b[^<>]*>([^<]*)</(?:\w+:)?UUID>"
_REGION = rb"(?s)<((?:\w+:)?ROI(?:Ref)?)\s[^<>]*?(?:/>|>.*?(?:</\1>|\Z))"


def is_ome(description: bytes) -> bool:
    return description.rstrip().endswith(b"OME>") or b"<OME " in description[:1024]


def is_imagej(description: bytes) -> bool:
    return description.startswith((b"ImageJ=", b"SCIFIO="))


def is_shaped(description: bytes) -> bool:
    return description.startswith(b"{") and b'"shape":' in description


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
