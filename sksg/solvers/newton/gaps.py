"""How far a point of Newton's iteration may be above the optimum.

Each way returns that gap, and the proposal, renewed if that took it.
"""

import math

import numpy as np

from sksg.core.curvature import Evaluation
from sksg.solvers.newton import duality
from sksg.solvers.newton.line_search import ROUNDING
from sksg.solvers.newton.proposal import Proposal
from sksg.solvers.newton.stalling import Stalling
from sksg.solvers.newton.steps import NewtonSteps

_WORTH_RENEWING = 30  # Allowances. Nearer than this, one more step is cheaper than a Hessian.
_LIGHT_DAMPING = 1e-2  # With more, the predicted decrease of a piecewise loss is too small to trust.


class Gaps:
    def __init__(self, steps: NewtonSteps, stalling: Stalling) -> None:
        self._steps, self._stalling, self._problem = steps, stalling, steps.problem
        self._curvature, self._hessian = steps.curvature, steps.hessian
        self._near, self._lower_bound = False, 0.0

    def by_decrement(self, here: Evaluation, value: float, proposal: Proposal) -> tuple[float, Proposal]:
        """For a smooth loss: an estimate from the decrease that the model predicts."""
        analytic, state = self._problem.loss.analytic, self._steps.state
        allowed = self._steps.allowance(value)

        def capped(gap: float) -> float:
            return math.inf if math.isnan(gap) else min(value, max(gap, 0.0))

        gap = capped(proposal.gap)
        if gap <= allowed and not self._hessian.fresh:
            # The proposal's gap already allows for a Hessian that is twice too large.
            gap = capped(proposal.gap * max(1.0, self._curvature.drift(here) / 2))
            if gap > (_WORTH_RENEWING * allowed if analytic else allowed):
                proposal = self._renewed(here, proposal)
                gap = capped(proposal.gap)
        if not analytic and gap < value:
            # Where pieces of the loss meet, one Hessian can hold back a step that the next lets go.
            confirmed, state["near"] = state.get("near", False), gap <= allowed
            trusted = (confirmed and state["damping"] <= _LIGHT_DAMPING) or self._stalling.failures
            if gap <= allowed and not trusted:
                state["damping"] = min(state["damping"], _LIGHT_DAMPING)
                self._hessian.due, gap = True, math.inf
        if gap <= allowed < value and self._may_be_held_back(here, allowed):
            return math.inf, self._renewed(here, proposal)
        return gap, proposal

    def by_duality(
        self, here: Evaluation, value: float, smoothing_gap: float, proposal: Proposal
    ) -> tuple[float, Proposal]:
        """For a loss with a kink: a bound, from this point's slopes or an earlier one's."""
        allowed, fall = self._steps.allowance(value), duality.gap(self._curvature, proposal)
        if self._stalling.stuck and self._stalling.is_rounding(here, proposal.most_decrease):
            fall = proposal.most_decrease + proposal.convex_gap  # The slopes balance but for rounding.
        gap, confirmed, self._near = smoothing_gap + fall, self._near, fall <= allowed
        # One step takes a gross row off its kink, so the second of two such points is not held back.
        if self._near and not confirmed and self._may_be_held_back(here, allowed):
            gap, proposal = math.inf, self._renewed(here, proposal)
        elif self._near:  # Further off, the optimum may lie beyond what `duality` assumes.
            self._lower_bound = max(self._lower_bound, value - gap - ROUNDING * value)
        return min(gap, max(value - self._lower_bound, 0.0)), proposal

    def needs_this_width(self, value: float) -> bool:
        """Return whether a first lower bound must be found before the smoothing narrows."""
        wanted = self._steps.bounds_kinks and not (self._lower_bound or self._stalling.stuck)
        return wanted and duality.is_near_rounding(self._curvature, self._steps.allowance(value))

    def _renewed(self, here: Evaluation, proposal: Proposal) -> Proposal:
        if self._hessian.fresh:
            return proposal
        self._hessian.due = True
        return self._steps.propose(here)

    def _may_be_held_back(self, here: Evaluation, allowed: float) -> bool:
        """Return whether one weight's gradient step would gain more, if its feature were of unit size.

        A row with a gross value has nearly all the curvature of that weight, though a tiny step would take
        the row to where its loss is flat. Until then, only the gradient shows the way down.
        """
        problem, curvature, loss = self._problem, self._curvature, self._problem.loss
        if loss.quadratic or self._stalling.stuck:
            return False
        second = loss.curvature / (1 if loss.smooth else curvature.target_size) + problem.l2
        weights, slopes = curvature.split(here.x)[0], curvature.shifted_gradient(here.gradient)[:, :-1]
        if problem.l1:
            slopes += (second * weights - slopes).clip(-problem.l1, problem.l1)
        steepest = float(np.abs(slopes).max(initial=0.0))
        return steepest * steepest / (2 * second) > allowed
