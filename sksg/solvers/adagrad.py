"""AdaGrad."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from sksg.compiling.inlining import inlined
from sksg.core.checks import check_number
from sksg.core.problem import Problem
from sksg.core.sweep import Update
from sksg.formulas.penalties import soft_threshold
from sksg.schedules import Annealed, Constant, Schedule
from sksg.solvers.base import Epoch, Run
from sksg.solvers.registry import register
from sksg.solvers.sweeping import SweepSolver, Triple, modest_batch


@inlined
def adagrad_step(
    w: float,
    g: float,
    squares: float,
    b: float,
    step: float,
    l1: float,
    t: int,
    travel: float,
    constants: tuple,
) -> Triple:
    squares += g * g
    rate = step / math.sqrt(squares + constants[0])
    return soft_threshold(w - rate * g, rate * l1), squares, b


@register("adagrad")
@dataclass(eq=False, repr=False, kw_only=True)
class AdaGrad(SweepSolver):
    """AdaGrad (Duchi, Hazan and Singer, 2011): `G += g^2; x -= step * g / sqrt(G + epsilon)`.

    Parameters
    ----------
    epsilon : float, default=1e-10
    replace : bool, default=False
        Draw rows with replacement instead of reshuffling them every epoch.
    """

    epsilon: float = 1e-10

    noisy = True

    def check(self) -> None:
        super().check()
        check_number("epsilon", self.epsilon, "(0, inf)")

    def automatic_batch(self, problem: Problem) -> int:
        return modest_batch(problem)

    def default_schedule(self, problem: Problem, step_is_given: bool, streaming: bool) -> Schedule:
        # G already makes the steps decay.
        return Constant() if step_is_given else Annealed(rows=1e6)

    def first_step(self, problem: Problem, run: Run) -> float:
        return 2 * problem.parameter_scale()

    def epochs(self, problem: Problem, run: Run) -> Iterator[Epoch]:
        update = Update(adagrad_step, (self.epsilon,), idle="rests", n_states=1)
        if run.rows_in_stream and "a" not in run.state and not run.step_is_given:
            run.state["a"] = problem.zeros() + self._squares_so_far(problem, run)
        return self.sweeps(problem, run, update)

    def _squares_so_far(self, problem: Problem, run: Run) -> float:
        """Return the `G` at which a batch counts for its share of the rows, after another solver's.

        From zero, the first steps would be full ones and undo that solver's model.
        """
        curvature = float(problem.row_smoothness().mean()) / problem.n_parameters
        return (run.pace.eta0 * curvature * run.rows_in_stream / self.batch_size(problem, run)) ** 2
