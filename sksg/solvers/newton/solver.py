"""Newton's method."""

from collections.abc import Iterator
from dataclasses import dataclass

from sksg.core.curvature import Evaluation
from sksg.core.problem import Problem
from sksg.formulas.losses import Loss
from sksg.solvers.base import Epoch, Run, StepFree
from sksg.solvers.newton.iteration import NewtonIteration
from sksg.solvers.newton.steps import NewtonSteps
from sksg.solvers.registry import register


@register("newton")
@dataclass(eq=False, repr=False, kw_only=True)
class Newton(StepFree):
    """Newton's method with a growing sample and subsampled curvature. An epoch is one step on all rows.

    A narrow model gets its Hessian as a matrix; a wide one, conjugate gradients, or for L1 coordinate
    descent over a working set. Kinks are smoothed, less and less. The result does not depend on
    `random_state`.

    In a stream, a chunk moves the model towards its own Newton step, by its share of the rows so far.
    """

    passes = "few"
    chooses_alpha = True

    @classmethod
    def takes_loss(cls, loss: Loss) -> bool:
        return loss.has_optimum

    def same_on_csr(self, l1: float) -> bool:
        return True

    def epochs(self, problem: Problem, run: Run) -> Iterator[Epoch]:
        return newton_epochs(problem, run)


def carry_on(run: Run, steps: NewtonSteps, here: Evaluation) -> None:
    """Let the run's Newton steps continue these, with their Hessian."""
    run.x[:], run.scratch["under way"] = here.x, (steps, here)


def newton_epochs(problem: Problem, run: Run) -> Iterator[Epoch]:
    n, bounds_gap = problem.n_rows, run.tol is not None
    steps, here = run.scratch.pop("under way", (None, None))
    if steps:
        run.state.update(steps.state)
        steps.allowance, steps.state = run.allowance, run.state
    iteration = NewtonIteration(
        steps or NewtonSteps(problem, run.allowance, {} if run.streaming else run.state)
    )
    for iterate in iteration.iterates(here or iteration.start(run.x, run.streaming), bounds_gap):
        share = n / (n + run.rows_in_stream)
        run.move(iterate.x if share == 1 else run.x + share * (iterate.x - run.x), n)
        yield Epoch(iterate.value, iterate.step, n, iterate.gap if bounds_gap else None)
    while not bounds_gap:  # Without a tolerance, a fit lasts its whole budget.
        yield Epoch(iterate.value, 0.0, n)
