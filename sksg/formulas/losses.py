"""Losses of a score `z` against a target `y`. Each returns its value and its slope in `z`.

Classification targets are -1 or +1.
"""

import math
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from sksg.formulas.elementary import exp, log

Pair = tuple[float, float]


@register_jitable
def log_loss(z: float, y: float) -> Pair:
    margin = y * z
    miss = 1 / (1 + exp(margin))
    # Either branch takes the logarithm of a number between 1/2 and 1.
    value = -log(miss if margin < 0 else 1 - miss) - (margin if margin < 0 else 0.0)
    # A tiny loss is taken from its series, because 1 - miss has lost its digits.
    return (value if miss > 1e-5 else miss * (1 + miss / 2)), -y * miss


@register_jitable
def hinge(z: float, y: float, threshold: float) -> Pair:
    shortfall = threshold - y * z
    return (shortfall if shortfall >= 0 else 0.0), (-y if shortfall >= 0 else 0.0)


@register_jitable
def squared_hinge(z: float, y: float) -> Pair:
    shortfall = 1 - y * z if y * z < 1 else 0.0
    return shortfall * shortfall, -2 * y * shortfall


@register_jitable
def modified_huber(z: float, y: float) -> Pair:
    if y * z < -1:
        return -4 * y * z, -4 * y
    return squared_hinge(z, y)


@register_jitable
def sigmoid_squared(z: float, y: float) -> Pair:
    miss = 1 / (1 + exp(y * z))
    return miss * miss, -2 * y * miss * miss * (1 - miss)


@register_jitable
def squared_error(z: float, y: float) -> Pair:
    return (z - y) * (z - y) / 2, z - y


@register_jitable
def _clip(residual: float, bound: float) -> float:
    capped = residual if residual < bound else bound
    return capped if capped > -bound else -bound


@register_jitable
def huber(z: float, y: float, epsilon: float) -> Pair:
    slope = _clip(z - y, epsilon)
    return slope * (z - y - slope / 2), slope


@register_jitable
def epsilon_insensitive(z: float, y: float, epsilon: float) -> Pair:
    excess = z - y - _clip(z - y, epsilon)
    return math.fabs(excess), (math.copysign(1, excess) if excess != 0 else 0.0)


@register_jitable
def squared_epsilon_insensitive(z: float, y: float, epsilon: float) -> Pair:
    excess = z - y - _clip(z - y, epsilon)
    return excess * excess, 2 * excess


@register_jitable
def pinball(z: float, y: float, quantile: float) -> Pair:
    slope = 1 - quantile if z > y else (-quantile if z < y else 0.0)
    return slope * (z - y), slope


@register_jitable
def poisson(z: float, y: float) -> Pair:
    """Half the deviance, with a log link."""
    mean = exp(z)
    return mean - y + (y * (log(y) - z) if y > 0 else 0.0), mean - y


@register_jitable
def softmax(z: np.ndarray, label: int) -> float:
    """Return the multinomial log loss, and overwrite the scores `z` with their slopes."""
    top = z[0]
    for k in range(1, len(z)):
        top = z[k] if z[k] > top else top
    value = top - z[label]
    others = 0.0
    for k in range(len(z)):
        z[k] = exp(z[k] - top)
        others += 0.0 if k == label else z[k]
    total = others + z[label]
    inverse = 1 / total
    for k in range(len(z)):
        z[k] = (-others if k == label else z[k]) * inverse
    return value + log(total) if others > 1e-5 else others * (1 - others / 2)


(
    LOG_LOSS,
    HINGE,
    SQUARED_HINGE,
    MODIFIED_HUBER,
    SIGMOID_SQUARED,
    SQUARED_ERROR,
    HUBER,
    EPSILON_INSENSITIVE,
    SQUARED_EPSILON_INSENSITIVE,
    PINBALL,
    POISSON,
    LINEAR,
    SOFTMAX,
) = range(13)


@register_jitable
def pointwise(code: int, z: float, y: float, parameter: float) -> Pair:
    """Choose the loss at run time, so that one kernel serves them all."""
    if code == LOG_LOSS:
        return log_loss(z, y)
    if code == SQUARED_ERROR:
        return squared_error(z, y)
    if code == HINGE:
        return hinge(z, y, parameter)
    if code == SQUARED_HINGE:
        return squared_hinge(z, y)
    if code == MODIFIED_HUBER:
        return modified_huber(z, y)
    if code == SIGMOID_SQUARED:
        return sigmoid_squared(z, y)
    if code == HUBER:
        return huber(z, y, parameter)
    if code == EPSILON_INSENSITIVE:
        return epsilon_insensitive(z, y, parameter)
    if code == SQUARED_EPSILON_INSENSITIVE:
        return squared_epsilon_insensitive(z, y, parameter)
    if code == PINBALL:
        return pinball(z, y, parameter)
    if code == POISSON:
        return poisson(z, y)
    return z * y, y  # LINEAR: its slope is whatever is passed as the target.


@register_jitable
def second_derivative(code: int, z: float, y: float, parameter: float) -> float:
    """Return the derivative of `pointwise`'s slope. It is 0 for a loss with a kink."""
    if code == LOG_LOSS or code == SIGMOID_SQUARED:
        tail = exp(-math.fabs(z))
        spread = tail / ((1 + tail) * (1 + tail))
        miss = (tail if y * z > 0 else 1.0) / (1 + tail)
        return spread if code == LOG_LOSS else 2 * spread * miss * (2 - 3 * miss)
    if code == POISSON:
        return exp(z)
    error = math.fabs(z - y)
    if code == SQUARED_ERROR or (code == HUBER and error <= parameter):
        return 1.0
    if code == SQUARED_EPSILON_INSENSITIVE:
        return 2.0 if error >= parameter else 0.0
    curved = code == SQUARED_HINGE or (code == MODIFIED_HUBER and y * z >= -1)
    return 2.0 if curved and y * z < 1 else 0.0


@register_jitable
def envelope(code: int, z: float, y: float, parameter: float, width: float) -> tuple[float, float, float]:
    """Return the value, slope and curvature of `min_u loss(u) + (z - u)^2 / (2 width)`.

    It is for the losses that are made of straight and quadratic pieces. Each is the largest value of
    `s * (z - centre) - margin * |s| - softness * s^2 / 2` for `s` from `low` to `high`, and the
    envelope adds `width` to the softness.
    """
    centre, margin, softness, low, high = y, 0.0, 0.0, -math.inf, math.inf
    if code == HINGE or code == SQUARED_HINGE or code == MODIFIED_HUBER:
        limit = 1 if code == HINGE else (4 if code == MODIFIED_HUBER else high)
        centre, softness = y * (parameter if code == HINGE else 1), 0.0 if code == HINGE else 0.5
        low, high = (-limit if y > 0 else 0.0), (0.0 if y > 0 else limit)
    elif code == PINBALL:
        low, high = -parameter, 1 - parameter
    elif code == EPSILON_INSENSITIVE:
        margin, low, high = parameter, -1.0, 1.0
    elif code == SQUARED_EPSILON_INSENSITIVE:
        margin, softness = parameter, 0.5
    else:
        softness, low, high = (
            1.0,
            (-parameter if code == HUBER else low),
            (parameter if code == HUBER else high),
        )
    excess, second = z - centre - _clip(z - centre, margin), 1 / (softness + width)
    slope = min(max(excess * second, low), high)
    curved = low < slope and slope < high and (excess != 0 or margin == 0)
    return slope * (excess - slope * (softness + width) / 2), slope, (second if curved else 0.0)


class Loss(NamedTuple):
    """What solvers and backends know about a loss."""

    name: str
    code: int
    curvature: float
    """A bound on the second derivative; a nominal 1 where there is none."""
    smooth: bool = True
    parameter: str | float = 0.0
    """The formula's third argument, or the estimator parameter that gives it."""
    has_optimum: bool = True
    """False where the objective is least for the useless all-zero model."""
    log_link: bool = False
    """Whether the prediction is `exp` of the score."""

    @property
    def quadratic(self) -> bool:
        return self.code == SQUARED_ERROR

    @property
    def has_asymptote(self) -> bool:
        """Whether it can fall for ever as the score grows, or as it falls."""
        return self.code in (LOG_LOSS, SOFTMAX, SIGMOID_SQUARED, POISSON)

    @property
    def analytic(self) -> bool:
        """Whether the second derivative has no jumps."""
        return self.code in (LOG_LOSS, SOFTMAX, SIGMOID_SQUARED, SQUARED_ERROR, POISSON)


MULTINOMIAL = Loss("log_loss", SOFTMAX, 0.5)
LOSSES = {
    loss.name: loss
    for loss in (
        Loss("log_loss", LOG_LOSS, 0.25),
        Loss("hinge", HINGE, 1.0, smooth=False, parameter=1.0),
        Loss("squared_hinge", SQUARED_HINGE, 2.0),
        Loss("modified_huber", MODIFIED_HUBER, 2.0),
        Loss("perceptron", HINGE, 1.0, smooth=False, has_optimum=False),
        Loss("sigmoid_squared", SIGMOID_SQUARED, 0.155),
        Loss("squared_error", SQUARED_ERROR, 1.0),
        Loss("huber", HUBER, 1.0, parameter="epsilon"),
        Loss("epsilon_insensitive", EPSILON_INSENSITIVE, 1.0, smooth=False, parameter="epsilon"),
        Loss("squared_epsilon_insensitive", SQUARED_EPSILON_INSENSITIVE, 2.0, parameter="epsilon"),
        Loss("quantile", PINBALL, 1.0, smooth=False, parameter="quantile"),
        Loss("poisson", POISSON, 1.0, log_link=True),
    )
}
MARGIN_LOSSES = ("log_loss", "hinge", "squared_hinge", "modified_huber", "perceptron", "sigmoid_squared")
