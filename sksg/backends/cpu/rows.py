"""One row interface over dense and CSR matrices, raw or in standard units.

`load` gives a row as `(columns, values)`, with `columns` None for a dense row. Weights lie in the
order that suits the rows: output by output for dense ones, feature by feature for sparse ones.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import uint64
from numba.extending import overload, register_jitable

from sksg.backends.cpu.intrinsics import get, prefetch, present, put, sum_independent
from sksg.jit import read_only
from sksg.problem import Array

Row = tuple[Any, Array]

_CACHE_LINE = 64
_PREFETCHED_BYTES = 2048  # Past this, the processor's own prefetcher has picked up the row.


class Dense(NamedTuple):
    values: Array


class Csr(NamedTuple):
    values: Array
    columns: Array
    starts: Array


class StandardDense(NamedTuple):
    """Rows read as `(raw - centre) * factor`."""

    raw: Dense
    centre: Array
    factor: Array


class StandardCsr(NamedTuple):
    """Rows read as `(raw - centre) * factor`. The few `centred` columns lead every row."""

    raw: Csr
    centre: Array
    factor: Array
    centred: Array
    slot: Array
    """Each column's place in `centred`, or -1."""


Rows = Dense | Csr | StandardDense | StandardCsr


class Shape(NamedTuple):
    """The size of a linear model. `outputs` is None for one, which compiles the loops over it away."""

    features: int
    outputs: int | None


def raw_rows(X: Any) -> Dense | Csr:
    """View a C-ordered array or a CSR matrix as rows."""
    if isinstance(X, np.ndarray):
        return Dense(read_only(X))
    # Numba checks every signed index for wraparound.
    columns = X.indices.view(f"u{X.indices.itemsize}")
    return Csr(read_only(X.data), read_only(columns), read_only(X.indptr.astype(np.int64, copy=False)))


def standard_rows(raw: Dense | Csr, centre: Array, factor: Array) -> Rows:
    if isinstance(raw, Dense):
        return StandardDense(raw, read_only(centre), read_only(factor))
    centred = np.flatnonzero(centre)
    slot = np.full(len(centre) if len(centred) else 0, -1, np.int32)
    slot[centred] = np.arange(len(centred))
    return StandardCsr(raw, read_only(centre), read_only(factor), centred, slot)


def row_buffer(rows: Rows, n_features: int) -> Row | None:
    """Return the scratch space that `load` needs for these rows."""
    if isinstance(rows, StandardDense):
        return None, np.empty(n_features)
    if isinstance(rows, StandardCsr):
        return np.empty(n_features, rows.raw.columns.dtype), np.empty(n_features)
    return None


def _by_layout(implementations: dict[type, Callable[..., Any]]) -> Callable[..., Any]:
    """Make a kernel function `f(rows, i, extra)` whose body depends on the class of `rows`."""

    def function(rows: Rows, i: int, extra: Any) -> Any:
        raise TypeError("Only a kernel can call this function.")

    overload(function, strict=False)(lambda rows, i, extra: implementations[rows.instance_class])
    return function


def _load_dense(rows: Dense, i: int, buffer: None) -> Row:
    return None, rows.values[uint64(i)]


def _load_csr(rows: Csr, i: int, buffer: None) -> Row:
    start, end = uint64(rows.starts[uint64(i)]), uint64(rows.starts[uint64(i + 1)])
    return rows.columns[start:end], rows.values[start:end]


def _load_standard_dense(rows: StandardDense, i: int, buffer: Row) -> Row:
    raw, values = load(rows.raw, i, None)[1], buffer[1]
    for j in range(len(values)):
        values[j] = (raw[j] - rows.centre[j]) * rows.factor[j]
    return buffer


def _load_standard_csr(rows: StandardCsr, i: int, buffer: Row) -> Row:
    raw_columns, raw = load(rows.raw, i, None)
    columns, values = buffer
    size = len(rows.centred)
    if size == 0:
        for p in range(len(raw)):
            values[p] = raw[p] * rows.factor[raw_columns[p]]
        return raw_columns, values[: len(raw)]
    for p in range(size):
        j = uint64(rows.centred[p])
        columns[p], values[p] = j, -rows.centre[j] * rows.factor[j]
    for p in range(len(raw)):
        j = raw_columns[p]
        is_centred = rows.slot[j] >= 0
        place = uint64(rows.slot[j] if is_centred else size)
        columns[place], values[place] = j, (raw[p] - rows.centre[j]) * rows.factor[j]
        size += not is_centred
    return columns[:size], values[:size]


load = _by_layout(
    {
        Dense: _load_dense,
        Csr: _load_csr,
        StandardDense: _load_standard_dense,
        StandardCsr: _load_standard_csr,
    }
)


@register_jitable
def _prefetch_span(array: Array, start: int, size: int) -> None:
    per_line = _CACHE_LINE // array.itemsize
    for p in range(0, min(size, _PREFETCHED_BYTES // array.itemsize) + per_line - 1, per_line):
        prefetch(array, start + p)


def _prefetch_dense(rows: Dense, i: int, later: int) -> None:
    width = rows.values.shape[1]
    _prefetch_span(rows.values, i * width, width)


def _prefetch_csr(rows: Csr, i: int, later: int) -> None:
    prefetch(rows.starts, later)
    start = rows.starts[uint64(i)]
    size = rows.starts[uint64(i + 1)] - start
    _prefetch_span(rows.values, start, size)
    _prefetch_span(rows.columns, start, size)


def _prefetch_standard(rows: StandardDense | StandardCsr, i: int, later: int) -> None:
    prefetch_row(rows.raw, i, later)


# `prefetch_row(rows, i, later)` starts loading row `i`, and what is needed to find row `later`.
prefetch_row = _by_layout(
    {
        Dense: _prefetch_dense,
        Csr: _prefetch_csr,
        StandardDense: _prefetch_standard,
        StandardCsr: _prefetch_standard,
    }
)


@register_jitable
def n_outputs(shape: Shape) -> int:
    return _or_one(shape.outputs)


@register_jitable
def _or_one(count: int | None) -> int:
    if count is None:
        return 1
    return count


@register_jitable
def column(row: Row, p: int) -> int:
    """Return the feature of a row's entry `p`."""
    return get(row[0], p, p)


@register_jitable
def position(row: Row, shape: Shape, j: int, k: int) -> int:
    """Return where the weight of feature `j` for output `k` lies."""
    return j * n_outputs(shape) + k if present(row[0]) else k * shape.features + j


@register_jitable
def dot(row: Row, shape: Shape, weights: Array, out: Array) -> None:
    """Set `out[k]` to the product of the row and output `k`'s weights."""
    values = row[1]
    if present(row[0]) and present(shape.outputs):
        for k in range(n_outputs(shape)):
            out[k] = 0.0
        for p in range(len(values)):
            sum_independent(n_outputs(shape), _dot_k, (out, values[p], weights, position(row, shape, column(row, p), 0)))
    else:
        for k in range(n_outputs(shape)):
            total = 0.0
            for p in range(len(values)):
                total += values[p] * weights[uint64(position(row, shape, column(row, p), k))]
            out[k] = total

@register_jitable
def _dot_k(k, s):
    out, value, weights, first = s
    put(out, k, get(out, k, 0.0) + value * get(weights, first + k, 0.0))
    return 0.0

@register_jitable
def _visit_k(k, s):
    action, first, j, value, factors, context = s
    return action(first + k, j, value * get(factors, k, 0.0), context)

@register_jitable
def for_each_weight(row: Row, shape: Shape, factors: Array, action: Any, context: Any) -> float:
    """Sum `action(position, feature, value * factors[k], context)` over the row's entries and the outputs."""
    values, total = row[1], 0.0
    if present(row[0]) and present(shape.outputs):
        for p in range(len(values)):
            j = column(row, p)
            total += sum_independent(n_outputs(shape), _visit_k, (action, position(row, shape, j, 0), j, values[p], factors, context))
    else:
        for k in range(n_outputs(shape)):
            factor = factors[k]
            for p in range(len(values)):
                j = column(row, p)
                total += action(position(row, shape, j, k), j, values[p] * factor, context)
    return total


@register_jitable
def _add(position: int, feature: int, amount: float, target: Array) -> float:
    put(target, position, get(target, position, 0.0) + amount)
    return 0.0


@register_jitable
def add_row(row: Row, shape: Shape, factors: Array, target: Array | None) -> None:
    """Add `factors[k]` times the row to output `k`'s part of `target`."""
    for_each_weight(row, shape, factors, _add, target)
