"""Kernels for the loss's second derivatives.

A row's `bends` are its weighted second derivatives in its scores, one per output. Under softmax
they are the probabilities times the row's weight, from which the matrix `diag(p) - p p'` follows.
"""

from typing import Any

from numba.extending import register_jitable

from sksg.backends.cpu.intrinsics import get, present, put, sum_contiguous
from sksg.backends.cpu.model import Data, or_one, target
from sksg.backends.cpu.weights import n_outputs
from sksg.formulas.elementary import exp
from sksg.formulas.losses import (
    LINEAR,
    LOG_LOSS,
    SOFTMAX,
    SQUARED_ERROR,
    envelope,
    pointwise,
    second_derivative,
    softmax,
)
from sksg.jit import Kernel
from sksg.problem import Array


@Kernel
def bends_from_scores(
    data: Data, order: Array, scores: Array, damping: float, share: float, bends: Array
) -> None:
    """Set a line of `bends`, times `share`, for each row in `order`. `Curvature.measure` tells the rest."""
    outputs = n_outputs(data.shape)
    if data.loss == SQUARED_ERROR:
        for r in range(len(order)):
            for k in range(outputs):
                put(bends, r * outputs + k, share * or_one(data.weights, get(order, r, 0)))
        return
    if not present(data.shape.outputs) and data.loss == LOG_LOSS:
        sum_contiguous(len(order), _logistic_bend, (data, order, scores, damping, share, bends))
        return
    for r in range(len(order)):
        i, line = get(order, r, 0), bends[r]
        for k in range(outputs):
            line[k] = get(scores, r * outputs + k, 0.0)
        if present(data.shape.outputs) and data.loss == SOFTMAX:
            _damped_probabilities(line, int(get(data.targets, i, 0.0)), damping)
        else:
            for k in range(outputs):
                line[k] = _damped(
                    data.smoothing, data.loss, line[k], target(data, i, k), data.loss_parameters[k], damping
                )
        for k in range(outputs):
            line[k] *= share * or_one(data.weights, i)


@register_jitable
def _logistic_bend(r: int, shared: Any) -> float:
    data, order, scores, damping, share, bends = shared
    i = get(order, r, 0)
    bend = _damped(0.0, LOG_LOSS, get(scores, r, 0.0), get(data.targets, i, 0.0), 0.0, damping)
    put(bends, r, bend * share * or_one(data.weights, i))
    return 0.0


@register_jitable
def _damped(smoothing: float, code: int, z: float, y: float, parameter: float, damping: float) -> float:
    if smoothing:
        loss, slope, bend = envelope(code, z, y, parameter, smoothing)
    else:
        (loss, slope), bend = pointwise(code, z, y, parameter), second_derivative(code, z, y, parameter)
    # Near its least value, a loss that is computed as a difference is all rounding.
    return max(bend, damping * slope * slope / (2 * loss + 1e-12 * abs(slope) + 1e-300)) if damping else bend


@register_jitable
def _damped_probabilities(line: Array, label: int, damping: float) -> None:
    """Overwrite scores with probabilities, raising the label's to the damped least."""
    loss = softmax(line, label)
    miss = -line[label]
    least = damping * miss * miss / (2 * loss) if miss > 0.5 else 0.0
    raised = max(exp(-loss), least)
    for k in range(len(line) if raised == least else 0):
        line[k] *= (1 - raised) / max(miss, 0.5)
    line[label] = raised


@register_jitable
def smoothed_losses_and_slopes(data: Data, rows: Array, block: Array) -> float:
    loss = 0.0
    for r in range(len(rows)):
        i = get(rows, r, 0)
        for k in range(n_outputs(data.shape)):
            value, slope, _ = envelope(
                data.loss, block[r, k], target(data, i, k), data.loss_parameters[k], data.smoothing
            )
            block[r, k] = or_one(data.weights, i) * slope
            loss += or_one(data.weights, i) * value
    return loss


@Kernel
def unsmoothed(data: Data, order: Array, scores: Array) -> tuple[float, float]:
    """Return the sum of the losses with their kinks, and of their heights above the envelope's tangents."""
    outputs, loss, gap = n_outputs(data.shape), 0.0, 0.0
    for r in range(len(order)):
        i = get(order, r, 0)
        for k in range(outputs):
            z, y, parameter = get(scores, r * outputs + k, 0.0), target(data, i, k), data.loss_parameters[k]
            exact, (value, slope, _) = (
                pointwise(data.loss, z, y, parameter)[0],
                envelope(data.loss, z, y, parameter, data.smoothing),
            )
            loss += or_one(data.weights, i) * exact
            gap += or_one(data.weights, i) * (exact - value - data.smoothing * slope * slope / 2)
    return loss, gap


@register_jitable
def bend(data: Data, bends: Array, first: int, count: int, block: Array) -> None:
    """Overwrite moves of the scores with the changes of the slopes; for the linear loss, with `bends`."""
    outputs = n_outputs(data.shape)
    if present(data.shape.outputs) and data.loss == SOFTMAX:
        for r in range(count):
            mean, weight = 0.0, 0.0
            for k in range(outputs):
                share = get(bends, (first + r) * outputs + k, 0.0)
                mean, weight = mean + share * block[r, k], weight + share
            for k in range(outputs):
                block[r, k] -= mean / weight if weight else 0.0
    for p in range(count * outputs):
        put(
            block,
            p,
            get(bends, first * outputs + p, 0.0) * (1.0 if data.loss == LINEAR else get(block, p, 0.0)),
        )
