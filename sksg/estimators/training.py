"""One call's training: build the problem, pick up the earlier state, drive the solver."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from sksg.backends import Backend, Objective, blas_threads, serial_blas
from sksg.core.aggregation import observation_weight
from sksg.core.dataset import Dataset
from sksg.core.problem import Array, Problem
from sksg.core.sampler import Sampler
from sksg.core.scaling import Scaler, Units, rounding_of
from sksg.core.sweep import Average
from sksg.estimators.forms import Form, Model
from sksg.estimators.measuring import Measure, Statistics
from sksg.estimators.parameters import AUTOMATIC_WIDTH, NOISY_TOLERANCE, Method, Parameters
from sksg.estimators.progress import Progress, converted
from sksg.estimators.splits import Split
from sksg.estimators.strength import Chosen, Strength, alpha_key, inherited_alpha
from sksg.fitting.driver import Driver, Outcome
from sksg.fitting.stopping import Control
from sksg.fitting.strength.path import Path, RefittedPath
from sksg.fitting.strength.search import level_of
from sksg.fitting.strength.whole_path import optima_along
from sksg.inputs.arrays import check_finite
from sksg.schedules.base import Pace
from sksg.solvers import Run
from sksg.solvers.base import NETWORK_TOLERANCE, Epoch
from sksg.solvers.newton.solver import carry_on

_UNTHREADED = 2**18  # Multiply-adds that BLAS does on one thread in any case.
_LEAST_LOSS_SHARE = 0.02  # A perfect fit must not leave a stream with huge steps.
_LINEAR_FLOOR, _NETWORK_FLOOR = 1e-10, 1e-2  # Shares of the baseline, below which `tol` is absolute.
_MOST_ROUGH_EPOCHS = 200
_SETTLED = 100  # Rows, after which a stream's statistics are roughly right.

Report = Callable[[Callable[[], Model]], bool]
"""Takes a function that builds an epoch's model, and returns whether to stop."""


class Trained(NamedTuple):
    progress: Progress
    outcome: Outcome
    eta0: float
    path: dict[str, Array] | None
    """`path_`, if the call has searched for a strength."""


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
    splits: Sequence[Split] = ()

    @property
    def n_outputs(self) -> int:
        return self.form.n_outputs

    def run(self, dataset: Dataset, validation: Dataset | None, report: Report | None) -> Trained:
        with self._threads(dataset):
            return self._run(dataset, validation, report)

    def along_path(self, dataset: Dataset, alphas: Array | None) -> tuple[Array, list[Model], Scaler]:
        """Return the strengths, which are multiples of the method's penalty, and the model at each."""
        with self._threads(dataset), np.errstate(all="ignore"):
            scaler = self._scaler(dataset, Scaler())
            problem, unit = (
                self._problem(dataset, scaler, dataset.weight / dataset.n_rows),
                self.method.penalty,
            )

            def optimum(alpha: float, start: Array) -> Array:
                problem.set_penalty(unit.times(alpha))
                run = self._resume(problem, scaler, problem.baseline())[0]
                run.x[:] = start
                return Driver(problem, self.method.solver, run, self._control()).drive().model

            alphas, optima = optima_along(problem, unit, alphas, optimum)
            return alphas, [self.form.to_user(scaler, problem.to_portable(x)) for x in optima], scaler

    def _threads(self, dataset: Dataset) -> AbstractContextManager[None]:
        size = (dataset.X.shape[1] + 1) * self.n_outputs
        tiny = max(dataset.n_rows, size) * size**2 <= _UNTHREADED
        return blas_threads(self.n_jobs) if self.method.hidden else nullcontext() if tiny else serial_blas()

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

        alpha, chosen = self._set_strength(problem, dataset, scaler, n_rows)
        run, keys = self._resume(problem, scaler, baseline)
        if chosen and not (self.start or self.method.solver.row_by_row):
            with np.errstate(all="ignore"):
                carry_on(run, chosen.path.steps, chosen.path.start(level_of(chosen.alpha)))
        if "travel" in run.state and self.earlier and self.method.alpha is None:
            run.state["travel"] *= (
                self.earlier.alpha / alpha
            )  # The L1 owed so far is this times the strength.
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
            alpha=alpha,
            alpha_key=alpha_key(p.loss, self.method.penalty),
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
        return Trained(progress, outcome, run.pace.eta0, chosen and chosen.table)

    def _set_strength(
        self, problem: Problem, dataset: Dataset, scaler: Scaler, n_rows: int
    ) -> tuple[float, Chosen | None]:
        method, chosen = self.method, None
        if method.alpha is not None:
            return method.alpha, None
        strength = Strength(method, scaler, 1 if self.regression else self.n_outputs)
        alpha = None if self.streaming else inherited_alpha(self.earlier, method)
        if alpha is None and method.searches_alpha(self.parameters) and not self.streaming:
            assert scaler.features
            folds = [partial(self._fold, dataset, scaler, split) for split in self.splits]
            weight = partial(
                observation_weight, dataset, self.backend.device.take_rows, scaler.features.factor
            )
            with np.errstate(all="ignore"):
                alpha = (chosen := strength.search(self._path(problem, scaler), folds, weight)).alpha
        elif alpha is None:
            alpha = strength.formula(n_rows, self.earlier if self.streaming else None)
        problem.set_penalty(method.penalty.times(alpha))
        return alpha, chosen

    def _path(self, problem: Problem, scaler: Scaler) -> Path:
        """Dual ascent cannot start from a model, nor smooth a kink."""
        if self.method.solver.row_by_row and problem.loss.smooth:
            return RefittedPath(problem, self.method.penalty, partial(self._rough_fit, problem, scaler))
        return Path(problem, self.method.penalty)

    def _rough_fit(self, problem: Problem, scaler: Scaler, tol: float) -> Array:
        run = replace(self, earlier=None, start=None)._resume(problem, scaler, problem.baseline())[0]
        run.tol, run.average = tol, None
        for epoch in islice(self.method.solver.epochs(problem, run), _MOST_ROUGH_EPOCHS):
            if (
                isinstance(epoch, Epoch)
                and epoch.gap is not None
                and epoch.gap <= run.allowance(epoch.objective)
            ):
                break
        return run.x

    def _fold(self, dataset: Dataset, scaler: Scaler, split: Split) -> tuple[Problem, Problem, float]:
        parts = split.datasets(dataset, not self.regression)
        training, held_out = (self._problem(part, scaler, part.weight / part.n_rows) for part in parts)
        return training, held_out, parts[1].weight

    def _squared_slope(self, outcome: Outcome, baseline: float) -> float:
        """Estimate the rows' mean squared slope, from that of the all-zero model and the loss since."""
        left = outcome.history["objective"][-1:].sum() / (baseline or 1.0)
        return min(max(float(left), _LEAST_LOSS_SHARE), 1.0) / (
            1 if self.regression else max(4, self.n_outputs)
        )

    def _scaler(self, dataset: Dataset, so_far: Scaler) -> Scaler:
        p, method = self.parameters, self.method
        measure = Measure(
            self.backend,
            self.n_jobs,
            self.regression,
            finds_shared_scale=not self.streaming,
            # A step must be safe for the largest row, so on the bulk's scale it would be far too short.
            features_by_bulk=not (method.solver.takes_step or self.streaming),
            targets_by_bulk=method.loss.robust,
        )
        with np.errstate(all="ignore"):
            found = dataset.total(measure.of, Statistics.merged) if p.standardize else Statistics()
            features, targets, _ = found
            # Finite means spare a pass, if they are of all the rows.
            if not (
                self.is_finite or (features and dataset.members is None and np.isfinite(features.mean).all())
            ):
                check_finite(dataset.X, "X", self.n_jobs)
            if not features:
                return Scaler()
            if targets and so_far.target_moments and self.earlier and self.earlier.n_rows >= _SETTLED:
                found = found._replace(targets=targets.held_near(so_far.target_moments))
            found = Statistics(so_far.feature_moments, so_far.target_moments, so_far.sharing_limit).merged(
                found
            )
        for moments, name in zip(found[:2], "Xy", strict=True):
            if moments:
                moments.check_range(name)
        rounding = max(so_far.rounding, rounding_of(dataset.X.dtype))
        return Scaler(*found[:2], bool(p.fit_intercept), method.loss.log_link, rounding, found.sharing_limit)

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

    def _resume(
        self, problem: Problem, scaler: Scaler, baseline: float
    ) -> tuple[Run, tuple[list[Any], list[Any]]]:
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
            tol=self._tolerance(problem),
            baseline=baseline,
            ceiling=problem.bulk_baseline() if method.loss.robust and not self.streaming else np.inf,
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
