"""TRish."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sksg.compiling.inlining import inlined
from sksg.core.checks import check_flag, check_number
from sksg.core.problem import Problem
from sksg.core.sweep import Length, Memory, Sweep
from sksg.solvers.base import Epoch, Run, inverse
from sksg.solvers.registry import register
from sksg.solvers.sgd import gradient_update
from sksg.solvers.sweeping import SweepSolver


@inlined
def trish_length(
    last: float,
    offered: float,
    value: float,
    squared_norm: float,
    tried: float,
    trials: int,
    constants: tuple,
) -> tuple[float, bool]:
    gamma_1, gamma_2, norm = constants[0], constants[1], math.sqrt(squared_norm)
    return offered * (gamma_1 if norm * gamma_1 < 1 else (gamma_2 if norm * gamma_2 > 1 else 1 / norm)), True


@register("trish")
@dataclass(eq=False, repr=False, kw_only=True)
class TRish(SweepSolver):
    """TRish (Curtis, Scheinberg and Shi, 2019): `x -= step * clip(1 / |g|, gamma_2, gamma_1) * g`.

    Gradients of ordinary size give moves of length `step`. Skewed noise biases the method however
    small the step, so it does not converge exactly. The automatic batch has 64 rows. L1 follows
    each step as in `sgd`.

    The paper tunes a constant step, which a given `eta0` is. `eta0="auto"` is about 0.1 in
    standard units, and follows the "annealed" schedule.

    Parameters
    ----------
    gamma_1 : float, default=4
    gamma_2 : float, default=0.5
        At most `gamma_1`.
    pilot : bool, default=True
        Divide both by the mean `|g|` of a pilot epoch of SGD, whose moves are discarded. In a
        stream, that mean goes on over all steps.
    pilot_step : float, default=0.1
        The pilot's step, if it is below `1 / Lmax`.
    replace : bool, default=False
        Draw rows with replacement instead of reshuffling them every epoch.
    """

    gamma_1: float = 4.0
    gamma_2: float = 0.5
    pilot: bool = True
    pilot_step: float = 0.1

    noisy = True

    def check(self) -> None:
        super().check()
        check_number("gamma_1", self.gamma_1, "(0, inf)")
        check_number("gamma_2", self.gamma_2, f"(0, {self.gamma_1}]")
        check_flag("pilot", self.pilot)
        check_number("pilot_step", self.pilot_step, "(0, inf)")

    def automatic_batch(self, problem: Problem) -> int:
        return 64

    def first_step(self, problem: Problem, run: Run) -> float:
        return problem.parameter_scale() / 2

    def epochs(self, problem: Problem, run: Run) -> Iterator[Epoch]:
        state = run.state
        if self.pilot and (run.streaming or "norms" not in state):
            norms, steps = self._pilot(problem, run)
            state.update(
                norms=state.get("norms", 0.0) + norms, pilot_steps=state.get("pilot_steps", 0) + steps
            )
        typical = (state["norms"] / state["pilot_steps"] or 1.0) if self.pilot else 1.0
        length = Length(trish_length, (self.gamma_1 / typical, self.gamma_2 / typical))
        return self.sweeps(problem, run, gradient_update(problem), length=length)

    def _pilot(self, problem: Problem, run: Run) -> tuple[float, int]:
        """Return the sum of `|g|` over an epoch of SGD, and the number of its steps."""
        step = min(self.pilot_step, inverse(float(problem.row_smoothness().max()) + problem.l2))
        update = gradient_update(problem)
        sweep = Sweep(
            run.x.copy(),
            update,
            Memory(problem.zeros() if update.n_states else None),
            self.batch_size(problem, run),
            length=Length(trish_length, (1.0, 1.0)),
        )
        rows = np.arange(problem.n_rows, dtype=np.uint32)
        outcome = problem.sweeper(sweep)(self.order(problem, run, rows, len(rows)), np.array([step]))
        return outcome.norms, outcome.steps
