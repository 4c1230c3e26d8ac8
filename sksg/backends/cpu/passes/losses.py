"""`Losses` on the CPU. These kernels are compiled per loss, and never read X."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from sksg.backends.arrays.losses import ArrayLosses
from sksg.backends.base.data import Data
from sksg.backends.cpu.rows.intrinsics import call, get, present, put, sum_contiguous
from sksg.backends.cpu.rows.model import or_one, target
from sksg.backends.cpu.rows.weights import n_outputs
from sksg.compiling.inlining import inlined
from sksg.compiling.jit import Bindings, Kernel, Subroutine
from sksg.core.problem import Array
from sksg.formulas.second_order import damped, kinked, smoothed
from sksg.formulas.softmax import damped_probabilities, softmax

Formula = Callable[..., Any] | None
_BLOCK = 64  # Rows, whose scores stay in the first-level cache.


class CpuLosses(ArrayLosses):
    """For one problem, whose arguments keep their types."""

    def __init__(self) -> None:
        super().__init__(np)
        self._call = Bindings().call

    def along(self, data: Data, order: Array, start: Array, end: Array, t: float) -> tuple[float, float]:
        block = np.empty((_BLOCK, data.shape.outputs or 1))
        return self._call(_along, with_block_loss(data), order, start, end, float(t), block)

    def unsmoothed(self, data: Data, order: Array, scores: Array) -> tuple[float, float]:
        kernel = _unsmoothed(data.loss.function, data.loss.dual_form)
        return self._call(kernel, Data(0, None, *data[2:]), order, scores.reshape(len(order), -1))

    def second_derivatives(
        self, data: Data, order: Array, scores: Array, damping: float, share: float
    ) -> Array:
        loss, out = data.loss, scores.reshape(len(order), -1).copy()
        formulas = loss.function, loss.second_derivative, loss.dual_form if data.smoothing else None
        kernel = _to_probabilities if data.softmax else _to_second_derivatives(*formulas)
        self._call(kernel, Data(0, None, *data[2:]), order, out, (float(damping), share))
        return out


def with_block_loss(data: Data, rows: Any = None) -> Data:
    """Give kernels the address of `apply_block_loss`, and these rows."""
    loss, single = data.loss, data.shape.outputs is None
    key = None if data.softmax else loss.function, loss.dual_form if data.smoothing else None, single
    if key not in _ADDRESSES:
        routine = _softmax_block if data.softmax else _block_loss(*key[:2])
        _ADDRESSES[key] = routine.bound(Data(0, None, *data[2:]), np.empty(0, np.uint32), np.empty((0, 0)))
    return Data(_ADDRESSES[key], rows, *data[2:])


_ADDRESSES: dict[Any, int] = {}


@inlined
def apply_block_loss(data: Data, rows: Array, block: Array) -> float:
    """Return the sum of the rows' weighted losses, and overwrite their scores with the weighted slopes."""
    return call(data.loss, (Data(0, None, *data[2:]), rows, block), 0.0)


@inlined
def _entry(data: Data, rows: Array, block: Array, r: int, k: int) -> tuple[int, float, float, float, float]:
    """Return a score's place in `block`, the row's weight, and the formulas' `z`, `y` and `p`."""
    i, place = get(rows, r, 0), r * n_outputs(data.shape) + k
    z, p = get(block, place, 0.0), get(data.loss_parameters, k, 0.0)
    return place, or_one(data.weights, i), z, target(data, i, k), p


@inlined
def _over_scores(term: Any, data: Data, rows: Array, block: Array, given: Any) -> float:
    """Sum `term` over the scores. With one output, the loop over rows vectorises."""
    if not present(data.shape.outputs):
        return sum_contiguous(len(rows), term, (data, rows, block, 0, given))
    total = 0.0
    for r in range(len(rows)):
        for k in range(n_outputs(data.shape)):
            total += term(r, (data, rows, block, k, given))
    return total


@inlined
def _slope_term(r: int, shared: Any) -> float:
    data, rows, block, k, (function, dual_form) = shared
    place, weight, z, y, p = _entry(data, rows, block, r, k)
    value, slope = smoothed(function, dual_form, z, y, p, data.smoothing)
    put(block, place, weight * slope)
    return weight * value


@cache
def _block_loss(function: Formula, dual_form: Formula) -> Subroutine:
    def block_loss(data: Data, rows: Array, block: Array) -> float:
        return _over_scores(_slope_term, data, rows, block, (function, dual_form))

    return Subroutine(block_loss, function, dual_form)


@Subroutine
def _softmax_block(data: Data, rows: Array, block: Array) -> float:
    loss = 0.0
    for r in range(len(rows)):
        weight = or_one(data.weights, get(rows, r, 0))
        loss += weight * softmax(block[r], int(get(data.targets, get(rows, r, 0), 0.0)))
        for k in range(block.shape[1]):
            block[r, k] *= weight
    return loss


@inlined
def _second_derivative_term(r: int, shared: Any) -> float:
    data, rows, block, k, (function, second, dual_form, (damping, share)) = shared
    place, weight, z, y, p = _entry(data, rows, block, r, k)
    put(block, place, share * weight * damped(function, second, dual_form, z, y, p, data.smoothing, damping))
    return 0.0


@cache
def _to_second_derivatives(function: Formula, second: Formula, dual_form: Formula) -> Kernel:
    def to_second_derivatives(data: Data, order: Array, block: Array, given: tuple[float, float]) -> None:
        _over_scores(_second_derivative_term, data, order, block, (function, second, dual_form, given))

    return Kernel(to_second_derivatives, function, second, dual_form)


@Kernel
def _to_probabilities(data: Data, order: Array, block: Array, given: tuple[float, float]) -> None:
    damping, share = given
    for r in range(len(order)):
        damped_probabilities(block[r], int(get(data.targets, get(order, r, 0), 0.0)), damping)
        for k in range(block.shape[1]):
            block[r, k] *= share * or_one(data.weights, get(order, r, 0))


@cache
def _unsmoothed(function: Formula, dual_form: Formula) -> Kernel:
    def unsmoothed(data: Data, order: Array, scores: Array) -> tuple[float, float]:
        loss, gap = 0.0, 0.0
        for r in range(len(order)):
            for k in range(n_outputs(data.shape)):
                _, weight, z, y, p = _entry(data, order, scores, r, k)
                exact, height = kinked(function, dual_form, z, y, p, data.smoothing)
                loss, gap = loss + weight * exact, gap + weight * height
        return loss, gap

    return Kernel(unsmoothed, function, dual_form)


@Kernel
def _along(data: Data, order: Array, start: Array, end: Array, t: float, block: Array) -> tuple[float, float]:
    outputs, loss, rate = n_outputs(data.shape), 0.0, 0.0
    for first in range(0, len(order), len(block)):
        rows, at = order[first : first + len(block)], first * outputs
        for p in range(len(rows) * outputs):
            put(block, p, get(start, at + p, 0.0) + t * (get(end, at + p, 0.0) - get(start, at + p, 0.0)))
        loss += apply_block_loss(data, rows, block)
        for p in range(len(rows) * outputs):
            rate += get(block, p, 0.0) * (get(end, at + p, 0.0) - get(start, at + p, 0.0))
    return loss, rate
