"""L-BFGS, with the orthant-wise form for L1."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sksg.checks import check_number
from sksg.formulas.losses import Loss
from sksg.problem import Array, Problem
from sksg.schedules import Constant, Schedule
from sksg.schedules.searches import Point
from sksg.solvers.base import Epoch, Run, Solver
from sksg.solvers.registry import register

Pairs = list[tuple[Array, Array, float]]


@register("lbfgs")
@dataclass(eq=False, repr=False, kw_only=True)
class LBFGS(Solver):
    """L-BFGS on all rows (Nocedal, 1980); with L1, OWL-QN (Andrew and Gao, 2007). It takes no step size.

    Parameters
    ----------
    n_pairs : int, default=10
        How many past moves model the curvature. Each takes twice the memory of the parameters.
    """

    n_pairs: int = 10

    takes_step = False
    takes_schedule = False
    takes_batches = False

    @classmethod
    def takes_loss(cls, loss: Loss) -> bool:
        return loss.smooth

    def check(self) -> None:
        check_number("n_pairs", self.n_pairs, "[1, inf)", integer=True)

    def default_schedule(self, problem: Problem, step_is_given: bool, streaming: bool) -> Schedule:
        return Constant()

    def first_step(self, problem: Problem, run: Run) -> float:
        return 1.0

    def epochs(self, problem: Problem, run: Run) -> Iterator[Epoch]:
        pairs = run.cache["pairs"] = list(run.cache.get("pairs", ()))
        for point, step, gap in descent(problem, Point.at(problem, run.x.copy()), pairs, self.n_pairs):
            run.move(point.x, problem.n_rows)
            yield Epoch(point.value, step, problem.n_rows, gap)


def descent(
    problem: Problem, here: Point, pairs: Pairs, n_pairs: int
) -> Iterator[tuple[Point, float, float]]:
    """Yield each iterate with its step and estimated gap. The last, where no step helps, has gap 0."""
    values, slope = [here.value], steepest(problem, here)
    while True:
        found = _search(problem, here, slope, pairs)
        if not found and pairs:
            pairs.clear()
            found = _search(problem, here, slope, pairs)
        if not found:
            yield here, 0.0, 0.0
            return
        step, there = found
        move, change = there.x - here.x, there.gradient - here.gradient
        if problem.l1:  # Weights held at zero are no part of the curvature that the moves meet.
            change[move == 0] = 0
        if (bend := float(move @ change)) > 0:
            pairs.append((move, change, bend))
            del pairs[:-n_pairs]
        here, slope = there, steepest(problem, there)
        values.append(here.value)
        window = max(8, len(values) // 5)
        recent = values[-1 - window] - here.value if len(values) > window else math.inf
        yield here, step, min(10 * recent, gap_bound(problem, slope)) if problem.loss.smooth else math.inf


def steepest(problem: Problem, point: Point) -> Array:
    """Return the subgradient of least norm."""
    if not problem.l1:
        return point.gradient
    slope, w = point.gradient.copy(), point.x[: problem.n_penalised]
    part = slope[: problem.n_penalised]
    part += np.where(w == 0, -part.clip(-problem.l1, problem.l1), problem.l1 * np.sign(w))
    return slope


def gap_bound(problem: Problem, slope: Array) -> float:
    """Bound the gap by strong convexity. The cap allows for intercepts, which L2 does not reach."""
    return float(slope @ slope) / (2 * min(problem.l2, 1e-4)) if problem.l2 else math.inf


def _direction(here: Point, slope: Array, pairs: Pairs) -> Array:
    """The two-loop recursion. Without pairs, the step that would take a linear objective to zero."""
    if not pairs:
        return slope * (-here.value / (float(slope @ slope) or 1.0))
    direction, weights = -slope, []
    for move, change, bend in reversed(pairs):
        weights.append(float(move @ direction) / bend)
        direction -= weights[-1] * change
    _, change, bend = pairs[-1]
    direction *= bend / (float(change @ change) or math.inf)
    for move, change, bend in pairs:
        direction += (weights.pop() - float(change @ direction) / bend) * move
    return direction


def _search(problem: Problem, here: Point, slope: Array, pairs: Pairs) -> tuple[float, Point] | None:
    """Find a step that meets the weak Wolfe conditions, or failing that any step that helps."""
    direction, m = _direction(here, slope, pairs), problem.n_penalised
    if problem.l1:
        orthant = np.sign(np.where(here.x[:m] == 0, -slope[:m], here.x[:m]))
    rate = float(slope @ direction)
    step, low, high, found = 1.0, 0.0, math.inf, None
    while -step * rate > 1e-16 * here.value and high - low > 0.01 * low and step < 1e9:
        x = here.x + step * direction
        if problem.l1:
            x[:m][x[:m] * orthant <= 0] = 0
        there, move = Point.at(problem, x), x - here.x
        fall = min(0.0, float(slope @ move))
        if there.value < here.value + 1e-4 * fall:
            found, low = (step, there), step
            # Going on until the slope has flattened is what carries the method across kinks.
            if float((there.gradient - here.gradient) @ move) >= -0.1 * fall:
                break
        else:
            high = step
        if low:
            step = min(4 * low, (low + high) / 2)
        else:  # The minimum of the parabola through what is known, kept within a safe range.
            excess = there.value - here.value - step * rate
            step *= min(max(-step * rate / (2 * excess), 0.1), 0.5) if 0 < excess < math.inf else 0.1
    return found
