"""Activation functions. Their derivatives are in terms of their value `h`, and also take arrays."""

from typing import Any

from sksg.compiling.inlining import inlined
from sksg.formulas.elementary import exp, like

RELU, TANH, LOGISTIC = range(3)
ACTIVATIONS = {"relu": RELU, "tanh": TANH, "logistic": LOGISTIC}


@inlined
def activated(kind: int, z: float) -> float:
    if kind == RELU:
        return like(0, z) if z < like(0, z) else z
    return like(1 - 2 / (1 + exp(2.0 * z)) if kind == TANH else 1 / (1 + exp(-1.0 * z)), z)


@inlined
def pulled_back(kind: int, h: Any, slope: Any) -> Any:
    """Return `slope` times the derivative."""
    if kind == RELU:
        return slope * (h > 0)
    return slope - slope * h * h if kind == TANH else slope * (h - h * h)


def second_over_first_derivative(kind: int, h: Any) -> Any:
    """Return the second derivative over the first."""
    return 0.0 if kind == RELU else -2 * h if kind == TANH else 1 - 2 * h
