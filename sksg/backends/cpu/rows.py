"""One row interface over dense and CSR matrices, raw or in standard units."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload, register_jitable

from sksg.backends.cpu.intrinsics import CACHE_LINE, get, prefetch, prefetch_span, put, sum_contiguous, sum_indexed
from sksg.jit import read_only
from sksg.problem import Array

_PREFETCHED = 1024  # Entries. Past them, the processor's own prefetcher has picked up the row.


class Row(NamedTuple):
    """Entries `start` to `start + size` of these arrays. A dense row has no `columns`."""

    columns: Array | None
    values: Array
    start: int
    size: int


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


def raw_rows(X: Any) -> Dense | Csr:
    """View a C-ordered array or a CSR matrix as rows."""
    if isinstance(X, np.ndarray):
        return Dense(read_only(X))
    columns = X.indices.view(f"u{X.indices.itemsize}")
    return Csr(read_only(X.data), read_only(columns), read_only(X.indptr.astype(np.int64, copy=False)))


def row_size(X: Any) -> float:
    """Return the mean number of stored entries in a row, or 1 if that is more."""
    return max(1.0, X.shape[1] if isinstance(X, np.ndarray) else len(X.data) / max(1, X.shape[0]))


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
        return Row(None, aligned_zeros(n_features), 0, n_features)
    if isinstance(rows, StandardCsr):
        return Row(np.empty(n_features, rows.raw.columns.dtype), np.empty(n_features), 0, 0)
    return None


def aligned_zeros(size: int) -> Array:
    """Return zeros that start on a cache line, so that no vector load or store straddles two."""
    spare = np.zeros(size + CACHE_LINE // 8)
    start = -spare.ctypes.data % CACHE_LINE // 8
    return spare[start : start + size]


def _by_layout(implementations: dict[type, Callable[..., Any]]) -> Callable[..., Any]:
    """Make a kernel function `f(rows, i, extra)` whose body depends on the class of `rows`."""

    def function(rows: Rows, i: int, extra: Any) -> Any:
        raise TypeError("Only a kernel can call this function.")

    overload(function, strict=False)(lambda rows, i, extra: implementations[rows.instance_class])
    return function


@register_jitable
def column(row: Row, p: int) -> int:
    """Return the feature of the row's entry `p`."""
    return get(row.columns, row.start + p, p)


@register_jitable
def value(row: Row, p: int) -> float:
    return get(row.values, row.start + p, 0.0)


def _load_dense(rows: Dense, i: int, buffer: None) -> Row:
    width = rows.values.shape[1]
    return Row(None, rows.values, i * width, width)


def _load_csr(rows: Csr, i: int, buffer: None) -> Row:
    start = get(rows.starts, i, 0)
    return Row(rows.columns, rows.values, start, get(rows.starts, i + 1, 0) - start)


@register_jitable
def _standardise(p: int, shared: tuple[Row, Array | None, Array, Row]) -> float:
    raw, centre, factor, buffer = shared
    j = column(raw, p)
    put(buffer.columns, p, j)
    put(buffer.values, p, (value(raw, p) - get(centre, j, 0.0)) * get(factor, j, 0.0))
    return 0.0


def _load_standard_dense(rows: StandardDense, i: int, buffer: Row) -> Row:
    raw = load(rows.raw, i, None)
    sum_contiguous(raw.size, _standardise, (raw, rows.centre, rows.factor, buffer))
    return Row(None, buffer.values, 0, raw.size)


def _load_standard_csr(rows: StandardCsr, i: int, buffer: Row) -> Row:
    raw, size = load(rows.raw, i, None), len(rows.centred)
    if size == 0:
        sum_indexed(raw.size, _standardise, (raw, None, rows.factor, buffer))
        return Row(buffer.columns, buffer.values, 0, raw.size)
    for p in range(size):
        j = rows.centred[p]
        put(buffer.columns, p, j)
        put(buffer.values, p, -get(rows.centre, j, 0.0) * get(rows.factor, j, 0.0))
    for p in range(raw.size):
        j = column(raw, p)
        slot = get(rows.slot, j, 0)
        place = slot if slot >= 0 else size
        size += slot < 0
        put(buffer.columns, place, j)
        put(buffer.values, place, (value(raw, p) - get(rows.centre, j, 0.0)) * get(rows.factor, j, 0.0))
    return Row(buffer.columns, buffer.values, 0, size)


# `load(rows, i, buffer)` returns row `i`. It may live in `buffer` until the next call.
load = _by_layout(
    {
        Dense: _load_dense,
        Csr: _load_csr,
        StandardDense: _load_standard_dense,
        StandardCsr: _load_standard_csr,
    }
)


def _prefetch_dense(rows: Dense, i: int, later: int) -> None:
    row = load(rows, i, None)
    prefetch_span(rows.values, row.start, min(row.size, _PREFETCHED))


def _prefetch_csr(rows: Csr, i: int, later: int) -> None:
    prefetch(rows.starts, later)
    row = load(rows, i, None)
    prefetch_span(rows.values, row.start, min(row.size, _PREFETCHED))
    prefetch_span(rows.columns, row.start, min(row.size, _PREFETCHED))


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
