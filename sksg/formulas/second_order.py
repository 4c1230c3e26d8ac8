"""What a second-order method needs of one row's loss."""

import math

import numpy as np
from numba.extending import register_jitable

from sksg.formulas.elementary import exp
from sksg.formulas.losses import Pair, envelope, pointwise, second_derivative, softmax


@register_jitable
def damped(smoothing: float, code: int, z: float, y: float, parameter: float, damping: float) -> float:
    if smoothing:
        loss, slope, second = envelope(code, z, y, parameter, smoothing)
    else:
        (loss, slope), second = pointwise(code, z, y, parameter), second_derivative(code, z, y, parameter)
    # Near its least value, a loss that is computed as a difference is all rounding.
    return (
        max(second, damping * slope * slope / (2 * loss + 1e-12 * math.fabs(slope) + 1e-300))
        if damping
        else second
    )


@register_jitable
def damped_probabilities(line: np.ndarray, label: int, damping: float) -> None:
    """Overwrite scores with probabilities, raising the label's to the damped least."""
    loss = softmax(line, label)
    miss = -line[label]
    least = damping * miss * miss / (2 * loss) if miss > 0.5 else 0.0
    raised = max(exp(-loss), least)
    for k in range(len(line) if raised == least else 0):
        line[k] *= (1 - raised) / max(miss, 0.5)
    line[label] = raised


@register_jitable
def kinked(code: int, z: float, y: float, parameter: float, smoothing: float) -> Pair:
    """Return the loss with its kinks, and its height above the envelope's tangent."""
    exact = pointwise(code, z, y, parameter)[0]
    value, slope, _ = envelope(code, z, y, parameter, smoothing)
    return exact, exact - value - smoothing * slope * slope / 2


@register_jitable
def centre_moves(moves: np.ndarray, shares: np.ndarray) -> None:
    """Take from the moves of a softmax's scores their mean, which changes nothing."""
    mean, weight = 0.0, 0.0
    for k in range(len(moves)):
        mean, weight = mean + shares[k] * moves[k], weight + shares[k]
    for k in range(len(moves)):
        moves[k] -= mean / weight if weight else 0.0
