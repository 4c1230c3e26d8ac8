"""The regressor."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from sksg.core.problem import Array
from sksg.estimators import docstrings
from sksg.estimators.base import BaseSG
from sksg.estimators.predict import where_the_data_is
from sksg.formulas.losses import LOSSES
from sksg.inputs.arrays import as_floats
from sksg.inputs.dates import refuse_dates


def _r2(y: Any, predicted: Array, sample_weight: Any) -> float:
    refuse_dates(y, "y")
    return r2_score(y, predicted, sample_weight=sample_weight)


@dataclass(eq=False, repr=False)
class SGRegressor(RegressorMixin, BaseSG):
    __doc__ = docstrings.REGRESSOR
    __module__ = "sksg"  # The name that saved models refer to.

    loss: str = "squared_error"
    _: KW_ONLY
    power_t: float = 0.25

    _losses = tuple(name for name, loss in LOSSES.items() if loss.targets != "classes")

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Run one epoch on this chunk. If the call fails, the estimator stays as it was.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        self
        """
        return self._partial_fit(X, y, None, sample_weight)

    @where_the_data_is
    def predict(self, X: Any) -> Array:
        """Return predictions, with a column per target if there are several."""
        scores = self._scores(X)
        scores = scores.ravel() if scores.shape[1] == 1 else scores
        return np.exp(scores) if LOSSES[self._loss].log_link else scores

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the coefficient of determination, R^2."""
        return self._scored(_r2, X, y, sample_weight)

    @property
    def _n_outputs(self) -> int:
        if self._stream:
            return self._stream.learner.n_outputs
        return len(self._progress.experience) if self._progress else 0

    def _learn_targets(self, y: Any, classes: Any, resuming: bool, streaming: bool) -> tuple[Array, int]:
        targets = self._encode(y, "y", self._n_outputs if resuming else 0)
        if LOSSES[self.loss].log_link and not streaming and not targets.any(axis=0).all():
            raise ValueError(f"loss={self.loss!r} needs some positive values in y.")
        return targets, targets.shape[1]

    def _encode(self, y: Any, name: str, n_outputs: int) -> Array:
        targets = as_floats(y, name)
        targets = targets[:, None] if targets.ndim == 1 else targets
        if not targets.shape[1] or n_outputs not in (0, targets.shape[1]):
            raise ValueError(f"{name} has {targets.shape[1]} columns; expected {n_outputs or 'at least 1'}.")
        if LOSSES[self.loss].log_link and targets.min(initial=0) < 0:
            raise ValueError(
                f"loss={self.loss!r} needs non-negative values in {name}; got {targets.min():g}."
            )
        return targets

    def _shaped(self, coef: Array) -> Array:
        return coef[0] if len(coef) == 1 else coef

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        tags.target_tags.positive_only = any(self.loss == name for name in LOSSES if LOSSES[name].log_link)
        return tags
