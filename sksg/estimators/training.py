"""Drive the solver over a call's rows: at one strength of the penalty, or along a path of them."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import NamedTuple

import numpy as np

from sksg.backends import blas_threads, serial_blas
from sksg.core.dataset import Dataset
from sksg.core.problem import Array
from sksg.core.scaling import Scaler
from sksg.estimators.forms import Model
from sksg.estimators.plan import Plan
from sksg.estimators.progress import Progress
from sksg.estimators.resuming import progress_after, resumed
from sksg.estimators.sample import Sample
from sksg.estimators.strength import set_strength
from sksg.fitting.driver import Driver, Outcome
from sksg.fitting.strength.search import level_of
from sksg.fitting.strength.whole_path import optima_along
from sksg.solvers.newton.solver import carry_on

_UNTHREADED = 2**18  # Multiply-adds that BLAS does on one thread in any case.

Report = Callable[[Callable[[], Model]], bool]
"""Takes a function that builds an epoch's model, and returns whether to stop."""


class Trained(NamedTuple):
    progress: Progress
    outcome: Outcome
    eta0: float
    path: dict[str, Array] | None
    """`path_`, if the call has searched for a strength."""


def train(plan: Plan, dataset: Dataset, validation: Dataset | None, report: Report | None) -> Trained:
    with _threads(plan, dataset):
        sample, solver = Sample(plan, dataset), plan.method.solver
        alpha, table, path = set_strength(sample)
        run = resumed(plan, sample)
        if path and not (plan.start or solver.row_by_row):
            with np.errstate(all="ignore"):
                carry_on(run, path.steps, path.start(level_of(alpha)))
        held_out = sample.problem_of(validation) if validation else None
        watcher = report and partial(report, lambda: sample.to_user(run.model()))
        outcome = Driver(sample.problem, solver, run, plan.control(), held_out, watcher).drive()
        return Trained(progress_after(sample, run, outcome, alpha), outcome, run.pace.eta0, table)


def train_along_path(plan: Plan, dataset: Dataset, alphas: Array | int) -> tuple[Array, list[Model], Scaler]:
    """Return the strengths, which are multiples of the method's penalty, and the model at each."""
    with _threads(plan, dataset), np.errstate(all="ignore"):
        sample, unit = Sample(plan, dataset), plan.method.penalty

        def optimum(alpha: float, start: Array) -> Array:
            sample.problem.set_penalty(unit.times(alpha))
            run = resumed(plan, sample)
            run.x[:] = start
            return Driver(sample.problem, plan.method.solver, run, plan.control()).drive().model

        alphas, optima = optima_along(sample.problem, unit, alphas, optimum)
        return alphas, list(map(sample.to_user, optima)), sample.scaler


def _threads(plan: Plan, dataset: Dataset) -> AbstractContextManager[None]:
    size = (dataset.X.shape[1] + 1) * plan.n_outputs
    tiny = max(dataset.n_rows, size) * size**2 <= _UNTHREADED
    return blas_threads(plan.n_jobs) if plan.method.hidden else nullcontext() if tiny else serial_blas()
