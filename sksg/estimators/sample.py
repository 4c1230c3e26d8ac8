"""Turn a call's rows into the problem that solvers minimise, in standard units."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from sksg.backends import Backend, Objective
from sksg.core.dataset import Dataset, beside
from sksg.core.gross_values import loss_near_quantile
from sksg.core.problem import Array, Problem
from sksg.core.scaling import Units
from sksg.estimators.forms import Form, Model
from sksg.estimators.measuring import measured_scaler
from sksg.estimators.parameters import AUTOMATIC_WIDTH
from sksg.estimators.plan import Plan

_LEAST_SHARE_OF_BULK = 1e-2  # Targets that tie at the quantile have no spread around it.
_LEAST_REACH = 1e7  # The loss of targets this far leaves the others' loss about seven digits.
_LARGEST_WEIGHT = 1e3  # In standard units. A gross feature may explain a gross target.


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
        parameters = np.full(plan.n_outputs, AUTOMATIC_WIDTH if parameter is None else parameter * factor)
        objective = Objective(
            plan.n_outputs,
            loss,
            parameters,
            plan.method.penalty,
            plan.parameters.fit_intercept,
            self.scaler.features,
            plan.n_jobs,
        )
        reach = self._reach() + parameters.max()
        conversion = _Conversion(target, reach, mean_weight or dataset.weight / dataset.n_rows)
        return dataset.problem(partial(_built, plan.form, plan.backend, objective, conversion))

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
        method, target = self.plan.method, self.scaler.target
        if not method.loss.robust or self.plan.streaming:
            return np.inf
        bulk = self.problem.bulk_baseline()
        if method.loss.parameter != "quantile":
            return bulk
        totals = self.dataset.total(partial(loss_near_quantile, self.plan.parameters.quantile), np.add)
        near = float((totals * (target.factor if target else 1.0)).sum()) / self.weight
        return min(bulk, max(near, _LEAST_SHARE_OF_BULK * bulk))

    def _reach(self) -> float:
        """Return how far beyond `epsilon` a target may lie, in standard units.

        To a robust loss, a target beyond every prediction is like any other there. Bringing it nearer leaves
        the optimum as it is, and keeps its loss from rounding away that of the other rows.
        """
        moments, units = self.scaler.feature_moments, self.scaler.features
        if not (self.plan.method.loss.robust and moments and units):
            return np.inf
        return max(_LEAST_REACH, _LARGEST_WEIGHT * float((moments.peak * units.factor).max()))


class _Conversion(NamedTuple):
    """Of a dataset's targets and weights to standard units."""

    target: Units | None
    reach: float
    mean_weight: float

    def of(self, dataset: Dataset) -> Dataset:
        targets, weights = dataset.targets, dataset.weights
        if self.target:
            centre, factor = (beside(part, targets) for part in self.target)
            targets = (targets - centre) * factor
            targets = targets.clip(-self.reach, self.reach) if self.reach < np.inf else targets
        if weights is None and self.mean_weight != 1:
            weights = np.ones_like(targets[:, 0])
        return replace(
            dataset, targets=targets, weights=None if weights is None else weights / self.mean_weight
        )


def _built(
    form: Form, backend: Backend, objective: Objective, conversion: _Conversion, dataset: Dataset
) -> Problem:
    return form.problem(backend, conversion.of(dataset), objective)
