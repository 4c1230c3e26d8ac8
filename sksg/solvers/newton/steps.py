"""One damped Newton step: minimise a quadratic model, search along its move, and learn from how that went."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, cast

from sksg.core.curvature import Evaluation
from sksg.core.penalty import Penalty
from sksg.core.problem import Problem, SecondOrder
from sksg.solvers.newton import duality
from sksg.solvers.newton.line_search import search
from sksg.solvers.newton.proposal import Proposal, Request
from sksg.solvers.newton.reuse import HessianReuse

_SMALL = 50_000  # Rows times parameters, up to which Hessians and solves are exact and fits reach rounding.
_SMOOTH_SHARE = 10  # With kinks, a solve gets a tenth of the allowance, and smoothing the rest.

# Damping follows the line search's step, as in Levenberg and Marquardt's method.
FIRST_DAMPING, FULL_DAMPING = 0.1, 1.0  # For a loss without and with pieces; `Curvature.measure` defines it.
_LEAST_DAMPING, _LEAST_PIECEWISE_DAMPING = 1e-2, 1e-7
_DAMPING_FACTOR = 5
_GOOD_STEP, _POOR_STEP = 0.7, 0.3
_USUAL_STEPS = 0.01, 8  # Outside these, the Hessian may be singular.

# The forcing term of an inexact solve is the root of the relative decrease, for superlinear convergence.
ROUGHEST_SOLVE, _FINEST_SOLVE = 0.1, 1e-3
_QUADRATIC_SOLVE = 1e-4  # The model is exact, so precision is never wasted.

# Ratios of successive predicted decreases.
_SUPERLINEAR = 0.05  # Above it, the Hessian is stale.
_CONVERGING = 0.4

_WORK_BEFORE_RENEWAL = 1 / 2  # Of a Hessian's cost, since a new one about halves the steps that are left.


class NewtonSteps:
    """`allowance(value)` is a small enough gap. `state` takes the numbers that a warm start carries on."""

    def __init__(self, problem: Problem, allowance: Callable[[float], float], state: dict[str, Any]) -> None:
        self.problem, self.allowance, self.state = problem, allowance, state
        self.curvature = curvature = cast(SecondOrder, problem).curvature()
        self.small = problem.n_rows * problem.n_parameters <= _SMALL
        self.penalty = problem.penalty
        """What the steps minimise under. Continuation may make it stronger than the problem's."""
        state.setdefault("damping", FIRST_DAMPING if problem.loss.analytic else FULL_DAMPING)
        state.setdefault("accuracy", ROUGHEST_SOLVE)
        if not problem.loss.smooth:
            curvature.smoothing = state.setdefault("smoothing", curvature.target_size / 2)
        self.bounds_kinks = False
        """Whether proposals must be exact enough for `duality.gap`."""
        self.hessian = HessianReuse(problem, curvature)
        self.last_decrease, self._converging, self._mispredicted = math.inf, not self.small, False

    def value(self, evaluation: Evaluation) -> float:
        return evaluation.loss + self.problem.penalty(evaluation.x)

    def set_l1(self, l1: float) -> None:
        self.penalty = replace(self.penalty, l1=max(l1, self.problem.l1))

    def change_penalty(self, penalty: Penalty) -> None:
        """Change the problem's own, and keep what still holds of the Hessian."""
        self.problem.set_penalty(penalty)
        self.penalty, self.last_decrease = self.problem.penalty, math.inf
        self.state.pop("l1", None)
        self.hessian.follow_penalty()

    def propose(self, here: Evaluation) -> Proposal:
        before, model = self.problem.evaluations, self.hessian.current(here, self.state["damping"])
        allowed = self.allowance(self.value(here)) / (_SMOOTH_SHARE if self.curvature.smoothing else 1)
        decrease = duality.decrease_within(self.curvature, allowed) if self.bounds_kinks else math.inf
        request = Request(
            self.penalty.l1, self.state["accuracy"], allowed, self._converging, self._mispredicted, decrease
        )
        proposal = model.propose(here, request)
        self.curvature.centre(proposal.move, weights_too=not self.problem.l1)
        self.hessian.note_solve(before)
        return proposal

    def advance(self, here: Evaluation, proposal: Proposal) -> tuple[float, Evaluation] | None:
        """Return the step's length and its end, or None if no step lowers the objective."""
        hessian, quadratic, decrease = self.hessian, self.problem.loss.quadratic, proposal.decrease
        found = search(self.curvature, here, proposal.move, self.penalty)
        step = found[0] if found else 0.0
        if hessian.fresh:
            self._adjust_damping(step)
        forcing = max(decrease / (self.value(here) or 1.0), 0.0) ** 0.5
        self.state["accuracy"] = (
            _QUADRATIC_SOLVE if quadratic else min(ROUGHEST_SOLVE, max(_FINEST_SOLVE, forcing))
        )

        stale = decrease > _SUPERLINEAR * self.last_decrease and hessian.is_amortised(_WORK_BEFORE_RENEWAL)
        cheap = hessian.matrix is not None and (self.small or hessian.is_cheap())
        hessian.due, hessian.fresh = step < _POOR_STEP or ((stale or cheap) and not quadratic), False
        if found and hessian.matrix and not hessian.due:
            hessian.matrix.learn(found[1].x - here.x, found[1].gradient - here.gradient)
        self._mispredicted = not _USUAL_STEPS[0] < step < _USUAL_STEPS[1]
        self._converging = decrease < _CONVERGING * self.last_decrease and not self.small
        self.last_decrease = decrease
        return found

    def _adjust_damping(self, step: float) -> None:
        """No step at all means that damping has hidden the way down."""
        least = _LEAST_DAMPING if self.problem.loss.analytic else _LEAST_PIECEWISE_DAMPING
        factor = (
            1 / _DAMPING_FACTOR
            if step > _GOOD_STEP or not step
            else 1
            if step > _POOR_STEP
            else _DAMPING_FACTOR
        )
        self.state["damping"] = min(FULL_DAMPING, max(least, self.state["damping"] * factor))
