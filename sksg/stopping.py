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

from sksg.history import Recorder
from sksg.problem import Array, Problem
from sksg.schedules.searches import Point
from sksg.solvers.base import Epoch, Run, Solver
from sksg.solvers.lbfgs import descent, gap_bound, steepest

_CHALLENGE_STEPS = 50


class Control(NamedTuple):
    """How long to run, and what to record."""

    max_iter: int
    tol: float | None
    n_iter_no_change: int
    early_stopping: bool = False
    exact_history: bool = False
    verbose: bool = False


class Verdict(Enum):
    CONVERGED = auto()
    STALLED = auto()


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
class Judge:
    """Decides when a run ends, and whether it has converged."""

    problem: Problem
    solver: Solver
    run: Run
    control: Control
    baseline: float
    recorder: Recorder

    def __post_init__(self) -> None:
        self.start_over()

    def start_over(self) -> None:
        self._plateau, self._next_challenge = Plateau(), 0

    def verdict(self, n_iter: int, epoch: Epoch, watched: float) -> Verdict | None:
        """Return why the fit should stop here, or None."""
        control, pace = self.control, self.run.pace
        if control.tol is None:
            return None
        allowed = allowance(control.tol, watched, self.baseline)
        level = self._plateau.note(watched, allowed) >= control.n_iter_no_change
        if not self._seeks_optimum:
            # A schedule that answers plateaus gets a few tries first.
            patient = pace.schedule.can_lower_noise(pace.memory)
            ended = self._plateau.length >= 3 * control.n_iter_no_change if patient else level
            return Verdict.STALLED if ended else None
        if epoch.gap is not None:
            return Verdict.CONVERGED if epoch.gap <= allowed else None
        if not level:
            return None
        if self.solver.is_noisy(self.problem) and not pace.schedule.can_lower_noise(pace.memory):
            return Verdict.STALLED
        if n_iter < self._next_challenge:
            return None
        self._next_challenge = n_iter + max(control.n_iter_no_change, n_iter // 4)
        return Verdict.CONVERGED if self._is_optimal() else None

    def conclude(self, out_of_budget: bool) -> bool:
        """Return whether a run that ended without converging has done so after all. Warn if it fell short."""
        if self.control.tol is None:
            return False
        if self._seeks_optimum and self._is_optimal():
            return True
        if out_of_budget:
            goal = "the optimum" if self._seeks_optimum else "a plateau"
            warn(f"max_iter was reached before {goal}. Raise max_iter or tol, or set tol=None.")
        elif self._seeks_optimum:
            warn(
                "The objective stopped falling more than tol above the optimum. Try another eta0, "
                "learning_rate='adaptive' or solver='auto', or raise tol."
            )
        return False

    @property
    def _seeks_optimum(self) -> bool:
        return self.problem.loss.has_optimum and not self.control.early_stopping

    def _is_optimal(self) -> bool:
        assert self.control.tol is not None
        with self.recorder.off_the_books(timed=True):
            return is_optimal(self.problem, self.run.model(), self.control.tol, self.baseline)


def warn(message: str) -> None:
    """Warn from the line that called into the package."""
    frames = (frame for frame, _ in traceback.walk_stack(inspect.currentframe()))
    inside = takewhile(lambda frame: frame.f_globals.get("__name__", "").startswith("sksg."), frames)
    warnings.warn(message, ConvergenceWarning, stacklevel=1 + len(list(inside)))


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
