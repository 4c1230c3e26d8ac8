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
        return self.sweeps(problem, run, update)
