"""Losses from scores, a thread per row. Kernels take the targets as `targets_of` gives them."""

from typing import Any

import cupy

from sksg.backends.base.data import Data
from sksg.backends.cuda.bridge import for_each
from sksg.backends.cuda.lanes import add_up, first_item, item_stride
from sksg.core.problem import Array
from sksg.formulas.losses import SOFTMAX, envelope, pointwise, softmax
from sksg.formulas.second_order import damped, damped_probabilities, kinked


def targets_of(data: Data) -> tuple[Any, ...]:
    return data.loss, data.targets, data.weights, data.loss_parameters, float(data.smoothing)


class CudaLosses:
    def __init__(self, n_outputs: int) -> None:
        self._outputs = n_outputs

    def at_zero(self, data: Data, order: Array) -> float:
        return float(self._slopes(data, order, cupy.zeros(len(order) * self._outputs)))

    def along(self, data: Data, order: Array, start: Array, end: Array, t: float) -> tuple[float, float]:
        move = end - start
        scores = start + float(t) * move
        return float(self._slopes(data, order, scores)), float(scores.dot(move))

    def unsmoothed(self, data: Data, order: Array, scores: Array) -> tuple[float, float]:
        totals = cupy.zeros(2)
        for_each(_sum_kinked, len(order), *targets_of(data), order, scores.reshape(-1, self._outputs), totals)
        return tuple(totals.get().tolist())

    def second_derivatives(
        self, data: Data, order: Array, scores: Array, damping: float, share: float
    ) -> Array:
        second_derivatives = scores.reshape(-1, self._outputs).copy()
        for_each(
            _to_second_derivatives,
            len(order),
            *targets_of(data),
            order,
            second_derivatives,
            float(damping),
            share,
        )
        return second_derivatives

    def _slopes(self, data: Data, order: Array, scores: Array) -> Array:
        total = cupy.zeros(1)
        for_each(_to_slopes, len(order), *targets_of(data), order, scores.reshape(-1, self._outputs), total)
        return total[0]


def or_one(per_row: Array, i: int) -> float:
    return per_row[i] if per_row.size > 0 else 1.0


def _target(targets: Array, i: int, k: int, outputs: int) -> float:
    """A class number stands for one class against the rest."""
    if targets.shape[1] < outputs:
        return 1.0 if targets[i, 0] == k else -1.0
    return targets[i, k]


def loss_and_slopes(
    code: int, targets: Array, weights: Array, parameters: Array, smoothing: float, i: int, line: Array
) -> float:
    """Return row `i`'s weighted loss, and overwrite its `line` of scores with the weighted slopes."""
    loss = 0.0
    if code == SOFTMAX:
        loss = softmax(line, int(targets[i, 0]))
    for k in range(len(line)):
        value, slope = 0.0, line[k]
        if code != SOFTMAX:
            y = _target(targets, i, k, len(line))
            if smoothing > 0:
                value, slope, _ = envelope(code, line[k], y, parameters[k], smoothing)
            else:
                value, slope = pointwise(code, line[k], y, parameters[k])
        line[k] = or_one(weights, i) * slope
        loss += value
    return or_one(weights, i) * loss


def _to_slopes(
    code: int,
    targets: Array,
    weights: Array,
    parameters: Array,
    smoothing: float,
    order: Array,
    scores: Array,
    total: Array,
) -> None:
    loss = 0.0
    for r in range(first_item(), order.size, item_stride()):
        loss += loss_and_slopes(code, targets, weights, parameters, smoothing, int(order[r]), scores[r])
    add_up(total, 0, loss)


def _sum_kinked(
    code: int,
    targets: Array,
    weights: Array,
    parameters: Array,
    smoothing: float,
    order: Array,
    scores: Array,
    totals: Array,
) -> None:
    loss, gap, outputs = 0.0, 0.0, int(scores.shape[1])
    for r in range(first_item(), order.size, item_stride()):
        i = int(order[r])
        for k in range(outputs):
            exact, height = kinked(
                code, scores[r, k], _target(targets, i, k, outputs), parameters[k], smoothing
            )
            loss, gap = loss + or_one(weights, i) * exact, gap + or_one(weights, i) * height
    add_up(totals, 0, loss)
    add_up(totals, 1, gap)


def _to_second_derivatives(
    code: int,
    targets: Array,
    weights: Array,
    parameters: Array,
    smoothing: float,
    order: Array,
    scores: Array,
    damping: float,
    share: float,
) -> None:
    outputs = int(scores.shape[1])
    for r in range(first_item(), order.size, item_stride()):
        i = int(order[r])
        if code == SOFTMAX:
            damped_probabilities(scores[r], int(targets[i, 0]), damping)
        for k in range(outputs):
            if code != SOFTMAX:
                scores[r, k] = damped(
                    smoothing, code, scores[r, k], _target(targets, i, k, outputs), parameters[k], damping
                )
            scores[r, k] *= share * or_one(weights, i)
