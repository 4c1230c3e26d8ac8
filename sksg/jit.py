"""Compile kernels with Numba, once per install."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
import numpy as np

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


class Kernel:
    """A function that is compiled for each combination of argument types that it meets.

    Numba's disk cache keeps one unlocked index per function name and watches only the function's
    own file. So each combination gets a name of its own, which processes cannot mix up, and the
    name includes a digest of the package, so that editing a formula invalidates it.

    Parameters
    ----------
    function : function
        What to compile.
    formula : function, optional
        The formula that `function` closes over. A kernel over a formula from outside the package
        stays off the disk, where edits to that formula would go unnoticed.
    """

    def __init__(self, function: Callable[..., Any], formula: Callable[..., Any] | None = None) -> None:
        self._function = function
        self._formula = f"{formula.__module__}.{formula.__qualname__}" if formula else "sksg."
        self._compiled: dict[Any, Callable[..., Any]] = {}

    def __call__(self, *arguments: Any) -> Any:
        key = _type_key(arguments)
        compiled = self._compiled.get(key) or self._compiled.setdefault(key, self._specialise(key))
        return compiled(*arguments)

    def _specialise(self, key: Any) -> Callable[..., Any]:
        source = self._function
        twin = FunctionType(source.__code__, source.__globals__, source.__name__, None, source.__closure__)
        digest = hashlib.sha256(repr((_package_digest(), self._formula, key)).encode()).hexdigest()
        twin.__qualname__ = f"{source.__name__}_{digest[:20]}"
        try:
            return numba.njit(twin, cache=self._formula.startswith("sksg."), **_OPTIONS)
        except RuntimeError:  # No cache folder is writable.
            return numba.njit(twin, **_OPTIONS)


def read_only(array: np.ndarray) -> np.ndarray:
    """Return a read-only view, so that writable and read-only inputs share one kernel."""
    view = array.view()
    view.setflags(write=False)
    return view


def _type_key(value: Any) -> Any:
    """Tell apart what Numba tells apart, in a fraction of the time of `numba.typeof`."""
    if isinstance(value, np.ndarray):
        flags = value.flags
        return value.dtype.num, value.ndim, flags.c_contiguous, flags.writeable
    if isinstance(value, tuple):
        return type(value), *map(_type_key, value)
    return float if isinstance(value, float) else type(value)


@cache
def _package_digest() -> str:
    sources = sorted(Path(__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
