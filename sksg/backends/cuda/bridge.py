"""Compile plain Python functions, the package's formulas among them, for the GPU, and launch them.

`cupyx.jit` translates them to C++. Its own launcher takes 0.3 ms to look at the arguments, so kernels are
loaded as `RawKernel`s. Only this module uses private parts of CuPy: check it before raising the bound on
CuPy's version.
"""

import inspect
import math
import warnings
from collections.abc import Callable
from functools import cache
from types import CellType, FunctionType, SimpleNamespace
from typing import Any

import cupy
import numpy as np
from cupy._core.core import _cupy_header_list
from cupyx import jit
from cupyx.jit import _compile, _cuda_types

from sksg.formulas import elementary

THREADS = 256
MAX_BLOCKS = 1024  # Enough to fill a device. Kernels loop over whatever is left.
OPTIONS: tuple[str, ...] = ("-DNDEBUG",)  # Without CuPy's assertions on every slice of an array.

_HEADERS = "".join(f"#include <{name}>\n" for name in _cupy_header_list)
_UFUNCS = {name: getattr(cupy, name) for name in "copysign exp fabs log maximum minimum sqrt tanh".split()}  # noqa: SIM905
_MATH = SimpleNamespace(**_UFUNCS, pow=cupy.power, inf=math.inf)


def launch(kernel: Callable[..., None], blocks: int, *arguments: Any) -> None:
    """Queue a kernel, without waiting for it. Its arguments are device arrays and numbers."""
    _loaded(kernel, *map(_kind, arguments))(_grid(blocks), (THREADS,), arguments)


def for_each(kernel: Callable[..., None], count: int, *arguments: Any) -> None:
    """Queue a kernel that takes `count` items, a thread each."""
    launch(kernel, blocks_for(count), *arguments)


def for_steps(kernel: Callable[..., None], blocks: int, *arguments: Any) -> Callable[[int], None]:
    """Return the function that queues a kernel with a step's number, and after it these arguments."""
    loaded, grid, block = _loaded(kernel, int, *map(_kind, arguments)), _grid(blocks), (THREADS,)
    return lambda step: loaded(grid, block, (step, *arguments))


def blocks_for(n_threads: int) -> int:
    return -(-n_threads // THREADS)


def _grid(blocks: int) -> tuple[int]:
    return (max(1, min(blocks, MAX_BLOCKS)),)


def _kind(value: Any) -> Any:
    """Return what decides the C++ type of an argument."""
    if isinstance(value, cupy.ndarray):
        return value.dtype, value.ndim, value._c_contiguous, value._index_32_bits
    return type(value)


@cache
def _loaded(kernel: Callable[..., None], *kinds: Any) -> Any:
    types = [_cuda_types.CArray(*k) if type(k) is tuple else _cuda_types.Scalar(k) for k in kinds]
    source = _compile.transpile(
        _translated(kernel), ['extern "C"', "__global__"], "numpy", types, _cuda_types.void
    )
    return cupy.RawKernel(_HEADERS + source.code, source.func_name, source.options + OPTIONS)


def _where(condition: bool, chosen: float, other: float) -> float:
    return chosen if condition else other


@cache
def _device_function(function: Any) -> Any:
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        return jit.rawkernel(mode="numpy", device=True)(_translated(function))


def _translated(function: Any) -> Any:
    """Rebuild a function over device versions of what it calls. Floats are float64, as on the CPU."""

    def on_device(value: Any) -> Any:
        if value is math:
            return _MATH
        if isinstance(value, np.ufunc) or value is elementary.exp or value is elementary.log:
            return _UFUNCS[value.__name__]
        if isinstance(value, FunctionType):
            return _device_function(_where if value is elementary.where else value)
        return value

    code, known = function.__code__, function.__globals__
    names = {
        name: on_device(known[name]) for name in code.co_names if known.get(name, function) is not function
    }
    cells = tuple(CellType(on_device(cell.cell_contents)) for cell in function.__closure__ or ())
    # CuPy reads the source, and warns of Numba's decorator unless the function seems to start below it.
    lines = inspect.getsourcelines(function)[0]
    above = next(k for k, line in enumerate(lines) if line.lstrip().startswith("def "))
    code = code.replace(co_firstlineno=code.co_firstlineno + above)
    return FunctionType(code, known | names, None, None, cells)
