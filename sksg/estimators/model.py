"""A fitted model: its coefficients, and the scores that they give."""

from collections.abc import Callable
from functools import cached_property, wraps
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from sksg.backends.choice import choose, is_lazy, on_gpu
from sksg.backends.cpu import scoring
from sksg.backends.cpu.threads import threaded_blas
from sksg.backends.network import passes
from sksg.backends.network.layers import Architecture, Layers
from sksg.estimators.forms import Model, dense
from sksg.estimators.inputs import as_features, plain_matrix
from sksg.estimators.live import Live
from sksg.estimators.parameters import Parameters
from sksg.formulas.activations import ACTIVATIONS
from sksg.problem import Array

BUILT_ON_DEMAND = ("coef_", "intercept_", "history_", "t_")
"""The attributes that a live stream builds when they are read."""
_OVERFLOW = "The scores overflow: X or the coefficients are too large, or the latter not finite."


def where_the_data_is(method: Callable[[Any, Any], Array]) -> Callable[[Any, Any], Any]:
    """Run a predict method on the device that holds `X`, or lazily on its Dask blocks."""

    @wraps(method)
    def either(self: Any, X: Any) -> Any:
        if type(X) is np.ndarray or not (is_lazy(X) or on_gpu(X)):
            return method(self, X)
        if on_gpu(X):
            with choose("auto", X).working_on(X):
                return method(self, X)
        from sksg.estimators.lazy import lazy_outputs

        return lazy_outputs(self, method.__name__, X)

    return either


def _is_linear(estimator: "FittedModel") -> bool:
    return not estimator._is_network and (
        estimator.__sklearn_is_fitted__() or not np.size(estimator.hidden_layer_sizes)
    )


class FittedModel(Parameters, BaseEstimator):
    """The part of an estimator that reads its coefficients, however they were set."""

    _trained_loss: str | None = None
    _live: Live | None = None

    # A stream's coefficients are built when they are asked for, and dropped by its next call.

    @cached_property
    def coef_(self) -> Any:
        return self._shaped(self._stream("coef_").stream.coefficients()[0])

    @cached_property
    def intercept_(self) -> Array:
        return self._stream("intercept_").stream.coefficients()[1]

    def _stream(self, attribute: str) -> Live:
        if self._live is None:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {attribute!r}")
        return self._live

    def _coefficients(self) -> tuple[Any, Any]:
        """Return `coef_` and `intercept_` without storing them."""
        own = self.__dict__
        if self._live is None or ("coef_" in own and "intercept_" in own):
            return self.coef_, self.intercept_
        coef, intercept = self._live.stream.coefficients()
        return own.get("coef_", coef), own.get("intercept_", intercept)

    @property
    def _loss(self) -> str:
        """The loss that gives the scores their meaning. `set_params` alone does not change it."""
        return self._trained_loss or self.loss

    @property
    def _is_network(self) -> bool:
        return "coefs_" in self.__dict__

    @property
    def _activation(self) -> str:
        return self.__dict__.get("activation_", self.activation)

    def _hold(self, model: Model) -> None:
        """Make this the model, in place of one of either form."""
        for name in ("coef_", "intercept_", "coefs_", "intercepts_", "activation_"):
            self.__dict__.pop(name, None)
        if isinstance(model[0], list):
            self.coefs_, self.intercepts_, self.activation_ = *model, self.activation
        else:
            self.coef_, self.intercept_ = self._shaped(model[0]), model[1]

    def _shaped(self, coef: Array) -> Array:
        """Turn one row per output into the shape of `coef_`."""
        return coef

    def _scores(self, X: Any) -> Array:
        """Return the scores, one column per output, from the device that holds `X`."""
        own, live = self.__dict__, self._live
        if self._is_network:
            return self._network_scores(X)
        names = own.get("feature_names_in_")
        matrix = plain_matrix(X, None if names is None else names.tolist(), own.get("n_features_in_", -1))
        streaming = live and matrix is not None and "coef_" not in own and "intercept_" not in own
        if live and streaming and (scores := live.stream.scores(matrix)) is not None:
            return scores
        self._check_fitted()
        coef, intercept = self._coefficients()
        coef = np.asarray(coef if type(coef) is np.ndarray else dense(coef), np.float64)
        coef, intercept = coef[None] if coef.ndim == 1 else coef, np.array(intercept, np.float64, ndmin=1)
        if coef.ndim != 2 or intercept.shape not in ((1,), coef.shape[:1]):
            raise ValueError(
                f"coef_ has shape {coef.shape}, which does not go with intercept_'s, {intercept.shape}."
            )
        intercept = intercept if len(intercept) == len(coef) else intercept.repeat(len(coef))
        plain = matrix is not None and coef.shape[1] == matrix.shape[1]
        if plain and (scores := scoring.scores(matrix, coef, intercept, self.n_jobs)) is not None:
            return scores
        matrix = as_features(self, X, any_order=True)
        if coef.shape[1] != matrix.shape[1]:
            raise ValueError(f"X has {matrix.shape[1]} features, but coef_ has shape {coef.shape}.")
        if (scores := choose("auto", X).scores(matrix, coef, intercept, self.n_jobs)) is None:
            raise ValueError(_OVERFLOW)
        return scores

    def _network_scores(self, X: Any) -> Array:
        self._check_fitted()
        layers = Layers(
            *(
                [np.ascontiguousarray(part, float) for part in parts]
                for parts in (self.coefs_, self.intercepts_)
            )
        )
        backend = choose("auto", X)
        with threaded_blas(self.n_jobs), np.errstate(all="ignore"):
            matrix = as_features(self, X)
            shape = Architecture(
                (matrix.shape[1], *(part.size for part in layers.biases)), ACTIVATIONS[self._activation]
            )
            if [part.shape for part in layers.weights] != shape.shapes or any(
                part.ndim > 1 for part in layers.biases
            ):
                raise ValueError(f"X and intercepts_ call for coefs_ of the shapes {shape.shapes}.")
            scores = passes.scores(backend.device, matrix, layers, shape)
            if not np.isfinite(scores).all():
                raise ValueError(_OVERFLOW)
        return scores

    @available_if(_is_linear)
    def sparsify(self) -> Self:
        """Store `coef_` as a sparse matrix, and return the estimator."""
        self._check_fitted()
        self.coef_ = sparse.csr_matrix(self.coef_)
        return self

    @available_if(_is_linear)
    def densify(self) -> Self:
        """Store `coef_` as an array, and return the estimator."""
        self._check_fitted()
        self.coef_ = self._shaped(np.atleast_2d(dense(self.coef_)))
        return self

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first.")

    def __sklearn_is_fitted__(self) -> bool:
        own = self.__dict__.keys()
        return self._live is not None or own >= {"coef_", "intercept_"} or own >= {"coefs_", "intercepts_"}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
