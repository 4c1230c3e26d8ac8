"""aProx with the truncated model."""

from collections.abc import Iterator
from dataclasses import dataclass

from sksg.compiling.inlining import inlined
from sksg.core.checks import check_number
from sksg.core.problem import Problem
from sksg.core.sweep import Length
from sksg.formulas.losses import Loss
from sksg.schedules import InvScaling, Schedule
from sksg.solvers.base import Epoch, Run, inverse
from sksg.solvers.registry import register
from sksg.solvers.sgd import gradient_update
from sksg.solvers.sweeping import SweepSolver


@inlined
def truncated_length(
    last: float,
    offered: float,
    value: float,
    squared_norm: float,
    tried: float,
    trials: int,
    constants: tuple,
) -> tuple[float, bool]:
    return (offered if offered * squared_norm <= value else value / squared_norm), True


@register("aprox")
@dataclass(eq=False, repr=False, kw_only=True)
class AProx(SweepSolver):
    """Truncated aProx (Asi and Duchi, 2019): `x -= min(step, f / |g|^2) * g`, with `f` the batch's value.

    No step goes past the point where the batch's linear model reaches zero, so a step that is far
    too large does little harm. `f` and `g` include L2; L1 follows as in `sgd`.

    With a given `eta0`, step `k` is `eta0 / k ** power`. Unlike the paper, `eta0="auto"` starts
    at `2 / L`, for the smoothness `L` of one batch, and follows the "annealed" schedule.

    Parameters
    ----------
    power : float, default=0.6
    replace : bool, default=False
        Draw rows with replacement instead of reshuffling them every epoch.
    """

    power: float = 0.6

    noisy = True

    def check(self) -> None:
        super().check()
        check_number("power", self.power)

    @classmethod
    def takes_loss(cls, loss: Loss) -> bool:
        return loss.has_optimum

    def default_schedule(self, problem: Problem, step_is_given: bool, streaming: bool) -> Schedule:
        return (
            InvScaling(self.power) if step_is_given else super().default_schedule(problem, False, streaming)
        )

    def first_step(self, problem: Problem, run: Run) -> float:
        return 2 * inverse(self.smoothness(problem, run))

    def epochs(self, problem: Problem, run: Run) -> Iterator[Epoch]:
        return self.sweeps(problem, run, gradient_update(problem), length=Length(truncated_length))
