"""One call's training: build the problem, pick up the earlier state, drive the solver."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from sksg.backends import NUMBA, Backend, Objective, blas_threads, serial_blas
from sksg.core.dataset import Dataset
from sksg.core.problem import Array, Problem
from sksg.core.sampler import Sampler
from sksg.core.scaling import Moments, Scaler, Units
from sksg.core.sweep import Average
from sksg.estimators.forms import Form, Model
from sksg.estimators.parameters import AUTOMATIC_WIDTH, NOISY_TOLERANCE, Method, Parameters
from sksg.estimators.progress import Progress, converted
from sksg.fitting.driver import Driver, Outcome
from sksg.fitting.stopping import Control
from sksg.inputs.arrays import check_finite
from sksg.schedules.base import Pace
from sksg.solvers import Run
from sksg.solvers.base import NETWORK_TOLERANCE

_UNTHREADED = 2**18  # Multiply-adds that BLAS does on one thread in any case.
_LEAST_LOSS_SHARE = 0.02  # A perfect fit must not leave a stream with huge steps.
_LINEAR_FLOOR, _NETWORK_FLOOR = 1e-10, 1e-2  # Shares of the baseline, below which `tol` is absolute.
_SETTLED = 100  # Rows, after which a stream's statistics are roughly right.

Report = Callable[[Callable[[], Model]], bool]
"""Takes a function that builds an epoch's model, and returns whether to stop."""


class Trained(NamedTuple):
    progress: Progress
    outcome: Outcome
    eta0: float


@dataclass(kw_only=True)
class Training:
    """Trains on one sample. Nothing that it is given is changed."""

    parameters: Parameters
    backend: Backend
    method: Method
    form: Form
    regression: bool
    streaming: bool
    earlier: Progress | None
    """The state to carry on from."""
    start: Model | None
    """Coefficients and intercepts to start from, in the user's units, instead of the earlier ones."""
    earlier_objective: float
    seed: int
    is_finite: bool
    """Whether X has been checked for NaN and infinity."""
    n_jobs: int | None
    """The threads for each matrix, which may be one of many blocks."""

    @property
    def n_outputs(self) -> int:
        return self.form.n_outputs

    def run(self, dataset: Dataset, validation: Dataset | None, report: Report | None) -> Trained:
        size = (dataset.X.shape[1] + 1) * self.n_outputs
        tiny = max(dataset.n_rows, size) * size**2 <= _UNTHREADED
        with blas_threads(self.n_jobs) if self.method.hidden else nullcontext() if tiny else serial_blas():
            return self._run(dataset, validation, report)

    def _run(self, dataset: Dataset, validation: Dataset | None, report: Report | None) -> Trained:
        p, stream = self.parameters, self.earlier if self.streaming else None
        n_rows, weight = dataset.n_rows, dataset.weight
        if stream:
            n_rows, weight = n_rows + stream.n_rows, weight + stream.weight
        scaler = self._scaler(dataset, stream.scaler if stream else Scaler())
        problem = self._problem(dataset, scaler, weight / n_rows)
        baseline = problem.baseline()
        if not np.isfinite(baseline):
            raise ValueError("y is too large to square in float64. Change its units.")
        if stream and stream.baseline:
            baseline = stream.baseline + (baseline - stream.baseline) * dataset.n_rows / n_rows

        run, keys = self._resume(problem, scaler)
        run.tol = self._tolerance(problem)
        run.baseline = baseline
        run.rows_in_stream = n_rows - dataset.n_rows
        run.earlier_objective = self.earlier_objective
        held_out = (
            self._problem(validation, scaler, validation.weight / validation.n_rows) if validation else None
        )
        watcher = report and partial(
            report, lambda: self.form.to_user(scaler, problem.to_portable(run.model()))
        )
        outcome = Driver(problem, self.method.solver, run, self._control(), held_out, watcher).drive()

        averaged = run.average.count if run.average else 0
        progress = Progress(
            scaler=scaler,
            x=problem.to_portable(run.x),
            average=problem.to_portable(outcome.model) if averaged else None,
            n_averaged=averaged,
            seed=run.sampler.seed,
            draws=run.sampler.draws,
            steps=run.pace.t,
            rows_seen=max(run.rows_seen, n_rows),
            solver_key=keys[0],
            solver_state=converted(run.state, problem.to_portable, problem.n_parameters),
            schedule_key=keys[1],
            schedule_memory=converted(run.pace.memory, problem.to_portable, problem.n_parameters),
            n_rows=n_rows,
            young=self.streaming and not self.start and n_rows < _SETTLED and (not stream or stream.young),
            weight=weight,
            baseline=baseline,
            experience=np.full(self.n_outputs, n_rows * self._squared_slope(outcome, baseline)),
            cache=run.cache if p.warm_start and not self.streaming else {},
        )
        return Trained(progress, outcome, run.pace.eta0)

    def _squared_slope(self, outcome: Outcome, baseline: float) -> float:
        """Estimate the rows' mean squared slope, from that of the all-zero model and the loss since."""
        left = outcome.history["objective"][-1:].sum() / (baseline or 1.0)
        return min(max(float(left), _LEAST_LOSS_SHARE), 1.0) / (
            1 if self.regression else max(4, self.n_outputs)
        )

    def _scaler(self, dataset: Dataset, so_far: Scaler) -> Scaler:
        p = self.parameters
        measure = partial(_measured, self.backend, self.regression, self.n_jobs)
        with np.errstate(all="ignore"):
            features, targets = dataset.total(measure, _merged) if p.standardize else (None, None)
            # Finite means spare a pass, if they are of all the rows.
            if not (
                self.is_finite or (features and dataset.members is None and np.isfinite(features.mean).all())
            ):
                check_finite(dataset.X, "X", self.n_jobs)
            if not features:
                return Scaler()
            if targets and so_far.target_moments and self.earlier and self.earlier.n_rows >= _SETTLED:
                targets = targets.held_near(so_far.target_moments)
            found = _merged((so_far.feature_moments, so_far.target_moments), (features, targets))
        for moments, name in zip(found, "Xy", strict=True):
            if moments:
                moments.check_range(name)
        return Scaler(*found, centres=bool(p.fit_intercept), log_link=self.method.loss.log_link)

    def _problem(self, dataset: Dataset, scaler: Scaler, mean_weight: float) -> Problem:
        p, method, target = self.parameters, self.method, scaler.target
        loss, parameter = method.loss, method.loss_parameter
        factor = target.factor if target and loss.parameter == "epsilon" else 1.0
        parameters = np.full(self.n_outputs, AUTOMATIC_WIDTH if parameter is None else parameter * factor)
        objective = Objective(
            self.n_outputs,
            loss,
            parameters,
            method.penalty,
            p.fit_intercept,
            scaler.features,
            self.n_jobs,
        )
        return dataset.problem(partial(_built, self.form, self.backend, objective, target, mean_weight))

    def _resume(self, problem: Problem, scaler: Scaler) -> tuple[Run, tuple[list[Any], list[Any]]]:
        """Return the run, with as much of the earlier state as still holds, and the keys that decide that."""
        p, method = self.parameters, self.method
        earlier = self.earlier or Progress(scaler=scaler, x=np.empty(0), seed=self.seed)
        schedule = method.schedule or method.solver.default_schedule(
            problem, method.eta0 is not None, self.streaming
        )
        solver_key = [*_settings(method.solver), p.loss, method.penalty.l1, bool(p.standardize)]
        schedule_key = [*solver_key, *_settings(schedule), method.penalty.l2, method.eta0, self.streaming]

        def carried(x: Array) -> Array:
            return problem.from_portable(self.form.carried_over(x, earlier, scaler, self.streaming))

        if self.start:
            x = problem.from_portable(self.form.from_user(scaler, self.start))
        elif self.earlier:
            x = carried(earlier.x if p.average else earlier.model)
        else:
            x = problem.start(self.seed)
        same_solver = solver_key == earlier.solver_key and not self.start
        same_schedule = schedule_key == earlier.schedule_key and not self.start
        memory = (
            converted(earlier.schedule_memory, problem.from_portable, problem.n_parameters)
            if same_schedule
            else {"factor": 1.0}
        )
        # After another solver, a decaying step goes on as if it had seen those rows, and so refines.
        steps = earlier.steps if solver_key[:1] == earlier.solver_key[:1] else earlier.rows_seen
        run = Run(
            x,
            Pace(schedule, method.eta0 or 1.0, memory, steps),
            Sampler(earlier.seed, earlier.draws),
            batch_size=method.batch_size,
            shuffle=p.shuffle,
            step_is_given=method.eta0 is not None,
            schedule_is_default=method.schedule is None,
            streaming=self.streaming,
            state=converted(earlier.solver_state, problem.from_portable, problem.n_parameters)
            if same_solver
            else {},
            cache=dict(earlier.cache) if same_solver and not self.streaming else {},
            rows_seen=earlier.rows_seen,
            floor=_NETWORK_FLOOR if method.hidden else _LINEAR_FLOOR,
        )
        if p.average:
            run.average, run.average_from = Average(problem.zeros()), int(p.average)
            if earlier.average is not None and not self.start:
                run.average = Average(carried(earlier.average) * earlier.n_averaged, earlier.n_averaged)
        return run, (solver_key, schedule_key)

    def _tolerance(self, problem: Problem) -> float | None:
        tol, solver = self.parameters.tol, self.method.solver
        if isinstance(tol, str) and not problem.is_linear:
            tol = NETWORK_TOLERANCE
        elif isinstance(tol, str):
            tol = NOISY_TOLERANCE if solver.is_noisy(problem) else solver.tolerance
        return None if self.streaming else tol

    def _control(self) -> Control:
        p = self.parameters
        epochs, early_stopping = (1, False) if self.streaming else (p.max_iter, p.early_stopping)
        return Control(
            epochs,
            p.n_iter_no_change,
            early_stopping,
            p.exact_history,
            bool(p.verbose),
            p.warm_start and not self.streaming,
        )


Statistics = tuple[Moments | None, Moments | None]


def _measured(backend: Backend, regression: bool, n_jobs: int | None, dataset: Dataset) -> Statistics:
    # Weights as large as 1e300 are as good as any, but their products with squares are not.
    given = None if dataset.weights is None else dataset.weights / dataset.weight, dataset.members, n_jobs
    features = backend.device.column_moments(dataset.X, *given)._replace(weight=dataset.weight)
    host = backend if backend.device.xp is np else NUMBA
    targets = host.device.column_moments(dataset.targets, *given) if regression else None
    return features, targets and targets._replace(weight=dataset.weight)


def _merged(first: Statistics, second: Statistics) -> Statistics:
    features, targets = (a.merged(b) if a and b else b for a, b in zip(first, second, strict=True))
    return features, targets


def _built(
    form: Form,
    backend: Backend,
    objective: Objective,
    target: Units | None,
    mean_weight: float,
    dataset: Dataset,
) -> Problem:
    weights = (
        np.ones(len(dataset.targets)) if dataset.weights is None and mean_weight != 1 else dataset.weights
    )
    standard = replace(
        dataset,
        targets=(dataset.targets - target.centre) * target.factor if target else dataset.targets,
        weights=None if weights is None else weights / mean_weight,
    )
    return form.problem(backend, standard, objective)


def first_seed(random_state: Any) -> int:
    if isinstance(random_state, int | np.integer):
        return int(random_state)
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**62))
    return int(check_random_state(random_state).randint(2**62, dtype=np.int64))


def _settings(component: Any) -> list[str]:
    return [type(component).__name__, *(f"{name}={value}" for name, value in sorted(vars(component).items()))]
