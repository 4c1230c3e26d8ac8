"""What a solver is, and what it is given to work with."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from sksg.core.problem import Array, Problem
from sksg.core.sampler import Sampler
from sksg.core.sweep import Average
from sksg.formulas.losses import Loss
from sksg.schedules import Adaptive, Annealed, Constant, LineSearch, Schedule
from sksg.schedules.base import Pace

NETWORK_TOLERANCE = 1e-2


class Epoch(NamedTuple):
    """A solver's report of one epoch."""

    objective: float
    """Whatever is known for free: the mean over the epoch's steps, or the value at its end."""
    step: float
    sample_size: int
    gap: float | None = None
    """The solver's own estimate of how far the objective is above the optimum, if it has one."""
    moved: bool = True
    """False for an epoch of rejected steps, which says nothing about a plateau."""


class Iteration(NamedTuple):
    """An entry for the history, from a solver that `reports_iterations`."""

    objective: float
    step: float
    sample_size: int
    details: dict[str, float]


@dataclass
class Run:
    """The state of one call to `fit` or `partial_fit`."""

    x: Array
    """The parameters. Change them with `move` or a sweep."""
    pace: Pace
    sampler: Sampler
    batch_size: int | None = None
    """None where the solver is to choose."""
    shuffle: bool = True
    step_is_given: bool = False
    schedule_is_default: bool = True
    streaming: bool = False
    rows_in_stream: int = 0
    """The rows that came before this chunk."""
    tol: float | None = None
    baseline: float = 0.0
    """The objective of the all-zero model: the yardstick for "tiny" and "huge"."""
    ceiling: float = math.inf
    """The most that `tol` is relative to, where gross targets inflate every model's objective."""
    earlier_objective: float = math.inf
    """What the previous call last reported."""
    floor: float = 1e-10
    """The share of that below which `tol` is no longer relative, so that a perfect fit ends."""
    state: dict[str, Any] = field(default_factory=dict)
    """Numbers and parameter vectors that the solver needs to carry on. Saved with the model."""
    cache: dict[str, Any] = field(default_factory=dict)
    """What the solver could rebuild. A warm start gets it back, but it is never saved."""
    scratch: dict[str, Any] = field(default_factory=dict)
    """What holds for this call only."""
    rows_seen: int = 0
    average: Average | None = None
    average_from: int = 1
    """The value of `rows_seen` at which iterates start to count in the average."""

    def move(self, x: Array, rows: int) -> None:
        """Take a step to `x` that was computed from this many rows."""
        self.x[:] = x
        self.rows_seen += rows
        if self.average and self.rows_seen >= self.average_from:
            self.average.total += x
            self.average.count += 1

    def sample(self, n: int, size: int) -> Array:
        """Return `size` distinct rows out of `n`: random ones, or without `shuffle` the next in turn."""
        if self.shuffle:
            return self.sampler.subset(n, size)
        start = self.state.get("next_row", 0)
        self.state["next_row"] = (start + int(size)) % n
        return np.arange(start, start + size) % n

    def relative(self, gap: float, value: float) -> float:
        """Return a gap as `tol` measures it."""
        return gap / (self._reference(value - gap) or 1.0)

    def allowance(self, value: float) -> float:
        """Return the gap that `tol` permits below this value."""
        tol = self.tol or 0.0
        return tol * self._reference(value / (1 + tol))

    def _reference(self, optimum: float) -> float:
        return max(min(optimum, self.ceiling), self.floor * min(self.baseline, self.ceiling))

    def model(self) -> Array:
        """Return the parameters to predict with."""
        return self.average.total / self.average.count if self.average and self.average.count else self.x


@dataclass(eq=False, repr=False)
class Solver(BaseEstimator):
    """An optimisation method. Its attributes are its parameters; its state goes in the `Run`."""

    noisy: ClassVar[bool] = False
    """Whether a constant step leaves it wandering around the optimum."""
    searches: ClassVar[tuple[type[LineSearch], ...]] = ()
    """The line searches that it can use."""
    takes_step: ClassVar[bool] = True
    takes_schedule: ClassVar[bool] = True
    takes_batches: ClassVar[bool] = True
    takes_l1: ClassVar[bool] = True
    takes_networks: ClassVar[bool] = True
    row_by_row: ClassVar[bool] = False
    """Whether it needs a `RowByRow` problem."""
    online: ClassVar[bool] = False
    """Whether `partial_fit` runs it row by row on raw data, in a table that lives between calls."""
    passes: ClassVar[Literal["few", "between sweeps", "many"]] = "many"
    """How often it evaluates rows outside a sweep. Unless "many", array code does that on small data."""
    chooses_alpha: ClassVar[bool] = False
    """Whether, given a `tol`, `alpha="auto"` is searched for. Otherwise it is a closed form."""
    reports_iterations: ClassVar[bool] = False
    """Whether its history comes from each `Iteration` that it yields between epochs."""
    tolerance: ClassVar[float] = 1e-6
    """What `tol="auto"` stands for, unless it is noisy."""

    @classmethod
    def takes_loss(cls, loss: Loss) -> bool:
        return True

    def check(self) -> None:
        """Raise ValueError if a parameter is invalid."""

    def same_on_csr(self, l1: float) -> bool:
        """Return whether dense and CSR rows give it the same result, so that either may be used."""
        return False

    def is_noisy(self, problem: Problem) -> bool:
        """At a kink, even an exact gradient does not shrink near the optimum."""
        return self.noisy or not problem.loss.smooth

    def default_schedule(self, problem: Problem, step_is_given: bool, streaming: bool) -> Schedule:
        """Return what `learning_rate="auto"` stands for."""
        if step_is_given or not self.is_noisy(problem):
            return Constant()
        if not problem.is_linear:
            # A network's steps stay large for long, and its noise does not turn it back.
            patience = 2 * problem.patience(problem.least_batch())
            return Annealed(rows=50_000) if streaming else Adaptive(0.3, patience, NETWORK_TOLERANCE)
        # A stream has no epochs to judge its noise by, so its steps decay sooner.
        return Annealed(rows=100) if streaming else Annealed()

    def first_step(self, problem: Problem, run: Run) -> float:
        """Return what `eta0="auto"` stands for."""
        return inverse(problem.smoothness() + problem.l2)

    def epochs(self, problem: Problem, run: Run) -> Iterator[Epoch | Iteration]:
        """Improve `run.x`, yielding after each epoch. Return if no progress is possible.

        The caller may stop after any yield, so `run` must be up to date by then.
        """
        raise NotImplementedError


@dataclass(eq=False, repr=False)
class StepFree(Solver):
    """A method for linear models that takes no step size and no batch size."""

    takes_networks = False
    takes_step = False
    takes_schedule = False
    takes_batches = False

    def default_schedule(self, problem: Problem, step_is_given: bool, streaming: bool) -> Schedule:
        return Constant()

    def first_step(self, problem: Problem, run: Run) -> float:
        return 1.0


def inverse(smoothness: float) -> float:
    """Return the step for this smoothness. Any step suits a flat objective."""
    return 1 / smoothness if smoothness else 1.0
