"""Editing the few XMP properties that describe pixels, and leaving every other byte as it is.

Properties are found by their customary prefixes, as attributes or as elements.
"""

import re
from collections.abc import Callable
from fractions import Fraction

# Thumbnails and originals can show what was cropped out. The rest point to data after the image, such
# as a gain map or a motion clip, which the result does not have.
_ATTACHMENTS = (
    rb"(?:xmp|xap):Thumbnails|xmpNote:HasExtendedXMP|G?Container:Directory|(?:hdrgm|GImage|GDepth):\w+"
    rb"|G?Camera:(?:MotionPhoto|MicroVideo)\w*"
)
_REGIONS = rb"mwg-rs:Regions|MP:RegionInfo"
_ACROSS = rb"tiff:XResolution|exif:FocalPlaneXResolution|GPano:\w+(?:Width|Left)Pixels"
_DOWN = rb"tiff:YResolution|exif:FocalPlaneYResolution|GPano:\w+(?:Height|Top)Pixels"
_NUMBER = rb"\d{1,12}(?:\.\d{1,20}|/[1-9]\d{0,11})?(?=\s*[\"'<])"


def orientation(packet: bytes) -> int:
    found = re.search(rb"""\btiff:Orientation(?:\s*=\s*["']|>\s*)(\d)\b""", packet)
    return int(found[1]) if found else 0


def left_out(packet: bytes, *, turned: bool) -> list[str]:
    """Names for what `upright` and `resized` remove. Readers name the data that an attachment points to."""
    names = {rb"(?:xmp|xap):Thumbnails": "thumbnail", rb"G(?:Image|Depth):Data": "depth map or original"}
    if turned:
        names[_REGIONS] = "face regions"
    return [name for pattern, name in names.items() if packet and re.search(pattern, packet)]


def upright(packet: bytes, *, transposed: bool) -> bytes:
    """The packet once the pixels have been turned. Regions, such as faces, would now lie elsewhere."""
    packet = _edit(_remove(packet, _REGIONS), rb"tiff:Orientation", lambda _: 1)
    if transposed:
        packet = re.sub(
            rb"(tiff:|exif:FocalPlane)([XY])(?=Resolution)",
            lambda found: found[1] + (b"Y" if found[2] == b"X" else b"X"),
            packet,
        )
    return packet


def resized(packet: bytes, size: tuple[int, int], down: float, across: float) -> bytes:
    """The packet of upright pixels that have grown by these factors to `size`."""
    packet = _remove(packet, _ATTACHMENTS)
    packet = _edit(packet, rb"tiff:Orientation", lambda _: 1)
    packet = _edit(packet, rb"tiff:Image(?:Length|Height)|exif:PixelYDimension", lambda _: size[0])
    packet = _edit(packet, rb"tiff:ImageWidth|exif:PixelXDimension", lambda _: size[1])
    packet = _edit(packet, _DOWN, lambda old: old * down)
    packet = _edit(packet, _ACROSS, lambda old: old * across)
    return re.sub(
        rb"(?s)<mwg-rs:AppliedToDimensions.{0,400}?(?:/>|</mwg-rs:AppliedToDimensions>)",
        lambda found: _edit(_edit(found[0], b"stDim:h", lambda _: size[0]), b"stDim:w", lambda _: size[1]),
        packet,
    )


def printed_at(packet: bytes, dpi: float) -> bytes:
    """The packet with so many pixels to an inch, where it gives a resolution."""
    return _edit(_edit(packet, rb"tiff:[XY]Resolution", lambda _: dpi), rb"tiff:ResolutionUnit", lambda _: 2)


def oriented(packet: bytes, orientation: int) -> bytes:
    """The packet with this orientation, where it gives one."""
    return _edit(packet, rb"tiff:Orientation", lambda _: orientation)


def _edit(packet: bytes, names: bytes, change: Callable[[float], float]) -> bytes:
    def edited(found: re.Match[bytes]) -> bytes:
        value = change(float(Fraction(found[2].decode())))
        if b"/" in found[2]:
            return found[1] + b"%d/%d" % Fraction(value).limit_denominator(10_000).as_integer_ratio()
        return found[1] + b"%d" % round(value)

    return re.sub(rb"""(\b(?:%b)(?:\s*=\s*["']|>\s*))(%b)""" % (names, _NUMBER), edited, packet)


def _remove(packet: bytes, names: bytes) -> bytes:
    packet = re.sub(rb"""\s(?:%b)\s*=\s*(?:"[^"]*"|'[^']*')""" % names, b"", packet)
    # An element that never closes takes the rest with it, which keeps the search linear.
    return re.sub(rb"(?s)<(%b)(?:\s[^<>]*?)?(?:/>|>.*?(?:</\1>|\Z))" % names, b"", packet)
