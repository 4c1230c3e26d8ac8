"""`exp` and `log` under names of our own, so that each backend can compile its fastest version."""

import math


def exp(x: float) -> float:
    return math.exp(x)


def log(x: float) -> float:
    return math.log(x)
