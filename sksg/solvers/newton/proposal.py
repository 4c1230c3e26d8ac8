"""What a quadratic model of the objective is asked, and what it answers."""

import math
from typing import NamedTuple

from sksg.core.problem import Array
from sksg.solvers.newton import lasso

_EXACT = lasso.Effort(accuracy=1e-3, negligible=0.0, rounds=30, sweeps=8, solves=60)
_NEGLIGIBLE = 1e-6  # Of the allowed gap.


class Proposal(NamedTuple):
    move: Array
    decrease: float
    """What the model expects the move to gain."""
    gap: float
    """How far the objective may be above the optimum, if the model's Hessian holds."""
    most_decrease: float
    convex_gap: float
    """For `duality.gap`: the most that the model can gain, but for a part that convexity alone bounds."""


class Request(NamedTuple):
    l1: float
    accuracy: float
    """The share of the model's decrease that a step may leave unclaimed."""
    allowed: float
    """A gap that is small enough."""
    converging: bool
    """Whether each step has been promising much less than the one before."""
    mispredicted: bool
    """Whether the last line search went far from the model's step."""
    kink_decrease: float = math.inf
    """The decrease at which `duality.gap` is small enough, if that is wanted."""

    @property
    def allowed_decrease(self) -> float:
        return min(self.allowed, self.kink_decrease)


def lasso_move(
    matrix: Array, start: Array, gradient: Array, l1: Array, request: Request
) -> tuple[Array, float, bool]:
    """Return the move that minimises a model with L1, its decrease, and whether it is final."""
    quadratic = lasso.MatrixQuadratic(matrix)
    effort = _EXACT._replace(negligible=_NEGLIGIBLE * request.allowed_decrease)
    decrease = 0.0
    if request.converging:
        rough = effort._replace(accuracy=request.accuracy**0.5, solves=1)
        end, decrease, solved = lasso.minimise(quadratic, quadratic.solve, start, gradient, l1, rough)
    if decrease <= request.allowed_decrease:
        end, decrease, solved = lasso.minimise(quadratic, quadratic.solve, start, gradient, l1, effort)
    return end - start, decrease, solved
