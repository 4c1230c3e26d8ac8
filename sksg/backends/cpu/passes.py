"""Kernels that read rows without changing the model."""

from numba import uint64

from sksg.backends.cpu.model import Data, add_to_intercepts, loss_and_slopes, prefetch_ahead, score
from sksg.backends.cpu.rows import Row, Rows, column, load, value
from sksg.backends.cpu.weights import add_row, n_outputs
from sksg.jit import Kernel
from sksg.problem import Array


@Kernel
def evaluate(
    data: Data,
    buffer: Row | None,
    order: Array,
    x: Array,
    slopes: Array,
    gradient: Array,
    table: Array,
    norms: Array,
) -> tuple[float, float]:
    """Return the sum of the losses, and of the squared norms of the gradients, of the rows in `order`.

    Adds their gradients to `gradient` and stores their slopes in `table`. Either may be empty, and
    so may `norms`, the rows' squared norms, when the second sum is not wanted.
    """
    outputs = n_outputs(data.shape)
    loss = squares = 0.0
    for now in range(len(order)):
        prefetch_ahead(data, order, now)
        i = int(order[now])
        row = load(data.rows, i, buffer)
        score(row, data.shape, x, 1.0, slopes)
        loss += loss_and_slopes(data, i, slopes)
        if len(gradient):
            add_row(row, data.shape, slopes, gradient)
            add_to_intercepts(data, slopes, gradient)
        if len(table):
            for k in range(outputs):
                table[uint64(i * outputs + k)] = slopes[k]
        if len(norms):
            for k in range(outputs):
                squares += slopes[k] * slopes[k] * norms[uint64(i)]
    return loss, squares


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
