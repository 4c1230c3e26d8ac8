"""Follow-the-regularised-leader with AdaGrad's rates (McMahan, 2011), written as a step of one weight.

`fade` is the share of the stream's past that came before the weight's previous step, so a weight that
is seldom touched pays its penalty, and counts in the average, for the whole interval.
"""

import math

from numba.extending import register_jitable

from sksg.formulas.penalties import soft_threshold


@register_jitable
def stiffened(stiffness: float, scaled_gradient: float, retained: float) -> float:
    """Return the inverse of the weight's rate."""
    return math.sqrt(stiffness * stiffness * retained + scaled_gradient * scaled_gradient)


@register_jitable
def leader_step(w: float, g: float, stiffness: float, fade: float, l2: float) -> float:
    """`l2` is the penalty summed over the past."""
    return (w * (stiffness + l2 * fade) - g) / (stiffness + l2 + 1e-300)


@register_jitable
def sparse_leader_step(
    w: float, g: float, stiffness: float, fade: float, l2: float, l1: float, pull: float
) -> tuple[float, float]:
    """`pull` is the subgradient of `|w|`. At zero it holds the evidence for leaving zero. Returns both."""
    evidence = w * (stiffness + l2 * fade) - g + pull * l1 * fade
    beyond = soft_threshold(evidence, l1)
    return beyond / (stiffness + l2 + 1e-300), (evidence - beyond) / (l1 + 1e-300)


@register_jitable
def averaged(mean: float, w: float, fade: float) -> float:
    """Extend a mean in which step `t` counts for `t^3`, over an interval in which the weight was `w`."""
    kept = fade * fade
    return w + (mean - w) * (kept * kept)
