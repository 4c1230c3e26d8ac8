"""What leaving out a row does to its loss, given how freely its scores can move."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sksg.backends.arrays.losses import ArrayLosses
from sksg.backends.base.linear import LinearProblem
from sksg.core.algebra import Operator
from sksg.core.curvature import Curvature, Evaluation
from sksg.core.problem import Array, Problem

DAMPING = 1e-2  # Gives some curvature to a row whose loss is straight, or bends the wrong way.
_LARGEST_RISE = 30  # Times the all-zero model's loss. So one row with a gross value cannot decide alone.
# L1 holds a weight like an L2 penalty of this many times `l1 / |w|`. Without any, a weight that rests on one
# row would go through zero, and on without limit, once that row is left out.
_L1_STIFFNESS = 0.3


class Optimum(NamedTuple):
    curvature: Curvature
    evaluation: Evaluation
    second: Array
    """Of the rows to leave out, as `Losses` gives them."""
    ridge: Array | float
    """The penalty's curvature. Under L1 it has a line per output, and is infinite where a weight is zero."""
    inverse: Callable[[], Operator | None]


class LeaveOneOut(ABC):
    """`local` has some or all of the rows of `problem`, in the CPU's memory."""

    def __init__(self, problem: Problem, local: LinearProblem, observation: float) -> None:
        self._problem, self._local, self._losses = problem, local, ArrayLosses(np)
        self._rows, weights = local.physical(None), local.dataset.weights
        self._weights = np.ones((local.n_rows, 1)) if weights is None else weights[self._rows, None]
        self._left_out = np.minimum(1.0, observation / self._weights)
        """The share of each row that is one observation."""
        self._largest_rise = _LARGEST_RISE * problem.bulk_baseline() * self._weights

    def __call__(
        self, curvature: Curvature, here: Evaluation, inverse: Callable[[], Operator | None]
    ) -> float:
        """Return the mean held-out loss, given the optimum."""
        problem, local, rows, losses = self._problem, self._local, self._rows, self._losses
        data, share = local.data._replace(smoothing=curvature.smoothing), 1 / problem.n_rows
        scores = here.scores
        if local is not problem:
            x, scores = (
                local.from_portable(problem.to_portable(here.x)),
                np.empty(len(rows) * curvature.n_outputs),
            )
            local.reader.run(data, x, rows, False, scores=scores)
        before, slopes = losses.per_row(data, rows, scores)
        second = losses.second_derivatives(data, rows, scores, DAMPING, share)

        weights = curvature.split(here.x)[0]
        ridge = problem.l2 + _L1_STIFFNESS * problem.l1 / np.abs(weights) if problem.l1 else problem.l2
        moves = (
            (share * self._left_out)
            * slopes
            * self._variances(Optimum(curvature, here, second, ridge, inverse))
        )
        after = losses.per_row(local.data, rows, (scores.reshape(moves.shape) + moves).ravel())[0]
        rises = np.fmin((after - before), self._largest_rise)
        estimate = here.loss + float(rises.sum()) / len(rows)
        return estimate if math.isfinite(estimate) else math.inf

    @abstractmethod
    def _variances(self, optimum: Optimum) -> Array:
        """Return `a' H^-1 a` for each row `a` and output, with `H` the Hessian without that observation."""

    def _diagonals(self, curvature: Curvature, second: Array) -> Array:
        """Return the diagonal of each row's Hessian in its scores."""
        if not curvature.coupled:
            return second
        return second * np.maximum(1 - second * (self._problem.n_rows / self._weights), 1e-15)
