"""Kernels that read rows without changing the model."""

from numba import uint64
from numba.extending import register_jitable

from sksg.backends.base.data import Data
from sksg.backends.cpu.passes.losses import multiply_by_hessian, smoothed_losses_and_slopes
from sksg.backends.cpu.passes.tiles import add_block, score_block
from sksg.backends.cpu.rows.access import Row, Rows, column, load, value
from sksg.backends.cpu.rows.intrinsics import get, present, put, sum_contiguous
from sksg.backends.cpu.rows.model import loss_and_slopes, or_one
from sksg.backends.cpu.rows.weights import n_outputs
from sksg.compiling.jit import Kernel
from sksg.core.problem import Array
from sksg.formulas.losses import LOG_LOSS, POISSON, SIGMOID_SQUARED, SQUARED_ERROR, pointwise


@Kernel
def evaluate(
    data: Data,
    buffer: Row | None,
    order: Array,
    x: Array,
    block: Array,
    gradient: Array,
    table: Array,
    norms: Array,
    scores: Array,
    second_derivatives: Array,
) -> tuple[float, float]:
    """Return the sum of the losses, and of the squared norms of the gradients, of the rows in `order`.

    `block` holds the scores, then the slopes, of a few rows at a time. Gradients are added to
    `gradient`. It may be empty, like the arrays after it, which `Reader.run` describes.
    """
    outputs, loss, squares = n_outputs(data.shape), 0.0, 0.0
    for first in range(0, len(order), len(block)):
        rows = order[first : first + len(block)]
        score_block(data, buffer, order, first, x, block)
        for p in range(len(rows) * outputs if len(scores) else 0):
            put(scores, first * outputs + p, get(block, p, 0.0))
        if len(second_derivatives):
            multiply_by_hessian(data, second_derivatives, first, len(rows), block)
        else:
            loss += _losses_and_slopes(data, rows, block)
        if len(gradient):
            add_block(data, buffer, rows, block, gradient)
        for r in range(len(rows) if len(table) or len(norms) else 0):
            i = get(rows, r, 0)
            for k in range(outputs):
                if len(table):
                    put(table, i * outputs + k, block[r, k])
                else:
                    squares += block[r, k] * block[r, k] * norms[uint64(i)]
    return loss, squares


@Kernel
def along(data: Data, order: Array, start: Array, end: Array, t: float, block: Array) -> tuple[float, float]:
    outputs, loss, rate = n_outputs(data.shape), 0.0, 0.0
    for first in range(0, len(order), len(block)):
        rows, at = order[first : first + len(block)], first * outputs
        for p in range(len(rows) * outputs):
            put(block, p, get(start, at + p, 0.0) + t * (get(end, at + p, 0.0) - get(start, at + p, 0.0)))
        loss += _losses_and_slopes(data, rows, block)
        for p in range(len(rows) * outputs):
            rate += get(block, p, 0.0) * (get(end, at + p, 0.0) - get(start, at + p, 0.0))
    return loss, rate


@register_jitable
def _losses_and_slopes(data: Data, rows: Array, block: Array) -> float:
    """With the loss fixed, a loop over rows vectorises."""
    if data.smoothing:
        return smoothed_losses_and_slopes(data, rows, block)
    if not present(data.shape.outputs):
        if data.loss == LOG_LOSS:
            return sum_contiguous(len(rows), _loss_and_slope, (LOG_LOSS, data, rows, block))
        if data.loss == SIGMOID_SQUARED:
            return sum_contiguous(len(rows), _loss_and_slope, (SIGMOID_SQUARED, data, rows, block))
        if data.loss == SQUARED_ERROR:
            return sum_contiguous(len(rows), _loss_and_slope, (SQUARED_ERROR, data, rows, block))
        if data.loss == POISSON:
            return sum_contiguous(len(rows), _loss_and_slope, (POISSON, data, rows, block))
    loss = 0.0
    for r in range(len(rows)):
        loss += loss_and_slopes(data, get(rows, r, 0), block[r])
    return loss


@register_jitable
def _loss_and_slope(r: int, shared: tuple[int, Data, Array, Array]) -> float:
    code, data, rows, block = shared
    i = get(rows, r, 0)
    loss, slope = pointwise(code, get(block, r, 0.0), get(data.targets, i, 0.0), 0.0)
    weight = or_one(data.weights, i)
    put(block, r, weight * slope)
    return weight * loss


@Kernel
def loss_at_zero(data: Data, order: Array, scores: Array) -> float:
    loss = 0.0
    for i in order:
        for k in range(n_outputs(data.shape)):
            scores[k] = 0.0
        loss += loss_and_slopes(data, int(i), scores)
    return loss


@Kernel
def squared_norms(rows: Rows, buffer: Row | None, order: Array, bias: float, out: Array) -> None:
    for i in order:
        row = load(rows, int(i), buffer)
        total = bias
        for p in range(row.size):
            total += value(row, p) * value(row, p)
        out[i] = total


@Kernel
def count_columns(rows: Rows, buffer: Row | None, order: Array, counts: Array) -> None:
    for i in order:
        row = load(rows, int(i), buffer)
        for p in range(row.size):
            counts[uint64(column(row, p))] += 1
