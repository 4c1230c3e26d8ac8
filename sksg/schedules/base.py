"""What a schedule is, and the running state of one."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from sksg.core.problem import Array, Problem


class Feedback(NamedTuple):
    """What a schedule may look at between epochs."""

    problem: Problem
    x: Array
    objective: float
    """The epoch's objective, or its validation loss under early stopping."""
    streaming: bool
    """Whether each epoch brings new rows."""


@dataclass(eq=False, repr=False)
class Schedule(BaseEstimator):
    """A step-size rule: a level that changes between epochs, and a decay from step to step.

    A schedule holds parameters only. What it remembers goes in `memory`, a dict of numbers and
    parameter vectors that is saved with the model. `memory["factor"]` is the level over `eta0`.
    """

    restores: ClassVar[bool] = False
    """Whether a non-finite epoch is undone instead of ending the fit."""
    inherits: ClassVar[tuple[str, ...]] = ()
    """The parameters that, if None, follow from the estimator's."""

    def check(self) -> None:
        """Raise ValueError if a parameter is invalid."""

    def steps(self, level: float, t: int, count: int, batch_size: int) -> Array:
        """Return the sizes of `count` steps that follow `t` earlier ones, or one size for them all."""
        return np.array([level])

    def before_epoch(self, memory: dict[str, Any], problem: Problem, x: Array) -> None:
        """Note what is needed of the point where an epoch starts."""

    def after_epoch(self, memory: dict[str, Any], feedback: Feedback) -> None:
        """Set `memory["factor"]` for the next epoch."""

    def after_overflow(self, memory: dict[str, Any]) -> None:
        """Shorten the step after an epoch that was undone. Called only if the schedule `restores`."""

    def can_lower_noise(self, memory: dict[str, Any]) -> bool:
        """Return whether a plateau will be answered with smaller steps, so that it need not end the fit."""
        return False


@dataclass
class Pace:
    """A schedule in use: hands a solver its steps."""

    schedule: Schedule
    eta0: float
    memory: dict[str, Any]
    t: int = 0
    """The steps taken so far."""

    @property
    def level(self) -> float:
        return self.eta0 * self.memory["factor"]

    def derive(self, eta0: float) -> None:
        """Start from a step that was derived from the data, less any earlier `back_off`."""
        self.eta0 = eta0 * self.memory.get("caution", 1.0)

    def back_off(self) -> None:
        """Start over with a quarter of the derived step."""
        self.eta0 /= 4
        self.memory = {"factor": 1.0, "caution": self.memory.get("caution", 1.0) / 4}

    def peek(self, count: int, batch_size: int) -> Array:
        """Return the next `count` step sizes, or one for them all. Add those that are used to `t`."""
        return self.schedule.steps(self.level, self.t, count, batch_size)

    def take(self, batch_size: int) -> float:
        """Return the size of the next step, and count it."""
        step = float(self.peek(1, batch_size)[0])
        self.t += 1
        return step
