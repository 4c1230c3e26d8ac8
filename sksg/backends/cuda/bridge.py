"""Compile plain Python functions, the package's formulas among them, for the GPU through `cupyx.jit`."""

import inspect
import math
import warnings
from collections.abc import Callable
from functools import cache
from types import CellType, FunctionType, SimpleNamespace
from typing import Any

import cupy
import numpy as np
from cupyx import jit

from sksg.formulas import elementary

THREADS = 256
MAX_BLOCKS = 1024  # Enough to fill a device. Kernels loop over whatever is left.

_UFUNCS = {name: getattr(cupy, name) for name in "copysign exp fabs log maximum minimum sqrt tanh".split()}  # noqa: SIM905
_MATH = SimpleNamespace(**_UFUNCS, pow=cupy.power, inf=math.inf)


def _where(condition: bool, chosen: float, other: float) -> float:
    return chosen if condition else other


def launch(kernel: Callable[..., None], blocks: int, *arguments: Any) -> None:
    """Queue a kernel, without waiting for it. Its arguments are device arrays and numbers."""
    compiled(kernel, False)((max(1, min(blocks, MAX_BLOCKS)),), (THREADS,), arguments)


def for_each(kernel: Callable[..., None], count: int, *arguments: Any) -> None:
    """Queue a kernel that takes `count` items, a thread each."""
    launch(kernel, -(-count // THREADS), *arguments)


@cache
def compiled(function: Any, inner: bool) -> Any:
    """Rebuild a function over device versions of what it calls. Floats are float64, as on the CPU."""

    def translated(value: Any) -> Any:
        if value is math:
            return _MATH
        if isinstance(value, np.ufunc) or value is elementary.exp or value is elementary.log:
            return _UFUNCS[value.__name__]
        return (
            compiled(_where if value is elementary.where else value, True)
            if isinstance(value, FunctionType)
            else value
        )

    code, known = function.__code__, function.__globals__
    names = {
        name: translated(known[name]) for name in code.co_names if known.get(name, function) is not function
    }
    cells = tuple(CellType(translated(cell.cell_contents)) for cell in function.__closure__ or ())
    # CuPy reads the source, and warns of Numba's decorator unless the function seems to start below it.
    lines = inspect.getsourcelines(function)[0]
    above = next(k for k, line in enumerate(lines) if line.lstrip().startswith("def "))
    code = code.replace(co_firstlineno=code.co_firstlineno + above)
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        return jit.rawkernel(mode="numpy", device=inner)(FunctionType(code, known | names, None, None, cells))
