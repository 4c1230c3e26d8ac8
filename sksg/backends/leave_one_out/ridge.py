"""Squared error under L2, where one eigendecomposition gives the optimum and leverages at any strength."""

import numpy as np

from sksg.backends.arrays.linear import ArrayLinear
from sksg.backends.leave_one_out.estimate import LEAST_REST, LeaveOneOut, Optimum
from sksg.core.problem import Array, Problem


class RidgeLeaveOneOut(LeaveOneOut):
    """It decomposes the Gram matrix of the features or of the rows, whichever is smaller."""

    def __init__(self, problem: Problem, local: ArrayLinear, nonzero: Array, observation: float) -> None:
        super().__init__(problem, local, nonzero, observation)
        shares, bias, n = self._weights / local.n_rows, local.data.bias, local.n_rows
        zeros = np.zeros(n * (local.n_parameters - local.n_penalised))
        targets = -self._losses.per_row(local.data, self._rows, zeros)[1] / self._weights
        features = local.reader.of(self._rows)[:-1].T
        self._centre, self._mean = (bias * shares[:, 0] @ part / shares.sum() for part in (features, targets))
        self._scaled, targets = (
            np.sqrt(shares) * (features - self._centre),
            np.sqrt(shares) * (targets - self._mean),
        )
        scaled, self._wide = self._scaled, features.shape[1] > n
        values, self._vectors = np.linalg.eigh(scaled @ scaled.T if self._wide else scaled.T @ scaled)
        self._values = np.maximum(values, 0)
        self._projected = self._vectors.T @ (targets if self._wide else scaled.T @ targets)
        squares = self._vectors**2 * self._values if self._wide else (scaled @ self._vectors) ** 2
        self._squares, self._of_intercept = squares / shares, bias / shares.sum()

    def optimum(self) -> Array:
        """Return that of the problem's present penalty."""
        solved = self._vectors @ (self._projected / (self._values[:, None] + self._problem.l2))
        weights = self._scaled.T @ solved if self._wide else solved
        return self._problem.from_portable(np.append(weights, self._mean - self._centre @ weights))

    def _variances(self, optimum: Optimum) -> Array:
        variances = (self._squares @ (1 / (self._values + optimum.ridge)))[:, None] + self._of_intercept
        return variances / np.maximum(1 - self._left_out * optimum.second * variances, LEAST_REST)
