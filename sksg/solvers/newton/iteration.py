"""Newton's iteration on all rows."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from sksg.core.curvature import Evaluation
from sksg.core.problem import Array
from sksg.solvers.newton import continuation, start
from sksg.solvers.newton.gaps import Gaps
from sksg.solvers.newton.proposal import Proposal
from sksg.solvers.newton.stalling import Stalling
from sksg.solvers.newton.steps import FIRST_DAMPING, ROUGHEST_SOLVE, NewtonSteps

_ROUNDING = 1e-10  # A relative decrease whose step leaves an error of about its square.


class Iterate(NamedTuple):
    x: Array
    value: float
    step: float
    gap: float
    """How far `value` may be above the optimum. Infinite where that is not known."""


class NewtonIteration:
    def __init__(self, steps: NewtonSteps) -> None:
        self._problem, self._allowance, self._state = steps.problem, steps.allowance, steps.state
        self._steps, self._curvature, self._hessian = steps, steps.curvature, steps.hessian
        self._stalling = Stalling(steps)
        self._gaps = Gaps(steps, self._stalling)

    def start(self, x: Array, chunk: bool = False) -> Evaluation:
        curvature = self._curvature
        x = x.copy() if chunk else curvature.with_constants_in_intercepts(x)
        x = curvature.centre(x, weights_too=not self._problem.l1)
        here = curvature.at(x) if x.any() else start.from_zero(self._steps)
        continuation.raise_l1(self._steps, here)
        return here

    def iterates(self, here: Evaluation, bounds_gap: bool = True) -> Iterator[Iterate]:
        """Yield after each step on all rows, until no step helps. Without `bounds_gap`, gaps are infinite."""
        steps, stalling = self._steps, self._stalling
        steps.bounds_kinks = bounds_gap and not self._problem.loss.smooth
        proposal = steps.propose(here)
        while not stalling.hopeless:
            step, here = steps.advance(here, proposal) or (0.0, here)
            stalling.note(here, step, proposal.decrease)
            if continuation.lower_l1(steps, step):
                stalling.start_over()
            value, smoothing_gap = self._exact_value(here)
            if not bounds_gap:
                yield Iterate(here.x, value, step, math.inf)
            proposal = steps.propose(here)
            if bounds_gap:
                gap, proposal = self._gap(here, value, smoothing_gap, proposal)
                yield self._finished(here, value, step, gap, proposal)
            if self._curvature.smoothing and not self._gaps.needs_this_width(value):
                decrease = 0.0 if stalling.stuck else continuation.decrease_left(steps, step, proposal)
                if continuation.sharpen(steps, value, smoothing_gap, decrease):
                    stalling.start_over()
                    proposal = steps.propose(here := self._curvature.at(here.x))

    def _gap(
        self, here: Evaluation, value: float, smoothing_gap: float, proposal: Proposal
    ) -> tuple[float, Proposal]:
        if self._steps.penalty.l1 > self._problem.l1:
            return math.inf, proposal
        if self._problem.loss.smooth:
            return self._gaps.by_decrement(here, value, proposal)
        return self._gaps.by_duality(here, value, smoothing_gap, proposal)

    def _finished(
        self, here: Evaluation, value: float, step: float, gap: float, proposal: Proposal
    ) -> Iterate:
        """Hold back a sufficient gap while one more step would reach rounding, or zero a weight."""
        if gap > self._allowance(value):
            return Iterate(here.x, value, step, gap)
        loss, x, tiny = self._problem.loss, here.x + proposal.move, proposal.decrease <= _ROUNDING * value
        exact = self._steps.small and loss.smooth and self._hessian.matrix is not None
        settled = not step or tiny or gap == value
        if not settled and (exact or (self._problem.l1 and step != 1 and here.x[x == 0].any())):
            return Iterate(here.x, value, step, math.inf)
        self._state.clear()
        self._state.update(damping=FIRST_DAMPING, accuracy=ROUGHEST_SOLVE)
        # So small a step cannot be checked against the objective's rounding, and needs no check.
        return Iterate(x if exact and loss.analytic and tiny else here.x, value, step, gap)

    def _exact_value(self, evaluation: Evaluation) -> tuple[float, float]:
        """Return the objective with its kinks, and the part of the gap that is due to smoothing."""
        loss, gap = (
            self._curvature.unsmoothed(evaluation) if self._curvature.smoothing else (evaluation.loss, 0.0)
        )
        return loss + self._problem.penalty(evaluation.x), max(gap, 0.0)
