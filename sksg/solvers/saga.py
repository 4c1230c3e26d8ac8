"""SAGA."""

from collections.abc import Iterator
from dataclasses import dataclass

from sksg.core.problem import Problem
from sksg.solvers.base import Epoch, Run, inverse
from sksg.solvers.registry import register
from sksg.solvers.sweeping import SweepSolver, proximal


@register("saga")
@dataclass(eq=False, repr=False, kw_only=True)
class SAGA(SweepSolver):
    """SAGA (Defazio, Bach and Lacoste-Julien, 2014): `x -= step * (g_i(x) - t_i + mean(t))`.

    The table `t` holds each row's latest gradient, as one number per row and output.

    Parameters
    ----------
    replace : bool, default=False
        Draw rows with replacement instead of reshuffling them every epoch.
    """

    def first_step(self, problem: Problem, run: Run) -> float:
        return inverse(3 * self.smoothness(problem, run))

    def epochs(self, problem: Problem, run: Run) -> Iterator[Epoch]:
        table = problem.table(run.x, run.cache.get("table"))
        run.cache["table"] = table.entries
        return self.sweeps(problem, run, proximal(problem), table)
