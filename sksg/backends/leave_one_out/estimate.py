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
LEAST_REST = 1e-12  # Of a row's leverage from 1. Less is rounding.
_LARGEST_RISE = 30  # Times the all-zero model's loss. So one row with a gross value cannot decide alone.
# L1 holds a weight like an L2 penalty of some stiffness times `l1 / |w|`. Without any, a weight that rests on
# one row would go through zero, and on without limit, once that row is left out. These were fitted to real
# tables and texts, and to random designs.
_RARE_STIFFNESS, _COMMON_STIFFNESS = 0.4, 0.15
_RARE, _SHARPNESS = 0.025, 6  # The share of non-zeros that is halfway between the two, and the step's power.
# The second fades as those weights near the rows in number, or a model that fits every row would seem to lose
# nothing. Some must stay, to keep the Hessian regular.
_FADING_POWER, _LEAST_ROOM = 3, 0.03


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

    def __init__(self, problem: Problem, local: LinearProblem, nonzero: Array, observation: float) -> None:
        """`nonzero` is each feature's share of non-zeros."""
        self._problem, self._local, self._losses = problem, local, ArrayLosses(np)
        self._rows, weights = local.physical(None), local.dataset.weights
        self._weights = np.ones((local.n_rows, 1)) if weights is None else weights[self._rows, None]
        self._left_out = np.minimum(1.0, observation / self._weights)
        """The share of each row that is one observation."""
        self._rarity = 1 / (1 + (nonzero / _RARE) ** _SHARPNESS)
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

        ridge = problem.l2 + self._l1_curvature(curvature, here.x) if problem.l1 else problem.l2
        moves = (
            (share * self._left_out)
            * slopes
            * self._variances(Optimum(curvature, here, second, ridge, inverse))
        )
        after = losses.per_row(local.data, rows, (scores.reshape(moves.shape) + moves).ravel())[0]
        rises = np.fmin((after - before), self._largest_rise)
        estimate = here.loss + float(rises.sum()) / len(rows)
        return estimate if math.isfinite(estimate) else math.inf

    def _l1_curvature(self, curvature: Curvature, x: Array) -> Array:
        """Return a line per output, which is infinite where a weight is zero."""
        problem, weights = self._problem, curvature.split(x)[0]
        counts = (weights != 0) @ (1 - self._rarity)
        if curvature.coupled:  # A row then binds between one and all of the other classes.
            counts[:] = counts.sum() / (curvature.n_outputs - 1) ** 0.5
        fading = np.maximum(1 - counts[:, None] / problem.n_rows, _LEAST_ROOM) ** _FADING_POWER
        stiffness = _RARE_STIFFNESS * self._rarity + _COMMON_STIFFNESS * (1 - self._rarity) * fading
        return stiffness * problem.l1 / np.abs(weights)

    @abstractmethod
    def _variances(self, optimum: Optimum) -> Array:
        """Return `a' H^-1 a` for each row `a` and output, with `H` the Hessian without that observation."""

    def _diagonals(self, curvature: Curvature, second: Array) -> Array:
        """Return the diagonal of each row's Hessian in its scores."""
        if not curvature.coupled:
            return second
        return second * np.maximum(1 - second * (self._problem.n_rows / self._weights), 1e-15)
