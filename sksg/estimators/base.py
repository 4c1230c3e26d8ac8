"""What the two estimators share: their calls, and the state that they keep between them."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.callback import CallbackSupportMixin, with_callbacks
from sklearn.utils.metadata_routing import MetadataRouter, get_routing_for_object

from sksg.backends import in_memory, is_lazy, on_host
from sksg.core.dataset import Dataset
from sksg.core.problem import Array
from sksg.estimators import saving
from sksg.estimators.concurrency import exclusive
from sksg.estimators.fit import Call, Given
from sksg.estimators.predict import BUILT_ON_DEMAND, BuiltOnDemand, FittedModel
from sksg.estimators.progress import Progress


class BaseSG(CallbackSupportMixin, FittedModel):
    """Base of `SGClassifier` and `SGRegressor`. Subclasses say what targets and outputs mean."""

    _losses: ClassVar[tuple[str, ...]]
    _progress: Progress | None = None

    solver_: Any
    history_: Any = BuiltOnDemand(lambda self, stream: {"history_": stream.history(self.solver_.rate)})
    t_: Any = BuiltOnDemand(lambda self, stream: {"t_": stream.t})

    # Routed `groups` are usually for a search around the estimator, which must not then be refused.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": False}

    @property
    def alpha_(self) -> float:
        stream, progress = self._trained_state("alpha_")
        return stream.learner.alpha if stream else progress.alpha

    @property
    def feature_scales_(self) -> Array:
        with self._locks.queue, self._locks.table:
            stream, progress = self._trained_state("feature_scales_")
            return (stream.progress() if stream else progress).scaler.scales(self.n_features_in_)

    def _trained_state(self, name: str) -> tuple[Any, Any]:
        own = self.__dict__
        if not (own.get("_stream") or own.get("_progress")):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return own.get("_stream"), own.get("_progress")

    def get_metadata_routing(self) -> Any:
        """Return its own and its callbacks' requests. `groups` is requested if `cv` needs it."""
        request, splitter = map(get_routing_for_object, (self._get_metadata_request(), self.cv))
        if request.fit.requests.get("groups") is False and splitter.consumes("split", ["groups"]):
            request.fit.add_request(param="groups", alias=True)
        return self._add_callback_routing(MetadataRouter(owner=self).add_self_request(request))

    @exclusive
    @with_callbacks
    def fit(
        self,
        X: Any,
        y: Any,
        coef_init: Any = None,
        intercept_init: Any = None,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        groups: Any = None,
    ) -> Self:
        """Fit the model. If the call fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,), or (n_samples, n_targets) for regression
        coef_init, intercept_init : array-like, default=None
            Where to start, like `coef_` and `intercept_` (or `coefs_` and `intercepts_`).
        sample_weight : array-like of shape (n_samples,), default=None
            Only their ratios matter. A row of weight 0 is left out.
        X_val, y_val, sample_weight_val : default=None
            A validation set, whose loss goes in `history_` and decides `early_stopping`.
        groups : array-like of shape (n_samples,), default=None
            For a `cv` that splits by group.

        Returns
        -------
        self
        """
        if (X_val is None) != (y_val is None) or (X_val is None and sample_weight_val is not None):
            raise ValueError("A validation set needs both X_val and y_val.")
        validation = None if X_val is None else Given(X_val, y_val, sample_weight_val)
        call = Call(self, Given(X, y, sample_weight), streaming=False, validation=validation)
        call.run(initial=(coef_init, intercept_init), groups=groups)
        return self

    def _partial_fit(self, X: Any, y: Any, classes: Any, sample_weight: Any) -> Self:
        locks = self._locks
        with locks.writer:
            if stream := self._stream:
                with locks.queue:  # Let a waiting reader in first.
                    pass
                with locks.table:
                    if stream.learn_if_valid(self.__dict__, X, y, classes, sample_weight):
                        return self
            Call(self, Given(X, y, sample_weight), streaming=True).run(classes)
        return self

    def _scored(self, metric: Callable[..., float], X: Any, y: Any, sample_weight: Any) -> float:
        predicted = self.predict(X)
        if is_lazy(X):
            from sksg.backends.cluster.blocks import aligned

            if hasattr(X, "columns"):  # Its predictions have no index by which to check the pairing.
                aligned({"X": X, "y": y, "sample_weight": sample_weight})
            predicted, y, sample_weight = in_memory(X=predicted, y=y, sample_weight=sample_weight)
        else:
            _, y, sample_weight = in_memory(X=X, y=y, sample_weight=sample_weight)
        predicted, y, sample_weight = map(on_host, (predicted, y, sample_weight))
        return metric(y, predicted, sample_weight=sample_weight)

    def _was_assigned(self) -> bool:
        """Return whether `coef_` or `intercept_` no longer is the stream's own."""
        if "coef_" not in self.__dict__ and "intercept_" not in self.__dict__:
            return False
        assert self._stream
        return not all(map(np.array_equal, self._linear_model(), self._stream.coefficients(), strict=True))

    def _close_stream(self) -> None:
        """Turn a running stream's state into that of any other fit."""
        if self._stream:
            self.__dict__.update({name: getattr(self, name) for name in BUILT_ON_DEMAND})
            self._progress, self._stream = self._stream.progress(), None

    def _learn_targets(self, y: Any, classes: Any, resuming: bool, streaming: bool) -> tuple[Array, int]:
        """Note what `y` says about the model's outputs. Return it encoded, and their number."""
        raise NotImplementedError

    def _encode(self, y: Any, name: str, n_outputs: int) -> Array:
        """Return `y` as `Dataset.targets`."""
        raise NotImplementedError

    def _class_totals(self, dataset: Dataset, earlier: Progress | None) -> Array | None:
        return None

    def _class_weights(self, class_totals: Array | None) -> Array | None:
        return None

    def __getstate__(self) -> dict[str, Any]:
        with self._locks.queue, self._locks.table:
            return saving.to_state(self.__dict__)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(saving.from_state(state))
