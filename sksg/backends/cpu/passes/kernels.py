"""Kernels that read rows without changing the model."""

from typing import Any

from numba import uint64

from sksg.backends.base.data import Data, Shape
from sksg.backends.cpu.passes.losses import apply_block_loss
from sksg.backends.cpu.passes.tiles import add_block, score_block
from sksg.backends.cpu.rows.access import Row, Rows, column, load, value
from sksg.backends.cpu.rows.intrinsics import get, put
from sksg.backends.cpu.rows.weights import add_row, dot, n_outputs
from sksg.compiling.inlining import inlined
from sksg.compiling.jit import Kernel
from sksg.core.problem import Array
from sksg.formulas.softmax import centre_moves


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
    slopes: Array,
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
        if len(slopes):
            for p in range(len(rows) * outputs):
                put(block, p, get(slopes, first * outputs + p, 0.0))
        elif len(second_derivatives):
            _centre(data.shape.outputs, data.softmax, second_derivatives[first * outputs :], len(rows), block)
            for p in range(len(rows) * outputs):
                put(block, p, get(second_derivatives, first * outputs + p, 0.0) * get(block, p, 0.0))
        else:
            loss += apply_block_loss(data, rows, block)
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
def with_slopes(
    rows: Rows,
    shape: Shape,
    buffer: Row | None,
    order: Array,
    x: Array,
    slopes: Array,
    scores: Array,
    sums: Array,
) -> None:
    """Do `evaluate` for given slopes, but for the intercepts. This compiles in a third of the time."""
    for r in range(len(order)):
        row = load(rows, get(order, r, 0), buffer)
        if len(scores):
            dot(row, shape, x, scores[r])
        add_row(row, shape, slopes[r], sums)


@inlined
def _centre(outputs: Any, softmax: bool, probabilities: Array, count: int, block: Array) -> None:
    if outputs is not None:
        for r in range(count if softmax else 0):
            centre_moves(block[r], probabilities[r * outputs :])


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
