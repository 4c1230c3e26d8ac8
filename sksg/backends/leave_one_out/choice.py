"""Which leave-one-out estimate a problem gets. It goes by sizes, never by the form or the place of X."""

from typing import Any

from sksg.backends.arrays.linear import ArrayLinear
from sksg.backends.cpu.passes.linear import CpuPasses
from sksg.backends.leave_one_out.diagonal import DiagonalLeaveOneOut
from sksg.backends.leave_one_out.exact import ExactLeaveOneOut
from sksg.backends.leave_one_out.ridge import RidgeLeaveOneOut
from sksg.core.curvature import HeldOutEstimate
from sksg.core.dataset import MOST_COPIED
from sksg.core.problem import Array

# Multiply-adds of the exact estimate, per output: about two milliseconds, or the time of a few dozen passes.
_EXACT_WORK, _EXACT_WORK_PER_NONZERO = 4e7, 150
# Of the rows whose leaving out is estimated. A dozen arrays hold a number per score, so those are limited
# too, down to the rows that a mean needs.
_LEAST_ROWS, _MOST_SCORES, _ROWS_FOR_A_MEAN = 1000, 2**20, 200
_TRIALS = 8  # The fits and estimates of a typical search, which one decomposition replaces.
_ROWS_PER_FEATURE = 5  # With more, one Hessian prices every strength, at less cost.


def held_out_estimate(problem: Any, nonzero: Array, observation: float) -> HeldOutEstimate:
    """`problem` is linear, and its features have these shares of non-zeros."""
    if local := _copied(problem, nonzero):
        return ExactLeaveOneOut(problem, local, nonzero, observation)
    outputs = problem.n_parameters - problem.n_penalised
    dataset, objective = problem.on_host(max(_ROWS_FOR_A_MEAN, _MOST_SCORES / outputs), _LEAST_ROWS)
    return DiagonalLeaveOneOut(problem, CpuPasses(dataset, objective), nonzero, observation)


def exact_ridge(problem: Any, nonzero: Array, observation: float, uneven: bool) -> RidgeLeaveOneOut | None:
    """Return the estimate that needs no fits, if the problem has one and its rows are few or `uneven`."""
    needed = uneven or problem.n_rows < _ROWS_PER_FEATURE * len(nonzero)
    suits = needed and problem.loss.quadratic and not problem.l1
    local = _copied(problem, nonzero, _TRIALS) if suits else None
    return RidgeLeaveOneOut(problem, local, nonzero, observation) if local else None


def _copied(problem: Any, nonzero: Array, uses: int = 1) -> ArrayLinear | None:
    """Return the problem over a dense copy of X, if work that has so many `uses` is cheap."""
    if isinstance(problem, ArrayLinear):
        return problem
    n, width, outputs = problem.n_rows, len(nonzero), problem.n_parameters - problem.n_penalised
    cheap = n * min(n, width) ** 2 <= uses * max(_EXACT_WORK, _EXACT_WORK_PER_NONZERO * n * nonzero.sum())
    if not (cheap and n * width <= MOST_COPIED and n * outputs <= _MOST_SCORES):
        return None
    dataset, objective = problem.on_host(n, n)
    dataset.X = dataset.X.toarray() if hasattr(dataset.X, "indptr") else dataset.X
    return ArrayLinear(dataset, objective)
