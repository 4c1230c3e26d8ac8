"""Gradient descent."""

from collections.abc import Iterator
from dataclasses import dataclass

from sksg.core.problem import Problem
from sksg.schedules import Armijo, Exact, LineSearch, Schedule
from sksg.schedules.searches import Point
from sksg.solvers.base import Epoch, Run, Solver
from sksg.solvers.registry import register


@register("gd")
@dataclass(eq=False, repr=False, kw_only=True)
class GD(Solver):
    """Gradient descent on all rows: `x -= step * grad f(x)`.

    With a schedule, `eta0="auto"` is 1 / L; with a line search it is 1. With neither `eta0` nor
    `learning_rate`, a smooth loss gets `Armijo(start="secant")`.
    """

    searches = (Armijo, Exact)
    takes_batches = False

    def same_on_csr(self, l1: float) -> bool:
        return True

    def default_schedule(self, problem: Problem, step_is_given: bool, streaming: bool) -> Schedule:
        if problem.loss.smooth and not step_is_given:
            return Armijo(start="secant")
        return super().default_schedule(problem, step_is_given, streaming)

    def first_step(self, problem: Problem, run: Run) -> float:
        return 1.0 if isinstance(run.pace.schedule, LineSearch) else super().first_step(problem, run)

    def epochs(self, problem: Problem, run: Run) -> Iterator[Epoch]:
        if isinstance(run.pace.schedule, LineSearch):
            yield from searched_steps(problem, run, run.pace.schedule)
            return
        while True:
            value, gradient = problem.value_and_gradient(run.x)
            step = run.pace.take(problem.n_rows)
            run.move(problem.shrink(run.x - step * gradient, step), problem.n_rows)
            yield Epoch(value, step, problem.n_rows)


def searched_steps(problem: Problem, run: Run, rule: LineSearch) -> Iterator[Epoch]:
    here = Point.at(problem, run.x.copy())
    while found := rule.search(problem, here, run.pace.eta0, run.pace.memory):
        step, here = found
        run.move(here.x, problem.n_rows)
        yield Epoch(here.value, step, problem.n_rows)
    yield Epoch(here.value, 0.0, problem.n_rows)
