"""Functions that only kernels call, and into which they are inlined.

Numba would optimise each on its own and generate machine code that nothing runs, which takes nearly half
the time of compiling a kernel.
"""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from numba import extending
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _LinkOnlyLibrary(JITCodeLibrary):
    codegen = SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0


class _LinkOnlyCompiler(Compiler):
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _LinkOnlyLibrary(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


def overload[Function](function: Callable[..., Any], **options: Any) -> Callable[[Function], Function]:
    """Like Numba's: the decorated function takes the arguments' types, and returns what to compile."""
    options |= {"pipeline_class": _LinkOnlyCompiler, "no_cfunc_wrapper": True}
    return extending.overload(function, jit_options=options, strict=False)


def inlined[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    """Let kernels call a function, which stays a plain one for Python."""
    overload(function, **options)(lambda *_: function)
    return function
