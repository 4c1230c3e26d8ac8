"""Each row's leverage from the Hessian's diagonal, for a problem of any size.

The diagonal knows which rows have rare features, but not how features are correlated. So all leverages are
scaled until they add up to the degrees of freedom, which one random vector estimates (Hutchinson, 1989).
"""

import math
from collections.abc import Callable
from functools import cache, partial

import numpy as np
from scipy.optimize import brentq

from sksg.backends.cpu.passes.linear import CpuPasses
from sksg.backends.cpu.rows.access import Row, Rows, column, load, row_buffer, value
from sksg.backends.cpu.rows.threads import Pieces, share_out
from sksg.backends.leave_one_out.estimate import DAMPING, LeaveOneOut, Optimum
from sksg.compiling.jit import Kernel
from sksg.core.algebra import TINY, conjugate_gradients
from sksg.core.curvature import Diagonal
from sksg.core.problem import Array

_MOST_PRODUCTS, _ACCURACY = 40, 3e-3  # The share of the degrees of freedom that the last product may add.
_LEAST_REST = 1e-6  # Of a diagonal entry, once a row's own share is taken out. Less may be rounding.
_WORK_PER_DIVISION = 8
# One Newton step falls short of a row's whole effect, and new texts are less like the training ones than
# those are like each other. Without this factor, the penalty is 2 to 10 times too weak on real texts.
_INFLATION = 1.1
_WIDEST, _SCALING_ACCURACY = 30, 3e-3  # Of the factor's logarithm.


class DiagonalLeaveOneOut(LeaveOneOut):
    _local: CpuPasses

    def _variances(self, optimum: Optimum) -> Array:
        curvature, here, second, ridge, _ = optimum
        curvature.measure(here, DAMPING)
        diagonal, own = curvature.diagonal(), self._left_out * self._diagonals(curvature, second)
        mean, scatter, weight = diagonal
        variances = self._from_diagonal(scatter + weight[:, None] * mean**2 + ridge, own)
        variances += self._local.data.bias / np.maximum(weight - own, _LEAST_REST * weight + TINY)
        df = self._degrees_of_freedom(optimum, diagonal) * len(own) / self._problem.n_rows
        odds = self._left_out * second * variances
        return (
            _INFLATION
            * variances
            * _scale_to(df, partial(_leverages, odds, self._left_out, second if curvature.coupled else None))
        )

    def _from_diagonal(self, diagonal: Array, own: Array) -> Array:
        """Return the sum of each row's squared entries over the diagonal, less that row's share in it."""
        local, rows, variances = self._local, self._local.standard.rows, np.zeros(own.shape)
        by_feature, own = np.ascontiguousarray(diagonal.T), np.ascontiguousarray(own)

        def task(pieces: Pieces) -> None:
            buffer = row_buffer(rows, len(by_feature), 1)
            for start, end in pieces:
                _add_variances(
                    rows, buffer, self._rows[start:end], by_feature, own[start:end], variances[start:end]
                )

        share_out(task, len(own), _WORK_PER_DIVISION * local.row_size * own.shape[1], local.n_jobs)
        return variances

    def _degrees_of_freedom(self, optimum: Optimum, diagonal: Diagonal) -> float:
        """Return `v' (H + ridge)^-1 v`, for a random `v` whose covariance is the loss's Hessian `H`."""
        (curvature, here, second, ridge, solvers_inverse), problem = optimum, self._problem
        mean, scatter, weight = diagonal
        inverse, extra = 1 / (scatter + ridge + TINY), None
        if isinstance(ridge, np.ndarray):
            extra = curvature.joined(np.where(ridge < np.inf, ridge - problem.l2, 0.0), 0 * weight)

        def product(vector: Array) -> Array:
            return curvature.product(vector) if extra is None else curvature.product(vector) + extra * vector

        def precondition(residual: Array) -> Array:
            return curvature.centre(curvature.over_diagonal(residual, mean, inverse, weight), False)

        # Only a score with curvature has leverage, so on a hard margin the most is soon reached.
        curved = curvature.n_outputs - 1 if curvature.coupled else np.count_nonzero(second) / len(second)
        before, most = 0.0, curved / (2 * self._left_out.min())
        steps = conjugate_gradients(product, solvers_inverse() or precondition, curvature.noise())
        for count, (*_, decrease) in enumerate(steps):
            if (
                count == _MOST_PRODUCTS
            ):  # An estimate that falls short would draw the search to weak penalties.
                return min(float(np.count_nonzero(here.x)), 2 * most * problem.n_rows)
            if decrease - before < _ACCURACY * min(decrease, most - decrease):
                break
            before = decrease
        return 2 * decrease * problem.n_rows


def _leverages(odds: Array, left_out: Array, probabilities: Array | None, c: float) -> float:
    """Return the sum of the rows' leverages, if their variances are scaled by `c`.

    Under softmax a row's Hessian is `diag(p) - p p'`, whose second term takes a part of one away.
    """
    rest = 1 / (1 + c * odds)
    leverages = c * odds * rest
    if probabilities is not None:
        rest *= probabilities
        leverages *= 1 - rest / (rest.sum(axis=1, keepdims=True) + TINY)
    return float((leverages / left_out).sum())


def _scale_to(df: float, leverages: Callable[[float], float]) -> float:
    """Return the factor at which the leverages add up to `df`, or the largest if none does."""

    @cache
    def excess(exponent: float) -> float:
        return leverages(math.exp(exponent)) - df

    low = high = 0.0
    while excess(low) > 0 and low > -_WIDEST:
        low, high = 2 * low - 1 / 2, low
    while excess(high) < 0 and high < _WIDEST:
        low, high = high, 2 * high + 1 / 2
    if not excess(low) < 0 < excess(high):
        return math.exp(low if excess(low) >= 0 else high)
    return math.exp(brentq(excess, low, high, xtol=_SCALING_ACCURACY))


@Kernel
def _add_variances(
    rows: Rows, buffer: Row | None, order: Array, diagonal: Array, own: Array, out: Array
) -> None:
    for r in range(len(order)):
        row = load(rows, int(order[r]), buffer)
        for p in range(row.size):
            square, j = value(row, p) * value(row, p), column(row, p)
            for k in range(out.shape[1]):
                whole = min(diagonal[j, k], 1 / TINY)
                out[r, k] += square / (max(whole - own[r, k] * square, _LEAST_REST * whole) + TINY)
