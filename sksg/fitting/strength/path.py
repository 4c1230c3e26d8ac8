"""Follow a problem's optimum from one strength of the penalty to the next."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import cast

import numpy as np

from sksg.core.curvature import Evaluation
from sksg.core.penalty import Penalty
from sksg.core.problem import Array, Problem, RowByRow
from sksg.core.sampler import Sampler
from sksg.fitting.strength.search import alpha_at, level_of
from sksg.solvers.newton import continuation, start
from sksg.solvers.newton.steps import NewtonSteps

# The last step is the first to gain less than a share of the objective. That share is at most a fiftieth of
# `parameters / rows`, which is about what the choice of a strength can gain.
_ROUGHEST, _FINEST, _SHARE_OF_STAKES = 1e-3, 1e-4, 1 / 50
_NOT_WORTH_A_STEP = 1e-2  # Of that share.
_PERFECT = 1e-12  # Of the all-zero model's objective.
_MOST_STEPS, _MOST_FAILURES = 100, 2
_SMOOTHING = 1 / 4  # Of the targets' size. Kinks stay that round, so that the strengths share one loss.
_MOST_SWEEPS = 400  # Beyond them, dual ascent is no quicker than Newton's method.
_HARD_MARGIN = 0.15  # A loss below this share of the L2 penalty leaves the margin nearly hard.
_KEPT = 3  # Optima, besides the first. A walk goes on from its end, or turns back to its start.


class Path:
    """Rough optima by Newton's method. It changes the penalty of `problem`, to multiples of `unit`."""

    def __init__(self, problem: Problem, unit: Penalty) -> None:
        self.problem, self.unit = problem, replace(unit, n_weights=problem.n_penalised)
        stakes = _SHARE_OF_STAKES * problem.n_parameters / problem.n_rows
        self._accuracy, self.ceiling = min(_ROUGHEST, max(_FINEST, stakes)), problem.bulk_baseline()
        self.steps = NewtonSteps(problem, lambda value: _NOT_WORTH_A_STEP * self._enough(value), {})
        self.curvature = self.steps.curvature
        if self.curvature.smoothing:
            self.curvature.smoothing = self.steps.state["smoothing"] = _SMOOTHING * self.curvature.target_size
        self._here: Evaluation | None = None
        self._optima: dict[int, Array] = {}

    def solve(self, level: int, guess: Array | None = None) -> Evaluation:
        """Return the optimum at this level."""
        steps, failures = self.steps, 0
        here = self.start(level, guess)
        for _ in range(_MOST_STEPS):
            proposal, enough = steps.propose(here), self._enough(steps.value(here))
            arrived = steps.penalty.l1 == self.problem.l1
            if arrived and proposal.decrease <= _NOT_WORTH_A_STEP * enough:
                break
            step, here = steps.advance(here, proposal) or (0.0, here)
            failures = 0 if continuation.lower_l1(steps, step) or step else failures + 1
            if (arrived and proposal.decrease * max(step, 1) <= enough) or failures > _MOST_FAILURES:
                break
        self._here, self._optima[level] = here, here.x
        if len(self._optima) > _KEPT + 1:
            del self._optima[list(self._optima)[1]]
        return here

    def start(self, level: int, guess: Array | None = None) -> Evaluation:
        """Set the penalty, and return the best start that is known for it."""
        steps, before = self.steps, self.steps.penalty
        steps.change_penalty(self.unit.times(alpha_at(level)))
        guess = self._guess(level) if guess is None else guess
        if guess is None:
            here = start.from_zero(steps)
            continuation.raise_l1(steps, here)
        elif self._here and guess is self._here.x:
            change = replace(before, l2=self.problem.l2 - before.l2)
            here = self._here._replace(gradient=change.add_gradient(self._here.gradient.copy(), guess))
        else:
            here, steps.hessian.due = self.curvature.at(guess), not self.problem.loss.quadratic
        self._here = here
        return here

    def levels_to_soft_margin(self, here: Evaluation) -> int:
        """Return how much stronger L2 must be before it changes a classifier that separates the rows.

        Until then the loss falls as the square of the strength, and the penalty as the strength.
        """
        loss, soft = self.problem.loss, _HARD_MARGIN * self.problem.penalty(here.x)
        if loss.analytic or loss.targets != "classes" or self.unit.l1 or not 0 < here.loss < soft:
            return 0
        return max(1, level_of(soft / here.loss))

    def n_nonzero(self, x: Array) -> int:
        return int(np.count_nonzero(x[: self.problem.n_penalised]))

    def _guess(self, level: int) -> Array | None:
        """Return the line through the two nearest optima, or the nearest alone."""
        nearest = sorted(self._optima, key=lambda known: abs(known - level))[:2]
        if len(nearest) < 2 or self.unit.l1 or abs(level - nearest[0]) > abs(nearest[1] - nearest[0]):
            return self._optima[nearest[0]] if nearest else None
        first, second = (self._optima[known] for known in nearest)
        share = (level - nearest[0]) / (nearest[1] - nearest[0])
        return first + share * (second - first) if share else first

    def _enough(self, value: float) -> float:
        value = min(value, self.ceiling) if math.isfinite(value) else self.ceiling
        return max(self._accuracy * value, _PERFECT * self.ceiling)


class ClosedFormPath(Path):
    """For a problem whose optimum at any strength is known."""

    def __init__(self, problem: Problem, unit: Penalty, optimum: Callable[[], Array]) -> None:
        """`optimum()` is that of the problem as it then is."""
        super().__init__(problem, unit)
        self._optimum = optimum

    def solve(self, level: int, guess: Array | None = None) -> Evaluation:
        self.steps.change_penalty(self.unit.times(alpha_at(level)))
        return self.curvature.at(self._optimum())

    start = solve


class RefittedPath(Path):
    """For a solver that is quicker from zero than Newton's method is from the neighbouring optimum."""

    def __init__(self, problem: Problem, unit: Penalty, fit: Callable[[float], Array]) -> None:
        """`fit(tol)` minimises the problem as it then is."""
        super().__init__(problem, unit)
        self._fit = fit

    def solve(self, level: int, guess: Array | None = None) -> Evaluation:
        self.steps.change_penalty(self.unit.times(alpha_at(level)))
        return self.curvature.at(self._fit(_ROUGHEST))


class SmoothedDualPath(Path):
    """For a loss with a kink on too many weights for a matrix, where Newton's method is slowest."""

    def solve(self, level: int, guess: Array | None = None) -> Evaluation:
        problem, sampler, x = self.problem, Sampler(0), self.problem.zeros()
        self.steps.change_penalty(self.unit.times(alpha_at(level)))
        sweep = cast(RowByRow, problem).dual_sweeper(x, self.curvature.smoothing)
        for _ in range(_MOST_SWEEPS):
            loss, gap, _ = sweep(sampler.shuffled(np.arange(problem.n_rows, dtype=np.uint32)))
            if gap <= self._enough(loss + problem.penalty(x)):
                return self.curvature.at(x)
        self._here = None  # Its gradient is that of an earlier penalty.
        return super().solve(level, x if problem.value(x) < problem.baseline() else guess)
