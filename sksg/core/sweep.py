"""A sweep: many small steps, which a solver describes and a backend takes in one compiled loop."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

Array = np.ndarray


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
