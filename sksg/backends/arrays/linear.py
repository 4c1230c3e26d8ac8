"""A linear model's passes and Hessians as array code, for a dense matrix that is small enough to copy."""

from typing import Any

import numpy as np

from sksg.backends.arrays.losses import ArrayLosses
from sksg.backends.arrays.moments import column_moments
from sksg.backends.base.data import Data, Device, Losses, Sums
from sksg.backends.base.leverage import SampledCurvature
from sksg.backends.base.linear import LinearProblem
from sksg.backends.base.problem import Objective
from sksg.backends.base.units import split
from sksg.core.dataset import Dataset
from sksg.core.problem import Array

_ALIKE = 1e-5  # Far above the rounding in a constant column.


class ArrayReader:
    """`columns` has a line per feature and last the intercept's, so that operations run along the rows."""

    def __init__(self, columns: Array, whole: Array | None, device: Device, losses: Losses) -> None:
        """`whole` is the order that stands for all the rows as they lie, if any does."""
        self.columns, self._whole, self._device, self._losses = columns, whole, device, losses

    def of(self, order: Array) -> Array:
        return self.columns if order is self._whole else self.columns.take(order, axis=1)

    def run(self, data: Data, x: Array, order: Array, with_gradient: bool = True, **given: Array) -> Sums:
        outputs, columns = data.shape.outputs or 1, self.of(order)
        lines = x[None] if outputs == 1 else np.column_stack(split(x, outputs, sparse=False))
        scores = self._device.put(lines).dot(columns).T
        if "scores" in given:
            given["scores"].reshape(scores.shape)[:] = scores
        loss, slopes, squares = slopes_of(self._losses, data, order, given.get("scores", scores), given)
        if not with_gradient:
            return Sums(loss, x[:0], squares)
        sums = self._device.get(columns.dot(slopes))
        return Sums(loss, sums.ravel() if outputs == 1 else np.append(sums[:-1].T, sums[-1]), squares)


def slopes_of(
    losses: Losses, data: Data, order: Array, scores: Any, given: dict[str, Array]
) -> tuple[float, Array, float]:
    """Do the part of `Reader.run` between its two products. Return the loss, the slopes and the squares."""
    shape, loss = (len(order), data.shape.outputs or 1), 0.0
    if "slopes" in given:
        slopes = given["slopes"].reshape(shape)
    elif "second_derivatives" in given:
        slopes = _times_hessian(
            given["second_derivatives"].reshape(shape), scores.reshape(shape), data.softmax
        )
    else:
        loss, slopes = losses.total_and_slopes(data, order, scores)
    if "table" in given:
        given["table"].reshape(-1, shape[1])[order] = slopes
    return loss, slopes, float(given["norms"][order].dot(slopes * slopes).sum()) if "norms" in given else 0.0


def _times_hessian(second_derivatives: Array, moves: Array, softmax: bool) -> Array:
    """Multiply each row's scores by the Hessian of its loss, which under softmax is `diag(p) - p p'`."""
    if softmax:
        total = second_derivatives.sum(axis=1, keepdims=True) + 1e-300
        moves = moves - (second_derivatives * moves).sum(axis=1, keepdims=True) / total
    return second_derivatives * moves


class ArrayLinear(LinearProblem):
    """It offers no sweeps."""

    device = Device(np, np.asarray, np.asarray, lambda: ArrayLosses(np), column_moments)
    reader: ArrayReader

    def __init__(self, dataset: Dataset, objective: Objective) -> None:
        super().__init__(dataset, objective)
        put, columns = self.device.put, self.device.xp.empty((self._width + 1, self._height))
        columns[:-1], columns[-1] = put(self.X).T, self.data.bias
        if self.units:
            columns[:-1] -= put(self.units.centre[:, None])
            columns[:-1] *= put(self.units.factor[:, None])
        whole = self._order if self._members is None else None
        self.reader = ArrayReader(columns, whole, self.device, self.losses)

    def curvature(self) -> ArrayCurvature:
        return ArrayCurvature(self, self.units.centre if self.units else self.far_origin())

    def constant_columns(self) -> Array:
        first, last = self.X[self.dataset.rows[[0, -1]]]
        differ = not (abs(first - last) < _ALIKE * abs(first)).any()  # As is usual, and quick to tell.
        return np.empty(0, np.intp) if differ else super().constant_columns()

    def _measure_norms(self) -> Array:
        return (self.reader.columns**2).sum(axis=0)


class ArrayCurvature(SampledCurvature):
    """Uses every row."""

    def __init__(self, problem: ArrayLinear, origin: Array) -> None:
        super().__init__(problem, origin, problem.constant_columns())
        self._device, self._shifted = problem.device, problem.reader
        if self.shift.any():
            self._shifted = self._reader_of(
                self._shifted.columns - self._xp.asarray(np.append(self.shift, 0))[:, None]
            )

    def _takes_all(self, size: int) -> bool:
        return True

    def _outer_gram(self, order: Array, scales: Array) -> Array:
        lines = (self._xp.ascontiguousarray(scales.T)[:, None, :] * self._shifted.of(order)).reshape(
            -1, len(order)
        )
        return self._device.get(lines.dot(lines.T))

    def _bernoulli_sample(self, probabilities: Array) -> tuple[Array, Array]:
        return self._xp.arange(len(probabilities)), self._xp.ones(len(probabilities))

    def _read_squares(self) -> ArrayReader:
        return self._reader_of(self._shifted.columns**2)

    def _reader_of(self, columns: Array) -> ArrayReader:
        return ArrayReader(columns, None, self._device, self._problem.losses)
