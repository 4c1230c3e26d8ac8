"""Kernels for the commonest sweeps: single rows, `w -= step * g`, no penalty but L2.

They do what `sweeps.row_sweep` would, up to three times as fast on short rows, because they are
compiled per loss, carry no optional state and use that the step is linear.

Both take steps `start` to `end` of a sweep. The weights are `scale` times what `x` holds. They
return the sum of the rows' losses and the new scale, which is 1 at the end of the sweep.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

from numba import uint64

from sksg.backends.base.data import Data
from sksg.backends.cpu.rows.access import Row, load, value
from sksg.backends.cpu.rows.intrinsics import get, per_output, prefetch, present, put, sum_contiguous
from sksg.backends.cpu.rows.model import first_intercept, loss_and_slopes, or_one, prefetch_ahead
from sksg.backends.cpu.rows.unit_weights import UnitChange, score_row, step_along
from sksg.backends.cpu.rows.weights import add_amount, n_outputs
from sksg.compiling.inlining import inlined
from sksg.compiling.jit import Kernel
from sksg.core.problem import Array


class Setup(NamedTuple):
    data: Data
    buffer: Row | None
    x: Array
    slopes: Array
    importances: Array
    l2: float
    table: Array | None
    """SAGA's entries. Only `overlapped_sweep` takes them, with `mean` and `n_rows`."""
    mean: Array | None
    n_rows: int
    unit_change: UnitChange | None
    """Only for `scaled_sweep`."""


@inlined
def _next_row(data: Data, setup: Setup, order: Array, s: int) -> tuple[int, Row]:
    coming, i = prefetch_ahead(data, order, s), get(order, s, 0)
    prefetch(setup.table, coming)
    if len(setup.importances):
        prefetch(setup.importances, coming)
    return i, load(data.rows, i, setup.buffer)


@inlined
def _any_nonzero(values: Array, count: int) -> bool:
    found = False
    for k in range(count):
        found |= values[k] != 0
    return found


@inlined
def _fold(data: Data, x: Array, scale: float) -> float:
    for j in range(first_intercept(data.shape)):
        x[j] *= scale
    return 1.0


@cache
def scaled_sweep(function: Callable[..., Any]) -> Kernel:
    """Return the kernel that applies L2 through `scale`, so that a step costs only the row's entries."""

    def descend(
        setup: Setup, order: Array, sizes: Array, scale: float, start: int, end: int
    ) -> tuple[float, float]:
        data, x, loss = Data(function, *setup.data[1:]), setup.x, 0.0
        outputs, slopes = n_outputs(data.shape), per_output(setup.slopes, data.shape.outputs)
        for s in range(start, end):
            i, row = _next_row(data, setup, order, s)
            score_row(setup.unit_change, row, data.shape, x, scale, slopes)
            loss += loss_and_slopes(data, i, slopes) * or_one(setup.importances, i)
            size = sizes[uint64(s if len(sizes) > 1 else 0)]
            scale *= 1 - size * setup.l2
            if not 1e-100 < abs(scale) < 1e100:
                scale = _fold(data, x, scale)
            if _any_nonzero(slopes, outputs):  # Rows beyond a hinge's margin cost only their dot product.
                rate = -size * or_one(setup.importances, i)
                for k in range(outputs):
                    x[uint64(first_intercept(data.shape) + k)] += slopes[k] * (rate * data.bias)
                    slopes[k] *= rate / scale
                step_along(setup.unit_change, row, data.shape, slopes, add_amount, x)
        return loss, (_fold(data, x, scale) if end == len(order) else scale)

    return Kernel(descend, function)


class Pending(NamedTuple):
    """A step that is not applied yet: `w = keep * w - size * mean + move * row; mean += change * row`."""

    row: Row
    keep: float
    size: float
    move: float
    change: float


@inlined
def _apply_and_dot(p: int, shared: tuple[Row, Pending, Array, Array | None]) -> tuple[float, float]:
    row, pending, x, mean = shared
    entry, before = value(row, p), value(pending.row, p)
    drifted = pending.keep * get(x, p, 0.0)
    if present(mean):
        drifted -= pending.size * get(mean, p, 0.0)
        put(mean, p, get(mean, p, 0.0) + pending.change * before)
    put(x, p, drifted + pending.move * before)
    return entry * drifted, entry * before


@cache
def overlapped_sweep(function: Callable[..., Any]) -> Kernel:
    """Return the kernel for dense rows and one output, with or without SAGA's table.

    A step normally waits for the one before it. Here each is applied during the next row's dot
    product, which need not wait for it: `a . (w + c p) = a . w + c (a . p)`.
    """

    def overlap(
        setup: Setup, order: Array, sizes: Array, scale: float, start: int, end: int
    ) -> tuple[float, float]:
        data, x, mean, loss = Data(function, *setup.data[1:]), setup.x, setup.mean, 0.0
        width, slopes = data.shape.features, per_output(setup.slopes, None)
        intercept, mean_slope = x[width], get(mean, width, 0.0)
        pending = Pending(_next_row(data, setup, order, start)[1], 1.0, 0.0, 0.0, 0.0)
        for s in range(start, end):
            i, row = _next_row(data, setup, order, s)
            early, shared = sum_contiguous(width, _apply_and_dot, (row, pending, x, mean))
            # `intercept` also lacks the pending move, which keeps the wait to one multiply-add.
            slopes[0] = _late_sum(early + intercept, pending.move, shared + data.bias)
            intercept += pending.move * data.bias
            loss += loss_and_slopes(data, i, slopes) * or_one(setup.importances, i)
            news = slopes[0] - get(setup.table, i, 0.0)
            put(setup.table, i, slopes[0])
            size = sizes[uint64(s if len(sizes) > 1 else 0)]
            move, change = news * (-size * or_one(setup.importances, i)), news * (1 / setup.n_rows)
            pending = Pending(row, 1 - size * setup.l2, size, move, change)
            if present(mean):
                intercept -= size * mean_slope
                mean_slope += change * data.bias
        sum_contiguous(width, _apply_and_dot, (pending.row, pending, x, mean))
        x[width] = intercept + pending.move * data.bias
        put(mean, width, mean_slope)
        return loss, scale

    return Kernel(overlap, function)


@partial(inlined, fastmath={"contract"})
def _late_sum(early: float, late: float, factor: float) -> float:
    """Compiled without reassociation, which would put the early terms behind the late one."""
    return early + late * factor
