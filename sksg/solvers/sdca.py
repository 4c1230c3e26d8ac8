"""Stochastic dual coordinate ascent."""

import math
from collections.abc import Generator, Iterator
from dataclasses import dataclass

import numpy as np

from sksg.checks import check_number
from sksg.formulas.losses import Loss
from sksg.problem import Problem
from sksg.solvers.base import Epoch, Run, StepFree
from sksg.solvers.newton import newton_epochs
from sksg.solvers.registry import register


@register("sdca")
@dataclass(eq=False, repr=False, kw_only=True)
class SDCA(StepFree):
    """Dual coordinate ascent (Shalev-Shwartz and Zhang, 2013): an exact step for one row at a time.

    It is at its best on wide, sparse data, and stops on the duality gap. It needs a penalty and
    starts from zero, so it leaves to `newton` a fit without one, a warm start and a stream. Where L2
    is weak or absent, each sweep is a proximal point step; without L2, an epoch has four sweeps.

    Parameters
    ----------
    patience : float, default=80
        `newton` also takes over once the gap's rate says that more than this many epochs remain.
        A loss with a kink gets four times as many.
    """

    patience: float = 80

    row_by_row = True

    def check(self) -> None:
        check_number("patience", self.patience)

    @classmethod
    def takes_loss(cls, loss: Loss) -> bool:
        return loss.has_optimum and loss.name not in ("poisson", "sigmoid_squared")

    def same_on_csr(self, l1: float) -> bool:
        return True

    def epochs(self, problem: Problem, run: Run) -> Iterator[Epoch]:
        if (problem.l1 or problem.l2) and not (run.x.any() or run.streaming):
            yield from self._ascent(problem, run)
            if not problem.value(run.x) < problem.baseline():
                run.x[:] = 0
        yield from newton_epochs(problem, run)

    def _ascent(self, problem: Problem, run: Run) -> Generator[Epoch, None, None]:
        n, x = problem.n_rows, problem.zeros()
        sweep, rows = problem.dual_sweeper(x), np.arange(n, dtype=np.uint32)
        gaps: list[float] = []
        patience, optimism = self.patience * (1 if problem.loss.smooth else 4), 1.0
        while True:
            for _ in range(1 if problem.l2 else 4):
                loss, estimate, bound = sweep(run.sampler.shuffled(rows) if run.shuffle else rows)
            value, gap = loss + problem.penalty(x), math.inf
            if not value + estimate < 50 * run.baseline:
                return
            gaps.append(min([max(estimate, 1e-300), *gaps[-1:]]))
            recent = gaps[-max(7, len(gaps) * 2 // 3) :]
            rate = (recent[-1] / recent[0]) ** (1 / max(1, len(recent) - 1))
            # The rows' gaps at their visits are free, and tell when the real one is worth a pass.
            if run.tol is not None and estimate * rate**0.5 * optimism <= run.allowance(value):
                value = problem.value(x)
                gap = max(value - bound, 0.0)
                optimism = max(1.0, (gap / gaps[-1]) ** 0.5)
            run.move(x, n)
            yield Epoch(value, 1.0, n, gap)
            goal = run.allowance(value) or 1e-12 * value
            slow = len(gaps) >= max(8, patience / 4) and gaps[-1] * rate**patience > goal
            # Near the optimum of a kink with L1, which is nearly a linear program, Newton is slower still.
            stays = problem.l1 and not problem.loss.smooth and estimate < value / 20
            if (slow and not stays) or gaps[-1] < goal / 1e6:
                return
