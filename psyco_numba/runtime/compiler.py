"""Two shortcuts through Numba's compiler: code that only kernels call, and calling a kernel by address."""

from collections.abc import Callable
from types import FunctionType
from typing import Any

from llvmlite import ir
from numba import _dynfunc, types  # type: ignore[attr-defined]
from numba.core import cgutils
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.extending import intrinsic

WORD = ir.IntType(64)
BAND_FUNCTION = ir.FunctionType(WORD, [WORD, WORD, WORD])
"""`(job, band, worker)`. It returns 0, the address of an exception's record, or `UNRECORDED`."""
UNRECORDED = 1


class _Unfinished(JITCodeLibrary):
    """LLVM IR that is fully optimised and made machine code only as a part of each kernel that calls it."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class RoutineCompiler(Compiler):
    """Stops at LLVM IR. Numba would finish each routine alone, and then once more within its caller."""

    def compile_extra(self, func: Callable[..., Any]) -> Any:
        context = self.state.targetctx
        self.state.library = _Unfinished(context.codegen(), func.__qualname__)
        self.state.flags.no_compile = True
        result = super().compile_extra(func)
        # Numba looks a callee up by its Python entry point, so it gets one, with no code behind it.
        handle = _dynfunc.make_function(
            result.fndesc.lookup_module(), func.__name__, "", 0, result.environment, (result.library,)
        )
        context.insert_user_function(handle, result.fndesc, [result.library])
        return result._replace(entry_point=handle)


class KernelCompiler(Compiler):
    """Finishes the routines that a kernel calls, along with the kernel."""

    def compile_extra(self, func: Callable[..., Any]) -> Any:
        result = super().compile_extra(func)
        for environment in result._find_referenced_environments():  # they make an exception's values
            result.codegen.set_env(environment.env_name, environment)
        return result


def _band_function(context: Any, module: Any, body: Any, job_type: Any) -> Any:
    """A `BAND_FUNCTION` that calls the compile result `body` with the arguments stored at `job`."""
    function = ir.Function(module, BAND_FUNCTION, "band_function")
    function.linkage = "internal"
    builder, (job, band, worker) = ir.IRBuilder(function.append_basic_block()), function.args
    stored = builder.load(builder.inttoptr(job, context.get_value_type(job_type).as_pointer()))
    arguments = [band, worker, *cgutils.unpack_tuple(builder, stored, len(job_type))]
    status, _ = context.call_internal_no_propagate(builder, body.fndesc, body.signature, arguments)
    record = builder.select(status.is_user_exc, builder.ptrtoint(status.excinfoptr, WORD), WORD(UNRECORDED))
    builder.ret(builder.select(status.is_error, record, WORD(0)))
    context.add_linking_libs([body.library])
    return function


def _pack(job: Any, arguments: Any) -> Any:
    return _store(job, arguments)  # type: ignore[name-defined]  # noqa: F821


def packer(body: Any) -> FunctionType:
    """A function of `(job, arguments)`, named after the routine `body(band, worker, *arguments)`.

    It copies the arguments into the array `job`, and returns the addresses of a `BAND_FUNCTION` and of `job`.
    """

    @intrinsic
    def store(_: Any, job: Any, arguments: Any) -> Any:
        parameters = (types.int64, types.int64, *arguments)
        body.compile(parameters)

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            data = context.make_array(job)(context, builder, values[0]).data
            builder.store(values[1], builder.bitcast(data, values[1].type.as_pointer()))
            function = _band_function(context, builder.module, body.overloads[parameters], arguments)
            return cgutils.pack_array(builder, [builder.ptrtoint(start, WORD) for start in (function, data)])

        return types.UniTuple(types.int64, 2)(job, arguments), generate

    pack = FunctionType(_pack.__code__, {"_store": store, "__name__": body.__module__})
    pack.__name__, pack.__qualname__, pack.__doc__ = body.__name__, f"{body.__qualname__}_pack", body.__doc__
    return pack
