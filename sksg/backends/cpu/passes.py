"""Kernels that read rows without changing the model."""

from numba import uint64
from numba.extending import register_jitable

from sksg.backends.cpu.intrinsics import get, present, put, sum_contiguous
from sksg.backends.cpu.model import Data, add_to_intercepts, loss_and_slopes, or_one, prefetch_ahead, score
from sksg.backends.cpu.rows import Row, Rows, column, load, value
from sksg.backends.cpu.weights import add_row, n_outputs
from sksg.formulas.losses import LOG_LOSS, SIGMOID_SQUARED, pointwise
from sksg.jit import Kernel
from sksg.problem import Array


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
) -> tuple[float, float]:
    """Return the sum of the losses, and of the squared norms of the gradients, of the rows in `order`.

    Adds their gradients to `gradient` and stores their slopes in `table`. Stores their scores in
    `scores`, in the order of their visits. Each may be empty, and so may `norms`, the rows' squared
    norms, when the second sum is not wanted. `block` holds the scores, then the slopes, of a few
    rows at a time.
    """
    outputs, loss, squares = n_outputs(data.shape), 0.0, 0.0
    for first in range(0, len(order), len(block)):
        count = min(len(block), len(order) - first)
        for r in range(count):
            prefetch_ahead(data, order, first + r)
            score(load(data.rows, get(order, first + r, 0), buffer), data.shape, x, 1.0, block[r])
        for p in range(count * outputs if len(scores) else 0):
            put(scores, first * outputs + p, get(block, p, 0.0))
        loss += _losses_and_slopes(data, order[first : first + count], block)
        for r in range(count if len(gradient) else 0):
            i, slopes = get(order, first + r, 0), block[r]
            add_row(load(data.rows, i, buffer), data.shape, slopes, gradient)
            add_to_intercepts(data, slopes, gradient)
            for k in range(outputs if len(table) else 0):
                table[uint64(i * outputs + k)] = slopes[k]
            for k in range(outputs if len(norms) else 0):
                squares += slopes[k] * slopes[k] * norms[uint64(i)]
    return loss, squares


@register_jitable
def _losses_and_slopes(data: Data, rows: Array, block: Array) -> float:
    """With the loss fixed, a loop over rows vectorises. That pays for those that need `exp`."""
    if not present(data.shape.outputs):
        if data.loss == LOG_LOSS:
            return sum_contiguous(len(rows), _loss_and_slope, (LOG_LOSS, data, rows, block))
        if data.loss == SIGMOID_SQUARED:
            return sum_contiguous(len(rows), _loss_and_slope, (SIGMOID_SQUARED, data, rows, block))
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
