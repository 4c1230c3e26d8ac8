"""Kernels for the loss's second derivatives, in the form that `Losses` describes."""

from typing import Any

from numba.extending import register_jitable

from sksg.backends.base.data import Data
from sksg.backends.cpu.rows.intrinsics import get, present, put, sum_contiguous
from sksg.backends.cpu.rows.model import or_one, target
from sksg.backends.cpu.rows.weights import n_outputs
from sksg.compiling.jit import Kernel
from sksg.core.problem import Array
from sksg.formulas.losses import (
    LINEAR,
    LOG_LOSS,
    SOFTMAX,
    SQUARED_ERROR,
    envelope,
)
from sksg.formulas.second_order import centre_moves, damped, damped_probabilities, kinked


@Kernel
def second_derivatives_from_scores(
    data: Data, order: Array, scores: Array, damping: float, share: float, second_derivatives: Array
) -> None:
    outputs = n_outputs(data.shape)
    if data.loss == SQUARED_ERROR:
        for r in range(len(order)):
            for k in range(outputs):
                put(second_derivatives, r * outputs + k, share * or_one(data.weights, get(order, r, 0)))
        return
    if not present(data.shape.outputs) and data.loss == LOG_LOSS:
        sum_contiguous(len(order), _logistic_bend, (data, order, scores, damping, share, second_derivatives))
        return
    for r in range(len(order)):
        i, line = get(order, r, 0), second_derivatives[r]
        for k in range(outputs):
            line[k] = get(scores, r * outputs + k, 0.0)
        if present(data.shape.outputs) and data.loss == SOFTMAX:
            damped_probabilities(line, int(get(data.targets, i, 0.0)), damping)
        else:
            for k in range(outputs):
                line[k] = damped(
                    data.smoothing, data.loss, line[k], target(data, i, k), data.loss_parameters[k], damping
                )
        for k in range(outputs):
            line[k] *= share * or_one(data.weights, i)


@register_jitable
def _logistic_bend(r: int, shared: Any) -> float:
    data, order, scores, damping, share, second_derivatives = shared
    i = get(order, r, 0)
    second = damped(0.0, LOG_LOSS, get(scores, r, 0.0), get(data.targets, i, 0.0), 0.0, damping)
    put(second_derivatives, r, second * share * or_one(data.weights, i))
    return 0.0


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
    outputs, loss, gap = n_outputs(data.shape), 0.0, 0.0
    for r in range(len(order)):
        i = get(order, r, 0)
        for k in range(outputs):
            z, y = get(scores, r * outputs + k, 0.0), target(data, i, k)
            exact, height = kinked(data.loss, z, y, data.loss_parameters[k], data.smoothing)
            loss += or_one(data.weights, i) * exact
            gap += or_one(data.weights, i) * height
    return loss, gap


@register_jitable
def multiply_by_hessian(data: Data, second_derivatives: Array, first: int, count: int, block: Array) -> None:
    """Overwrite moves of the scores with the changes of the slopes; for the linear loss, with `second_derivatives`."""
    outputs = n_outputs(data.shape)
    if present(data.shape.outputs) and data.loss == SOFTMAX:
        for r in range(count):
            centre_moves(block[r], second_derivatives[(first + r) * outputs :])
    for p in range(count * outputs):
        put(
            block,
            p,
            get(second_derivatives, first * outputs + p, 0.0)
            * (1.0 if data.loss == LINEAR else get(block, p, 0.0)),
        )
