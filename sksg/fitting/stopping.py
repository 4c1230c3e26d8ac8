"""When a fit has stopped improving, and whether that means it has converged."""

import inspect
import math
import traceback
import warnings
from dataclasses import dataclass
from enum import Enum, auto
from itertools import islice, takewhile
from typing import NamedTuple

from sklearn.exceptions import ConvergenceWarning

from sksg.core.problem import Problem
from sksg.fitting.history import Recorder
from sksg.fitting.separation import has_no_minimum
from sksg.solvers.base import Epoch, Run, Solver
from sksg.solvers.newton.iteration import NewtonIteration
from sksg.solvers.newton.line_search import ROUNDING
from sksg.solvers.newton.steps import NewtonSteps

_VERIFICATION_STEPS = 100
_WRAPPERS = ("sksg.", "sklearn.callback.")


class Control(NamedTuple):
    """How long to run, and what to record."""

    max_iter: int
    n_iter_no_change: int
    early_stopping: bool = False
    exact_history: bool = False
    verbose: bool = False
    warm_start: bool = False


class StopReason(Enum):
    CONVERGED = auto()
    STALLED = auto()
    CALLED_OFF = auto()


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


@dataclass
class StoppingRule:
    """Decides when a run ends, and whether it has converged."""

    problem: Problem
    solver: Solver
    run: Run
    control: Control
    recorder: Recorder

    optimality: float = math.nan
    """The latest relative gap that was measured."""

    def __post_init__(self) -> None:
        self._certified = False
        self.start_over()

    def start_over(self) -> None:
        self._plateau, self._next_verification = Plateau(), 0

    def verdict(self, n_iter: int, epoch: Epoch, watched: float) -> StopReason | None:
        """Return why the fit should stop here, or None."""
        control, pace = self.control, self.run.pace
        if self.run.tol is None:
            return None
        allowed = self.run.allowance(watched)
        patience = control.n_iter_no_change * self.problem.patience(epoch.sample_size)
        level = self._plateau.note(watched, allowed) >= patience
        if not self._seeks_optimum:
            # A schedule that answers plateaus gets a few tries first.
            patient = pace.schedule.can_lower_noise(pace.memory)
            brisk = self.run.schedule_is_default and not self.problem.is_linear
            if not (self._plateau.length >= 3 * patience if patient and not brisk else level):
                return None
            settled = self.problem.loss.has_optimum and not control.early_stopping
            return StopReason.CONVERGED if settled else StopReason.STALLED
        self._certified = epoch.gap is not None and math.isfinite(epoch.gap)
        if epoch.gap is not None:
            # A gap as large as the objective is the bound that always holds, and says nothing.
            unknown = epoch.gap >= watched and epoch.gap > allowed
            self.optimality = math.inf if unknown else self.run.relative(epoch.gap, watched)
            return StopReason.CONVERGED if epoch.gap <= allowed else None
        if not level:
            return None
        if self.solver.is_noisy(self.problem) and not pace.schedule.can_lower_noise(pace.memory):
            return StopReason.STALLED
        if n_iter < self._next_verification:
            return None
        self._next_verification = n_iter + max(control.n_iter_no_change, n_iter // 4)
        return StopReason.CONVERGED if self._is_optimal() else None

    def conclude(self, out_of_budget: bool) -> bool:
        """Return whether a run that ended without converging has done so after all. Warn if it fell short."""
        if self.run.tol is None:
            return False
        if self._seeks_optimum and not self._certified and self._is_optimal():
            return True
        if out_of_budget:
            goal = "the optimum" if self._seeks_optimum else "a plateau"
            # It starts as scikit-learn's does, so that programs' warning filters still match.
            warn(
                "Maximum number of iteration reached before convergence. "
                f"To reach {goal}, raise max_iter or tol; or set tol=None."
            )
        elif self._seeks_optimum:
            warn(
                "The objective stopped falling more than tol above the optimum. "
                + (
                    "Try another eta0, learning_rate='adaptive' or solver='auto', or raise tol."
                    if self.solver.takes_step
                    else "Rounding hides any further fall: raise tol."
                )
            )
        return False

    def has_no_optimum(self) -> bool:
        """Return whether the model has been heading for infinity. Warn if so."""
        if self.run.tol is None or not self._seeks_optimum:
            return False
        with self.recorder.uncounted(timed=True):
            if not has_no_minimum(self.problem, self.run.model(), self.run.allowance):
                return False
        cause = "rows whose y is 0 are" if self.problem.loss.log_link else "the classes are"
        warn(
            f"The objective has no optimum: it falls for ever as some coefficients grow, as when {cause} "
            "separable, wholly or in part. Their size is arbitrary. Use penalty='l2' with alpha > 0."
        )
        return True

    @property
    def _seeks_optimum(self) -> bool:
        return self.problem.is_linear and self.problem.loss.has_optimum and not self.control.early_stopping

    def _is_optimal(self) -> bool:
        with self.recorder.uncounted(timed=True):
            self.optimality, optimal = verify(self.problem, self.run)
        return optimal


def warn(message: str) -> None:
    """Warn from the line that called into the package."""
    frames = (frame for frame, _ in traceback.walk_stack(inspect.currentframe()))
    inside = takewhile(lambda frame: frame.f_globals.get("__name__", "").startswith(_WRAPPERS), frames)
    warnings.warn(message, ConvergenceWarning, stacklevel=1 + len(list(inside)))


def verify(problem: Problem, run: Run) -> tuple[float, bool]:
    """Run Newton's method from the model. Return the model's relative gap, and whether that is within `tol`.

    A plateau alone proves nothing: a step that is too small or too large makes one anywhere. The
    challenge ends as soon as it wins, after a few passes; the gap is then only a lower bound.
    """
    x, gain = run.model(), 0.0
    loss, gradient = problem.loss_and_gradient(x)
    start = loss + problem.penalty(x)
    allowed, rounding = run.allowance(start), ROUNDING * start
    iteration = NewtonIteration(NewtonSteps(problem, lambda _: allowed / 4, {}))
    for iterate in islice(iteration.iterates(iteration.start(x)), _VERIFICATION_STEPS):
        gain = max(gain, start - iterate.value - rounding)
        if gain > allowed:
            break
        # Gross targets leave few digits to a difference of values. By convexity, the tangent's is no less.
        tangent = float(gradient @ (x - iterate.x)) + problem.penalty(x) - problem.penalty(iterate.x)
        if (
            gap := max(gain, min(start - iterate.value + rounding, tangent)) + iterate.gap
        ) <= allowed or iterate.gap <= allowed / 4:
            return run.relative(gap, start), gap <= allowed
    return run.relative(gain, start), False
