"""The multinomial log loss of one row's scores."""

import numpy as np

from sksg.compiling.inlining import inlined
from sksg.formulas.elementary import exp, log


@inlined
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


@inlined
def damped_probabilities(line: np.ndarray, label: int, damping: float) -> None:
    """Overwrite scores with probabilities, raising the label's to the damped least."""
    loss = softmax(line, label)
    miss = -line[label]
    least = damping * miss * miss / (2 * loss) if miss > 0.5 else 0.0
    raised = max(exp(-loss), least)
    for k in range(len(line) if raised == least else 0):
        line[k] *= (1 - raised) / max(miss, 0.5)
    line[label] = raised


@inlined
def centre_moves(moves: np.ndarray, shares: np.ndarray) -> None:
    """Take from the moves of a softmax's scores their mean, which changes nothing."""
    mean, weight = 0.0, 0.0
    for k in range(len(moves)):
        mean, weight = mean + shares[k] * moves[k], weight + shares[k]
    for k in range(len(moves)):
        moves[k] -= mean / weight if weight else 0.0
