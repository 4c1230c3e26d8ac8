"""SARAH and SARAH+."""

from collections.abc import Iterator
from dataclasses import dataclass

from sksg.checks import check_choice, check_flag, check_number
from sksg.problem import Problem, Recursive
from sksg.solvers.base import Epoch, Run, inverse
from sksg.solvers.registry import register
from sksg.solvers.sweeping import SweepSolver, proximal


@register("sarah")
@dataclass(eq=False, repr=False, kw_only=True)
class SARAH(SweepSolver):
    """SARAH (Nguyen, Liu, Scheinberg and Takac, 2017): `v += g_i(x) - g_i(previous x); x -= step * v`.

    An epoch sets `v` to the full gradient and takes the inner steps, the first along `v` itself.

    Parameters
    ----------
    inner_steps : int or None, default=None
        None makes one pass.
    restart : {"random", "last"}, default="random"
        The inner iterate that starts the next epoch. A random one is drawn first, and the steps
        that would follow it are not taken.
    plus : bool, default=False
        SARAH+: end the epoch once `|v|^2 <= gamma |v_0|^2`, and restart from the last iterate.
    gamma : float, default=0.125
    replace : bool, default=False
        Draw rows with replacement instead of reshuffling them every pass.
    """

    inner_steps: int | None = None
    restart: str = "random"
    plus: bool = False
    gamma: float = 0.125

    def check(self) -> None:
        super().check()
        check_number("inner_steps", self.inner_steps, "[1, 4e9]", integer=True, also=(None,))
        check_choice("restart", self.restart, ("random", "last"))
        check_flag("plus", self.plus)
        check_number("gamma", self.gamma, "(0, 1]")

    def automatic_batch(self, problem: Problem) -> int:
        return problem.amortising_batch()

    def first_step(self, problem: Problem, run: Run) -> float:
        return inverse(2 * self.smoothness(problem, run))

    def epochs(self, problem: Problem, run: Run) -> Iterator[Epoch]:
        m = int(self.inner_steps or problem.n_rows // self.batch_size(problem, run))
        # A chunk is seen once, so it must not draw zero steps.
        last = self.plus or self.restart == "last" or run.streaming
        while True:
            loss, gradient = problem.loss_and_gradient(run.x)
            # The sweep may visit few rows, so the value at its start says more than their mean.
            value = loss + problem.penalty(run.x)
            recursive = Recursive(run.x.copy(), gradient, self.gamma if self.plus else None)
            n_steps = m if last else run.sampler.integer(m + 1)
            epoch = next(self.sweeps(problem, run, proximal(problem), recursive, n_steps=n_steps))
            yield epoch._replace(objective=value)
