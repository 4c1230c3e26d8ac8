"""A fitted linear model: its coefficients, and the scores that they give."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from sksg.backends.cpu import scans
from sksg.estimators.inputs import as_features
from sksg.estimators.parameters import Parameters
from sksg.problem import Array


class LinearModel(Parameters, BaseEstimator):
    """The part of an estimator that reads `coef_` and `intercept_`, however they were set."""

    coef_: Any
    intercept_: Array
    _trained_loss: str | None = None

    @property
    def _loss(self) -> str:
        """The loss that gives the scores their meaning. `set_params` alone does not change it."""
        return self._trained_loss or self.loss

    def _shaped(self, coef: Array) -> Array:
        """Turn one row per output into the shape of `coef_`."""
        return coef

    def _scores(self, X: Any) -> Array:
        """Return the linear scores, one column per output."""
        self._check_fitted()
        matrix = as_features(self, X, any_order=True)
        coef = np.atleast_2d(np.asarray(dense(self.coef_), np.float64))
        if coef.ndim != 2 or coef.shape[1] != matrix.shape[1]:
            raise ValueError(f"X has {matrix.shape[1]} features, but coef_ has shape {coef.shape}.")
        scores = scans.scores(matrix, coef, self.n_jobs)
        scores += self.intercept_
        return scores

    def sparsify(self) -> Self:
        """Store `coef_` as a sparse matrix, and return the estimator."""
        self._check_fitted()
        self.coef_ = sparse.csr_matrix(self.coef_)
        return self

    def densify(self) -> Self:
        """Store `coef_` as an array, and return the estimator."""
        self._check_fitted()
        self.coef_ = self._shaped(np.atleast_2d(dense(self.coef_)))
        return self

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first.")

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_") and hasattr(self, "intercept_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def dense(values: Any) -> Any:
    return values.toarray() if sparse.issparse(values) else values
