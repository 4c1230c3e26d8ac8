"""Schedules that react to how the fit goes."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from sksg.core.checks import check_number
from sksg.core.problem import Array, Problem
from sksg.schedules.base import Feedback, Schedule

_SPENT = 1e-6  # A level this far below `eta0` no longer moves the model.


@dataclass(eq=False, repr=False)
class Adaptive(Schedule):
    """Keep the step while the objective falls, and cut it on a plateau.

    Parameters
    ----------
    cut : float, default=0.2
        What the step is multiplied by.
    n_iter_no_change : int or None, default=None
        The epochs that make a plateau. None takes the estimator's `n_iter_no_change`.
    tol : float or None, default=None
        The relative fall that ends a plateau. None takes the estimator's `tol` if that is a
        number, else 1e-3.
    """

    cut: float = 0.2
    n_iter_no_change: int | None = None
    tol: float | None = None

    inherits = ("n_iter_no_change", "tol")

    def check(self) -> None:
        check_number("cut", self.cut, "(0, 1)")
        check_number("n_iter_no_change", self.n_iter_no_change, "[1, inf)", integer=True)
        check_number("tol", self.tol)

    def after_epoch(self, memory: dict[str, Any], feedback: Feedback) -> None:
        assert self.tol is not None and self.n_iter_no_change is not None
        if "best" not in memory or feedback.objective < memory["best"] * (1 - self.tol):
            memory.update(best=feedback.objective, stale=0)
            return
        memory["stale"] += 1
        if memory["stale"] >= self.n_iter_no_change and self.can_lower_noise(memory):
            memory.update(factor=memory["factor"] * self.cut, stale=0)

    def can_lower_noise(self, memory: dict[str, Any]) -> bool:
        return memory["factor"] > _SPENT


@dataclass(eq=False, repr=False)
class BoldDriver(Schedule):
    """Evaluate the objective after each epoch; lengthen the step if it fell, else shorten it.

    An epoch is undone only if its objective is not finite.

    Parameters
    ----------
    growth : float, default=1.05
    cut : float, default=0.5
    """

    growth: float = 1.05
    cut: float = 0.5

    restores: ClassVar[bool] = True

    def check(self) -> None:
        check_number("growth", self.growth, "[1, inf)")
        check_number("cut", self.cut, "(0, 1)")

    def before_epoch(self, memory: dict[str, Any], problem: Problem, x: Array) -> None:
        if "value" not in memory:
            memory["value"] = problem.value(x)

    def after_epoch(self, memory: dict[str, Any], feedback: Feedback) -> None:
        value = feedback.problem.value(feedback.x)
        memory["factor"] *= self.growth if value < memory["value"] else self.cut
        if feedback.streaming:  # Values on different chunks do not compare.
            del memory["value"]
        elif math.isfinite(value):
            memory["value"] = value

    def after_overflow(self, memory: dict[str, Any]) -> None:
        memory["factor"] *= self.cut

    def can_lower_noise(self, memory: dict[str, Any]) -> bool:
        return memory["factor"] > _SPENT


@dataclass(eq=False, repr=False)
class Annealed(Schedule):
    """The untuned schedule for noisy steps.

    After `r` rows the step is `level / sqrt(1 + r / rows)`. In `fit`, the level also falls when two
    successive epochs move in opposite directions, which is the mark of noise (after Kesten, 1958),
    and rises when they agree, as far as keeps the step below `eta0`.

    Parameters
    ----------
    rows : float, default=2000
    """

    rows: float = 2000

    def check(self) -> None:
        check_number("rows", self.rows, "(0, inf)")

    def steps(self, level: float, t: int, count: int, batch_size: int) -> Array:
        sizes = np.arange(t, t + count, dtype=float)
        sizes *= batch_size / self.rows
        sizes += 1
        return np.divide(level, np.sqrt(sizes, out=sizes), out=sizes)

    def before_epoch(self, memory: dict[str, Any], problem: Problem, x: Array) -> None:
        memory["start"] = x.copy()

    def after_epoch(self, memory: dict[str, Any], feedback: Feedback) -> None:
        move, before = feedback.x - memory.pop("start"), memory.pop("move", None)
        if feedback.streaming:
            return
        memory["move"] = move
        memory["rows"] = memory.get("rows", 0) + feedback.problem.n_rows
        if before is not None:
            cosine = float(move @ before) / (math.sqrt(float(move @ move) * float(before @ before)) or 1.0)
            # Pure noise gives a cosine of -1/2, and pure drift 1.
            factor = memory["factor"] * 2 ** (cosine + 0.25)
            memory["factor"] = min(factor, math.sqrt(1 + memory["rows"] / self.rows))

    def can_lower_noise(self, memory: dict[str, Any]) -> bool:
        return memory["factor"] > _SPENT
