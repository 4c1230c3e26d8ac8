"""The iterations: which rows, how much of the Hessian, when to renew it, and when to believe it."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, cast

import numpy as np

from sksg.core.curvature import Detail, Evaluation
from sksg.core.problem import Array, Problem, SecondOrder
from sksg.core.sampler import Sampler
from sksg.solvers.newton.line_search import search
from sksg.solvers.newton.models import Aim, ConjugateGradientModel, MatrixModel, Proposal, WorkingSetModel

MAX_MATRIX = 2048**2  # Numbers in the whole Hessian, and half of those in its blocks.
_SMALL = 50_000  # Rows times parameters, up to which a fit converges to rounding.


class Iterate(NamedTuple):
    x: Array
    value: float
    step: float
    gap: float
    """How far `value` may be above the optimum. Infinite where that is not known."""


class NewtonIteration:
    """Minimises `problem`. `allowance(value)` is a small enough gap. `state` takes a few numbers."""

    def __init__(self, problem: Problem, allowance: Callable[[float], float], state: dict[str, Any]) -> None:
        self._problem, self._allowance, self._state = problem, allowance, state
        self._curvature = curvature = cast(SecondOrder, problem).curvature()
        self._small = problem.n_rows * problem.n_parameters <= _SMALL
        state.setdefault("damping", 0.1 if problem.loss.analytic else 1.0)
        state.setdefault("accuracy", 0.1)
        if not problem.loss.smooth:
            curvature.smoothing = state.setdefault("smoothing", curvature.target_size / 2)
        self._l1, self._n_rows, self._going_well = problem.l1, problem.n_rows, not self._small
        self._surprised = False
        self._affordable = max(12 * curvature.cost(), 2e-3)
        self._model: MatrixModel | ConjugateGradientModel | WorkingSetModel | None = None
        self._detail, self._fresh, self._due, self._built_at, self._decrease = (
            Detail.DIAGONAL,
            False,
            True,
            0,
            math.inf,
        )

    def iterates(self, x: Array, judge: bool = True, chunk: bool = False) -> Iterator[Iterate]:
        """Yield after each step on all rows, until no step helps. Without `judge`, gaps are infinite."""
        curvature, problem = self._curvature, self._problem
        x = x.copy() if chunk else curvature.with_constants_in_intercepts(x)
        x = curvature.centre(x, weights_too=not problem.l1)
        one_step = problem.loss.quadratic and self._choose_detail() is Detail.MATRIX and curvature.is_exact()
        here = curvature.at(x) if x.any() or one_step else self._start_from_samples(x)
        if problem.l1 and 2 * problem.n_parameters > problem.n_rows:
            # Coming down from a stronger penalty keeps the support below the number of rows.
            self._l1 = max(
                problem.l1,
                self._state.get("l1", float(np.abs(here.gradient[: problem.n_penalised]).max()) / 4),
            )
        proposal, failures = self._propose(here), 0
        while True:
            found = self._advance(here, proposal)
            step, here = found or (0.0, here)
            failures = 0 if found else failures + 1
            if self._l1 > problem.l1:
                self._l1 = self._state["l1"] = max(
                    problem.l1, self._l1 / (4 if step > 0.5 or not found else 1.5)
                )
                failures = 0
            if not judge:
                yield Iterate(here.x, self._exact_value(here)[0], step, math.inf)
            proposal = self._propose(here)
            value, gap, proposal = self._stopping(here, proposal, stuck=failures > 0)
            if judge:
                yield self._finished(here, value, step, gap, proposal)
            if curvature.smoothing and self._sharpen(here, value, proposal, stuck=failures > 1):
                here, failures = curvature.at(here.x), 0
                proposal = self._propose(here)
            if failures > 2:
                return

    def rough(self) -> Array:
        """Do the early iterations on samples that grow fourfold, each to its own noise level."""
        curvature, n, x = self._curvature, self._problem.n_rows, self._problem.zeros()
        least, sampler = max(1500, 12 * self._problem.n_parameters), Sampler(0)
        for size in (n // 4**k for k in range(10, 0, -1) if n // 4**k >= least):
            curvature.use(np.sort(sampler.subset(n, size)))
            here, self._n_rows, self._due = curvature.at(x), size, True
            for _ in range(10):
                proposal = self._propose(here)
                if 2 * proposal.decrease < self._value(here) * len(x) / size:
                    break
                if not (found := self._advance(here, proposal)):
                    break
                here = found[1]
            x = here.x
        curvature.use(None)
        return x

    def _start_from_samples(self, zero: Array) -> Evaluation:
        curvature, n = self._curvature, self._problem.n_rows
        pooled = curvature.pooled(
            lambda block: NewtonIteration(block, lambda value: 1e-6 * value, {}).rough()
        )
        x = self.rough() if pooled is None else pooled
        here, self._n_rows, self._fresh, self._decrease = curvature.at(x), n, False, math.inf
        self._due = (
            not isinstance(self._model, MatrixModel) or curvature.cost(self._detail) < 1.1 * curvature.cost()
        )
        if not x.any() or self._value(here) < self._problem.baseline():
            return here
        self._due = True
        return curvature.at(zero)

    def _propose(self, here: Evaluation) -> Proposal:
        problem, before = self._problem, self._problem.evaluations
        if self._due or not isinstance(self._model, MatrixModel):
            self._renew(here)
        assert self._model
        # With kinks, most of the allowance goes to the smoothing.
        allowed = self._allowance(self._value(here)) / (10 if self._curvature.smoothing else 1)
        proposal = self._model.propose(
            here, Aim(self._l1, self._state["accuracy"], allowed, self._going_well, self._surprised)
        )
        self._curvature.centre(proposal.move, weights_too=not problem.l1)
        # Slow inner solves show that more of the Hessian would pay.
        self._affordable = max(self._affordable, self._seconds_since(before))
        return proposal

    def _renew(self, here: Evaluation) -> None:
        problem, curvature, detail = self._problem, self._curvature, self._choose_detail()
        curvature.measure(here, self._state["damping"])
        self._fresh, self._due = True, False
        if detail is Detail.MATRIX:
            self._model = MatrixModel(problem, curvature)
        elif (
            self._model
            and detail == self._detail
            and self._seconds_since(self._built_at) < 2 * curvature.cost(detail)
        ):
            return
        else:
            self._model = None  # Frees the old blocks first.
            self._model = (
                WorkingSetModel(problem, curvature)
                if problem.l1
                else ConjugateGradientModel(problem, curvature, detail)
            )
        self._detail, self._built_at = detail, problem.evaluations

    def _choose_detail(self) -> Detail:
        problem, curvature = self._problem, self._curvature
        size, outputs = problem.n_parameters**2, curvature.n_outputs
        if self._detail is Detail.MATRIX or (
            size <= MAX_MATRIX and curvature.cost(Detail.MATRIX) <= self._affordable
        ):
            return Detail.MATRIX
        fits = not problem.l1 and size / outputs <= 2 * MAX_MATRIX
        return (
            Detail.BLOCKS if fits and curvature.cost(Detail.BLOCKS) <= 3 * self._affordable else self._detail
        )

    def _advance(self, here: Evaluation, proposal: Proposal) -> tuple[float, Evaluation] | None:
        """Take the step, and learn from how it went."""
        problem, curvature, state = self._problem, self._curvature, self._state
        renewal = curvature.cost(self._detail) / curvature.cost()
        cheap = self._detail is Detail.MATRIX and (renewal < 1.1 or self._small)
        found = search(curvature, here, proposal.move, self._l1, problem.l2, extend=not self._l1)
        step = found[0] if found else 0.0
        self._surprised = not 0.01 < step < 8
        if self._fresh:
            least = 1e-2 if problem.loss.analytic else 1e-7
            factor = 0.2 if step > 0.7 or not found else 1 if step > 0.3 else 5
            state["damping"] = min(1.0, max(least, state["damping"] * factor))
        share = proposal.decrease / (self._value(here) or 1.0)
        state["accuracy"] = (
            1e-4 if problem.loss.quadratic else min(0.1, max(1e-3, share**0.5 if share > 0 else 0))
        )

        slow = proposal.decrease > 0.05 * self._decrease and not problem.loss.quadratic
        paid = self._seconds_since(self._built_at) >= curvature.cost(self._detail) / 2
        self._due = step < 0.3 or (slow and paid) or (cheap and not problem.loss.quadratic)
        if found and not self._due and isinstance(self._model, MatrixModel):
            self._model.learn(found[1].x - here.x, found[1].gradient - here.gradient)
        self._going_well = proposal.decrease < 0.4 * self._decrease and not self._small
        self._decrease, self._fresh = proposal.decrease, False
        return found

    def _stopping(self, here: Evaluation, proposal: Proposal, stuck: bool) -> tuple[float, float, Proposal]:
        """Return the objective, a gap that can be believed, and the proposal, renewed if that took it."""
        loss, (value, smoothing_gap) = self._problem.loss, self._exact_value(here)
        allowed = self._allowance(value)

        def whole(gap: float) -> float:
            total = (math.sqrt(max(gap, 0.0)) + math.sqrt(smoothing_gap)) ** 2
            return math.inf if math.isnan(gap) else min(value, total)

        if self._l1 > self._problem.l1:
            return value, math.inf, proposal
        gap = whole(proposal.gap)
        if gap <= allowed and not self._fresh:
            gap = whole(proposal.gap * max(1.0, self._curvature.drift(here) / 2))
            if gap > allowed and (gap > 30 * allowed or not loss.analytic):
                self._due = True
                proposal = self._propose(here)
                gap = whole(proposal.gap)
        if not loss.analytic and gap < value:
            # Where pieces of the loss meet, one Hessian can hold back a step that the next lets go.
            confirmed, self._state["near"] = self._state.get("near", False), gap <= allowed
            if gap <= allowed and not ((confirmed and self._state["damping"] <= 1e-2) or stuck):
                self._state["damping"] = min(self._state["damping"], 1e-2)
                self._due, gap = True, math.inf
        return value, gap, proposal

    def _finished(
        self, here: Evaluation, value: float, step: float, gap: float, proposal: Proposal
    ) -> Iterate:
        """Hold back a sufficient gap while one more step would finish the job."""
        if gap > self._allowance(value):
            return Iterate(here.x, value, step, gap)
        x, settled = here.x + proposal.move, not step or proposal.decrease <= 1e-10 * value or gap == value
        exact = self._small and self._problem.loss.smooth and isinstance(self._model, MatrixModel)
        if not settled and (exact or (self._l1 and step != 1 and here.x[x == 0].any())):
            return Iterate(here.x, value, step, math.inf)
        self._state.clear()
        self._state.update(damping=0.1, accuracy=0.1)
        # So small a step cannot be checked against the objective's rounding, and needs no check.
        last = exact and self._problem.loss.analytic and proposal.decrease <= 1e-10 * value
        return Iterate(x if last else here.x, value, step, gap)

    def _sharpen(self, here: Evaluation, value: float, proposal: Proposal, stuck: bool) -> bool:
        """Narrow the smoothing once it accounts for most of the gap."""
        curvature, gap = self._curvature, self._exact_value(here)[1]
        enough = self._allowance(value) / 2
        if (
            gap <= enough
            or curvature.smoothing < 1e-13 * curvature.target_size
            or not (proposal.decrease < gap / 2 or stuck)
        ):
            return False
        curvature.smoothing *= min(0.6, max(0.25, 0.8 * math.sqrt(enough / gap)))
        self._state.update(
            smoothing=curvature.smoothing, damping=max(self._state["damping"], 0.2), near=False
        )
        self._due, self._decrease = True, math.inf
        return True

    def _value(self, evaluation: Evaluation) -> float:
        return evaluation.loss + self._problem.penalty(evaluation.x)

    def _exact_value(self, evaluation: Evaluation) -> tuple[float, float]:
        """Return the objective with its kinks, and the part of the gap that is due to smoothing."""
        loss, gap = (
            self._curvature.unsmoothed(evaluation) if self._curvature.smoothing else (evaluation.loss, 0.0)
        )
        return loss + self._problem.penalty(evaluation.x), max(gap, 0.0)

    def _seconds_since(self, evaluations: int) -> float:
        """Estimate time from work, so that the same call always makes the same choices."""
        return (self._problem.evaluations - evaluations) / self._n_rows * self._curvature.cost()
