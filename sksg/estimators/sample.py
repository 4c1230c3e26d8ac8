"""Turn a call's rows into the problem that solvers minimise, in standard units."""

from dataclasses import replace
from functools import partial

import numpy as np

from sksg.backends import Backend, Objective
from sksg.core.dataset import Dataset, beside
from sksg.core.problem import Array, Problem
from sksg.core.scaling import Units
from sksg.estimators.forms import Form, Model
from sksg.estimators.measuring import measured_scaler
from sksg.estimators.parameters import AUTOMATIC_WIDTH
from sksg.estimators.plan import Plan


class Sample:
    """The training rows, with their scaler and their problem."""

    def __init__(self, plan: Plan, dataset: Dataset) -> None:
        self.plan, self.dataset, stream = plan, dataset, plan.stream
        self.n_rows = dataset.n_rows + (stream.n_rows if stream else 0)
        """Like `weight` and `baseline`, it includes a stream's earlier rows."""
        self.weight = dataset.weight + (stream.weight if stream else 0.0)
        self.scaler = measured_scaler(plan, dataset)
        self.problem = self.problem_of(dataset, self.weight / self.n_rows)
        self.baseline = self._baseline()
        self.ceiling = self._ceiling()

    def problem_of(self, dataset: Dataset, mean_weight: float | None = None) -> Problem:
        """Return the problem over any rows, in this sample's units."""
        plan, target = self.plan, self.scaler.target
        loss, parameter = plan.method.loss, plan.method.loss_parameter
        factor = target.factor if target and loss.parameter == "epsilon" else 1.0
        objective = Objective(
            plan.n_outputs,
            loss,
            np.full(plan.n_outputs, AUTOMATIC_WIDTH if parameter is None else parameter * factor),
            plan.method.penalty,
            plan.parameters.fit_intercept,
            self.scaler.features,
            plan.n_jobs,
        )
        mean_weight = mean_weight or dataset.weight / dataset.n_rows
        return dataset.problem(partial(_built, plan.form, plan.backend, objective, target, mean_weight))

    def to_user(self, x: Array) -> Model:
        return self.plan.form.to_user(self.scaler, self.problem.to_portable(x))

    def _baseline(self) -> float:
        baseline, stream = self.problem.baseline(), self.plan.stream
        if not np.isfinite(baseline):
            raise ValueError("y is too large to square in float64. Change its units.")
        if stream and stream.baseline:
            return stream.baseline + (baseline - stream.baseline) * self.dataset.n_rows / self.n_rows
        return baseline

    def _ceiling(self) -> float:
        """Return `Run.ceiling`."""
        robust = self.plan.method.loss.robust and not self.plan.streaming
        return self.problem.bulk_baseline() if robust else np.inf


def _built(
    form: Form,
    backend: Backend,
    objective: Objective,
    target: Units | None,
    mean_weight: float,
    dataset: Dataset,
) -> Problem:
    weights = (
        np.ones_like(dataset.targets[:, 0])
        if dataset.weights is None and mean_weight != 1
        else dataset.weights
    )
    target = target and Units(*(beside(part, dataset.targets) for part in target))
    standard = replace(
        dataset,
        targets=(dataset.targets - target.centre) * target.factor if target else dataset.targets,
        weights=None if weights is None else weights / mean_weight,
    )
    return form.problem(backend, standard, objective)
