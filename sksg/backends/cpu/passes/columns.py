"""The Hessian over a working set of coordinates, from a copy of just their columns."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from sksg.backends.cpu.passes.gram import Design
from sksg.backends.cpu.rows.access import Row, Rows, column, load, row_buffer, value
from sksg.backends.cpu.rows.intrinsics import get, present, put, sum_contiguous, sum_indexed
from sksg.compiling.inlining import inlined
from sksg.compiling.jit import Kernel
from sksg.core.problem import Array
from sksg.formulas.penalties import soft_threshold

_MOST_ENTRIES, _MATRIX_WORK = 800, 2e8  # Along a side of the matrix, and in multiply-adds.


class Store(NamedTuple):
    """The columns, and how moves of the coordinates have changed the rows' slopes so far."""

    columns: Rows
    second_derivatives: Array
    """A line per output."""
    changes: Array
    """`second_derivatives` times the moves of the scores."""
    inverse_weights: Array | None
    """Under softmax, one over the sum of each row's `second_derivatives`."""
    means: Array | None
    """Under softmax, the mean move of each row's scores."""


class ColumnQuadratic:
    """`design.rows` is centred on the origin. `second_derivatives` has a line per row in `order`."""

    def __init__(
        self,
        design: Design,
        order: Array,
        second_derivatives: Array,
        coupled: bool,
        outputs: Array,
        features: Array,
        l2: float,
        note_work: Callable[[float], None],
    ) -> None:
        """`note_work` takes the entries that a product reads."""
        distinct, slots = np.unique(features, return_inverse=True)
        self._places = np.column_stack([slots, outputs])
        self._l2 = np.where(features < len(design.factor), l2, 0.0)
        totals = second_derivatives.sum(axis=1)
        self._store = Store(
            _transposed(design, order, distinct[:-1]),
            np.ascontiguousarray(second_derivatives.T),
            np.zeros(second_derivatives.shape[::-1]),
            np.divide(1, totals, out=totals, where=totals > 0) if coupled else None,
            np.zeros(len(order)) if coupled else None,
        )
        self._note_work, self._column_size = note_work, self._store.columns.values.size / len(distinct)
        self.diagonal = self._l2 + 1e-200
        _add_diagonal(self._store, self._places, self.diagonal)

    def product(self, vector: Array, among: Array | None = None) -> Array:
        self._note_work(len(vector) * self._column_size)
        out = vector * (self._l2 if among is None else self._l2[among])
        _add_product(self._store, self._places if among is None else self._places[among], vector, out)
        return out

    def descend(self, y: Array, gradient: Array, l1: Array, n_sweeps: int) -> None:
        _descend(self._store, self._places, self.diagonal, self._l2, l1, gradient - self._l2 * y, y, n_sweeps)

    def as_matrix(self) -> Array | None:
        values, places, starts, *_ = self._store.columns
        outputs, n_rows = self._store.second_derivatives.shape
        size = len(self._places)
        if outputs > 1 or size > _MOST_ENTRIES or n_rows * size**2 > _MATRIX_WORK:
            return None
        lines = (
            values if starts is None else sparse.csr_array((values, places, starts), (size, n_rows)).toarray()
        )
        lines = lines * np.sqrt(self._store.second_derivatives)
        matrix = lines @ lines.T
        matrix.ravel()[:: size + 1] = self.diagonal
        return matrix


def _transposed(design: Design, order: Array, features: Array) -> Rows:
    """Return these features, then the intercept's, as the rows of a matrix."""
    rows, count = design.rows, len(features)
    if rows.columns is None:
        lines = np.empty((count + 1, len(order)))
        _copy_dense(design, order, features, lines)
        lines[-1] = design.bias
        return Rows(lines)
    slots, buffer = np.full(len(design.factor), -1, np.int32), row_buffer(rows, len(design.factor), 1)
    slots[features] = np.arange(count)
    ends, places = np.zeros(count + 2, np.int64), np.empty(0, np.uint32)
    _copy_sparse(design, buffer, order, slots, ends[1:], places, np.empty(0))
    ends[-1] = len(order)
    starts = np.cumsum(ends)
    places, values = np.empty(starts[-1], np.uint32), np.empty(starts[-1])
    _copy_sparse(design, buffer, order, slots, starts.copy(), places, values)
    places[starts[-2] :], values[starts[-2] :] = np.arange(len(order)), design.bias
    return Rows(values, places, starts)


@Kernel
def _copy_dense(design: Design, order: Array, features: Array, lines: Array) -> None:
    for first in range(0, len(order), 8):  # Eight rows fill a cache line of each column.
        for slot in range(len(features)):
            j = features[slot]
            for r in range(first, min(first + 8, len(order))):
                lines[slot, r] = value(load(design.rows, get(order, r, 0), None), j) * design.factor[j]


@Kernel
def _copy_sparse(
    design: Design, buffer: Any, order: Array, slots: Array, ends: Array, places: Array, values: Array
) -> None:
    """Advance `ends` past each column's entries, and store them unless `places` is empty."""
    for r in range(len(order)):
        row = load(design.rows, get(order, r, 0), buffer)
        for p in range(row.size):
            j = column(row, p)
            slot = slots[j]
            if slot >= 0:
                if len(places):
                    places[ends[slot]], values[ends[slot]] = r, value(row, p) * design.factor[j]
                ends[slot] += 1


@inlined
def _over_column(store: Store, place: Array, term: Any, amount: float) -> float:
    line = load(store.columns, place[0], None)
    shared = store, line, place[1] * store.second_derivatives.shape[1], amount
    if present(line.columns):
        return sum_indexed(line.size, term, shared)
    return sum_contiguous(line.size, term, shared)


@inlined
def _slope(p: int, shared: tuple[Store, Row, int, float]) -> float:
    store, line, first, _ = shared
    r = column(line, p)
    common = (
        get(store.second_derivatives, first + r, 0.0) * get(store.means, r, 0.0)
        if present(store.means)
        else 0.0
    )
    return value(line, p) * (get(store.changes, first + r, 0.0) - common)


@inlined
def _move(p: int, shared: tuple[Store, Row, int, float]) -> float:
    store, line, first, amount = shared
    r = column(line, p)
    change = amount * value(line, p) * get(store.second_derivatives, first + r, 0.0)
    put(store.changes, first + r, get(store.changes, first + r, 0.0) + change)
    put(store.means, r, get(store.means, r, 0.0) + change * get(store.inverse_weights, r, 0.0))
    return 0.0


@inlined
def _diagonal_term(p: int, shared: tuple[Store, Row, int, float]) -> float:
    store, line, first, _ = shared
    r = column(line, p)
    second = get(store.second_derivatives, first + r, 0.0)
    return value(line, p) ** 2 * second * max(1 - second * get(store.inverse_weights, r, 0.0), 1e-15)


@inlined
def _clear(store: Store) -> None:
    for p in range(store.changes.size):
        put(store.changes, p, 0.0)
    for r in range(store.changes.shape[1]):
        put(store.means, r, 0.0)


@Kernel
def _add_diagonal(store: Store, places: Array, out: Array) -> None:
    for c in range(len(places)):
        out[c] += _over_column(store, places[c], _diagonal_term, 0.0)


@Kernel
def _add_product(store: Store, places: Array, vector: Array, out: Array) -> None:
    _clear(store)
    for c in range(len(places)):
        if vector[c] != 0:
            _over_column(store, places[c], _move, vector[c])
    for c in range(len(places)):
        out[c] += _over_column(store, places[c], _slope, 0.0)


@Kernel
def _descend(
    store: Store,
    places: Array,
    diagonal: Array,
    l2: Array,
    l1: Array,
    gradient: Array,
    y: Array,
    n_sweeps: int,
) -> None:
    _clear(store)
    for sweep in range(n_sweeps):
        for c in range(len(y)):
            if y[c] != 0 or sweep == 0 or sweep == n_sweeps - 1:
                slope = gradient[c] + l2[c] * y[c] + _over_column(store, places[c], _slope, 0.0)
                new = soft_threshold(y[c] * diagonal[c] - slope, l1[c]) / diagonal[c]
                if new != y[c]:
                    _over_column(store, places[c], _move, new - y[c])
                    y[c] = new
