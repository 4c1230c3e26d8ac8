"""A fitted model: its coefficients, and the scores that they give."""

from collections.abc import Callable, Iterator
from functools import wraps
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import gen_batches
from sklearn.utils.metaestimators import available_if

from sksg import backends
from sksg.backends import Architecture, Layers, blas_threads, choose, is_lazy, on_gpu
from sksg.core.problem import MAX_SCORES, Array, can_keep_scores
from sksg.estimators.concurrency import ThreadSafe, exclusive
from sksg.estimators.forms import Model, as_sparse, dense
from sksg.estimators.parameters import Parameters
from sksg.estimators.stream import Stream
from sksg.formulas.activations import ACTIVATIONS
from sksg.inputs.arrays import as_features, check_finite, plain_matrix

BUILT_ON_DEMAND = ("coef_", "intercept_", "history_", "t_")
"""The attributes that a running stream builds when they are read."""
_FLOAT = np.dtype(np.float64)
_OVERFLOW = "The scores overflow: X or the coefficients are too large, or the latter not finite."


def where_the_data_is(method: Callable[[Any, Any], Array]) -> Callable[[Any, Any], Any]:
    """Run a predict method, with the model as it is now, on the device or the Dask blocks that hold `X`."""

    @wraps(method)
    def either(self: Any, X: Any) -> Any:
        self = self._frozen()
        if type(X) is np.ndarray or not (is_lazy(X) or on_gpu(X)):
            return method(self, X)
        if on_gpu(X):
            with choose("auto", X).working_on(X):
                return method(self, X)
        from sksg.inputs.blocks import lazy_outputs

        return lazy_outputs(self, method.__name__, X)

    return either


def _is_linear(estimator: FittedModel) -> bool:
    return not estimator._is_network and (
        estimator.__sklearn_is_fitted__() or not np.size(estimator.hidden_layer_sizes)
    )


class BuiltOnDemand:
    """An attribute that a stream builds when it is read, and drops at its next call.

    `build` returns it by name, along with any others that must be of the same moment.
    """

    def __init__(self, build: Callable[[Any, Stream], dict[str, Any]]) -> None:
        self._build = build

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, estimator: Any, owner: type) -> Any:
        if estimator is None:
            return self
        with estimator._locks.queue, estimator._locks.table:
            own = estimator.__dict__
            if self._name not in own:
                if not (stream := own.get("_stream")):
                    raise AttributeError(f"{owner.__name__!r} object has no attribute {self._name!r}")
                for name, value in self._build(estimator, stream).items():
                    own.setdefault(name, value)
            return own[self._name]


def _stream_model(estimator: FittedModel, stream: Stream, for_user: bool = True) -> dict[str, Any]:
    coef, intercept = stream.coefficients()
    if stream.loaded and for_user:
        coef, intercept = coef.copy("K"), intercept.copy()
    return {"coef_": estimator._shaped(coef), "intercept_": intercept}


class FittedModel(ThreadSafe, Parameters, BaseEstimator):
    """The part of an estimator that reads its coefficients, however they were set."""

    _trained_loss: str | None = None
    _stream: Stream | None = None

    coef_: Any = BuiltOnDemand(_stream_model)
    intercept_: Any = BuiltOnDemand(_stream_model)

    def _coefficients(self) -> tuple[Any, Any]:
        """Return `coef_` and `intercept_` without storing them."""
        own = self.__dict__
        if self._stream and not ("coef_" in own and "intercept_" in own):
            with self._locks.queue, self._locks.table:
                own = _stream_model(self, self._stream, for_user=False) | own
        return own["coef_"], own["intercept_"]

    def _linear_model(self) -> tuple[Array, Array]:
        """Return those as float64, a row and an intercept per output. Users may have assigned anything."""
        coef, intercept = self._coefficients()
        if type(coef) is type(intercept) is np.ndarray and coef.dtype is intercept.dtype is _FLOAT:
            rows = coef[None] if coef.ndim == 1 else coef
            if (
                rows.shape == (*intercept.shape, self.__dict__.get("n_features_in_"))
                and len(rows) == self._n_outputs
            ):
                return rows, intercept
        rows = np.asarray(coef if type(coef) is np.ndarray else dense(coef), np.float64)
        rows, intercepts = rows[None] if rows.ndim == 1 else rows, np.array(intercept, np.float64, ndmin=1)
        outputs = self._n_outputs or len(np.atleast_1d(rows))
        width = self.__dict__.get("n_features_in_") or np.atleast_1d(rows).shape[-1]
        if rows.shape != (outputs, width):
            expected = self._shaped(np.broadcast_to(0, (outputs, width))).shape
            raise ValueError(f"coef_ has shape {np.shape(coef)}; this model's must be {expected}.")
        if intercepts.shape == (outputs,):
            return rows, intercepts
        if intercepts.shape != (1,):
            raise ValueError(f"intercept_ has shape {intercepts.shape}; this model's must be {(outputs,)}.")
        return rows, intercepts.repeat(outputs)

    @property
    def _n_outputs(self) -> int:
        """The scores of one row, or 0 if nothing but assigned coefficients could tell."""
        raise NotImplementedError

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
        own = self.__dict__
        if "coefs_" in own:
            return self._network_scores(X)
        names, stream = own.get("feature_names_in_"), own.get("_stream")
        matrix = plain_matrix(X, None if names is None else names.tolist(), own.get("n_features_in_", -1))
        if (
            stream
            and not stream.loaded
            and matrix is not None
            and "coef_" not in own
            and "intercept_" not in own
        ):
            locks = self._locks
            with locks.queue, locks.table:
                if (scores := stream.learner.scores(matrix)) is not None:
                    return scores
        self._check_fitted()
        coef, intercept = self._linear_model()
        if (
            matrix is not None
            and (scores := backends.scores(matrix, coef, intercept, self.n_jobs)) is not None
        ):
            return scores
        matrix = as_features(self, X, any_order=True, scan=not on_gpu(X))
        if coef.shape[1] != matrix.shape[1]:
            raise ValueError(f"X has {matrix.shape[1]} features, but coef_ has shape {coef.shape}.")
        if (scores := choose("auto", X).scores(matrix, coef, intercept, self.n_jobs)) is None:
            check_finite(matrix, "X")
            raise ValueError(_OVERFLOW)
        return scores

    def _scores_in_blocks(self, X: Any) -> Iterator[Array]:
        """Yield the scores of successive rows, so that memory does not grow as rows times outputs."""
        height = X.shape[0] if getattr(X, "shape", None) else MAX_SCORES
        if can_keep_scores(height, self._n_outputs):
            yield self._scores(X)
            return
        self._check_fitted()
        matrix, fixed = as_features(self, X), self._draft()
        fixed.__dict__.pop("feature_names_in_", None)
        if self._stream:
            fixed._hold(self._linear_model())
        for rows in gen_batches(matrix.shape[0], max(1, MAX_SCORES // self._n_outputs)):
            yield fixed._scores(matrix[rows])

    def _network_scores(self, X: Any) -> Array:
        self._check_fitted()
        layers = Layers(
            *(
                [np.ascontiguousarray(part, float) for part in parts]
                for parts in (self.coefs_, self.intercepts_)
            )
        )
        backend = choose("auto", X)
        with blas_threads(self.n_jobs), np.errstate(all="ignore"):
            matrix = as_features(self, X)
            shape = Architecture(
                (matrix.shape[1], *(part.size for part in layers.biases)), ACTIVATIONS[self._activation]
            )
            if [part.shape for part in layers.weights] != shape.shapes or any(
                part.ndim > 1 for part in layers.biases
            ):
                raise ValueError(f"X and intercepts_ call for coefs_ of the shapes {shape.shapes}.")
            if self._n_outputs not in (0, shape.sizes[-1]):
                raise ValueError(
                    f"coefs_ has {shape.sizes[-1]} outputs; this model's must have {self._n_outputs}."
                )
            scores = backends.network_scores(backend.device, matrix, layers, shape)
            if not np.isfinite(scores).all():
                raise ValueError(_OVERFLOW)
        return scores

    @available_if(_is_linear)
    @exclusive
    def sparsify(self) -> Self:
        """Store `coef_` as CSR, of the kind that scikit-learn's `sparse_interface` names. Return `self`."""
        self._check_fitted()
        self.coef_ = as_sparse(self._linear_model()[0])
        return self

    @available_if(_is_linear)
    @exclusive
    def densify(self) -> Self:
        """Store `coef_` as an array, and return the estimator."""
        self._check_fitted()
        self.coef_ = self._shaped(self._linear_model()[0].copy("K"))
        return self

    @exclusive
    def set_params(self, **params: Any) -> Self:
        """Set parameters, as `solver__beta_1` for those of a solver or schedule. Return `self`."""
        return super().set_params(**params)

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first.")

    def __sklearn_is_fitted__(self) -> bool:
        own = self.__dict__
        linear = own.get("_stream") is not None or ("coef_" in own and "intercept_" in own)
        return linear or ("coefs_" in own and "intercepts_" in own)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
