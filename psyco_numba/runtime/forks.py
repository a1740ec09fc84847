"""Making a fork wait for another thread's first call.

A child inherits every lock as it stood, but only the thread that forked. A first call imports modules and
compiles kernels under locks, which the child would wait on for ever. This module needs no NumPy or Numba,
since it must be in place before they are imported.
"""

import _imp
import concurrent.futures.thread  # noqa: F401  # its fork handlers and logging's must lock after ours
import os
import sys
import threading
import time
from contextlib import ExitStack
from traceback import walk_stack
from types import FrameType

_PACKAGE = __name__.partition(".")[0]
_PATIENCE = 60  # seconds; the other thread may itself be waiting for the one that forks
_forking = threading.local()


def _is_ours(module: object) -> bool:
    return str(module).partition(".")[0] == _PACKAGE


def _is_importing(top: FrameType) -> bool:
    """Whether a thread is importing a module of this package, or one that this package asked for."""
    importing = False
    for frame, _ in walk_stack(top):
        if frame.f_code.co_name == "_find_and_load":
            importing = True
            if _is_ours(frame.f_locals.get("name")):
                return True
        elif importing and _is_ours(frame.f_globals.get("__name__")):
            return True
    return False


def _hold_locks() -> ExitStack:
    """Those of Numba's compiler and of LLVM, if they are loaded, and the one that starts an import."""
    with ExitStack() as held:
        if compiler := getattr(sys.modules.get("numba.core.compiler_lock"), "global_compiler_lock", None):
            held.enter_context(compiler)
        _imp.acquire_lock()
        held.callback(_imp.release_lock)
        if llvm := getattr(sys.modules.get("llvmlite.binding.ffi"), "lib", None):
            held.enter_context(llvm._lock)  # last, since collecting garbage may take it anywhere
        return held.pop_all()


def _before() -> None:
    deadline = time.monotonic() + _PATIENCE
    while True:
        modules = len(sys.modules)
        _forking.held = _hold_locks()
        others = [top for thread, top in sys._current_frames().items() if thread != threading.get_ident()]
        if (
            modules == len(sys.modules) and not any(map(_is_importing, others))
        ) or time.monotonic() > deadline:
            return
        _release()
        time.sleep(0.01)


def _release() -> None:
    vars(_forking).pop("held", ExitStack()).close()


def guard_forks() -> None:
    """Install the handlers, where there is a fork."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=_before, after_in_parent=_release, after_in_child=_release)
