"""The one loop that runs a solver: its budget, its safety, its history and its stop."""

import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from sksg.history import History, Recorder
from sksg.problem import Array, Average, Problem
from sksg.schedules import Feedback
from sksg.solvers.base import Epoch, Iteration, Run, Solver
from sksg.stopping import Plateau, allowance, is_optimal

_DIVERGED = 1e6  # An objective this many times its start ends the fit.
_UNSAFE = 1e2  # An automatic step is cut long before that.
_MAX_CUTS = 25


class Control(NamedTuple):
    """How long to run, and what to record."""

    max_iter: int
    tol: float | None
    n_iter_no_change: int
    early_stopping: bool = False
    exact_history: bool = False
    verbose: bool = False


class Outcome(NamedTuple):
    model: Array
    n_iter: int
    converged: bool
    history: History


@dataclass
class Driver:
    """Runs `solver` on `problem`. Changes nothing but `run`, so the caller can drop a failed fit."""

    problem: Problem
    solver: Solver
    run: Run
    control: Control
    baseline: float
    """The objective of the all-zero model: the yardstick for "tiny" and "huge"."""
    validation: Problem | None = None

    def drive(self) -> Outcome:
        self._recorder = Recorder(self.problem, self.control.verbose)
        self._start = self.run.x.copy()
        self._plateau, self._next_challenge = Plateau(), 0
        self._best = math.inf, self._start
        # Overflow is detected from the objective and reported with its cause.
        with np.errstate(all="ignore"):
            return self._loop()

    def _loop(self) -> Outcome:
        run, control = self.run, self.control
        if not run.step_is_given:
            run.pace.eta0 = self.solver.first_step(self.problem, run) * run.pace.memory.get("caution", 1.0)
        n_iter, verdict, objective, watched = 0, None, math.inf, math.inf
        for report in self._safe_epochs():
            objective = report.objective
            if isinstance(report, Iteration) or not self.solver.reports_iterations:
                watched = self._record(report)
            if isinstance(report, Iteration):
                continue
            n_iter += 1
            self._adjust_step(watched)
            verdict = self._verdict(n_iter, report, watched) if report.moved else None
            if verdict or n_iter == control.max_iter:
                break
        if control.early_stopping and self._best[0] < math.inf:
            run.x[:], run.average = self._best[1], None
        converged = verdict == "converged"
        if not converged and not run.streaming:
            converged = self._conclude(objective, out_of_budget=not verdict and n_iter == control.max_iter)
        return Outcome(run.model(), n_iter, converged, self._recorder.history())

    def _safe_epochs(self) -> Iterator[Epoch | Iteration]:
        """Yield the solver's epochs. After one that blew up, restart with a smaller step, or raise."""
        run, pace = self.run, self.run.pace
        for _ in range(_MAX_CUTS):
            epochs = self.solver.epochs(self.problem, run)
            while True:
                pace.schedule.before_epoch(pace.memory, self.problem, run.x)
                fallback = run.x.copy() if pace.schedule.restores else self._start
                if (epoch := next(epochs, None)) is None:
                    return
                if self._blew_up(epoch.objective):
                    break
                yield epoch
            if run.step_is_given and not pace.schedule.restores:
                break
            self._restart(fallback)
        raise self._divergence()

    def _blew_up(self, objective: float) -> bool:
        run = self.run
        if not math.isfinite(objective + run.x[-1]):
            return True
        if run.pace.schedule.restores or not self.baseline:
            return False
        if run.streaming:
            # One wild row is no divergence, so an automatic step, which has allowed for it, goes on.
            huge = run.step_is_given and objective > _DIVERGED * self.baseline
            return huge and float(run.x @ run.x) > float(self._start @ self._start)
        limit = _DIVERGED if run.step_is_given else _UNSAFE
        return objective > limit * self.baseline and objective > limit * self._start_value

    def _restart(self, x: Array) -> None:
        run, memory = self.run, self.run.pace.memory
        run.x[:] = x
        run.state.clear()
        run.cache.clear()
        run.average = run.average and Average(self.problem.zeros())
        if run.pace.schedule.restores:
            memory["factor"] /= 2
        else:
            caution = memory.get("caution", 1.0) / 4
            memory.clear()
            memory.update(factor=1.0, caution=caution)
            run.pace.eta0 /= 4
            self._plateau = Plateau()

    def _divergence(self) -> ValueError:
        if self.run.step_is_given:
            advice = f"eta0={self.run.pace.eta0:g} is too large for this data. Lower it, or use eta0='auto'."
        else:
            advice = (
                "no eta0 that was tried kept the objective finite. Use standardize=True, and check the start."
            )
        return ValueError(f"The fit diverged: {advice}")

    @cached_property
    def _start_value(self) -> float:
        with self._recorder.off_the_books(timed=True):
            return self.problem.value(self._start) if self._start.any() else self.baseline

    def _record(self, epoch: Epoch | Iteration) -> float:
        """Add the epoch to the history, and return the value that decides about plateaus."""
        objective, watched = epoch.objective, epoch.objective
        fields = {"step": epoch.step, "sample_size": epoch.sample_size}
        fields |= epoch.details if isinstance(epoch, Iteration) else {}
        if self.control.exact_history or self.validation:
            with self._recorder.off_the_books():
                model = self.run.model()
                if self.control.exact_history:
                    objective = self.problem.value(model)
                if self.validation:
                    fields["validation_loss"] = self.validation.mean_loss(model)
                if self.control.early_stopping and (watched := fields["validation_loss"]) < self._best[0]:
                    self._best = watched, model.copy()
        self._recorder.add(objective, **fields)
        return watched

    def _adjust_step(self, watched: float) -> None:
        run = self.run
        run.pace.schedule.after_epoch(run.pace.memory, Feedback(self.problem, run.x, watched, run.streaming))

    def _verdict(self, n_iter: int, epoch: Epoch, watched: float) -> str | None:
        """Return why the fit should stop here, or None."""
        control, pace = self.control, self.run.pace
        if control.tol is None:
            return None
        allowed = allowance(control.tol, watched, self.baseline)
        level = self._plateau.note(watched, allowed) >= control.n_iter_no_change
        if control.early_stopping or not self.problem.loss.has_optimum:
            # A schedule that answers plateaus gets a few tries first.
            patient = pace.schedule.can_lower_noise(pace.memory)
            ended = self._plateau.length >= 3 * control.n_iter_no_change if patient else level
            return "stalled" if ended else None
        if epoch.gap is not None:
            return "converged" if epoch.gap <= allowed else None
        if not level:
            return None
        if self.solver.is_noisy(self.problem) and not pace.schedule.can_lower_noise(pace.memory):
            return "stalled"
        if n_iter < self._next_challenge:
            return None
        self._next_challenge = n_iter + max(control.n_iter_no_change, n_iter // 4)
        return "converged" if self._is_optimal() else None

    def _conclude(self, objective: float, out_of_budget: bool) -> bool:
        """Judge a fit that ended without having converged yet. Warn or raise where it fell short."""
        if not self.problem.loss.has_optimum:
            return False
        # The epoch's own figure is free, and tells when the exact one is worth a pass.
        if objective > 0.99 * self.baseline and (end := self.problem.value(self.run.model())) > self.baseline:
            start = max(self.baseline, self._start_value)
            if not math.isfinite(end) or (start and end > _DIVERGED * start):
                raise self._divergence()
            if end > start * (1 + 1e-9):
                self._warn("The fit ended worse than it started. Lower eta0, or use solver='auto'.")
                return False
        if self.control.tol is None or self.control.early_stopping:
            return False
        if self._is_optimal():
            return True
        if out_of_budget:
            self._warn("max_iter was reached before the optimum. Raise max_iter or tol, or set tol=None.")
        else:
            self._warn(
                "The objective stopped falling more than tol above the optimum. Try another eta0, "
                "learning_rate='adaptive' or solver='auto', or raise tol."
            )
        return False

    def _is_optimal(self) -> bool:
        assert self.control.tol is not None
        with self._recorder.off_the_books(timed=True):
            return is_optimal(self.problem, self.run.model(), self.control.tol, self.baseline)

    @staticmethod
    def _warn(message: str) -> None:
        warnings.warn(message, ConvergenceWarning, stacklevel=8)
