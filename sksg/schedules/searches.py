"""Step sizes found by trying them along the gradient."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from scipy.optimize import brentq

from sksg.core.checks import check_choice, check_number
from sksg.core.problem import Array, Problem
from sksg.schedules.base import Schedule


class Point(NamedTuple):
    x: Array
    value: float
    gradient: Array

    @classmethod
    def at(cls, problem: Problem, x: Array) -> Point:
        return cls(x, *problem.value_and_gradient(x))

    def descended(self, problem: Problem, step: float) -> Point:
        return Point.at(problem, problem.shrink(self.x - step * self.gradient, step))


@dataclass(eq=False, repr=False)
class LineSearch(Schedule):
    """A rule that picks each step from the objective itself, starting from `eta0`."""

    def search(
        self, problem: Problem, here: Point, eta0: float, memory: dict[str, Any]
    ) -> tuple[float, Point] | None:
        """Return a step and where it leads, or None if no step lowers the objective."""
        raise NotImplementedError


@dataclass(eq=False, repr=False)
class Armijo(LineSearch):
    """Shorten the step until `f(x - step g) <= f(x) - sufficient * step * |g|^2`.

    With L1, `g` is the move per unit of step, soft-threshold included. A network takes a
    step below a fifth of `1 / L` unchecked, since a search would jam at the kinks of its units.

    Parameters
    ----------
    cut : float, default=0.5
        What a rejected step is multiplied by.
    sufficient : float, default=1e-4
    max_trials : int, default=100
    start : {"eta0", "secant"}, default="eta0"
        The first trial of every search: `eta0`, or the inverse of the curvature along the previous
        move (Barzilai and Borwein, 1988), which needs far fewer steps.
    """

    cut: float = 0.5
    sufficient: float = 1e-4
    max_trials: int = 100
    start: str = "eta0"

    def check(self) -> None:
        check_number("cut", self.cut, "(0, 1)")
        check_number("sufficient", self.sufficient, "(0, 1)")
        check_number("max_trials", self.max_trials, "[1, inf)", integer=True)
        check_choice("start", self.start, ("eta0", "secant"))

    def search(
        self, problem: Problem, here: Point, eta0: float, memory: dict[str, Any]
    ) -> tuple[float, Point] | None:
        if not (problem.is_linear or "least" in memory):
            memory["least"] = 0.2 / (problem.smoothness() + problem.l2 or 1.0)
        least = memory.get("least", 0.0)
        step = max(memory.get("guess", eta0), least)
        for _ in range(self.max_trials):
            there = here.descended(problem, step)
            move = there.x - here.x
            distance = float(move @ move)
            if distance == 0:
                break
            if there.value <= here.value - self.sufficient * distance / step or step <= least:
                if self.start == "secant":
                    change = there.gradient - here.gradient
                    curvature = float(move @ change)
                    memory["guess"] = curvature / float(change @ change) if curvature > 0 else 2 * step
                return step, there
            step *= self.cut
        return None


@dataclass(eq=False, repr=False)
class Exact(LineSearch):
    """Step to the minimum along the gradient, where the next gradient is orthogonal to this one."""

    def search(
        self, problem: Problem, here: Point, eta0: float, memory: dict[str, Any]
    ) -> tuple[float, Point] | None:
        slopes = {0.0: -float(here.gradient @ here.gradient)}
        latest = 0.0, here

        def slope(step: float) -> float:
            nonlocal latest
            if step not in slopes:
                latest = step, here.descended(problem, step)
                value = -float(latest[1].gradient @ here.gradient)
                # Calling this zero ends the root search; on a quadratic, after its first secant.
                slopes[step] = 0.0 if abs(value) <= -1e-10 * slopes[0.0] else value
            return slopes[step]

        low, high = 0.0, memory.get("guess", eta0)
        for _ in range(200):
            if not math.isfinite(slope(high)):
                high = (low + high) / 2
            elif slope(high) < 0:
                low, high = high, 2 * high
            else:
                step = brentq(slope, low, high, xtol=1e-12 * high, disp=False)
                there = latest[1] if latest[0] == step else here.descended(problem, step)
                memory["guess"] = 2 * step or eta0
                return (step, there) if there.value < here.value else None
        return None
