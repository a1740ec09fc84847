"""How many cores this process may really use."""

import math
import os
from contextlib import suppress
from functools import cache
from pathlib import Path


def cgroup_quota(root: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")) -> float:
    """The tightest CPU quota, in cores, on this process's cgroup and its parents; infinity if none."""
    groups = {Path()}
    with suppress(OSError):
        for line in membership.read_text().splitlines():
            group = Path(line.split(":", 2)[-1].lstrip("/"))
            groups.update([group, *group.parents])
    quota = math.inf
    for group in groups:
        version_2 = [root / group / "cpu.max"]
        version_1 = [root / "cpu" / group / f"cpu.cfs_{name}_us" for name in ("quota", "period")]
        for files in (version_2, version_1):
            with suppress(OSError, ValueError):  # no quota is "max" in version 2, and -1 in version 1
                allowed, period = map(int, " ".join(file.read_text() for file in files).split())
                if allowed > 0:
                    quota = min(quota, allowed / period)
    return quota


@cache
def available_cores() -> int:
    """Cores left by the affinity mask and the cgroup quota, which Numba alone would ignore."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return math.ceil(min(cores, cgroup_quota()))
