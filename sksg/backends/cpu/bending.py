"""Kernels for the loss's second derivatives.

A row's `bends` are its weighted second derivatives in its scores, one per output. Under softmax
they are the probabilities times the row's weight, from which the matrix `diag(p) - p p'` follows.
"""

from numba.extending import register_jitable

from sksg.backends.cpu.intrinsics import get, per_output, present
from sksg.backends.cpu.model import Data, add_to_intercepts, or_one, prefetch_ahead, score, target
from sksg.backends.cpu.rows import Row, load
from sksg.backends.cpu.weights import add_row, n_outputs
from sksg.formulas.losses import SOFTMAX, second_derivative, softmax
from sksg.jit import Kernel
from sksg.problem import Array


@Kernel
def bends_from_scores(data: Data, order: Array, scores: Array, bends: Array) -> None:
    """Both arrays have a line for each row in `order`."""
    outputs = n_outputs(data.shape)
    for r in range(len(order)):
        i = get(order, r, 0)
        if present(data.shape.outputs) and data.loss == SOFTMAX:
            for k in range(outputs):
                bends[r, k] = scores[r, k]
            softmax(bends[r], -1)
        else:
            for k in range(outputs):
                y = target(data, i, k)
                bends[r, k] = second_derivative(data.loss, scores[r, k], y, data.loss_parameters[k])
        for k in range(outputs):
            bends[r, k] *= or_one(data.weights, i)


@register_jitable
def bend(data: Data, bends: Array, r: int, moves: Array) -> None:
    """Overwrite the moves of a row's scores with the changes of its slopes."""
    outputs, mean = n_outputs(data.shape), 0.0
    if present(data.shape.outputs) and data.loss == SOFTMAX:
        weight = 0.0
        for k in range(outputs):
            mean, weight = mean + bends[r, k] * moves[k], weight + bends[r, k]
        mean = mean / weight if weight else 0.0
    for k in range(outputs):
        moves[k] = get(bends, r * outputs + k, 0.0) * (moves[k] - mean)


@Kernel
def add_product(
    data: Data, buffer: Row | None, order: Array, bends: Array, vector: Array, scratch: Array, out: Array
) -> None:
    """Add the product of `vector` and the Hessians of the rows in `order` to `out`."""
    moves = per_output(scratch, data.shape.outputs)
    for r in range(len(order)):
        prefetch_ahead(data, order, r)
        row = load(data.rows, get(order, r, 0), buffer)
        score(row, data.shape, vector, 1.0, moves)
        bend(data, bends, r, moves)
        add_row(row, data.shape, moves, out)
        add_to_intercepts(data, moves, out)
