"""The steps that apply an L1 penalty. L2 needs none: it is part of the gradient."""

import math

from sksg.compiling.inlining import inlined
from sksg.formulas.elementary import like


@inlined
def soft_threshold(w: float, amount: float) -> float:
    """Move `w` towards zero by `amount`, without crossing it."""
    rest = math.fabs(w) - amount
    return math.copysign(like(0, rest) if rest < like(0, rest) else rest, w)


@inlined
def cumulative_threshold(w: float, applied: float, due: float) -> tuple[float, float]:
    """Apply the part of the penalty `due` so far that `w` has not had yet.

    `applied` is the signed sum of the earlier corrections. Returns `w` and `applied` afterwards
    (Tsuruoka, Tsujii and Ananiadou, 2009).
    """
    owed = due + (applied if w > 0 else -applied)
    shrunk = soft_threshold(w, owed if w != 0 else 0.0)
    return shrunk, applied + (shrunk - w)
