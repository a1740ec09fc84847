"""The limits on what a header may claim. Importing this loads no codec."""

from contextlib import suppress
from pathlib import Path

from psyco_numba.errors import InputError, LimitError

MAX_PIXELS = 1_000_000_000

_ALWAYS_FITS = 64 * 2**20
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def check_pixels(height: int, width: int, limit: int, frames: int = 1) -> None:
    """Refuse a page, or a whole animation, that is empty or has more than `limit` pixels."""
    if min(height, width, frames) < 1:
        raise InputError("its header gives it no pixels")
    if height * width * frames > limit:
        size = f"{width}x{height} pixels" + (f" in each of {frames} frames" if frames > 1 else "")
        raise LimitError(
            f"its header claims {size}, over the limit of {limit:,}: "
            "if that is right, raise --max-pixels (max_pixels=)"
        )


def check_memory(needed: float, work: str) -> None:
    """Refuse `work`, such as "decoding it", if it needs more bytes than this process could ever have."""
    if needed > _ALWAYS_FITS and needed > (limit := memory_limit()):
        raise LimitError(
            f"{work} would take {needed / 2**30:,.1f} GiB of memory, and there are {limit / 2**30:,.1f}"
        )


def memory_limit() -> int:
    """The machine's memory in bytes, or less if a container or `ulimit -v` allows less."""
    import psutil

    limits = [psutil.virtual_memory().total]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # "max"
            limits.append(int(Path(path).read_text(encoding="ascii")))
    if hasattr(psutil, "RLIMIT_AS"):
        limits.append(psutil.Process().rlimit(psutil.RLIMIT_AS)[0])
    return min(limit for limit in limits if limit > 0)
