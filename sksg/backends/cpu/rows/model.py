"""A linear model's loss and slopes on one row. Parameters are the weights, then the intercepts."""

from collections.abc import Callable
from functools import cache
from typing import Any

from numba import types, uint64

from sksg.backends.base.data import Data, Shape
from sksg.backends.cpu.rows.access import Row, prefetch_row
from sksg.backends.cpu.rows.intrinsics import call, get, prefetch, present
from sksg.backends.cpu.rows.weights import dot, n_outputs
from sksg.compiling.inlining import inlined, overload
from sksg.compiling.jit import Subroutine
from sksg.core.problem import Array
from sksg.formulas.softmax import softmax


@inlined
def or_one(per_row: Array, i: int) -> float:
    """Read a per-row factor, which is empty when it is 1 throughout."""
    return per_row[uint64(i)] if len(per_row) else 1.0


@inlined
def first_intercept(shape: Shape) -> int:
    return shape.features * n_outputs(shape)


@inlined
def prefetch_ahead(data: Data, order: Array, now: int) -> int:
    """Start loading the row that comes a few places after `now`, and return its number."""
    last = len(order) - 1
    i = get(order, min(now + data.ahead, last), 0)
    prefetch_row(data.rows, i, get(order, min(now + 2 * data.ahead, last), 0))
    prefetch(data.targets, i * data.targets.shape[1])
    if len(data.weights):
        prefetch(data.weights, i)
    return i


@inlined
def score(row: Row, shape: Shape, x: Array, scale: float, out: Array) -> None:
    """Set `out` to the row's scores. The weights are `scale` times what `x` holds."""
    dot(row, shape, x, out)
    for k in range(n_outputs(shape)):
        out[k] = scale * out[k] + get(x, first_intercept(shape) + k, 0.0)


@inlined
def target(data: Data, i: int, k: int) -> float:
    """Return row `i`'s target for output `k`. A class number stands for one class against the rest."""
    if present(data.shape.outputs) and data.targets.shape[1] == 1:
        return 1.0 if get(data.targets, i, 0.0) == k else -1.0
    return get(data.targets, i * n_outputs(data.shape) + k, 0.0)


def with_loss(data: Data) -> Data:
    """Give kernels the loss by address, so that each serves all losses."""
    return Data(loss_address(data.loss.function), *data[1:])


@cache
def loss_address(function: Callable[..., Any]) -> int:
    def loss(z: float, y: float, p: float) -> tuple[float, float]:
        return function(z, y, p)

    return Subroutine(loss, function).bound(0.0, 0.0, 0.0)


def _apply(loss: Any, z: float, y: float, p: float) -> tuple[float, float]:
    raise TypeError("Only a kernel can call this.")


@overload(_apply)
def _choose_apply(loss: Any, z: Any, y: Any, p: Any) -> Any:
    """A kernel that is compiled per loss has the formula itself."""
    if isinstance(loss, types.Integer):
        return lambda loss, z, y, p: call(loss, (z, y, p), (0.0, 0.0))
    return lambda loss, z, y, p: loss(z, y, p)


@inlined
def loss_and_slopes(data: Data, i: int, scores: Array) -> float:
    """Return row `i`'s weighted loss, and overwrite its `scores` with the weighted slopes."""
    weight, outputs = or_one(data.weights, i), n_outputs(data.shape)
    if present(data.shape.outputs) and data.softmax:
        loss = softmax(scores, int(get(data.targets, i, 0.0)))
        for k in range(outputs):
            scores[k] *= weight
        return weight * loss
    loss = 0.0
    for k in range(outputs):
        value, slope = _apply(data.loss, scores[k], target(data, i, k), data.loss_parameters[k])
        scores[k] = weight * slope
        loss += value
    return weight * loss


@inlined
def add_to_intercepts(data: Data, slopes: Array, out: Array) -> None:
    for k in range(n_outputs(data.shape)):
        out[uint64(first_intercept(data.shape) + k)] += data.bias * slopes[k]
