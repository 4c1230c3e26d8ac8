"""The interface between solvers and backends: a finite sum, and what linear models offer besides."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from sksg.core.curvature import Curvature
from sksg.core.penalty import Penalty
from sksg.core.sampler import Sampler
from sksg.core.sweep import Ascent, Sweep, SweepResult, Table
from sksg.formulas.losses import Loss

Array = np.ndarray

# A network may need hundreds of steps to get anywhere, which on few rows is many epochs.
_STEPS_PER_CHECK, _MOST_EPOCHS_PER_CHECK = 200, 20
FEW_OUTPUTS = 32
MAX_SCORES = 2**23


def can_keep_scores(n_rows: int, n_outputs: int) -> bool:
    """Return whether a number per row and output is a few per row, or at most 64 MB."""
    return n_outputs <= FEW_OUTPUTS or n_rows * n_outputs <= MAX_SCORES


@dataclass(kw_only=True, eq=False)
class Problem(ABC):
    """Data, model, loss and penalty behind a flat parameter vector `x`.

    The objective is the mean loss plus `penalty(x)`. Values are of the whole objective; gradients are of
    its smooth part, so they leave L1 to `shrink`. `rows` is an array of row numbers below `n_rows`, or None
    for all rows. Parameter vectors are NumPy arrays, wherever the data is.
    """

    n_rows: int
    n_parameters: int
    loss: Loss
    penalty: Penalty
    is_linear: bool = True
    """Only a linear model is a `SecondOrder` problem too, and so has an optimum that can be verified."""
    dtype: type = np.float64
    evaluations: int = field(default=0, init=False)
    """Single-row evaluations so far, of a loss, a gradient or both."""

    l1 = property(lambda self: self.penalty.l1)
    l2 = property(lambda self: self.penalty.l2)
    n_penalised = property(lambda self: self.penalty.n_weights)

    def set_penalty(self, penalty: Penalty) -> None:
        """Change the penalty, and keep the prepared data."""
        self.penalty = Penalty(penalty.l1, penalty.l2, self.n_penalised)

    def value(self, x: Array, rows: Array | None = None) -> float:
        return self.mean_loss(x, rows) + self.penalty(x)

    def value_and_gradient(self, x: Array, rows: Array | None = None) -> tuple[float, Array]:
        loss, gradient = self.loss_and_gradient(x, rows)
        return loss + self.penalty(x), self.add_l2(gradient, x)

    def add_l2(self, gradient: Array, x: Array) -> Array:
        return self.penalty.add_gradient(gradient, x)

    def shrink(self, x: Array, step: float) -> Array:
        return self.penalty.prox(x, step)

    def least_batch(self) -> int:
        """Return the fewest rows that are worth a step."""
        return 1

    def patience(self, sample_size: int) -> int:
        """Return how many epochs, at this many rows a step, count as one towards a plateau."""
        epochs = math.ceil(_STEPS_PER_CHECK * sample_size / self.n_rows)
        return 1 if self.is_linear else min(epochs, _MOST_EPOCHS_PER_CHECK)

    def laps(self, rows: Array, count: int, sampler: Sampler) -> Array:
        """Return `Sampler.laps`, in a form that is meant only for a sweeper."""
        return sampler.laps(rows, count)

    def check_rows(self, rows: Array) -> Array:
        """Return row numbers as uint32. They can come from a user's solver, and kernels do not check them."""
        rows = np.asarray(rows)
        negative = len(rows) and rows.dtype.kind != "u" and rows.min() < 0
        if negative or (len(rows) and rows[rows.argmax()] >= self.n_rows):
            raise IndexError(f"Row numbers must be from 0 to {self.n_rows - 1}.")
        return np.ascontiguousarray(rows, np.uint32)

    def zeros(self) -> Array:
        """Return a parameter vector of zeros."""
        return np.zeros(self.n_parameters, self.dtype)

    def start(self, seed: int) -> Array:
        """Return where training starts."""
        return self.zeros()

    def to_portable(self, x: Array) -> Array:
        """Return `x` in the order that saved models use."""
        return x

    def from_portable(self, saved: Array) -> Array:
        """Return a fresh parameter vector from what `to_portable` gave."""
        return np.array(saved, self.dtype)

    def mean_loss(self, x: Array, rows: Array | None = None) -> float:
        """Return the mean loss, without penalty."""
        return self.loss_and_gradient(x, rows)[0]

    def bulk_baseline(self) -> float:
        """Return `baseline`, but under a robust loss without what gross targets add to every model's."""
        return self.baseline()

    def amortising_batch(self) -> int:
        """Return the batch size whose rows cost as much as updating every parameter once."""
        return 1

    @abstractmethod
    def loss_and_gradient(self, x: Array, rows: Array | None = None) -> tuple[float, Array]:
        """Return the mean loss and its gradient, without penalty, from one pass."""

    @abstractmethod
    def loss_gradient_and_variance(self, x: Array, rows: Array | None) -> tuple[float, Array, float]:
        """Also return the sample variance of the rows' gradients, summed over the parameters."""

    @abstractmethod
    def hessian(self, x: Array, rows: Array | None = None) -> Callable[[Array], Array]:
        """Return the function that multiplies a vector by the Hessian at `x`, L2 included."""

    @abstractmethod
    def baseline(self) -> float:
        """Return the objective of the model that scores every row zero. Costs no pass."""

    @abstractmethod
    def row_smoothness(self) -> Array:
        """Return a bound on the curvature of each row's weighted loss."""

    @abstractmethod
    def smoothness(self, rows: Array | None = None) -> float:
        """Return a bound on the curvature of the mean loss."""

    @abstractmethod
    def parameter_scale(self) -> float:
        """Return the size of random parameters whose scores would be as large as the targets."""

    @abstractmethod
    def table(self, x: Array, entries: Array | None = None) -> Table:
        """Build a gradient table at `x`, or around earlier `entries` if they fit this problem."""

    @abstractmethod
    def sweeper(self, sweep: Sweep) -> Callable[[Array, Array], SweepResult]:
        """Return a function of `(order, steps)` that runs the sweep.

        Consecutive blocks of the rows in `order` make one step each. `steps` holds one step size
        per block, or one for all.
        """


class SecondOrder(Protocol):
    """What a `Problem` offers if it `is_linear`."""

    def curvature(self) -> Curvature:
        """Return the view that Newton's method works through."""


class RowByRow(Protocol):
    """What a linear problem in the CPU's memory offers to solvers that are `row_by_row`."""

    def dual_sweeper(self, x: Array, smoothing: float = 0.0) -> Callable[[Array], Ascent]:
        """Return a function that takes a dual coordinate step for each row of an order of all rows.

        It changes `x`, which must start at zero. `smoothing` is as in `Curvature`.
        """

    def online_sweeper(
        self, x: Array, rate: float, memory: float, state: dict[str, Any]
    ) -> Callable[[Array], float]:
        """Return a function that updates `x` and `state` by `scale_free`'s steps over an order of rows."""
