"""The line search. Scores are linear in the step, so after one pass it tries any step without another."""

import math
from collections.abc import Callable

import numpy as np

from sksg.core.curvature import Curvature, Evaluation
from sksg.core.problem import Array

Penalty = Callable[[Array, Array], tuple[float, float]]


def search(
    curvature: Curvature, here: Evaluation, move: Array, l1: float, l2: float, extend: bool
) -> tuple[float, Evaluation] | None:
    """Return a step along `move` that lowers the objective, and its evaluation. Only `extend` looks beyond 1."""
    w, direction = here.x[: -curvature.n_outputs], move[: -curvature.n_outputs]
    across, squared = float(w @ direction), float(direction @ direction)
    if l1:
        w, direction = w[direction != 0], direction[direction != 0]

    def penalty(t: float) -> tuple[float, float]:
        """Return its rise from the start, and its slope just short of `t`."""
        rise, rate = l2 * t * (across + t * squared / 2), l2 * (across + t * squared)
        if not l1:
            return rise, rate
        signs = np.sign(w + t * (1 - 1e-9) * direction)
        return rise + l1 * float((np.abs(w + t * direction) - np.abs(w)).sum()), rate + l1 * float(
            signs @ direction
        )

    there, (rise, rate) = curvature.at(here.x + move), penalty(1.0)
    smooth_rate = l2 * (across + squared)
    promised = float(here.gradient @ move) + rise - l2 * (across + squared / 2)
    rise, rate = rise + there.loss - here.loss, rate - smooth_rate + float(there.gradient @ move)
    good = rise < 1e-4 * promised
    if not promised < -1e-15 * here.loss:
        return None
    if good and (0.3 * promised if extend else -math.inf) <= rate <= -0.6 * promised:
        return 1.0, there

    best, t = (rise, 1.0) if good else (0.0, 0.0), 1.0
    low, low_rate, high, high_rate = 0.0, promised, math.inf, math.inf
    for _ in range(60):
        if rate < 0 and rise < 0:
            low, low_rate = t, rate
        else:
            high, high_rate = t, rate
        if (rise < 0 and abs(rate) <= -0.1 * promised) or high < 1.1 * low or low >= 16:
            break
        share = low_rate / (low_rate - high_rate) if 0 < high_rate < math.inf else 0.0
        t = 2 * low if high == math.inf else low + (high - low) * min(max(share, 0.15), 0.85 if low else 0.5)
        (loss, loss_rate), (rise, rate) = curvature.along(here, there, t), penalty(t)
        rise, rate = rise + loss - here.loss, rate + loss_rate
        best = min(best, (rise, t)) if rise < 0 else best
    if best[1] in (0, 1):
        return (1.0, there) if best[1] else None
    return best[1], curvature.at(here.x + best[1] * move)
