"""Kernels for the loss's second derivatives.

A row's `bends` are its weighted second derivatives in its scores, one per output. Under softmax
they are the probabilities times the row's weight, from which the matrix `diag(p) - p p'` follows.
"""

from numba.extending import register_jitable

from sksg.backends.cpu.intrinsics import get, present, put
from sksg.backends.cpu.model import Data, or_one, target
from sksg.backends.cpu.weights import n_outputs
from sksg.formulas.losses import LINEAR, SOFTMAX, second_derivative, softmax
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
