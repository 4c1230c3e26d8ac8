"""Tell when Newton's steps have stopped getting anywhere."""

import math
from functools import cached_property

from sksg.core.curvature import Evaluation
from sksg.solvers.newton import duality
from sksg.solvers.newton.line_search import ROUNDING
from sksg.solvers.newton.steps import NewtonSteps

_MOST_FAILURES = 2  # After the first the Hessian is renewed, and after the second any smoothing narrowed.
_MOST_IDLE_STEPS = 3  # As many pass between a gross row's losing its hold and the first step that shows.


class Stalling:
    """Counts failed steps. One too small to show in the objective fails unless such steps keep shrinking."""

    def __init__(self, steps: NewtonSteps) -> None:
        self._steps = steps
        self.start_over()

    def start_over(self) -> None:
        self.failures, self._idle_steps, self._least_decrease = 0, 0, math.inf

    @property
    def stuck(self) -> bool:
        return self.failures >= _MOST_FAILURES

    @property
    def hopeless(self) -> bool:
        return self.failures > _MOST_FAILURES

    def note(self, here: Evaluation, step: float, decrease: float) -> None:
        """Take in a step to `here`, and the decrease that was predicted for it."""
        if not self.is_rounding(here, decrease):
            self._idle_steps, self._least_decrease = 0, math.inf
        elif decrease < self._least_decrease / 2:
            self._idle_steps, self._least_decrease = 0, decrease
        else:
            self._idle_steps += 1
        self.failures = 0 if step and self._idle_steps <= _MOST_IDLE_STEPS else self.failures + 1

    def is_rounding(self, here: Evaluation, decrease: float) -> bool:
        curvature = self._steps.curvature
        if self._steps.bounds_kinks and decrease <= duality.rounding_decrease(curvature):
            return True
        return decrease <= ROUNDING * self._steps.value(here) and decrease <= ROUNDING * self._ceiling

    @cached_property
    def _ceiling(self) -> float:
        """Gross targets swamp the objective's digits, but not those of its slopes."""
        problem = self._steps.problem
        return problem.bulk_baseline() if problem.loss.robust else math.inf
