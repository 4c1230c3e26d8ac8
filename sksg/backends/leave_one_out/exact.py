"""Each row's leverage from a Cholesky factor, for a matrix that is small enough to copy."""

import numpy as np

from sksg.backends.arrays.linear import ArrayLinear
from sksg.backends.leave_one_out.estimate import LeaveOneOut, Optimum
from sksg.core.algebra import Inverse
from sksg.core.problem import Array, Problem

_LEAST_REST = 1e-12  # Of a row's leverage from 1. Less is rounding.


class ExactLeaveOneOut(LeaveOneOut):
    def __init__(self, problem: Problem, local: ArrayLinear, observation: float) -> None:
        super().__init__(problem, local, observation)
        columns = local.reader.of(self._rows)
        self._columns = columns if problem.l1 else _at_most_square(columns)

    def _variances(self, optimum: Optimum) -> Array:
        curvature, _, second, ridge, _ = optimum
        # Under softmax, outputs are taken one by one. This factor makes that exact for two classes, and for
        # equal probabilities.
        outputs, variances = curvature.n_outputs, np.empty_like(second)
        second = self._diagonals(curvature, second) * (outputs / (outputs - curvature.coupled))
        for k in range(outputs):
            columns, own = self._columns, ridge
            if isinstance(ridge, np.ndarray):
                stiffness = np.append(ridge[k], 1.0)
                active = np.flatnonzero(stiffness < np.inf)
                columns, own = _at_most_square(columns[active] / np.sqrt(stiffness[active, None])), 1.0
            weighted = columns * np.sqrt(second[:, k])
            hessian = weighted @ weighted.T
            hessian.ravel()[: -1 : len(hessian) + 1] += own  # The last is the intercept's.
            variances[:, k] = Inverse(hessian).squared_norms(columns)
        return variances / np.maximum(1 - self._left_out * second * variances, _LEAST_REST)


def _at_most_square(columns: Array) -> Array:
    """Return at most as many features as rows, with the same inner products of rows, and the intercept's."""
    features = columns[:-1]
    if len(features) <= features.shape[1]:
        return columns
    return np.vstack([Inverse(features.T @ features).factor().T, columns[-1]])
