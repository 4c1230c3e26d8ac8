"""The classifier."""

from dataclasses import KW_ONLY, dataclass, replace
from operator import methodcaller
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if

from sksg import backends
from sksg.backends import choose, on_gpu, on_host
from sksg.core.dataset import Dataset
from sksg.core.problem import FEW_OUTPUTS, Array
from sksg.estimators import docstrings
from sksg.estimators.base import BaseSG
from sksg.estimators.forms import LinearForm, NetworkForm
from sksg.estimators.predict import where_the_data_is
from sksg.estimators.progress import Progress
from sksg.formulas.losses import LOSSES
from sksg.inputs import labels

_ZERO = np.zeros(())  # NumPy takes longer to convert a float than to compare one row with it.


def _has_probabilities(estimator: SGClassifier) -> bool:
    if not getattr(LOSSES.get(estimator._loss), "probabilities", None):
        raise AttributeError(
            f"probability estimates are not available for loss={estimator._loss!r}. Use loss='log_loss', "
            "or CalibratedClassifierCV."
        )
    return True


def _best_class(scores: Array) -> Array:
    if scores.shape[1] == 1:
        return (scores.ravel() > (_ZERO if type(scores) is np.ndarray else 0.0)).view(np.uint8)
    return backends.best_outputs(scores) if type(scores) is np.ndarray else scores.argmax(1)


def _per_class(scores: Array) -> Array:
    return np.hstack([-scores, scores]) if scores.shape[1] == 1 else scores


@dataclass(eq=False, repr=False)
class SGClassifier(ClassifierMixin, BaseSG):
    __doc__ = docstrings.CLASSIFIER
    __module__ = "sksg"  # The name that saved models refer to.

    loss: str = "log_loss"
    _: KW_ONLY
    class_weight: Any = None

    _losses = tuple(name for name, loss in LOSSES.items() if loss.targets != "numbers")

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Run one epoch on this chunk. If the call fails, the estimator stays as it was.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        classes : array-like, default=None
            Every class of the stream. Required on the first call. A larger set later grows the model.
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        self
        """
        return self._partial_fit(X, y, classes, sample_weight)

    @where_the_data_is
    def decision_function(self, X: Any) -> Array:
        """Return a score per class, or for two classes one score that is positive for `classes_[1]`."""
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    @where_the_data_is
    def predict(self, X: Any) -> Array:
        """Return the class with the highest score."""
        classes = np.asarray(self.__dict__.get("classes_", ()))
        if len(classes) > FEW_OUTPUTS and not on_gpu(X):
            numbers = np.concatenate([_best_class(scores) for scores in self._scores_in_blocks(X)])
        else:
            numbers = _best_class(self._scores(X))
        if not len(classes):
            raise AttributeError("coef_ was assigned, so classes_ must be too.")
        if type(numbers) is np.ndarray or classes.dtype.kind not in "biuf":
            return classes.take(numbers if type(numbers) is np.ndarray else on_host(numbers))
        return choose("auto", numbers).device.put(classes).take(numbers)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy."""
        return self._scored(labels.accuracy, X, y, sample_weight)

    @available_if(_has_probabilities)
    @where_the_data_is
    def predict_proba(self, X: Any) -> Array:
        """Return class probabilities, for `log_loss`, `modified_huber` and `sigmoid_squared`."""
        scores = self._scores(X)
        if LOSSES[self._loss].probabilities == "linear":
            shares = _per_class(scores).clip(-1, 1) + 1
            shares += shares.sum(axis=1, keepdims=True) == 0
            return shares / shares.sum(axis=1, keepdims=True)
        if type(scores) is not np.ndarray:
            return np.exp(self._log_probabilities(scores))
        running = self._stream is not None and not self._stream.loaded
        return backends.probabilities(scores if scores.shape[1] == 1 else self._logits(scores), running)

    @available_if(_has_probabilities)
    @where_the_data_is
    def predict_log_proba(self, X: Any) -> Array:
        """Return log-probabilities. They are finite, except where `modified_huber` gives exactly 0."""
        if LOSSES[self._loss].probabilities == "linear":
            with np.errstate(divide="ignore"):
                return np.log(self.predict_proba(X))
        return self._log_probabilities(self._scores(X))

    def _log_probabilities(self, scores: Array) -> Array:
        if scores.shape[1] == 1:
            return -np.logaddexp(0.0, -_per_class(scores))
        logits = self._logits(scores)
        logits = logits - logits.max(axis=1, keepdims=True)
        return logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))

    def _logits(self, scores: Array) -> Array:
        """Normalising one-vs-rest sigmoids is a softmax of their logarithms."""
        return scores if LOSSES[self._loss].softmax else -np.logaddexp(0.0, -scores)

    @property
    def _n_outputs(self) -> int:
        n_classes = len(self.__dict__.get("classes_", ()))
        if n_classes == 2 and not self._trained_loss and np.shape(self.__dict__.get("coef_", 0))[:-1] == (2,):
            return 2  # Another library's softmax over two classes, which can predict but not train.
        return 1 if n_classes == 2 else n_classes

    def _learn_targets(self, y: Any, classes: Any, resuming: bool, streaming: bool) -> tuple[Array, int]:
        y = labels.as_labels(y, "y")
        resuming = resuming and hasattr(self, "classes_")  # Coefficients may have been assigned.
        if classes is not None:
            classes = list(classes) if isinstance(classes, set | frozenset) else classes
            given = labels.distinct(labels.as_labels(classes, "classes"), "classes")
            if resuming and not np.array_equal(given, self.classes_):
                self._grow(given)
            self.classes_: Array = given
        elif streaming and not resuming:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        elif not resuming:
            self.classes_ = labels.distinct(y, "y")
        if len(self.classes_) < 2:
            raise ValueError(
                f"At least 2 classes are needed; got {len(self.classes_)} class: {self.classes_}."
            )
        n_outputs = 1 if len(self.classes_) == 2 else len(self.classes_)
        return self._encode(y, "y", n_outputs), n_outputs

    def _grow(self, classes: Array) -> None:
        """Add outputs for new classes. They start rare, and leave the others' odds as they were."""
        old = np.asarray(self.classes_)
        if not set(old.tolist()) < set(classes.tolist()):
            raise ValueError(
                f"classes={classes} is not the same as in the earlier calls, {old}, nor a larger set."
            )
        self._close_stream()
        network, earlier = self._is_network, self._progress
        coef, intercept = (
            (np.transpose(self.coefs_[-1]), np.ravel(self.intercepts_[-1]))
            if network
            else self._linear_model()
        )
        softmax, places = LOSSES[self._loss].softmax, labels.encode(old, classes, "classes")
        if len(old) == 2:
            signs = np.array([-1, 1]) / (2 if softmax else 1)
            coef, intercept = signs[:, None] * coef, signs * intercept

        def spread(values: Array, fill: Any) -> Array:
            grown = np.full((len(classes), *values.shape[1:]), fill, np.float64)
            grown[places] = values
            return grown

        # Under softmax the mean of the scores is never above the largest.
        coef = spread(coef, coef.mean(axis=0) if softmax else 0)
        intercept = spread(intercept, intercept.mean() - 3 if softmax else -1)
        model = (
            ([*self.coefs_[:-1], coef.T], [*self.intercepts_[:-1], intercept])
            if network
            else (coef, intercept)
        )
        self._hold(model)
        if earlier:
            totals = None if earlier.class_totals is None else spread(earlier.class_totals, 0)
            experience = spread(np.broadcast_to(earlier.experience, len(old)), 0)
            x = (NetworkForm if network else LinearForm).from_user(earlier.scaler, model)
            self._progress = replace(
                earlier,
                x=x,
                average=None,
                solver_key=[],
                schedule_key=[],
                class_totals=totals,
                experience=experience,
            )

    def _encode(self, y: Any, name: str, n_outputs: int) -> Array:
        codes = labels.encode(labels.as_labels(y, name), self.classes_, name).astype(np.float64)
        return (2 * codes - 1 if n_outputs == 1 else codes)[:, None]

    def _class_totals(self, dataset: Dataset, earlier: Progress | None) -> Array | None:
        if not isinstance(self.class_weight, str):
            return None
        totals = dataset.total(methodcaller("class_totals", len(self.classes_)), np.add)
        return totals if earlier is None or earlier.class_totals is None else totals + earlier.class_totals

    def _class_weights(self, class_totals: Array | None) -> Array | None:
        return labels.weights_by_class(self.class_weight, self.classes_, class_totals)
