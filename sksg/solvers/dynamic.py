"""Gradient descent on a growing sample."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from sksg.core.checks import check_choice, check_number
from sksg.core.problem import Problem
from sksg.schedules import Armijo, Constant
from sksg.solvers.base import Epoch, Run, Solver, inverse
from sksg.solvers.gd import searched_steps
from sksg.solvers.registry import register
from sksg.solvers.sweeping import sampled_smoothness


@register("dynamic")
@dataclass(eq=False, repr=False, kw_only=True)
class Dynamic(Solver):
    """Dynamic sampling: `x -= step * g`, with `g` from a fresh sample that grows to all rows.

    `batch_size` is the first sample's size. With `eta0="auto"` the step for `b` rows is
    `1 / (L + Lmax / b)`. On all rows it is `1 / L`, or, if `learning_rate` is "auto" as well and
    the loss is smooth, found by the line search of `gd`.

    Parameters
    ----------
    rule : {"geometric", "norm_test"}, default="geometric"
        Step `k` uses `ceil(batch_size * tau ** k)` rows; or the next sample grows whenever this
        one's variance `V` fails `V / b <= theta^2 |g|^2` (Byrd, Chin, Nocedal and Wu, 2012).
    tau : float, default=1.1
    theta : float, default=0.5
    """

    rule: str = "geometric"
    tau: float = 1.1
    theta: float = 0.5

    def check(self) -> None:
        check_choice("rule", self.rule, ("geometric", "norm_test"))
        check_number("tau", self.tau, "(1, inf)")
        check_number("theta", self.theta, "(0, inf)")

    def first_step(self, problem: Problem, run: Run) -> float:
        bounds = problem.row_smoothness()
        # On all of a chunk's rows, the bound would take longer than its one epoch.
        size, largest = 2000 if run.streaming else problem.n_rows, float(bounds.max())
        whole = sampled_smoothness(problem, size, float(bounds.mean()), largest)
        run.scratch["smoothness"] = whole + problem.l2, largest
        return _safe_step(problem, run, self._first_size(problem, run))

    def epochs(self, problem: Problem, run: Run) -> Iterator[Epoch]:
        n, first, state = problem.n_rows, self._first_size(problem, run), run.state
        untuned = (
            run.schedule_is_default and not run.step_is_given and isinstance(run.pace.schedule, Constant)
        )
        while not (untuned and state.get("size", first) >= n):
            total, used = 0.0, 0
            while used < n:
                value, step, size = self._step(problem, run, first)
                total, used = total + value * size, used + size
            yield Epoch(total / used, step, size)
        yield from searched_steps(problem, run, Armijo(start="secant"))

    def _step(self, problem: Problem, run: Run, first: int) -> tuple[float, float, int]:
        n, state = problem.n_rows, run.state
        size = min(n, state.get("size", first))
        rows = run.sample(n, size) if size < n else None
        testing = self.rule == "norm_test" and size < n
        if testing:
            loss, gradient, variance = problem.loss_gradient_and_variance(run.x, rows)
        else:
            loss, gradient = problem.loss_and_gradient(run.x, rows)
        value, step = loss + problem.penalty(run.x), run.pace.take(size)
        if not run.step_is_given:
            step *= _safe_step(problem, run, size) / _safe_step(problem, run, first)
        x = problem.shrink(run.x - step * problem.add_l2(gradient, run.x), step)

        if testing:
            # With L1, it is the move and not the gradient that vanishes at the optimum.
            signal = (run.x - x) / step if problem.l1 else gradient
            allowed = self.theta**2 * float(signal @ signal)
            state["size"] = max(size, math.ceil(variance / allowed)) if variance < n * allowed else n
        elif size < n:
            state["k"] = state.get("k", 0) + 1
            state["size"] = math.ceil(first * self.tau ** state["k"])
        run.move(x, size)
        return value, step, size

    def _first_size(self, problem: Problem, run: Run) -> int:
        size = run.batch_size or max(16, problem.amortising_batch(), problem.least_batch())
        return max(size, 2) if self.rule == "norm_test" else size


def _safe_step(problem: Problem, run: Run, size: int) -> float:
    whole, largest = run.scratch["smoothness"]
    return inverse(whole + (largest / size if size < problem.n_rows else 0.0))
