"""SARAH and SARAH+."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from sksg.core.checks import check_choice, check_flag, check_number
from sksg.core.problem import Problem
from sksg.core.sweep import Recursive
from sksg.solvers.base import Epoch, Run, inverse
from sksg.solvers.registry import register
from sksg.solvers.sweeping import SweepSolver, proximal

# The estimate's squared error grows as step^2 * inner steps / batch size, and nothing corrects it within an
# epoch. On real data, the step 1 / (2 L) is safe up to this many inner steps per row of the batch.
_STEPS_PER_BATCH_ROW = 100


@register("sarah")
@dataclass(eq=False, repr=False, kw_only=True)
class SARAH(SweepSolver):
    """SARAH (Nguyen, Liu, Scheinberg and Takac, 2017): `v += g_i(x) - g_i(previous x); x -= step * v`.

    An epoch sets `v` to the full gradient and takes the inner steps, the first along `v` itself.

    Unlike the paper, `eta0="auto"` comes with a batch of a tenth of the root of the rows. With a smaller
    batch, the step is shorter than the paper's `1 / (2 L)`.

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

    def batch_size(self, problem: Problem, run: Run) -> int:
        size = super().batch_size(problem, run)
        if run.batch_size or run.step_is_given:
            return size
        return max(size, math.ceil(math.sqrt(problem.n_rows / _STEPS_PER_BATCH_ROW)))

    def first_step(self, problem: Problem, run: Run) -> float:
        steps_per_batch_row = self._inner_steps(problem, run) / self.batch_size(problem, run)
        excess = max(1.0, steps_per_batch_row / _STEPS_PER_BATCH_ROW)
        return inverse(2 * self.smoothness(problem, run)) / math.sqrt(excess)

    def _inner_steps(self, problem: Problem, run: Run) -> int:
        return int(self.inner_steps or problem.n_rows // self.batch_size(problem, run))

    def epochs(self, problem: Problem, run: Run) -> Iterator[Epoch]:
        m = self._inner_steps(problem, run)
        # A chunk is seen once, so it must not draw zero steps.
        last = self.plus or self.restart == "last" or run.streaming
        while True:
            loss, gradient = problem.loss_and_gradient(run.x)
            # The sweep may visit few rows, so the value at its start says more than their mean.
            value = loss + problem.penalty(run.x)
            recursive = Recursive(run.x.copy(), gradient, self.gamma if self.plus else None)
            n_steps = m if last else run.sampler.integer(m + 1)
            epoch = next(self.sweeps(problem, run, proximal(problem), recursive, n_steps=n_steps))
            yield epoch if run.streaming else epoch._replace(objective=value)
