"""Each row's leverage from a Cholesky factor, for a matrix that is small enough to copy."""

import numpy as np

from sksg.backends.arrays.linear import ArrayLinear
from sksg.backends.leave_one_out.estimate import LEAST_REST, LeaveOneOut, Optimum
from sksg.core.algebra import TINY, Inverse
from sksg.core.problem import Array, Problem

# The share of that rest which the other classes may take, under L1 alone. Their sum is only rough: at 0.2 the
# search separates noisy rows, and at 0.5 it is too cautious on separable ones.
_MOST_LOWERING = 0.4


class ExactLeaveOneOut(LeaveOneOut):
    def __init__(self, problem: Problem, local: ArrayLinear, nonzero: Array, observation: float) -> None:
        super().__init__(problem, local, nonzero, observation)
        columns = local.reader.of(self._rows)
        self._columns = columns if problem.l1 else _at_most_square(columns)

    def _variances(self, optimum: Optimum) -> Array:
        curvature, _, second, ridge, _ = optimum
        outputs, variances = curvature.n_outputs, np.empty_like(second)
        second = self._diagonals(curvature, second) * (
            _redundancy(ridge, outputs) if curvature.coupled else 1
        )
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
        leverages = self._left_out * second * variances
        rest = 1 - leverages
        if curvature.coupled and (l1 := self._problem.l1):
            joint = _joint_rest(leverages / _redundancy(ridge, outputs), second)
            rest = joint.clip(rest * (1 - _MOST_LOWERING * l1 / (l1 + self._problem.l2)), rest)
        return variances / np.maximum(rest, LEAST_REST)


def _redundancy(ridge: Array | float, outputs: int) -> float:
    """Return the factor on the curvature that lets softmax's outputs be taken one by one.

    It is the number of free parameters over that of the directions in which they change a probability. Adding
    one number to a feature's weights for all classes changes none, but under L1 few features have them all.
    Without L1 it is exact for two classes, and for equal probabilities.
    """
    if not isinstance(ridge, np.ndarray):
        return outputs / (outputs - 1)
    active = ridge < np.inf
    n_free, n_idle = int(active.sum()) + outputs, int(active.all(axis=0).sum()) + 1
    return n_free / (n_free - n_idle)


def _joint_rest(leverages: Array, second: Array) -> Array:
    """Return 1 less each row's leverage per direction in which its softmax loss is curved.

    Under L1 the classes use different features. A row that two of them fit exactly between them has a
    leverage of a half in each, which shows only in the sum.
    """
    shares = second / (second.sum(axis=1, keepdims=True) + TINY)
    classes_in_play = 1 / ((shares**2).sum(axis=1, keepdims=True) + TINY)
    return 1 - leverages.sum(axis=1, keepdims=True) / np.maximum(classes_in_play - 1, 1)


def _at_most_square(columns: Array) -> Array:
    """Return at most as many features as rows, with the same inner products of rows, and the intercept's."""
    features = columns[:-1]
    if len(features) <= features.shape[1]:
        return columns
    return np.vstack([Inverse(features.T @ features).factor().T, columns[-1]])
