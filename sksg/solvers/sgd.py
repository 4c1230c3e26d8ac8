"""Stochastic gradient descent."""

from collections.abc import Iterator
from dataclasses import dataclass

from sksg.compiling.inlining import inlined
from sksg.core.checks import check_flag, check_number
from sksg.core.problem import Problem
from sksg.core.sweep import Update
from sksg.formulas.penalties import cumulative_threshold
from sksg.schedules import StochasticArmijo
from sksg.solvers.base import Epoch, Run, inverse
from sksg.solvers.registry import register
from sksg.solvers.sweeping import SweepSolver, Triple, plain_step


@inlined
def l1_step(
    w: float,
    g: float,
    applied: float,
    b: float,
    step: float,
    l1: float,
    t: int,
    travel: float,
    constants: tuple,
) -> Triple:
    w, applied = cumulative_threshold(w - step * g, applied, l1 * travel)
    return w, applied, b


@inlined
def momentum_step(
    w: float,
    g: float,
    applied: float,
    v: float,
    step: float,
    l1: float,
    t: int,
    travel: float,
    constants: tuple,
) -> Triple:
    momentum, nesterov = constants[0], constants[1]
    v = momentum * v - step * g
    w += momentum * v - step * g if nesterov else v
    # Momentum stretches a steady gradient by 1 / (1 - momentum); the penalty must keep up.
    w, applied = cumulative_threshold(w, applied, l1 * travel / (1 - momentum))
    return w, applied, v


def gradient_update(problem: Problem) -> Update:
    """Return the update that steps along the gradient, then pays any cumulative L1 penalty."""
    if problem.l1:
        return Update(l1_step, idle="decays", n_states=1)
    return Update(plain_step, idle="decays", linear=True)


@register("sgd")
@dataclass(eq=False, repr=False, kw_only=True)
class SGD(SweepSolver):
    """Stochastic gradient descent: `x -= step * g`, with `g` from one row or a mini-batch.

    L1 is the cumulative penalty of Tsuruoka, Tsujii and Ananiadou (2009), which keeps exact zeros.

    Parameters
    ----------
    momentum : float, default=0
        `v = momentum * v - step * g; x += v`.
    nesterov : bool, default=False
        Move by `momentum * v - step * g` instead of `v`.
    replace : bool, default=False
        Draw rows with replacement instead of reshuffling them every epoch.
    """

    momentum: float = 0.0
    nesterov: bool = False

    noisy = True
    searches = (StochasticArmijo,)

    def check(self) -> None:
        super().check()
        check_number("momentum", self.momentum, "[0, 1)")
        check_flag("nesterov", self.nesterov)

    def same_on_csr(self, l1: float) -> bool:
        return not (l1 or self.momentum)

    def batch_size(self, problem: Problem, run: Run) -> int:
        searches = isinstance(run.pace.schedule, StochasticArmijo) and not run.batch_size
        return max(super().batch_size(problem, run), min(64, problem.n_rows) if searches else 1)

    def automatic_batch(self, problem: Problem) -> int:
        return problem.amortising_batch() if self.momentum else 1

    def first_step(self, problem: Problem, run: Run) -> float:
        boldness = 10 if isinstance(run.pace.schedule, StochasticArmijo) else 1 - self.momentum
        return boldness * inverse(self.smoothness(problem, run))

    def epochs(self, problem: Problem, run: Run) -> Iterator[Epoch]:
        schedule = run.pace.schedule
        if isinstance(schedule, StochasticArmijo):
            if self.momentum:
                raise ValueError("learning_rate='armijo' searches along the gradient. Set momentum=0.")
            length = schedule.length(self.batch_size(problem, run) / problem.n_rows)
            return self.sweeps(problem, run, gradient_update(problem), length=length)
        if self.momentum:
            return self.sweeps(
                problem, run, Update(momentum_step, (self.momentum, self.nesterov), n_states=2)
            )
        return self.sweeps(problem, run, gradient_update(problem))
