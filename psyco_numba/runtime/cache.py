"""The disk cache of compiled kernels.

Numba's own misses edits to a callee in another file, raises where no folder is writable, and may put
its pickles where other users can change them. This one is stamped with every source that a kernel can
reach, lives in a folder private to the user, and is skipped where there is no such folder.
"""

import hashlib
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import platformdirs
from numba import config
from numba.core import caching
from numba.core.runtime import rtsys

_PACKAGE = __name__.partition(".")[0]


@cache
def cache_folder() -> Path | None:
    """`psyco-numba` under NUMBA_CACHE_DIR or the user's cache folder, or None if that is not private."""
    try:
        folder = Path(config.CACHE_DIR or platformdirs.user_cache_dir()) / "psyco-numba"  # type: ignore[attr-defined]
        if not (config.CACHE_DIR or folder.is_absolute()):  # type: ignore[attr-defined]
            return None  # no home: "~" was left as it is
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except (OSError, RuntimeError):
        return None
    shared = os.name == "posix" and (status.st_uid != os.geteuid() or status.st_mode & 0o022)
    return None if shared else folder.resolve()


@cache
def _source_stamp(name: str) -> str:
    """A hash of module `name` and of all modules of this package that it takes functions or classes from."""
    reached, waiting = set(), [name]
    while waiting:
        current = waiting.pop()
        reached.add(current)
        for value in list(vars(sys.modules[current]).values()):
            origin = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
            if isinstance(origin, str) and origin.startswith(_PACKAGE) and origin not in reached:
                waiting.append(origin)
    sources = (Path(sys.modules[module].__file__ or "").read_bytes() for module in sorted(reached))
    return hashlib.sha256(b"".join(sources)).hexdigest()[:20]


class _Locator(caching._CacheLocator):
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._py_file = function.__code__.co_filename

    def get_cache_path(self) -> str:
        # The stamp names the folder, so installs of different versions never overwrite each other.
        return f"{cache_folder()}{os.sep}{self._function.__module__}-{self.get_source_stamp()}"

    def get_source_stamp(self) -> str:
        return _source_stamp(self._function.__module__)

    def get_disambiguator(self) -> str:
        return str(self._function.__code__.co_firstlineno)

    @classmethod
    def from_function(cls, py_func: Callable[..., Any], py_file: str) -> "_Locator":
        return cls(py_func)


class _Storage(caching.CompileResultCacheImpl):
    _locator_classes = [_Locator]  # type: ignore[list-item]  # noqa: RUF012


class KernelCache(caching.FunctionCache):
    """The cache of one kernel."""

    _impl_class = _Storage

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Numba would first import its whole compiler and SciPy, which takes longer than upscaling a
        # photograph. Finished machine code needs only the allocator.
        rtsys.initialize(target_context)
        return self._load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # a full or read-only disk costs the next run its compile time, no more
            super().save_overload(sig, data)
