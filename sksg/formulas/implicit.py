"""Implicit steps: find the slope `s` that a loss has at the score `centre - reach * s`.

Each also returns the value at score 0 of the tangent there, which is a lower bound on the loss.
"""

import math
from typing import Any

import numpy as np

from sksg.compiling.inlining import inlined
from sksg.formulas.elementary import exp, log
from sksg.formulas.pointwise import Pair, envelope


@inlined
def implicit_piecewise(dual_form: Any, centre: float, y: float, p: float, reach: float) -> Pair:
    value, slope, _ = envelope(centre, reach, *dual_form(y, p))
    return slope, value + slope * (reach * slope / 2 - centre)


@inlined
def implicit_logistic(centre: float, y: float, p: float, reach: float, guess: float) -> Pair:
    """`guess` is a slope near the answer, or 0."""
    # In v = log(miss), the condition v + softplus(margin + reach e^v) = 0 is convex and rising, so
    # Newton's method converges from the upper bound at which it starts.
    margin = y * centre
    top = min(-max(margin, 0.0), log(max(1.0, log(reach + 1) - margin) / reach))
    v = min(top, log(math.fabs(guess))) if guess else top
    for _ in range(30):
        push = reach * exp(v)
        tail = exp(-math.fabs(margin + push))
        hit = (1.0 if margin + push > 0 else tail) / (1 + tail)
        move = (v + max(margin + push, 0.0) + log(1 + tail)) / (1 + push * hit)
        v = min(v - move, top)
        if math.fabs(move) * (1 + push) < 0.03:
            break
    miss = exp(v)
    return -y * miss, -miss * v - ((1 - miss) * log(1 - miss) if miss < 1 else 0.0)


@inlined
def implicit_softmax(centres: np.ndarray, label: int, reach: float, shares: np.ndarray) -> float:
    """Improve the probabilities `shares`, whose slopes are `shares` less 1 at the label. Changes `centres`.

    They satisfy `log(p) + reach * p = centres + reach * [label] + level`, for the level where they sum to 1.
    """
    centres[label] += reach
    for _ in range(30):
        pull, give = 0.0, 0.0
        for k in range(len(shares)):
            ease = shares[k] / (1 + reach * shares[k])
            pull += shares[k] + ease * (centres[k] - log(shares[k]) - reach * shares[k])
            give += ease
        level, error, total = (1 - pull) / give, 0.0, 0.0
        for k in range(len(shares)):
            share, push = shares[k], reach * shares[k]
            move = (centres[k] + level - log(share) - push) / (1 + push)
            # The left side is a logarithm for small shares and linear for large ones; so is the step.
            straight = max(share * (1 + move), (1 + move * (1 + push) + log(push + 1e-300)) / reach)
            new = min(share * exp(move), max(straight, 1 / reach), 1.0)
            shares[k] = max(new, 1e-200)
            error += math.fabs(move * (shares[k] - share))
            total += shares[k]
        if error * (1 + reach) < 1e-3:
            break
    entropy = 0.0
    for k in range(len(shares)):
        shares[k] /= total
        entropy -= shares[k] * log(shares[k])
    return entropy
