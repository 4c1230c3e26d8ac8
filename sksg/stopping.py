"""When a fit has stopped improving, and whether that means it has converged."""

import math
from dataclasses import dataclass
from itertools import islice

from sksg.problem import Array, Problem
from sksg.schedules.searches import Point
from sksg.solvers.lbfgs import descent, gap_bound, steepest

_CHALLENGE_STEPS = 50


@dataclass
class Plateau:
    """Counts the epochs since a value last fell by more than an allowance."""

    best: float = math.inf
    length: int = 0

    def note(self, value: float, allowance: float) -> int:
        if value < self.best - allowance:
            self.best, self.length = value, 0
        else:
            self.length += 1
        return self.length


def allowance(tol: float, value: float, baseline: float) -> float:
    """Return the gap that `tol` permits. The floor lets a perfect fit end."""
    return tol * max(value, 1e-10 * baseline)


def is_optimal(problem: Problem, x: Array, tol: float, baseline: float) -> bool:
    """Return whether L-BFGS, started at `x`, fails to lower the objective by more than `tol`.

    A plateau alone proves nothing: a step that is too small or too large makes one anywhere. The
    challenge ends as soon as it wins, which far from the optimum takes a pass or two.
    """
    start = Point.at(problem, x)
    allowed, gain = allowance(tol, start.value, baseline), 0.0
    if problem.loss.smooth and gap_bound(problem, steepest(problem, start)) <= allowed:
        return True
    for point, _, gap in islice(descent(problem, start, [], 5), _CHALLENGE_STEPS):
        gain = start.value - point.value
        if gain > allowed or gain + gap <= allowed:
            return gain <= allowed
    return 2 * gain <= allowed
