"""Stochastic dual coordinate ascent."""

import math
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import cast

import numpy as np

from sksg.core.checks import check_number
from sksg.core.problem import Problem, RowByRow
from sksg.formulas.losses import Loss
from sksg.solvers.base import Epoch, Run, StepFree
from sksg.solvers.newton.line_search import ROUNDING
from sksg.solvers.newton.reuse import MAX_MATRIX
from sksg.solvers.newton.solver import newton_epochs
from sksg.solvers.registry import register

_SWEEPS_WITHOUT_L2 = 4
_ASTRAY = 50  # Times the objective at zero.
_MOST_EPOCHS = 800  # Leaves Newton's method a share of the default budget.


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
        A loss with a kink gets four times as many, or sixteen with L1 on over 2,048 parameters.
    """

    patience: float = 80

    row_by_row = True
    chooses_alpha = True
    passes = "between sweeps"

    def check(self) -> None:
        check_number("patience", self.patience)

    @classmethod
    def takes_loss(cls, loss: Loss) -> bool:
        return loss.has_dual_step

    def same_on_csr(self, l1: float) -> bool:
        return True

    def epochs(self, problem: Problem, run: Run) -> Iterator[Epoch]:
        if problem.penalty and not (run.x.any() or run.streaming):
            yield from self._ascent(problem, run)
            if not problem.value(run.x) < problem.baseline():
                run.x[:] = 0
        yield from newton_epochs(problem, run)

    def _ascent(self, problem: Problem, run: Run) -> Generator[Epoch]:
        n, x = problem.n_rows, problem.zeros()
        sweep, rows = cast(RowByRow, problem).dual_sweeper(x), np.arange(n, dtype=np.uint32)
        trend, optimism = _Trend(), 1.0
        while True:
            for _ in range(1 if problem.l2 else _SWEEPS_WITHOUT_L2):
                loss, estimate, bound = sweep(run.sampler.shuffled(rows) if run.shuffle else rows)
            value, gap = loss + problem.penalty(x), math.inf
            # Gross targets can leave a difference of values too few digits. Newton's method uses slopes.
            if (
                not value + estimate < _ASTRAY * run.baseline
                or 0 < run.allowance(value) < 2 * ROUNDING * value
            ):
                return
            trend.note(estimate)
            # The rows' gaps at their visits are free, and tell when the real one is worth a pass.
            if run.tol is not None and estimate * trend.rate**0.5 * optimism <= run.allowance(value):
                value = problem.value(x)
                gap = max(value - bound, 0.0) + ROUNDING * value
                optimism = max(1.0, (gap / trend.gaps[-1]) ** 0.5)
            run.move(x, n)
            yield Epoch(value, 1.0, n, gap)
            if trend.is_hopeless(run.allowance(value) or 1e-12 * value, self._patience(problem)):
                return

    def _patience(self, problem: Problem) -> float:
        """Newton's method is slow at a kink, and slowest with L1 on too many weights for a matrix."""
        if problem.loss.smooth:
            return self.patience
        return self.patience * (16 if problem.l1 and problem.n_parameters**2 > MAX_MATRIX else 4)


class _Trend:
    """The least gap after each epoch, and the factor by which it has lately fallen per epoch."""

    def __init__(self) -> None:
        self.gaps: list[float] = []

    def note(self, gap: float) -> None:
        self.gaps.append(min([max(gap, 1e-300), *self.gaps[-1:]]))
        recent = self.gaps[-max(7, len(self.gaps) * 2 // 3) :]
        self.rate = (recent[-1] / recent[0]) ** (1 / max(1, len(recent) - 1))

    def is_hopeless(self, goal: float, patience: float) -> bool:
        """A gap far below the goal that has not ended the fit is lost in rounding."""
        gap, epochs = self.gaps[-1], len(self.gaps)
        slow = epochs >= max(8, patience / 4) and gap * self.rate**patience > goal
        return slow or gap < goal / 1e6 or epochs >= _MOST_EPOCHS
