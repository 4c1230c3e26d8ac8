"""The line search. Scores are linear in the step, so after one pass it tries any step without another."""

import math

from sksg.core.curvature import Curvature, Evaluation
from sksg.core.penalty import Penalty
from sksg.core.problem import Array

_ARMIJO = 1e-4  # The share of the promised decrease that a whole step must bring.
# Wolfe's conditions, as shares of the first slope. Those of the whole step are loose, to spare a pass.
_STILL_FALLING, _RISING_AGAIN, _FLAT = 0.3, 0.6, 0.1
ROUNDING = 1e-14  # Of a mean loss.
_NARROW_BRACKET, _LONGEST_STEP, _MOST_TRIALS = 1.1, 16, 60
_SAFEGUARD = 0.15  # The share of the bracket that a secant step keeps from its ends.


def search(
    curvature: Curvature, here: Evaluation, move: Array, penalty: Penalty
) -> tuple[float, Evaluation] | None:
    """Return a step along `move` that lowers the objective, and its evaluation.

    Under L1 a good whole step is not extended, which would move its exact zeros.
    """
    penalty_at, there = penalty.along(here.x, move), curvature.at(here.x + move)
    _, l2_rate, l1_rise, _ = penalty_at(1.0)
    first_rate = float(here.gradient @ move)
    if not (promised := first_rate + l1_rise) < 0:
        return None

    def rise_and_rate(t: float, loss: float, loss_rate: float) -> tuple[float, float]:
        l2_rise, l2_rate, l1_rise, l1_rate = penalty_at(t)
        rise, rate = l2_rise + (loss - here.loss), l2_rate + loss_rate
        too_small = max(abs(rise + l1_rise), -t * promised) < ROUNDING * here.loss
        # A small loss has the rounding of its scores, which shows as a rise that convexity rules out.
        impossible = not t * first_rate <= rise <= t * rate and abs(rise) < ROUNDING * curvature.target_size
        if too_small or impossible:
            rise = t * (first_rate + rate) / 2  # Slopes keep the digits that values lose.
        return rise + l1_rise, rate + l1_rate

    rise, rate = rise_and_rate(1.0, there.loss, float(there.gradient @ move) - l2_rate)
    good = rise < _ARMIJO * promised
    if good and (-math.inf if penalty.l1 else _STILL_FALLING * promised) <= rate <= -_RISING_AGAIN * promised:
        return 1.0, there

    best, t = (rise, 1.0) if good else (0.0, 0.0), 1.0
    low, low_rate, high, high_rate = 0.0, promised, math.inf, math.inf
    for _ in range(_MOST_TRIALS):
        if rate < 0 and rise < 0:
            low, low_rate = t, rate
        else:
            high, high_rate = t, rate
        if (
            (rise < 0 and abs(rate) <= -_FLAT * promised)
            or high < _NARROW_BRACKET * low
            or low >= _LONGEST_STEP
        ):
            break
        secant = low_rate / (low_rate - high_rate) if 0 < high_rate < math.inf else 0.0
        share = min(max(secant, _SAFEGUARD), 1 - _SAFEGUARD if low else 1 / 2)
        t = 2 * low if high == math.inf else low + (high - low) * share
        rise, rate = rise_and_rate(t, *curvature.along(here, there, t))
        best = min(best, (rise, t)) if rise < 0 else best
    if best[1] in (0, 1):
        return (1.0, there) if best[1] else None
    return best[1], curvature.at(here.x + best[1] * move)
