"""Follow-the-regularised-leader with AdaGrad's rates (McMahan, 2011), written as a step of one weight.

`past_share` is the share of the stream's past that came before the weight's previous step, so a weight that
is seldom touched pays its penalty, and counts in the average, for the whole interval.
"""

import math

from sksg.compiling.inlining import inlined
from sksg.formulas.penalties import soft_threshold


@inlined
def next_inverse_rate(inverse_rate: float, scaled_gradient: float, retained: float) -> float:
    """Return the inverse of the weight's rate."""
    return math.sqrt(inverse_rate * inverse_rate * retained + scaled_gradient * scaled_gradient)


@inlined
def ftrl_step(w: float, g: float, inverse_rate: float, past_share: float, l2: float) -> float:
    """`l2` is the penalty summed over the past."""
    return (w * (inverse_rate + l2 * past_share) - g) / (inverse_rate + l2 + 1e-300)


@inlined
def ftrl_l1_step(
    w: float, g: float, inverse_rate: float, past_share: float, l2: float, l1: float, subgradient: float
) -> tuple[float, float]:
    """Return `w` and the `subgradient` of `|w|`, which at zero holds the evidence for leaving zero."""
    evidence = w * (inverse_rate + l2 * past_share) - g + subgradient * l1 * past_share
    beyond = soft_threshold(evidence, l1)
    return beyond / (inverse_rate + l2 + 1e-300), (evidence - beyond) / (l1 + 1e-300)


@inlined
def averaged(mean: float, w: float, past_share: float) -> float:
    """Extend a mean in which step `t` counts for `t^3`, over an interval in which the weight was `w`."""
    kept = past_share * past_share
    return w + (mean - w) * (kept * kept)
