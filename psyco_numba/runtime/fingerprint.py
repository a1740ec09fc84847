"""A hash of all that decides a kernel's machine code, to name it in the cache.

Numba freezes the value of each global that a kernel reads. So this follows the names in the kernel's
bytecode, through every routine and intrinsic, down to the constants, whichever module they came from.
"""

import hashlib
import sys
from collections.abc import Iterator
from enum import Enum
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import llvmlite
import numba
import numpy as np
from numba import config, types
from numba.core.dispatcher import Dispatcher
from numba.core.extending import _Intrinsic
from numba.core.typing.templates import builtin_registry as registry

_PACKAGE = __name__.partition(".")[0]
_CONSTANTS = (int, float, complex, str, bytes, range, slice, Enum, np.generic, np.dtype, types.Type)
_SETTINGS = ("BOUNDSCHECK", "DEBUGINFO_DEFAULT", "LOOP_VECTORIZE", "OPT", "SLP_VECTORIZE")

# Flags, and the types and operators that are registered with Numba, reach a kernel under no name.
_TOOLS = hashlib.sha256(
    b"".join(Path(__file__).with_name(name).read_bytes() for name in ("compiler.py", "jit.py", "vectors.py"))
).hexdigest()


def fingerprint(kernel: Any, signature: Any, codegen: Any) -> str:
    """The hash of `kernel`, compiled for a tuple of argument types and for the CPU of `codegen`."""
    versions = sys.version_info[:2], numba.__version__, llvmlite.__version__, np.__version__
    settings = [getattr(config, name) for name in _SETTINGS]
    walk = _Walk({_PACKAGE, kernel.__module__.partition(".")[0]})
    facts = _TOOLS, versions, settings, codegen.magic_tuple(), walk.describe((kernel, signature))
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:32]


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


class _Walk:
    """Describes values as nested lists, entering only the functions and modules of `packages`."""

    def __init__(self, packages: set[str]) -> None:
        self._packages = packages
        self._seen: dict[Any, int] = {}

    def _enters(self, module: str | None) -> bool:
        return (module or "").partition(".")[0] in self._packages

    def describe(self, value: Any, names: tuple[str, ...] = ()) -> Any:
        """`names` are those that the code which reached `value` may look up in it."""
        if isinstance(value, FunctionType):
            ours = self._enters(value.__module__)
            return [self._function(value), self._overloads(value)] if ours else value.__qualname__
        if isinstance(value, _Intrinsic):
            return self.describe(value._defn)
        if isinstance(value, Dispatcher):
            return [sorted(value.targetoptions.items()), self._function(value.py_func)]
        if isinstance(value, types.BaseTuple):  # the name of a named tuple's type leaves out its fields
            return [self.describe(getattr(value, "instance_class", tuple)), *map(self.describe, value)]  # type: ignore[call-overload]
        if value is None or isinstance(value, _CONSTANTS):
            return repr(value)
        if isinstance(value, tuple | list):
            return [getattr(value, "_fields", ()), *map(self.describe, value)]
        if isinstance(value, frozenset):
            return sorted(map(repr, value))
        if isinstance(value, np.ndarray):
            return [value.dtype, value.shape, value.strides, hashlib.sha256(value.tobytes()).digest()]
        if isinstance(value, ModuleType):
            if self._enters(value.__name__) and (value, names) not in self._seen:
                self._seen[value, names] = 0
                return self._members(vars(value), names)
            return value.__name__
        if isinstance(value, type):
            members = self._members(vars(value), names) if self._enters(value.__module__) else []
            record = [self.describe(getattr(value, name, None)) for name in ("_fields", "_field_defaults")]
            return [value.__module__, value.__qualname__, record, members]
        if isinstance(value, dict):
            return self.describe(list(value.items()))
        return getattr(value, "__name__", type(value).__name__)

    def _members(self, namespace: Any, names: tuple[str, ...]) -> list[Any]:
        return [self.describe(namespace[name], names) for name in names if name in namespace]

    def _function(self, function: Any) -> Any:
        if function in self._seen:
            return self._seen[function]
        self._seen[function] = len(self._seen)
        codes = list(_nested(function.__code__))
        names = tuple(name for code in codes for name in code.co_names)
        cells = [cell.cell_contents for cell in function.__closure__ or ()]
        return [
            [
                (code.co_code, code.co_names, code.co_varnames, self.describe(code.co_consts))
                for code in codes
            ],
            self._members(function.__globals__, names),
            self.describe([function.__defaults__, function.__kwdefaults__]),
            [self.describe(cell, names) for cell in cells],
        ]

    def _overloads(self, function: Any) -> list[Any]:
        """What `numba.extending.overload` compiles in place of `function`."""
        templates = [
            template for stub, kind in registry.globals if stub is function for template in kind.templates
        ]
        return [self.describe(getattr(template, "_overload_func", None)) for template in templates]
