"""Adam."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from sksg.compiling.inlining import inlined
from sksg.core.checks import check_number
from sksg.core.problem import Problem
from sksg.core.sweep import Update
from sksg.formulas.elementary import like
from sksg.formulas.penalties import soft_threshold
from sksg.solvers.base import Epoch, Run
from sksg.solvers.registry import register
from sksg.solvers.sweeping import SweepSolver, Triple, modest_batch


@inlined
def adam_step(
    w: float, g: float, v: float, q: float, step: float, l1: float, t: int, travel: float, constants: tuple
) -> Triple:
    beta_1, beta_2, epsilon = constants[0], constants[1], constants[2]
    v = beta_1 * v + like(1 - beta_1, w) * g
    q = beta_2 * q + like(1 - beta_2, w) * g * g
    # As factors, the corrections are computed once per step instead of dividing every weight.
    unbias_1 = like(1 / (1 - math.pow(beta_1, float(t))), w)
    unbias_2 = like(1 / (1 - math.pow(beta_2, float(t))), w)
    rate = step / (math.sqrt(q * unbias_2) + epsilon)
    return soft_threshold(w - rate * v * unbias_1, rate * l1), v, q


@register("adam")
@dataclass(eq=False, repr=False, kw_only=True)
class Adam(SweepSolver):
    """Adam (Kingma and Ba, 2015): `x -= step * v / (sqrt(q) + epsilon)`.

    `v` and `q` are moving averages of `g` and `g^2`, corrected for starting at zero.

    Parameters
    ----------
    beta_1 : float, default=0.9
        How much of `v` each step keeps.
    beta_2 : float, default=0.999
        How much of `q` each step keeps.
    epsilon : float, default=1e-8
    replace : bool, default=False
        Draw rows with replacement instead of reshuffling them every epoch.
    """

    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8

    noisy = True

    def check(self) -> None:
        super().check()
        check_number("beta_1", self.beta_1, "[0, 1)")
        check_number("beta_2", self.beta_2, "[0, 1)")
        check_number("epsilon", self.epsilon, "(0, inf)")

    def automatic_batch(self, problem: Problem) -> int:
        return max(modest_batch(problem), problem.amortising_batch())

    def first_step(self, problem: Problem, run: Run) -> float:
        return 0.2 * problem.parameter_scale()

    def epochs(self, problem: Problem, run: Run) -> Iterator[Epoch]:
        update = Update(adam_step, (self.beta_1, self.beta_2, self.epsilon), n_states=2)
        return self.sweeps(problem, run, update)
