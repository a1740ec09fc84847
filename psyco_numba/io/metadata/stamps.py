"""The mark by which a later run knows an output, and the input and settings that made it.

Each writer puts it near the start or the end of its file, where the format allows private data.
"""

import re
from pathlib import Path

_PREFIX = b"psyco-numba:"
_SHORT_PREFIX = b"psyco="
_REACH = 4096


def make_stamp(hexadecimal_digest: str) -> bytes:
    return _PREFIX + hexadecimal_digest[:32].encode()


def shortened(stamp: bytes) -> bytes:
    """The form for a Y4M's header, of which FFmpeg 5 reads no more than 96 bytes."""
    return stamp and _SHORT_PREFIX + stamp.removeprefix(_PREFIX)[:10]


def read_stamp(path: Path) -> bytes | None:
    """The stamp of a regular file, if it has one and can be read."""
    try:
        if not path.is_file():
            return None
        with path.open("rb") as file:
            ends = file.read(_REACH)
            file.seek(max(file.seek(0, 2) - _REACH, 0))
            ends += file.read()
    except OSError:
        return None
    if short := re.match(rb"YUV4MPEG2 [^\n]* X(%b[0-9a-f]{10})" % _SHORT_PREFIX, ends):
        return short[1]
    found = re.search(_PREFIX + rb"[0-9a-f]{32}", ends)
    return found[0] if found else None
