"""Branch-free `exp` and `log`, as accurate as their rounded arguments allow.

A call into the C library spills every vector register and keeps a loop from vectorising.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types

from sksg.backends.cpu.rows.intrinsics import select
from sksg.compiling.inlining import overload
from sksg.formulas import elementary

# Reassociation would undo the order of the polynomials.
_AS_WRITTEN = {"fastmath": {"contract"}}
_SQRT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_E = tuple(math.log(2) ** k / math.factorial(k) for k in range(13))
_L = tuple(2 / (2 * k + 1) for k in range(10))


@overload(elementary.exp, **_AS_WRITTEN)
def _exp(x: float) -> Callable[[float], float]:
    def exp(x: float) -> float:
        # e^x = 2^k * 2^r, with k an integer and r within 1/2.
        scaled = x * (1 / math.log(2))
        k = np.rint(scaled)
        r = scaled - k
        # Taylor's series, paired up (Estrin) because each step of a sweep waits for the result.
        r2 = r * r
        r4 = r2 * r2
        low = (1 + r * _E[1]) + r2 * (_E[2] + r * _E[3])
        middle = (_E[4] + r * _E[5]) + r2 * (_E[6] + r * _E[7])
        high = (_E[8] + r * _E[9]) + r2 * (_E[10] + r * _E[11]) + r4 * _E[12]
        power: float = np.int64(np.float64(k + (2.0**52 + 1023)).view(np.int64) << 52).view(np.float64)
        power = 0.0 if x < -700 else power
        return ((low + r4 * middle) + (r4 * r4) * high) * (math.inf if x > 709 else power)

    return exp


@overload(elementary.log, **_AS_WRITTEN)
def _log(x: float) -> Callable[[float], float]:
    def log(x: float) -> float:
        """For positive `x`. Infinity gives NaN."""
        bits = np.float64(x).view(np.int64)
        k = (bits - _SQRT_HALF_BITS) >> 52
        mantissa = np.int64(bits - (k << 52)).view(np.float64)
        s = (mantissa - 1) / (mantissa + 1)
        u = s * s
        u2 = u * u
        low = (_L[0] + u * _L[1]) + u2 * (_L[2] + u * _L[3])
        high = (_L[4] + u * _L[5]) + u2 * ((_L[6] + u * _L[7]) + u2 * (_L[8] + u * _L[9]))
        return np.int32(k) * math.log(2) + s * (low + (u2 * u2) * high) + (x - x)

    return log


@overload(elementary.where)
def _where(condition: Any, chosen: Any, other: Any) -> Callable[..., float]:
    return lambda condition, chosen, other: select(condition, chosen, other)


@overload(elementary.like)
def _like(number: Any, other: Any) -> Callable[[Any, Any], Any]:
    precision = np.float32 if other == types.float32 else np.float64
    return lambda number, other: precision(number)
