"""The one interface between solvers and backends."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from sksg.core.curvature import Curvature
from sksg.core.sampler import Sampler
from sksg.formulas.losses import Loss

Array = np.ndarray

_STEPS_PER_LOOK, _MOST_PATIENCE = 200, 20
FEW_OUTPUTS = 32
MAX_SCORES = 2**23


def can_keep_scores(n_rows: int, n_outputs: int) -> bool:
    """Return whether a number per row and output is a few per row, or at most 64 MB."""
    return n_outputs <= FEW_OUTPUTS or n_rows * n_outputs <= MAX_SCORES


class Update(NamedTuple):
    """How one step changes one parameter.

    `formula(w, g, a, b, step, l1, t, travel, constants)` returns the new `w, a, b`. It is a
    module-level function marked with `numba.extending.register_jitable`. `g` is the gradient
    estimate, L2 included; `a` and `b` are the parameter's own state; `l1` is its L1 strength; `t`
    counts steps from 1; `travel` is the sum of the step sizes, this one included.
    """

    formula: Callable[..., tuple[float, float, float]]
    constants: tuple[float, ...] = ()
    idle: Literal["moves", "rests", "decays"] = "moves"
    """What a parameter does while its feature is absent, which sets the cost of a sparse step.

    "moves": it changes even at zero gradient, so every step updates every parameter.
    "rests": it stays put at zero gradient. Only a row's features are updated, and the dense terms
    of their gradient are divided by how often the feature occurs.
    "decays": the step is `w - step * g`, then an L1 correction that can be paid late. Only a row's
    features are updated, and L2 is applied exactly, as one common factor.
    """
    linear: bool = False
    """Whether the formula is just `w - step * g`, which a backend may exploit."""
    n_states: int = 0
    """How many of `a` and `b` the formula uses."""


class Length(NamedTuple):
    """How a step's size follows from its batch. It goes with an update that "decays".

    `formula(last, offered, value, squared_norm, tried, trials, constants)` returns a size and
    whether it is final. `last` is the previous size and `offered` the schedule's. `value` and
    `squared_norm` are the batch's objective and `|g|^2`, with L2 and without L1. A size that is not
    final is tried: the formula is called again, with the batch's objective there as `tried`.
    """

    formula: Callable[..., tuple[float, bool]]
    constants: tuple[float, ...] = ()
    searches: bool = False
    """Whether the formula ever asks for a trial."""


@dataclass
class Memory:
    """What an update remembers between sweeps."""

    a: Array | None = None
    b: Array | None = None
    t: int = 0
    travel: float = 0.0
    length: float = 1.0
    """The last size that a `Length` rule chose."""


class Anchored(NamedTuple):
    """SVRG's estimate: `g_i(x) - g_i(anchor) + mean`, with `mean` the loss gradient at the anchor."""

    anchor: Array
    mean: Array


class Table(NamedTuple):
    """SAGA's estimate: `g_i(x) - entries[i] + mean`. The sweep keeps both up to date."""

    entries: Array
    mean: Array


class Recursive(NamedTuple):
    """SARAH's estimate: `mean += g_i(x) - g_i(previous)`. The sweep keeps both up to date.

    The sweep ends once the squared estimate has fallen to `shrinkage` times its first value.
    """

    previous: Array
    mean: Array
    shrinkage: float | None = None


Estimate = Anchored | Table | Recursive | None


@dataclass
class Average:
    """The sum of `count` iterates. The next `skip` iterates stay out of it."""

    total: Array
    count: int = 0
    skip: int = 0

    def note(self, n_iterates: int) -> None:
        """Count iterates that were offered to `total`."""
        skipped = min(self.skip, n_iterates)
        self.skip -= skipped
        self.count += n_iterates - skipped


class Sweep(NamedTuple):
    """How to take many small steps. Running it changes `x`, `memory`, `estimate` and `average`."""

    x: Array
    update: Update
    memory: Memory
    batch_size: int = 1
    estimate: Estimate = None
    average: Average | None = None
    importance: Array | None = None
    """Per row, the factor that undoes being visited more or less often than the others."""
    length: Length | None = None

    def vectors(self) -> dict[str, Any]:
        """Return its parameter vectors by name, with None for those that it lacks."""
        estimate = self.estimate
        return {
            "x": self.x,
            "a": self.memory.a,
            "b": self.memory.b,
            "mean": estimate.mean if estimate else None,
            "reference": estimate[0] if isinstance(estimate, Anchored | Recursive) else None,
            "total": self.average.total if self.average else None,
        }


class SweepResult(NamedTuple):
    """The steps that a sweep took, the rows that it visited, and their mean loss at the time."""

    steps: int
    rows: int
    loss: float
    norms: float = 0.0
    """Under a `Length` rule, the sum of the steps' `|g|`."""
    trial_rows: int = 0
    """The row evaluations that its trials took."""


class Ascent(NamedTuple):
    """The outcome of a dual sweep."""

    loss: float
    """The mean over the rows at their visits."""
    gap: float
    """An estimate from the same visits."""
    bound: float
    """A lower bound on the objective, given that the optimum is not very far away."""


@dataclass(kw_only=True, eq=False)
class Problem(ABC):
    """Data, model, loss and penalty behind a flat parameter vector `x`.

    The objective is `mean loss + l2 |w|^2 / 2 + l1 |w|_1`, where `w = x[:n_penalised]`. Values are
    of the whole objective; gradients are of its smooth part, so they leave L1 to `shrink`. `rows`
    is an array of row numbers below `n_rows`, or None for all rows. Parameter vectors are NumPy
    arrays, wherever the data is.
    """

    n_rows: int
    n_parameters: int
    n_penalised: int
    loss: Loss
    l1: float
    l2: float
    is_linear: bool = True
    """Only a linear model offers `curvature`, and so has an optimum that can be verified."""
    dtype: type = np.float64
    evaluations: int = field(default=0, init=False)
    """Single-row evaluations so far, of a loss, a gradient or both."""

    def penalty(self, x: Array) -> float:
        w = x[: self.n_penalised]
        value = self.l2 / 2 * float(w.dot(w))
        return value + self.l1 * float(abs(w).sum()) if self.l1 else value

    def value(self, x: Array, rows: Array | None = None) -> float:
        return self.mean_loss(x, rows) + self.penalty(x)

    def value_and_gradient(self, x: Array, rows: Array | None = None) -> tuple[float, Array]:
        loss, gradient = self.loss_and_gradient(x, rows)
        return loss + self.penalty(x), self.add_l2(gradient, x)

    def add_l2(self, gradient: Array, x: Array) -> Array:
        """Add the gradient of the L2 penalty at `x` to `gradient`, in place."""
        gradient[: self.n_penalised] += self.l2 * x[: self.n_penalised]
        return gradient

    def shrink(self, x: Array, step: float) -> Array:
        """Soft-threshold `x` for a step of this size, in place."""
        if self.l1:
            w = x[: self.n_penalised]
            w -= w.clip(-step * self.l1, step * self.l1)
        return x

    def least_batch(self) -> int:
        """Return the fewest rows that are worth a step."""
        return 1

    def patience(self, sample_size: int) -> int:
        """Return how many epochs, at this many rows a step, count as one towards a plateau.

        A network may need hundreds of steps to get anywhere, which on few rows is many epochs.
        """
        return (
            1
            if self.is_linear
            else min(math.ceil(_STEPS_PER_LOOK * sample_size / self.n_rows), _MOST_PATIENCE)
        )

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

    @abstractmethod
    def mean_loss(self, x: Array, rows: Array | None = None) -> float:
        """Return the mean loss, without penalty."""

    @abstractmethod
    def loss_and_gradient(self, x: Array, rows: Array | None = None) -> tuple[float, Array]:
        """Return the mean loss and its gradient, without penalty, from one pass."""

    @abstractmethod
    def loss_gradient_and_variance(self, x: Array, rows: Array | None) -> tuple[float, Array, float]:
        """Also return the sample variance of the rows' gradients, summed over the parameters."""

    @abstractmethod
    def hessian(self, x: Array, rows: Array | None = None) -> Callable[[Array], Array]:
        """Return the function that multiplies a vector by the Hessian at `x`, L2 included."""

    def curvature(self) -> Curvature:
        """Return the view that Newton's method works through."""
        raise NotImplementedError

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
    def amortising_batch(self) -> int:
        """Return the batch size whose rows cost as much as updating every parameter once."""

    @abstractmethod
    def table(self, x: Array, entries: Array | None = None) -> Table:
        """Build a gradient table at `x`, or around earlier `entries` if they fit this problem."""

    @abstractmethod
    def sweeper(self, sweep: Sweep) -> Callable[[Array, Array], SweepResult]:
        """Return a function of `(order, steps)` that runs the sweep.

        Consecutive blocks of the rows in `order` make one step each. `steps` holds one step size
        per block, or one for all.
        """

    def dual_sweeper(self, x: Array) -> Callable[[Array], Ascent]:
        """Return a function that takes a dual coordinate step for each row of an order of all rows.

        It changes `x`, which must start at zero.
        """
        raise NotImplementedError

    def online_sweeper(
        self, x: Array, rate: float, memory: float, state: dict[str, Any]
    ) -> Callable[[Array], float]:
        """Return a function that updates `x` and `state` by `scale_free`'s steps over an order of rows."""
        raise NotImplementedError

    @abstractmethod
    def to_portable(self, x: Array) -> Array:
        """Return `x` as a NumPy array in the order that saved models use."""

    @abstractmethod
    def from_portable(self, saved: Array) -> Array:
        """Return a fresh parameter vector from what `to_portable` gave."""
