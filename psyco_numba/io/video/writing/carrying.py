"""The tags, chapters and side data of a container: what the result takes over, and what it cannot."""

import re
from typing import Any

import numpy as np
from av.container import InputContainer

from psyco_numba.io.formats.table import Format
from psyco_numba.io.video.reading.reader import Origin

_STALE = re.compile(
    r"encoder|encoding_tool|major_brand|minor_version|compatible_brands|alpha_mode"
    r"|(duration|bps)(-.*)?|number_of_.*|_statistics_.*",
    re.IGNORECASE,
)
_HARMLESS = {"language": r"[a-z]{2,3}", "stereo_mode": r"[a-z_]+"}

# By FFmpeg's AVStereo3DType: Matroska's names, plain and with the views swapped, and H.264's number.
_STEREO = {1: ("left_right", "right_left", 3), 2: ("top_bottom", "bottom_top", 4)}

_HDR10 = "mastering HDR metadata"
_SIDE_DATA = {  # what changes how a clip is shown, by a part of its name on frames or on streams
    "stereo": "stereo 3D layout",
    "spherical": "360-degree projection",
    "mastering": _HDR10,
    "content_light": _HDR10,
    "dovi": "dynamic HDR metadata",
    "dynamic_hdr": "dynamic HDR metadata",
    "ambient": "HDR viewing environment",
    "icc_profile": "ICC profile",
    "a53_cc": "closed caption data",
    "afd": "active format description",
    "s12m": "timecode in each frame",
    "exif": "EXIF",
}


def tags(holder: Any, origin: Origin, strip: bool) -> dict[str, str]:
    """The tags of a container or stream, less those that describe its old encoding."""
    found = holder.metadata.items()
    if strip:
        return {
            key: value for key, value in found if key in _HARMLESS and re.fullmatch(_HARMLESS[key], value)
        }
    moved = "timecode" if origin.excerpt.start else None
    return {key: value for key, value in found if not _STALE.fullmatch(key) and key.lower() != moved}


def chapters(origin: Origin, strip: bool) -> list[Any]:
    """Those within the excerpt, on its clock."""
    kept = []
    for chapter in origin.container.chapters():
        tick = float(chapter["time_base"])
        shift, length = round(origin.shift / tick), (origin.excerpt.end - origin.excerpt.start) / tick
        start, end = max(chapter["start"] + shift, 0), round(min(chapter["end"] + shift, length))
        if start <= end and end > 0:
            kept.append({**chapter, "start": start, "end": end, **({"metadata": {}} if strip else {})})
    return kept


def stereo_layout(origin: Origin) -> tuple[str, int | None] | None:
    """Matroska's name for how two views share the frame, and H.264's number if it has one."""
    data = origin.first.side_data.get("STEREO3D") or origin.stream.codec_context.coded_side_data.get(
        "stereo_3d"
    )
    kind, flags = np.frombuffer(bytes(data or bytes(8)), np.int32, 2).tolist()
    if kind not in _STEREO:
        return None
    plain, swapped, number = _STEREO[kind]
    return (swapped, None) if flags & 1 else (plain, number)


def hdr_parameters(origin: Origin) -> str:
    """The mastering display and light levels, as x265 takes them."""
    text = ""
    if display := origin.first.side_data.get("MASTERING_DISPLAY_METADATA"):
        ratios = np.frombuffer(bytes(display), np.int32, 20).reshape(10, 2)
        values = np.rint(ratios[:, 0] / ratios[:, 1].clip(1) * ([50_000] * 8 + [10_000] * 2))
        red, green, blue, white, (darkest, brightest) = map(tuple, values.astype(int).reshape(5, 2).tolist())
        text += f":master-display=G{green}B{blue}R{red}WP{white}L{brightest, darkest}".replace(" ", "")
    if light := origin.first.side_data.get("CONTENT_LIGHT_LEVEL"):
        text += ":max-cll={},{}".format(*np.frombuffer(bytes(light), np.uint32, 2))
    return text


def left_out(origin: Origin, format: Format, codec: str, turned: bool) -> list[str]:
    """A note for each item that `format`, with `codec`, has no place for."""
    names = [
        *origin.stream.codec_context.coded_side_data,
        *(kind.name.lower() for kind in origin.first.side_data),
    ]
    lost = dict.fromkeys(item for part, item in _SIDE_DATA.items() if any(part in name for name in names))
    stereo = stereo_layout(origin)
    if codec == "hevc":
        lost.pop(_HDR10, None)
    if stereo and (format.name in ("mkv", "webm") or (codec == "h264" and stereo[1])):
        del lost[_SIDE_DATA["stereo"]]
    if format.name in ("avi", "mpegts", "m2ts"):
        held = {"rotation": turned, "list of chapters": origin.container.chapters()}
        lost |= dict.fromkeys(item for item, present in held.items() if present)
    return [f"its {item} is left out" for item in lost]


def missing_tags(wanted: dict[str, str], written: InputContainer) -> list[str]:
    """The names of the tags that a muxer has passed over. It may respell a name or a value, but not both."""
    found = [item for holder in (written, *written.streams) for item in holder.metadata.items()]
    names, values = {key.lower() for key, _ in found}, {"", *(value for _, value in found)}
    return [key for key, value in wanted.items() if key.lower() not in names and value not in values]
