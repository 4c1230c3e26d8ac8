"""One row interface over dense and CSR matrices, raw or in standard units."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import types

from sksg.backends.cpu.rows.intrinsics import (
    CACHE_LINE,
    get,
    prefetch,
    prefetch_span,
    present,
    put,
    sum_contiguous,
)
from sksg.backends.cpu.rows.threads import piece_length
from sksg.compiling.inlining import inlined, overload
from sksg.compiling.jit import Bindings, Kernel, read_only
from sksg.core.problem import Array
from sksg.core.scaling import Units

_PREFETCHED = 1024  # Entries. Past them, the processor's own prefetcher has picked up the row.


class Rows(NamedTuple):
    """A matrix whose entries are read as `(stored - centre) * factor`. Unused parts are None."""

    values: Array
    columns: Array | None = None
    starts: Array | None = None
    centre: Array | None = None
    factor: Array | None = None
    gaps: Array | None = None
    """For a sparse matrix, the centred columns that each row does not store, row after row."""
    gap_starts: Array | None = None
    squared: bool | None = None
    """True to read the squares of the entries instead."""


class Row(NamedTuple):
    """Entries `start` to `start + size` of `values`, to be read through `column` and `value`."""

    values: Array
    columns: Array | None
    start: int
    size: int
    centre: Array | None
    factor: Array | None
    squared: bool | None


_new: Any = tuple.__new__  # A named tuple's constructor takes a tenth of a one-row prediction.


class RowCalls(dict[Any, Callable[..., Any]]):
    """Calls kernels on small matrices, at the least cost for finding the machine code."""

    def of(self, X: Any, variant: Any = None) -> tuple[Rows, Callable[..., Any]]:
        """Return raw rows of floats, and `Bindings.call` for them and this variant of the other arguments."""
        if type(X) is np.ndarray:
            return _new(Rows, (X, None, None, None, None, None, None, None)), self[X.itemsize, variant]
        values, columns, starts = X.data, X.indices, X.indptr
        rows = _new(Rows, (values, columns, starts, None, None, None, None, None))
        return rows, self[values.dtype, columns.dtype, starts.dtype, variant]

    def of_type(self, array: Array | None) -> Callable[..., Any]:
        return self[None if array is None else array.dtype]

    def __missing__(self, key: Any) -> Callable[..., Any]:
        return self.setdefault(key, Bindings().call)


def as_rows(X: Any, units: Units | None = None) -> Rows:
    """View a C-ordered array or a CSR matrix as rows."""
    centre, factor = map(read_only, units) if units and not units.are_raw() else (None, None)
    if isinstance(X, np.ndarray):
        return Rows(read_only(X), None, None, centre, factor)
    columns = X.indices.view(f"u{X.indices.itemsize}")
    stored = read_only(X.data), read_only(columns), read_only(X.indptr.astype(np.int64, copy=False))
    if centre is None or not centre.any():
        return Rows(*stored, None, factor)
    return Rows(*stored, centre, factor, *_find_gaps(Rows(*stored), centre, piece_length(row_size(X))))


def _find_gaps(rows: Rows, centre: Array, length: int) -> tuple[Array, Array]:
    """List the zeros that centring makes non-zero. They are under a third of a centred column."""
    assert rows.starts is not None
    height, centred = len(rows.starts) - 1, np.flatnonzero(centre)
    slots = np.zeros(len(centre), np.int32)
    slots[centred] = np.arange(1, len(centred) + 1)
    length = min(height, max(1, min(length, 2**15 // len(centred))))
    starts, last_row = np.zeros(height + 1, np.int64), np.full(len(centred) + 1, -1)
    found, parts = np.empty(length * len(centred), np.int64), []
    for first in range(0, height, length):
        last = min(first + length, height)
        _list_gaps(rows, centred, slots, first, last, last_row, starts, found)
        parts.append(found[: starts[last] - starts[first]].copy())
    return np.concatenate(parts), starts


@Kernel
def _list_gaps(
    rows: Rows,
    centred: Array,
    slots: Array,
    first: int,
    last: int,
    last_row: Array,
    starts: Array,
    found: Array,
) -> None:
    count = 0
    for i in range(first, last):
        row = _view(rows, i)
        for p in range(row.size):
            put(last_row, get(slots, column(row, p), 0), i)
        for slot in range(len(centred)):
            found[count] = centred[slot]
            count += last_row[slot + 1] != i
        starts[i + 1] = starts[first] + count


def row_size(X: Any) -> float:
    """Return the mean number of stored entries in a row, or 1 if that is more."""
    return max(1.0, X.shape[1] if isinstance(X, np.ndarray) else len(X.data) / max(1, X.shape[0]))


def row_buffer(rows: Rows, n_features: int, n_outputs: int) -> Row | None:
    """Return the scratch space that `load` needs, if any."""
    if rows.columns is not None and rows.gaps is not None:
        # Typed as read-only, like the matrix's own rows, so that `load` can return either.
        values, columns = (
            read_only(np.empty(n_features, part.dtype)) for part in (rows.values, rows.columns)
        )
        return Row(values, columns, 0, 0, rows.centre, rows.factor, rows.squared)
    if rows.columns is None and rows.factor is not None and n_outputs > 1:
        # Converting a row once beats converting it for each output.
        return Row(aligned_zeros(n_features), None, 0, n_features, None, None, None)
    return None


def aligned_zeros(size: int) -> Array:
    """Return zeros that start on a cache line, so that no vector load or store straddles two."""
    spare = np.zeros(size + CACHE_LINE // 8)
    start = -spare.__array_interface__["data"][0] % CACHE_LINE // 8
    return spare[start : start + size]


@inlined
def column(row: Row, p: int) -> int:
    """Return the feature of the row's entry `p`."""
    return get(row.columns, row.start + p, p)


@inlined
def value(row: Row, p: int) -> float:
    return entry(row, row.start + p, column(row, p))


@inlined
def entry(rows: Row | Rows, at: int, feature: int) -> float:
    """Read the number that is stored at this place."""
    read = (get(rows.values, at, 0.0) - get(rows.centre, feature, 0.0)) * get(rows.factor, feature, 1.0)
    return read * read if present(rows.squared) else read


def load(rows: Rows, i: int, buffer: Row | None) -> Row:
    """Return row `i`. If it lives in `buffer`, it lasts until the next call."""
    raise TypeError("Only a kernel can load a row.")


@overload(load)
def _choose_load(rows: Any, i: Any, buffer: Any) -> Any:
    if buffer == types.none:
        return lambda rows, i, buffer: _view(rows, i)
    return _load_converted if buffer[Row._fields.index("columns")] == types.none else _load_with_gaps


@inlined
def _view(rows: Rows, i: int) -> Row:
    width = rows.values.shape[-1]
    start, end = get(rows.starts, i, i * width), get(rows.starts, i + 1, (i + 1) * width)
    return Row(rows.values, rows.columns, start, end - start, rows.centre, rows.factor, rows.squared)


def _load_converted(rows: Rows, i: int, buffer: Row) -> Row:
    sum_contiguous(buffer.size, _convert, (_view(rows, i), buffer))
    return buffer


@inlined
def _convert(p: int, shared: tuple[Row, Row]) -> float:
    put(shared[1].values, p, value(shared[0], p))
    return 0.0


def _load_with_gaps(rows: Rows, i: int, buffer: Row) -> Row:
    row, first = _view(rows, i), get(rows.gap_starts, i, 0)
    n_gaps = get(rows.gap_starts, i + 1, 0) - first
    if n_gaps == 0:
        return row
    sum_contiguous(row.size, _copy, (row, buffer))
    for q in range(n_gaps):
        put(buffer.columns, row.size + q, get(rows.gaps, first + q, 0))
        put(buffer.values, row.size + q, 0.0)
    return Row(buffer.values, buffer.columns, 0, row.size + n_gaps, row.centre, row.factor, row.squared)


@inlined
def _copy(p: int, shared: tuple[Row, Row]) -> float:
    row, buffer = shared
    put(buffer.columns, p, column(row, p))
    put(buffer.values, p, get(row.values, row.start + p, 0.0))
    return 0.0


@inlined
def prefetch_row(rows: Rows, i: int, later: int) -> None:
    """Start loading row `i`, and what is needed to find row `later`."""
    row = _view(rows, i)
    prefetch(rows.starts, later)
    prefetch(rows.gap_starts, i)
    # Treating short sparse rows as equally long spares two mispredicted branches each.
    size = min(max(row.size, 31 if present(row.columns) else 0), _PREFETCHED)
    prefetch_span(row.values, row.start, size)
    prefetch_span(row.columns, row.start, size)
