"""Newton's iteration on all rows, and when to believe that it has reached the optimum."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from sksg.core.curvature import Evaluation
from sksg.core.problem import Array
from sksg.solvers.newton import continuation, start
from sksg.solvers.newton.proposal import Proposal
from sksg.solvers.newton.steps import FIRST_DAMPING, ROUGHEST_SOLVE, NewtonSteps

_MOST_FAILURES = 2  # After the first the Hessian is renewed, and after the second any smoothing narrowed.
_WORTH_RENEWING = 30  # Allowances. Nearer than this, one more step is cheaper than a Hessian.
_LIGHT_DAMPING = 1e-2  # With more, the predicted decrease of a piecewise loss is too small to trust.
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

    def start(self, x: Array, chunk: bool = False) -> Evaluation:
        curvature = self._curvature
        x = x.copy() if chunk else curvature.with_constants_in_intercepts(x)
        x = curvature.centre(x, weights_too=not self._problem.l1)
        here = curvature.at(x) if x.any() else start.from_zero(self._steps)
        continuation.raise_l1(self._steps, here)
        return here

    def iterates(self, here: Evaluation, bounds_gap: bool = True) -> Iterator[Iterate]:
        """Yield after each step on all rows, until no step helps. Without `bounds_gap`, gaps are infinite."""
        steps = self._steps
        proposal, failures = steps.propose(here), 0
        while failures <= _MOST_FAILURES:
            step, here = steps.advance(here, proposal) or (0.0, here)
            failures = 0 if continuation.lower_l1(steps, step) or step else failures + 1
            value, smoothing_gap = self._exact_value(here)
            if not bounds_gap:
                yield Iterate(here.x, value, step, math.inf)
            gap, proposal = self._gap(here, value, smoothing_gap, steps.propose(here), stuck=failures > 0)
            if bounds_gap:
                yield self._finished(here, value, step, gap, proposal)
            decrease = 0.0 if failures >= _MOST_FAILURES else proposal.decrease
            if self._curvature.smoothing and continuation.sharpen(steps, value, smoothing_gap, decrease):
                here, failures = self._curvature.at(here.x), 0
                proposal = steps.propose(here)

    def _gap(
        self, here: Evaluation, value: float, smoothing_gap: float, proposal: Proposal, stuck: bool
    ) -> tuple[float, Proposal]:
        """Return a gap that can be believed, and the proposal, renewed if that took it."""
        analytic, state, allowed = self._problem.loss.analytic, self._state, self._allowance(value)

        def whole(gap: float) -> float:
            total = (math.sqrt(max(gap, 0.0)) + math.sqrt(smoothing_gap)) ** 2
            return math.inf if math.isnan(gap) else min(value, total)

        if self._steps.penalty.l1 > self._problem.l1:
            return math.inf, proposal
        gap = whole(proposal.gap)
        if gap <= allowed and not self._hessian.fresh:
            # The proposal's gap already allows for a Hessian that is twice too large.
            gap = whole(proposal.gap * max(1.0, self._curvature.drift(here) / 2))
            if gap > (_WORTH_RENEWING * allowed if analytic else allowed):
                self._hessian.due = True
                proposal = self._steps.propose(here)
                gap = whole(proposal.gap)
        if not analytic and gap < value:
            # Where pieces of the loss meet, one Hessian can hold back a step that the next lets go.
            confirmed, state["near"] = state.get("near", False), gap <= allowed
            if gap <= allowed and not ((confirmed and state["damping"] <= _LIGHT_DAMPING) or stuck):
                state["damping"] = min(state["damping"], _LIGHT_DAMPING)
                self._hessian.due, gap = True, math.inf
        return gap, proposal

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
