"""A few functions under names of our own, so that each backend can compile its fastest version."""

import math


def exp(x: float) -> float:
    return math.exp(x)


def log(x: float) -> float:
    return math.log(x)


def like(number: float, other: float) -> float:
    """Return `number` in the precision of `other`, since a literal turns Numba's float32 into float64."""
    return float(number)
