"""Losses of a score `z` against a target `y`, which for classes is -1 or +1. `p` is the loss's parameter.

Each gives its value and slope in `z`; `_second`, the second derivative; `_dual`, an `envelope`'s form.
"""

import math
from typing import Any

from sksg.compiling.inlining import inlined
from sksg.formulas.elementary import copysign, exp, fabs, log, maximum, minimum, where

Pair = tuple[Any, Any]
DualForm = tuple[Any, Any, Any, Any, Any]


@inlined
def _clip(residual: Any, bound: Any) -> Any:
    return maximum(minimum(residual, bound), -bound)


@inlined
def envelope(z: Any, width: Any, centre: Any, margin: Any, softness: Any, low: Any, high: Any) -> Any:
    """Return the value, slope and second derivative of `min_u loss(u) + (z - u)^2 / (2 width)` (Moreau's).

    It is for a loss of straight and quadratic pieces, in its dual form: the largest value of
    `s * (z - centre) - margin * |s| - softness * s^2 / 2` for `s` from `low` to `high`.
    """
    excess, second = z - centre - _clip(z - centre, margin), 1 / (softness + width)
    slope = minimum(maximum(excess * second, low), high)
    curved = (low < slope) & (slope < high) & ((excess != 0) | (margin == 0))
    return slope * (excess - slope * (softness + width) / 2), slope, where(curved, second, 0.0)


@inlined
def _margin_dual(y: Any, threshold: Any, softness: float, steepest: float) -> DualForm:
    return y * threshold, 0.0, softness, where(y > 0, -steepest, 0.0), where(y > 0, 0.0, steepest)


@inlined
def no_second(z: Any, y: Any, p: Any) -> Any:
    return 0.0 * z


@inlined
def log_loss(z: Any, y: Any, p: Any) -> Pair:
    margin = y * z
    miss = 1 / (1 + exp(margin))
    # Either way, the logarithm is of a number between 1/2 and 1.
    value = -log(where(margin < 0, miss, 1 - miss)) - minimum(margin, 0.0)
    # A tiny loss is taken from its series, because 1 - miss has lost its digits.
    return where(miss > 1e-5, value, miss * (1 + miss / 2)), -y * miss


@inlined
def log_loss_second(z: Any, y: Any, p: Any) -> Any:
    tail = exp(-fabs(z))
    return tail / ((1 + tail) * (1 + tail))


@inlined
def sigmoid_squared(z: Any, y: Any, p: Any) -> Pair:
    miss = 1 / (1 + exp(y * z))
    return miss * miss, -2 * y * miss * miss * (1 - miss)


@inlined
def sigmoid_squared_second(z: Any, y: Any, p: Any) -> Any:
    miss = 1 / (1 + exp(y * z))
    return 2 * log_loss_second(z, y, p) * miss * (2 - 3 * miss)


@inlined
def hinge(z: Any, y: Any, p: Any) -> Pair:
    shortfall = p - y * z
    return where(shortfall >= 0, shortfall, 0.0), where(shortfall >= 0, -y, 0.0)


@inlined
def hinge_dual(y: Any, p: Any) -> DualForm:
    return _margin_dual(y, p, 0.0, 1.0)


@inlined
def squared_hinge(z: Any, y: Any, p: Any) -> Pair:
    shortfall = where(y * z < 1, 1 - y * z, 0.0)
    return shortfall * shortfall, -2 * y * shortfall


@inlined
def squared_hinge_second(z: Any, y: Any, p: Any) -> Any:
    return 2.0 * (y * z < 1)


@inlined
def squared_hinge_dual(y: Any, p: Any) -> DualForm:
    return _margin_dual(y, 1.0, 0.5, math.inf)


@inlined
def modified_huber(z: Any, y: Any, p: Any) -> Pair:
    value, slope = squared_hinge(z, y, p)
    return where(y * z < -1, -4 * y * z, value), where(y * z < -1, -4 * y, slope)


@inlined
def modified_huber_second(z: Any, y: Any, p: Any) -> Any:
    return 2.0 * ((y * z < 1) & (y * z >= -1))


@inlined
def modified_huber_dual(y: Any, p: Any) -> DualForm:
    return _margin_dual(y, 1.0, 0.5, 4.0)


@inlined
def squared_error(z: Any, y: Any, p: Any) -> Pair:
    residual = z - y
    return residual * residual / 2, residual


@inlined
def squared_error_second(z: Any, y: Any, p: Any) -> Any:
    return 0.0 * z + 1


@inlined
def squared_error_dual(y: Any, p: Any) -> DualForm:
    return y, 0.0, 1.0, -math.inf, math.inf


@inlined
def huber(z: Any, y: Any, p: Any) -> Pair:
    slope = _clip(z - y, p)
    return slope * (z - y - slope / 2), slope


@inlined
def huber_second(z: Any, y: Any, p: Any) -> Any:
    return 1.0 * (fabs(z - y) <= p)


@inlined
def huber_dual(y: Any, p: Any) -> DualForm:
    return y, 0.0, 1.0, -p, p


@inlined
def insensitive(z: Any, y: Any, p: Any) -> Pair:
    excess = z - y - _clip(z - y, p)
    return fabs(excess), where(excess != 0, copysign(1.0, excess), 0.0)


@inlined
def insensitive_dual(y: Any, p: Any) -> DualForm:
    return y, p, 0.0, -1.0, 1.0


@inlined
def squared_insensitive(z: Any, y: Any, p: Any) -> Pair:
    excess = z - y - _clip(z - y, p)
    return excess * excess, 2 * excess


@inlined
def squared_insensitive_second(z: Any, y: Any, p: Any) -> Any:
    return 2.0 * (fabs(z - y) >= p)


@inlined
def squared_insensitive_dual(y: Any, p: Any) -> DualForm:
    return y, p, 0.5, -math.inf, math.inf


@inlined
def pinball(z: Any, y: Any, p: Any) -> Pair:
    slope = where(z > y, 1 - p, where(z < y, -p, 0.0))
    return slope * (z - y), slope


@inlined
def pinball_dual(y: Any, p: Any) -> DualForm:
    return y, 0.0, 0.0, -p, 1 - p


@inlined
def poisson(z: Any, y: Any, p: Any) -> Pair:
    """Half the deviance, with a log link."""
    mean = exp(z)
    return mean - y + where(y > 0, y * (log(where(y > 0, y, 1.0)) - z), 0.0), mean - y


@inlined
def poisson_second(z: Any, y: Any, p: Any) -> Any:
    return exp(z)
