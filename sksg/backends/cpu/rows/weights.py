"""The loops between one row and a linear model's weights.

Weights lie in the order that suits the rows: output by output for dense rows, feature by feature
for sparse ones. So the innermost loop always runs over neighbours in memory.
"""

from typing import Any

from sksg.backends.base.data import Shape
from sksg.backends.cpu.rows.access import Row, column, value
from sksg.backends.cpu.rows.intrinsics import get, put, sum_contiguous, sum_indexed, sum_short
from sksg.compiling.inlining import inlined
from sksg.core.problem import Array

_FEW_OUTPUTS = 10  # Up to this many, sums held in registers beat vectors held in memory.


@inlined
def n_outputs(shape: Shape) -> int:
    return _or_one(shape.outputs)


@inlined
def _or_one(count: int | None) -> int:
    if count is None:
        return 1
    return count


@inlined
def for_each_weight(row: Row, shape: Shape, factors: Array, action: Any, context: Any) -> float:
    """Call `action(position, feature, value * factors[k], context)` per entry and output; sum the results."""
    return _walk(row.columns, shape.outputs, row, shape.features, factors, action, context)


# Numba drops a branch on `argument is None` before it types the rest, which shortens compilation.
@inlined
def _walk(
    columns: Any, outputs: Any, row: Row, width: int, factors: Array, action: Any, context: Any
) -> float:
    total = 0.0
    if columns is None:
        for k in range(_or_one(outputs)):
            total += sum_contiguous(row.size, _at_entry, (row, k * width, factors[k], action, context))
    elif outputs is None:
        total = sum_indexed(row.size, _at_entry, (row, 0, factors[0], action, context))
    else:
        for p in range(row.size):
            j = column(row, p)
            total += sum_short(outputs, _at_output, (j * outputs, j, value(row, p), factors, action, context))
    return total


@inlined
def _at_entry(p: int, shared: Any) -> float:
    row, first, factor, action, context = shared
    j = column(row, p)
    return action(first + j, j, value(row, p) * factor, context)


@inlined
def _at_output(k: int, shared: Any) -> float:
    first, j, entry, factors, action, context = shared
    return action(first + k, j, entry * get(factors, k, 0.0), context)


@inlined
def add_row(row: Row, shape: Shape, factors: Array, target: Array | None) -> None:
    """Add `factors[k]` times the row to output `k`'s part of `target`."""
    for_each_weight(row, shape, factors, add_amount, target)


@inlined
def add_amount(position: int, feature: int, amount: float, target: Array) -> float:
    put(target, position, get(target, position, 0.0) + amount)
    return 0.0


@inlined
def dot(row: Row, shape: Shape, weights: Array, out: Array) -> None:
    """Set `out[k]` to the product of the row and output `k`'s weights."""
    _dot(row.columns, shape.outputs, row, shape.features, weights, out)


@inlined
def _dot(columns: Any, outputs: Any, row: Row, width: int, weights: Array, out: Array) -> None:
    if columns is None:
        for k in range(_or_one(outputs)):
            out[k] = sum_contiguous(row.size, _product, (row, k * width, weights))
    elif outputs is None:
        out[0] = sum_indexed(row.size, _product, (row, 0, weights))
    elif 3 <= outputs <= _FEW_OUTPUTS:
        for first in range(0, outputs, 3):
            k = min(first, outputs - 3)
            out[k], out[k + 1], out[k + 2] = sum_indexed(
                row.size, _three_products, (row, k, outputs, weights)
            )
    else:
        for k in range(outputs):
            out[k] = 0.0
        for p in range(row.size):
            sum_short(outputs, _add_product, (column(row, p) * outputs, value(row, p), weights, out))


@inlined
def _product(p: int, shared: tuple[Row, int, Array]) -> float:
    row, first, weights = shared
    return value(row, p) * get(weights, first + column(row, p), 0.0)


@inlined
def _three_products(p: int, shared: tuple[Row, int, int, Array]) -> tuple[float, float, float]:
    row, k, outputs, weights = shared
    at, entry = column(row, p) * outputs + k, value(row, p)
    return entry * get(weights, at, 0.0), entry * get(weights, at + 1, 0.0), entry * get(weights, at + 2, 0.0)


@inlined
def _add_product(k: int, shared: tuple[int, float, Array, Array]) -> float:
    first, entry, weights, out = shared
    put(out, k, get(out, k, 0.0) + entry * get(weights, first + k, 0.0))
    return 0.0
