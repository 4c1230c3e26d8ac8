"""SVRG."""

from collections.abc import Iterator
from dataclasses import dataclass

from sksg.core.checks import check_choice, check_number
from sksg.core.problem import Problem
from sksg.core.sweep import Anchored
from sksg.solvers.base import Epoch, Run, inverse
from sksg.solvers.registry import register
from sksg.solvers.sweeping import SweepSolver, proximal


@register("svrg")
@dataclass(eq=False, repr=False, kw_only=True)
class SVRG(SweepSolver):
    """SVRG (Johnson and Zhang, 2013): `x -= step * (g_i(x) - g_i(z) + grad f(z))` around an anchor `z`.

    An epoch is one anchor gradient and the inner steps that follow.

    Parameters
    ----------
    option : {"I", "II"}, default="I"
        The next anchor is the last inner iterate (I) or a random one (II). Under II the iterate is
        drawn first, and the steps that would follow it are not taken.
    inner_steps : int or None, default=None
        None makes two passes.
    anchor_size : int or None, default=None
        The rows behind the first anchor gradient. They double every epoch. None uses all rows.
    replace : bool, default=False
        Draw rows with replacement instead of reshuffling them every pass.
    """

    option: str = "I"
    inner_steps: int | None = None
    anchor_size: int | None = None

    def check(self) -> None:
        super().check()
        check_choice("option", self.option, ("I", "II"))
        check_number("inner_steps", self.inner_steps, "[1, 4e9]", integer=True, also=(None,))
        check_number("anchor_size", self.anchor_size, "[1, inf)", integer=True, also=(None,))

    def first_step(self, problem: Problem, run: Run) -> float:
        return inverse(4 * self.smoothness(problem, run))

    def epochs(self, problem: Problem, run: Run) -> Iterator[Epoch]:
        n = problem.n_rows
        m = int(self.inner_steps or 2 * n // self.batch_size(problem, run))
        while True:
            size, rows = run.state.get("anchor_size", self.anchor_size or n), None
            if self.anchor_size and size < n:
                rows = run.sample(n, size)
                run.state["anchor_size"] = 2 * int(size)
            anchored = Anchored(run.x.copy(), problem.loss_and_gradient(run.x, rows)[1])
            n_steps = m if self.option == "I" else run.sampler.integer(m)
            yield next(self.sweeps(problem, run, proximal(problem), anchored, n_steps=n_steps))
