"""Functions of scalars and arrays alike. Each backend compiles its own fastest version."""

from typing import Any

import numpy as np

fabs, minimum, maximum, copysign = np.fabs, np.minimum, np.maximum, np.copysign


def exp(x: Any) -> Any:
    return np.exp(x)


def log(x: Any) -> Any:
    return np.log(x)


def where(condition: Any, chosen: Any, other: Any) -> Any:
    return np.where(condition, chosen, other)


def like(number: float, other: float) -> float:
    """Return `number` in the precision of `other`, since a literal turns Numba's float32 into float64."""
    return float(number)
