"""`Losses` as array code, over the formulas that the kernels compile."""

from typing import Any

import numpy as np

from sksg.backends.base.data import Data
from sksg.core.problem import Array
from sksg.formulas.pointwise import Pair
from sksg.formulas.second_order import damped, kinked, smoothed


class ArrayLosses:
    def __init__(self, xp: Any) -> None:
        self._xp, self._order = xp, None
        self._last: tuple[Any, float, Pair] = None, 0.0, (None, None)
        """The latest scores and smoothing, and their losses and slopes. No caller changes scores in place."""

    def total_and_slopes(self, data: Data, order: Array, scores: Array) -> tuple[float, Array]:
        values, slopes = self._per_score(data, order, scores)
        weights = self._targets_and_weights(data, order)[1]
        return float(_weighted(values, weights).sum()), _weighted(slopes, weights)

    def per_row(self, data: Data, order: Array, scores: Array) -> tuple[Array, Array]:
        """Return a column of the rows' weighted losses, and a line of weighted slopes per row."""
        values, slopes = self._per_score(data, order, scores)
        values = values if values.shape[1] == 1 else values.sum(axis=1, keepdims=True)
        weights = self._targets_and_weights(data, order)[1]
        return _weighted(values, weights), _weighted(slopes, weights)

    def along(self, data: Data, order: Array, start: Array, end: Array, t: float) -> tuple[float, float]:
        move = end - start
        loss, slopes = self.total_and_slopes(data, order, start + t * move)
        return loss, float(slopes.ravel().dot(move))

    def unsmoothed(self, data: Data, order: Array, scores: Array) -> tuple[float, float]:
        loss = data.loss
        y, weights = self._targets_and_weights(data, order)
        z = scores.reshape(len(order), -1)
        exact, height = kinked(loss.function, loss.dual_form, z, y, data.loss_parameters, data.smoothing)
        return float(_weighted(exact, weights).sum()), float(_weighted(height, weights).sum())

    def second_derivatives(
        self, data: Data, order: Array, scores: Array, damping: float, share: float
    ) -> Array:
        loss = data.loss
        y, weights = self._targets_and_weights(data, order)
        z = scores.reshape(len(order), -1)
        known = self._per_score(data, order, scores)
        if data.softmax:
            return _weighted(share * _damped_probabilities(*known, y, damping), weights)
        formulas = lambda *_: known, loss.second_derivative, loss.dual_form if data.smoothing else None
        return _weighted(
            share * damped(*formulas, z, y, data.loss_parameters, data.smoothing, damping), weights
        )

    def _per_score(self, data: Data, order: Array, scores: Array) -> Pair:
        if scores is not self._last[0] or data.smoothing != self._last[1]:
            loss, y, z = data.loss, self._targets_and_weights(data, order)[0], scores.reshape(len(order), -1)
            formulas = loss.function, loss.dual_form if data.smoothing else None
            found = (
                _softmax(z, y)
                if data.softmax
                else smoothed(*formulas, z, y, data.loss_parameters, data.smoothing)
            )
            self._last = scores, data.smoothing, found
        return self._last[2]

    def _targets_and_weights(self, data: Data, order: Any) -> tuple[Array, Array | None]:
        """A class number stands for one class against the rest. Those of the latest `order` are kept."""
        if order is not self._order:
            y, outputs = data.targets[order], data.shape.outputs or 1
            if y.shape[1] < outputs:
                labelled = (self._xp.arange(outputs)[:, None] == y.T).T
                y = labelled if data.softmax else 2.0 * labelled - 1
            self._order, self._known = order, (y, data.weights[order][:, None] if len(data.weights) else None)
        return self._known


def _weighted(values: Array, weights: Array | None) -> Array:
    return values if weights is None else values * weights


def _softmax(scores: Array, labelled: Array) -> tuple[Array, Array]:
    """The other classes are summed apart from the label, so that a tiny loss keeps its digits."""
    shifted = scores.copy("F")  # NumPy is slow to reduce along short, contiguous rows.
    shifted -= shifted.max(axis=1, keepdims=True)
    own = (shifted * labelled).sum(axis=1, keepdims=True)
    others = np.where(labelled, 0.0, np.exp(shifted))
    rest = others.sum(axis=1, keepdims=True)
    return np.log1p(rest + np.expm1(own)) - own, (others - rest * labelled) / (rest + np.exp(own))


def _damped_probabilities(loss: Array, slopes: Array, labelled: Array, damping: float) -> Array:
    """The array form of `softmax.damped_probabilities`."""
    miss, hit = -(slopes * labelled).sum(axis=1, keepdims=True), np.exp(-loss)
    raised = np.maximum(hit, np.where(miss > 0.5, damping * miss * miss / (2 * loss), 0.0))
    return np.where(labelled, raised, slopes * np.where(raised > hit, (1 - raised) / miss, 1.0))
