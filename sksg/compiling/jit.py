"""Compile kernels with Numba, once per install.

Only this module, `inlining.py` and `backends/cpu/rows/intrinsics.py` use private parts of Numba. Check them
before raising the bound on its version.
"""

import gc
import hashlib
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from threading import Lock
from time import perf_counter
from types import FunctionType
from typing import Any, ClassVar

import numba
import numpy as np
from numba.core.registry import cpu_target

from sksg.compiling.caching import CacheEntry

# Functions called from a kernel inherit these options.
_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    # Enough to vectorise sums. "nnan" and "ninf" would erase the finiteness checks.
    "fastmath": {"reassoc", "contract", "nsz"},
    "forceinline": True,
    # Kernels allocate nothing, so passing an array need not count references.
    "_nrt": False,
    "no_cfunc_wrapper": True,
}
_COMPILING = Lock()
_SCALARS = {bool, int, float, type(None)}
_LAYOUT_FLAGS = 0x401  # NumPy's bits for "C-contiguous" and "writeable".


class Kernel:
    """A function that is compiled for each combination of argument types that it meets.

    Numba's disk cache keeps one unlocked index per function name and watches only the function's
    own file. So each combination gets a name of its own, which processes cannot mix up. The name
    includes digests of the package, so that editing a formula invalidates it, and of the platform.

    Parameters
    ----------
    function : function
        What to compile.
    *formulas : functions
        The formulas that `function` closes over. A kernel over a formula from outside the package
        stays off the disk, where edits to that formula would go unnoticed.
    """

    dispatchers: ClassVar[list[Any]] = []
    """Numba's handles on all kernels, which keep the machine code alive."""
    seconds: ClassVar[float] = 0.0
    """The time that this process has spent compiling and loading kernels."""
    _options: ClassVar[dict[str, Any]] = _OPTIONS

    def __init__(self, function: Callable[..., Any], *formulas: Callable[..., Any] | None) -> None:
        self._function = function
        self._closure = [formula and f"{formula.__module__}.{formula.__qualname__}" for formula in formulas]
        self._cached = all(formula.__module__.startswith("sksg.") for formula in formulas if formula)
        self._compiled: dict[Any, Callable[..., Any]] = {}

    def __call__(self, *arguments: Any) -> Any:
        return self.bound(*arguments)(*arguments)

    def bound(self, *arguments: Any) -> Any:
        """Return the machine code for arguments of these types. It does not check later calls' types."""
        key = _type_key(arguments)
        if key not in self._compiled:
            with _COMPILING:  # Threads that meet a kernel together would each compile it.
                if key not in self._compiled:
                    start = perf_counter()
                    with _no_collections():
                        self._compiled[key] = self._entry(
                            self._compile(key, tuple(map(numba.typeof, arguments)))
                        )
                    Kernel.seconds += perf_counter() - start
        return self._compiled[key]

    def _compile(self, key: Any, signature: tuple[Any, ...]) -> Any:
        source = self._function
        twin = FunctionType(source.__code__, source.__globals__, source.__name__, None, source.__closure__)
        digest = hashlib.sha256(repr((_package_digest(), _platform(), self._closure, key)).encode())
        twin.__qualname__ = f"{source.__name__}_{digest.hexdigest()[:20]}"
        dispatcher = None
        if self._cached:
            # Numba raises RuntimeError if no folder is writable. A full disk shows once the code is compiled.
            with suppress(RuntimeError, OSError):
                dispatcher = numba.njit(twin, cache=True, **self._options)
                entry = CacheEntry(dispatcher.stats.cache_path, twin.__qualname__)
                entry.discard_if_damaged()
                dispatcher.compile(signature)
                if dispatcher.stats.cache_misses:
                    entry.seal()
        if not (dispatcher and dispatcher.signatures):
            dispatcher = numba.njit(twin, **self._options)
        self.dispatchers.append(dispatcher)
        dispatcher.compile(signature)
        return dispatcher.overloads[signature]

    def _entry(self, result: Any) -> Any:
        return result.entry_point


class Subroutine(Kernel):
    """A function that kernels call by its address, so that they need not be compiled again for another.

    `bound` returns that address, for `intrinsics.call`.
    """

    _options: ClassVar[dict[str, Any]] = _OPTIONS | {"no_cfunc_wrapper": False, "no_cpython_wrapper": True}

    def _entry(self, result: Any) -> Any:
        return result.library.get_pointer_to_function(result.fndesc.llvm_cfunc_wrapper_name)


class Bindings(dict[Kernel, Callable[..., Any]]):
    """For an owner whose calls to a kernel all have the same types: checking them outlasts a small call."""

    def call(self, kernel: Kernel, *arguments: Any) -> Any:
        return (self.get(kernel) or self.setdefault(kernel, kernel.bound(*arguments)))(*arguments)


@contextmanager
def _no_collections() -> Iterator[None]:
    """Numba makes so many objects that scanning them for garbage takes a quarter of its start-up."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.collect(0)  # Now, so that it counts as compilation.
            gc.enable()


def read_only(array: np.ndarray) -> np.ndarray:
    """Return a read-only view, so that writable and read-only inputs share one kernel."""
    view = array.view()
    view.setflags(write=False)
    return view


def _type_key(values: tuple[Any, ...]) -> tuple[Any, ...]:
    """Tell apart what Numba tells apart, in a fraction of the time of `numba.typeof`."""
    key: list[Any] = [type(values)]
    for value in values:
        kind = type(value)
        if kind in _SCALARS:
            key.append(kind)
        elif isinstance(value, np.ndarray):
            key.append((value.dtype.num, value.ndim, value.flags.num & _LAYOUT_FLAGS))
        else:
            key.append(_type_key(value) if isinstance(value, tuple) else kind)
    return tuple(key)


def _platform() -> tuple[Any, ...]:
    """Return what machine code depends on. The last part has the CPU's name and features."""
    return numba.__version__, sys.version, cpu_target.target_context.codegen().magic_tuple()


@cache
def _package_digest() -> str:
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
