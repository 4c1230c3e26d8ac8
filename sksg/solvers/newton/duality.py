"""A bound on the gap of a loss with a kink, where the Hessian says nothing about the loss further on.

Each row's smoothed slope is that of a line below its loss. So for any move `m`, the objective falls by at
most the rows' height above their lines, which `Curvature.unsmoothed` gives, less `f(m)`: the change of
lines plus penalty. The quadratic model `f(m) + m.Hm / 2` falls by at most some `d`. As `f` is convex,

    -f(m) <= d / t + t m.Hm / 2    for any t in (0, 1].

That holds for every `H`, however damped, sampled or stale. And `m.Hm` is the total of the rows' second
derivatives times the weighted mean square of the change in their scores. The one assumption is that, on the
way to an optimum, the root of that mean square is at most the size of the targets.
"""

import math

from sksg.core.curvature import Curvature
from sksg.solvers.newton.line_search import ROUNDING
from sksg.solvers.newton.proposal import Proposal

_HEADROOM = 100  # Rounding matters four times as much with each narrowing, and a few may come.


def gap(curvature: Curvature, proposal: Proposal) -> float:
    """Return the most that lines plus penalty can fall. The rows' height above the lines comes on top."""
    if not proposal.gap < math.inf:
        return math.inf
    decrease, quadratic = max(proposal.most_decrease, 0.0), _largest_quadratic(curvature)
    fall = 2 * math.sqrt(decrease * quadratic) if decrease < quadratic else decrease + quadratic
    return fall + proposal.convex_gap


def decrease_within(curvature: Curvature, allowed: float) -> float:
    """Return the model's decrease at which `gap` is this much."""
    return allowed * allowed / max(4 * _largest_quadratic(curvature), allowed) if allowed else 0.0


def rounding_decrease(curvature: Curvature) -> float:
    """Return the model's decrease for a step that changes the scores by their rounding."""
    return curvature.total() * (ROUNDING * curvature.target_size) ** 2 / 2


def is_near_rounding(curvature: Curvature, allowed: float) -> bool:
    """Return whether, with narrower smoothing, the rounding of the scores may keep `gap` above `allowed`."""
    return rounding_decrease(curvature) > decrease_within(curvature, allowed / _HEADROOM)


def _largest_quadratic(curvature: Curvature) -> float:
    return curvature.total() * curvature.target_size**2 / 2
