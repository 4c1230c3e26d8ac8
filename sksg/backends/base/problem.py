"""What problems over the rows of one matrix share, whatever the model and the device."""

import math
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any, ClassVar, NamedTuple

import numpy as np

from sksg.backends.base.data import Data, Device, Shape
from sksg.core.dataset import Dataset
from sksg.core.penalty import Penalty
from sksg.core.problem import Array, Problem
from sksg.core.scaling import Units
from sksg.core.sweep import Anchored, Recursive, Sweep, SweepResult
from sksg.formulas.losses import Loss

_BULK = 4  # Times the targets' size, beyond which one counts as gross.


class Objective(NamedTuple):
    """A problem's settings."""

    n_outputs: int
    loss: Loss
    loss_parameters: Array
    penalty: Penalty
    fit_intercept: bool
    units: Units | None = None
    """X is read through these, never copied."""
    n_jobs: int | None = None


@lru_cache
def _class_loss_at_zero(function: Any, parameter: float, outputs: int, softmax: bool) -> float:
    """It is the same for every class."""
    own, other = (float(function(0.0, sign, parameter)[0]) for sign in (1.0, -1.0))
    return math.log(outputs) if softmax else own + (outputs - 1) * other


class MatrixProblem(Problem):
    """Knows the sample's rows, targets and weights. A row's physical number is its place in X."""

    device: ClassVar[Device]

    def __init__(self, dataset: Dataset, objective: Objective, n_penalised: int, n_free: int) -> None:
        outputs, loss, put = objective.n_outputs, objective.loss, self.device.put
        super().__init__(
            n_rows=dataset.n_rows,
            n_parameters=n_penalised + n_free,
            loss=loss,
            penalty=Penalty(objective.penalty.l1, objective.penalty.l2, n_penalised),
        )
        self.objective = objective
        self.dataset, self.X, self.units, self.n_jobs = dataset, dataset.X, objective.units, objective.n_jobs
        (self._height, self._width), self._outputs, self._members = self.X.shape, outputs, dataset.members
        self._parameter = objective.loss_parameters.item(0)
        self.population = self.n_rows
        """The rows behind the mean of a `Table`, of which these may be a block."""
        self.sparse = hasattr(self.X, "indptr")
        self.row_size = max(1.0, len(self.X.data) / max(1, self._height) if self.sparse else self._width)
        self.has_labels = loss.targets == "classes" or dataset.targets.shape[1] < outputs
        xp, self.losses = self.device.xp, self.device.losses()
        self._order = (
            xp.arange(self._height, dtype=np.uint32) if self._members is None else xp.asarray(self._members)
        )
        self.data = Data(
            loss,
            None,
            Shape(self._width, outputs if outputs > 1 else None),
            put(dataset.targets),
            put(np.empty(0) if dataset.weights is None else dataset.weights),
            put(objective.loss_parameters),
            float(objective.fit_intercept),
            ahead=0,
            softmax=loss.softmax,
        )

    def baseline(self) -> float:
        return self._baseline

    def bulk_baseline(self) -> float:
        if self.has_labels or not self.loss.robust:
            return self._baseline
        reach = _BULK * self.target_size
        targets = self.device.put(self.data.targets.clip(-reach, reach))
        # A wide insensitive zone can hold all of the bulk.
        return self._loss_at_zero(self.data._replace(targets=targets)) or self._baseline

    @cached_property
    def _baseline(self) -> float:
        if self.has_labels:
            return _class_loss_at_zero(self.loss.function, self._parameter, self._outputs, self.loss.softmax)
        return self._loss_at_zero(self.data)

    def _loss_at_zero(self, data: Data) -> float:
        with np.errstate(all="ignore"):
            scores = self.device.xp.zeros((self.n_rows, self._outputs))
            return self.device.losses().total_and_slopes(data, self._order, scores)[0] / self.n_rows

    def sweeper(self, sweep: Sweep) -> Callable[[Array, Array], SweepResult]:
        _, update, _, size, estimate, _, importance, length = sweep
        if length and (estimate or update.idle != "decays"):
            raise ValueError("A Length rule needs plain gradients, and an update that decays.")
        self._check_vectors(*sweep.vectors().values())
        run = self._sweeper(sweep, self._per_physical_row(importance))
        cost = 2 if isinstance(estimate, Anchored | Recursive) else 1

        def checked(order: Array, steps: Array) -> SweepResult:
            if not len(order) or len(steps) not in (1, -(-len(order) // size)):
                raise ValueError("A sweep needs rows, and one step size per batch or one for all.")
            outcome = run(self.physical(order), np.ascontiguousarray(steps, np.float64))
            self.evaluations += cost * outcome.rows + outcome.trial_rows
            return outcome

        return checked

    def _sweeper(self, sweep: Sweep, importances: Array) -> Callable[[Array, Array], SweepResult]:
        """Return a sweeper over physical rows, by which `importances` goes too, unless it is empty."""
        raise NotImplementedError

    def _check_vectors(self, *vectors: Array | None) -> None:
        for vector in vectors:
            if vector is not None and (vector.shape != (self.n_parameters,) or vector.dtype != self.dtype):
                raise ValueError(
                    f"A parameter vector must hold {self.n_parameters} {np.dtype(self.dtype)} numbers."
                )

    def physical(self, rows: Array | None) -> Array:
        """Return the places in X of rows of the sample."""
        if rows is None:
            return self._order
        if not hasattr(rows, "__cuda_array_interface__"):  # Those are from `laps`.
            rows = self.check_rows(rows)
        placed: Any = self.device.xp.asarray(rows)
        return placed if self._members is None else self._order[placed]

    def _per_physical_row(self, values: Array | None) -> Array:
        if values is None or self._members is None:
            return np.empty(0) if values is None else values
        spread = np.zeros(self._height)
        spread[self._members] = values
        return spread

    def _mean(self, per_row: Array) -> float:
        """Return the weighted mean over the sample, of an array on the device."""
        weighted = per_row * self.data.weights if len(self.data.weights) else per_row
        return float((weighted if self._members is None else weighted[self._order]).sum()) / self.n_rows

    @cached_property
    def target_size(self) -> float:
        """How large scores have to be."""
        if self.has_labels or self.loss.log_link:
            return 1.0
        squares = np.square(self.data.targets).mean(axis=1)
        size = self._mean(squares) ** 0.5 or 1.0
        if not self.loss.robust:
            return size
        # Units that were measured for a robust loss are already the bulk's.
        squares = squares[self._order]
        typical = 1.0 if self.units or not squares.any() else float(np.median(squares[squares > 0])) ** 0.5
        return min(size, 2 * typical)

    @cached_property
    def _row_curvature(self) -> Array | float:
        """A bound on the second derivative of each row's weighted loss; an estimate where none exists."""
        curvature: Array | float = self.loss.curvature
        if self.loss.log_link:
            # The second derivative is the predicted mean, which goes from 1 to about the target.
            counts = self.data.targets.max(axis=1)
            curvature = np.maximum(counts, max(1.0, self._mean(counts)))
        elif not self.loss.smooth:
            curvature /= self.target_size
        curvature = curvature * self.data.weights if len(self.data.weights) else curvature
        return curvature if isinstance(curvature, int | float) else self.device.get(curvature)
