"""Which leave-one-out estimate a problem gets. It goes by sizes, never by the form or the place of X."""

from typing import Any

from sksg.backends.arrays.linear import ArrayLinear
from sksg.backends.cpu.passes.linear import CpuPasses
from sksg.backends.leave_one_out.diagonal import DiagonalLeaveOneOut
from sksg.backends.leave_one_out.exact import ExactLeaveOneOut
from sksg.core.curvature import HeldOutEstimate
from sksg.core.dataset import MOST_COPIED
from sksg.core.problem import Array

# Multiply-adds of the exact estimate, per output: about two milliseconds, or the time of a few dozen passes.
_EXACT_WORK, _EXACT_WORK_PER_NONZERO = 4e7, 150
# Of the rows whose leaving out is estimated. A dozen arrays hold a number per score, so those are limited
# too, down to the rows that a mean needs.
_LEAST_ROWS, _MOST_SCORES, _ROWS_FOR_A_MEAN = 1000, 2**20, 200


def held_out_estimate(problem: Any, nonzero: Array, observation: float) -> HeldOutEstimate:
    """`problem` is linear, and its features have these shares of non-zeros."""
    n, outputs = problem.n_rows, problem.n_parameters - problem.n_penalised
    width = problem.n_penalised // outputs
    cheap = n * min(n, width) ** 2 <= max(_EXACT_WORK, _EXACT_WORK_PER_NONZERO * n * nonzero.sum())
    if isinstance(problem, ArrayLinear):
        return ExactLeaveOneOut(problem, problem, nonzero, observation)
    if cheap and n * width <= MOST_COPIED and n * outputs <= _MOST_SCORES:
        dataset, objective = problem.on_host(n, n)
        dataset.X = dataset.X.toarray() if hasattr(dataset.X, "indptr") else dataset.X
        return ExactLeaveOneOut(problem, ArrayLinear(dataset, objective), nonzero, observation)
    dataset, objective = problem.on_host(max(_ROWS_FOR_A_MEAN, _MOST_SCORES / outputs), _LEAST_ROWS)
    return DiagonalLeaveOneOut(problem, CpuPasses(dataset, objective), nonzero, observation)
