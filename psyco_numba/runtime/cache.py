"""The disk cache of compiled kernels.

Numba's own misses edits to a callee or a constant in another file, keeps an index that two processes can
garble, fails for good on a truncated file, raises where no folder is writable, and may put its pickles where
other users can change them. Here each compiled kernel is one checksummed file, named by all that went into
it, in a folder private to the user. Where there is no such folder, nothing is kept.
"""

import hashlib
import os
import pickle
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import platformdirs
from llvmlite import binding
from numba import config
from numba.core import caching, serialize
from numba.core.compiler import CompileResult
from numba.core.runtime import _nrt_python  # type: ignore[attr-defined]

from psyco_numba.runtime.fingerprint import fingerprint

_CHECKSUM_BYTES = hashlib.sha256().digest_size


@cache
def cache_folder() -> Path | None:
    """`psyco-numba` under NUMBA_CACHE_DIR or the user's cache folder, or None if that is not private."""
    try:
        folder = Path(config.CACHE_DIR or platformdirs.user_cache_dir()) / "psyco-numba"  # type: ignore[attr-defined]
        if not (config.CACHE_DIR or folder.is_absolute()):  # type: ignore[attr-defined]
            return None  # no home: "~" was left as it is
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except OSError, RuntimeError:
        return None
    shared = os.name == "posix" and (status.st_uid != os.geteuid() or status.st_mode & 0o022)
    return None if shared else folder.resolve()


@cache
def _link_allocator() -> None:
    """Numba would first import SciPy and start its compiler, which takes longer than upscaling a photograph.

    Finished machine code needs only these addresses.
    """
    for name, address in _nrt_python.c_helpers.items():
        binding.add_symbol(name if name.startswith("_") else f"NRT_{name}", address)


class KernelCache(caching.NullCache):
    """The cache of one kernel. A file that is cut short, or that two processes wrote at once, is a miss."""

    def __init__(self, dispatcher: Any) -> None:
        self._dispatcher = dispatcher

    def _path(self, signature: Any, codegen: Any) -> Path | None:
        folder, kernel = cache_folder(), self._dispatcher
        name = f"{kernel.__module__}.{kernel.__name__}-{fingerprint(kernel, signature, codegen)}"
        return folder and folder / name

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        path = self._path(sig, target_context.codegen())
        try:
            stored = path.read_bytes() if path else b""
        except OSError:
            return None
        checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        if checksum != hashlib.sha256(content).digest():
            return None
        _link_allocator()
        return CompileResult._rebuild(target_context, *pickle.loads(content))

    def save_overload(self, sig: Any, cres: Any) -> None:
        path = self._path(sig, cres.codegen)
        if path and not cres.library.has_dynamic_globals:  # those are addresses within this process
            content = serialize.dumps(cres._reduce())
            with suppress(OSError):  # a full or read-only disk costs the next run its compile time, no more
                path.touch(mode=0o600)
                path.write_bytes(hashlib.sha256(content).digest() + content)
