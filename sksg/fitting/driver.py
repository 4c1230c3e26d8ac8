"""The one loop that runs a solver: its budget, its safety and its history."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sksg.core.problem import Array, Problem
from sksg.core.sweep import Average
from sksg.fitting.history import History, Recorder
from sksg.fitting.stopping import Control, StoppingRule, StopReason, warn
from sksg.schedules import Feedback
from sksg.solvers.base import Epoch, Iteration, Run, Solver

_DIVERGED = 1e6  # An objective this many times its start ends the fit.
_UNSAFE = 1e2  # An automatic step is cut long before that.
_MAX_CUTS = 25
_FAR_WORSE, _FAR_WORSE_MIDWAY = 1.25, 3.0  # Times the objective at the start of the call.
_NOISE = 0.05  # Times the all-zero model's objective. A model may be nearly perfect on a few rows.
_GLANCE = 500  # Rows that are enough to show a bad model, in place of a pass.
_SUSPICIOUS = 1.25  # Times the previous chunk's objective.


class Outcome(NamedTuple):
    model: Array
    n_iter: int
    converged: bool
    optimality: float
    history: History


@dataclass
class Driver:
    """Runs `solver` on `problem`. Changes nothing but `run`, so the caller can drop a failed fit."""

    problem: Problem
    solver: Solver
    run: Run
    control: Control
    validation: Problem | None = None
    watcher: Callable[[], bool] | None = None
    """Called after each epoch. True ends the fit."""

    def drive(self) -> Outcome:
        self._recorder = Recorder(self.problem, self.control.verbose)
        self._start = self.run.x.copy()
        self._stopping = StoppingRule(self.problem, self.solver, self.run, self.control, self._recorder)
        self._best = math.inf, self._start
        if self.control.early_stopping and self.validation and self._start.any():
            self._best = self._validation_loss(self.run.model()), self.run.model().copy()
        # Overflow is detected from the objective and reported with its cause.
        with np.errstate(all="ignore"):
            return self._loop()

    def _loop(self) -> Outcome:
        run, control = self.run, self.control
        if not run.step_is_given:
            run.pace.derive(self.solver.first_step(self.problem, run))
        n_iter, verdict, objective, watched = 0, None, math.inf, math.inf
        for report in self._safe_epochs():
            objective = report.objective
            if isinstance(report, Iteration) or not self.solver.reports_iterations:
                watched = self._record(report)
            if isinstance(report, Iteration):
                continue
            n_iter += 1
            self._adjust_step(watched)
            verdict = self._stopping.verdict(n_iter, report, watched) if report.moved else None
            if self.watcher:
                with self._recorder.uncounted():
                    verdict = (verdict or StopReason.CALLED_OFF) if self.watcher() else verdict
            if verdict or n_iter == control.max_iter:
                break
        if control.early_stopping and self._best[0] < math.inf:
            run.x[:], run.average = self._best[1], None
        converged = verdict is StopReason.CONVERGED
        if not (converged and self.problem.is_linear) and self._may_have_overshot(objective, n_iter):
            self._shorten_the_move()
        if self._stopping.has_no_optimum():
            converged = False
        elif converged and not self.problem.is_linear:  # A network's plateau may be anywhere.
            converged = not self._ended_worse(objective)
        elif not (converged or self._ended_worse(objective) or verdict is StopReason.CALLED_OFF):
            converged = self._stopping.conclude(out_of_budget=not verdict and n_iter == control.max_iter)
        return Outcome(run.model(), n_iter, converged, self._stopping.optimality, self._recorder.history())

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
        if run.pace.schedule.restores or not self.run.baseline:
            return False
        if run.streaming:
            # One wild row is no divergence, so an automatic step, which has allowed for it, goes on.
            huge = run.step_is_given and objective > _DIVERGED * self.run.baseline
            return huge and float(run.x @ run.x) > float(self._start @ self._start)
        limit = _DIVERGED if run.step_is_given else _UNSAFE
        return objective > limit * self.run.baseline and objective > limit * self._start_value

    def _restart(self, x: Array) -> None:
        run = self.run
        run.x[:] = x
        run.state.clear()
        run.cache.clear()
        run.average = run.average and Average(self.problem.zeros())
        if run.pace.schedule.restores:
            run.pace.schedule.after_overflow(run.pace.memory)
        else:
            run.pace.back_off()
            self._stopping.start_over()

    def _may_have_overshot(self, objective: float, n_iter: int) -> bool:
        """A given step is the user's to judge. A stream spares the passes unless its loss has risen."""
        run = self.run
        if run.step_is_given or self.control.early_stopping or not self.problem.loss.has_optimum:
            return False
        if run.streaming:
            return objective > min(_SUSPICIOUS * run.earlier_objective, run.baseline)
        n = self.problem.n_rows
        resumed = self.control.warm_start or (self.problem.is_linear and self._start.any())
        if n_iter < 2 or n < 4 * _GLANCE or resumed or not objective < run.baseline:
            return True
        # A later epoch has seen every row do well, so only its last steps are in doubt.
        with self._recorder.uncounted(timed=True):
            return not self.problem.value(run.model(), np.arange(0, n, n // _GLANCE)) < run.baseline

    def _shorten_the_move(self) -> None:
        """If the call has made the objective far worse, halve its move until that is no longer so."""
        run, problem, start = self.run, self.problem, self._start
        with self._recorder.uncounted(timed=True):
            move, end = run.model() - start, problem.value(run.model())
            # Warm fits must add up to one long fit if at all possible, and a network's path is not convex.
            midway = self.control.warm_start or not problem.is_linear
            factor = _FAR_WORSE_MIDWAY if midway else _FAR_WORSE
            noise = _NOISE * run.baseline
            if end <= noise or end <= factor * self._start_value + noise:
                return
            shares = (0.5**k for k in range(1, _MAX_CUTS))
            share = next((s for s in shares if problem.value(start + s * move) <= self._start_value), 0.0)
        run.x[:], run.average = start + share * move, run.average and Average(problem.zeros())

    def _ended_worse(self, objective: float) -> bool:
        """Warn or raise if the model is worse than both its start and the all-zero model."""
        if not self.problem.loss.has_optimum or (self.run.streaming and not self.run.step_is_given):
            return False
        # The epoch's own figure is free, and tells when the exact one is worth a pass. A chunk's is noisy.
        margin = 2.0 if self.run.streaming else 1 + 1e-9
        if objective <= 0.99 * margin * self.run.baseline:
            return False
        with self._recorder.uncounted(timed=True):
            end = self.problem.value(self.run.model())
        if end <= margin * self.run.baseline or end <= margin * self._start_value:
            return False
        if not math.isfinite(end) or end > _DIVERGED * max(self.run.baseline, self._start_value) > 0:
            raise self._divergence()
        advice = "Lower eta0" if self.run.step_is_given else "Raise max_iter"
        warn(f"The fit ended worse than it started. {advice}, or use solver='auto'.")
        return True

    def _divergence(self) -> ValueError:
        if not math.isfinite(self._start_value):
            advice = "the objective overflows at the starting coefficients. Start nearer to zero."
        elif self.run.step_is_given:
            advice = f"eta0={self.run.pace.eta0:g} is too large for this data. Lower it, or use eta0='auto'."
        else:
            advice = "no eta0 that was tried kept the objective finite. Use standardize=True."
        return ValueError(f"The fit diverged: {advice}")

    @cached_property
    def _start_value(self) -> float:
        with self._recorder.uncounted(timed=True):
            return self.problem.value(self._start) if self._start.any() else self.run.baseline

    def _record(self, epoch: Epoch | Iteration) -> float:
        """Add the epoch to the history, and return the value that decides about plateaus."""
        objective, watched = epoch.objective, epoch.objective
        fields = {"step": epoch.step, "sample_size": epoch.sample_size}
        fields |= epoch.details if isinstance(epoch, Iteration) else {}
        if self.control.exact_history or self.validation:
            with self._recorder.uncounted():
                model = self.run.model()
                if self.control.exact_history:
                    objective = self.problem.value(model)
                if self.validation:
                    fields["validation_loss"] = self._validation_loss(model)
                if self.control.early_stopping and (watched := fields["validation_loss"]) < self._best[0]:
                    self._best = watched, model.copy()
        self._recorder.add(objective, **fields)
        return watched

    def _validation_loss(self, x: Array) -> float:
        """One set may be dense and the other sparse, which order their parameters differently."""
        assert self.validation
        return self.validation.mean_loss(self.validation.from_portable(self.problem.to_portable(x)))

    def _adjust_step(self, watched: float) -> None:
        run = self.run
        run.pace.schedule.after_epoch(run.pace.memory, Feedback(self.problem, run.x, watched, run.streaming))
