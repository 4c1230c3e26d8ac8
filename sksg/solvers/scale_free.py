"""The solver for streams."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import cast

import numpy as np

from sksg.core.checks import check_number
from sksg.core.problem import Problem, RowByRow
from sksg.solvers.base import Epoch, Run, StepFree
from sksg.solvers.registry import register


@register("scale_free")
@dataclass(eq=False, repr=False, kw_only=True)
class ScaleFree(StepFree):
    """One untuned pass over raw data: a running scaler, AdaGrad's rates, and a mean of the late iterates.

    Each row updates the scaler and then the weights of its non-zero features, by
    follow-the-regularised-leader (McMahan, 2011), which keeps L1's zeros. A row far outside the
    range seen so far counts for little or nothing. Units do not affect its steps, even with
    `standardize=False`, which only states the penalty in the units of the data.

    Parameters
    ----------
    memory : int or None, default=None
        Forget: learn from about this many of the latest rows. None never forgets.
    rate : float, default=2
        Scales every step. The default suits any data.
    """

    memory: int | None = None
    rate: float = 2.0

    noisy = True
    row_by_row = True
    online = True
    tolerance = 1e-3

    def check(self) -> None:
        check_number("memory", self.memory, "[10, inf)", integer=True, also=(None,))
        check_number("rate", self.rate, "(0, 1000]")

    def is_noisy(self, problem: Problem) -> bool:
        """Its steps shrink by themselves, so a plateau need not end the fit."""
        return self.memory is not None

    def epochs(self, problem: Problem, run: Run) -> Iterator[Epoch]:
        n, x = problem.n_rows, run.x.copy()
        sweep = cast(RowByRow, problem).online_sweeper(x, self.rate, self.memory or np.inf, run.state)
        rows = np.arange(n, dtype=np.uint32)
        while True:
            sweep(run.sampler.shuffled(rows) if run.shuffle else rows)
            run.move(x, n)
            yield Epoch(problem.value(x), self.rate, 1)
