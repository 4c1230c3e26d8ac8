"""Whole-matrix work outside training: input checks, column statistics and prediction."""

from typing import Any

import numpy as np
from numba.extending import register_jitable

from sksg.backends.cpu.intrinsics import get, put, sum_contiguous, sum_indexed
from sksg.backends.cpu.model import or_one
from sksg.backends.cpu.rows import Row, Rows, aligned_zeros, as_rows, column, load, row_size, value
from sksg.backends.cpu.threads import Pieces, piece_length, share_out
from sksg.backends.cpu.weights import Shape, dot
from sksg.jit import Kernel, read_only
from sksg.problem import Array
from sksg.scaling import Moments


def all_finite(values: Array) -> bool:
    """Check a contiguous float array without a temporary."""
    flat, length = read_only(values.ravel("K")), piece_length(1)
    if len(flat) <= length:
        return _all_finite(flat)
    return all(_all_finite(flat[start : start + length]) for start in range(0, len(flat), length))


@Kernel
def _all_finite(values: Array) -> bool:
    finite = True
    for p in range(len(values)):
        finite &= values[p] - values[p] == 0
    return finite


def inspect_indices(indices: Array, starts: Array, width: int) -> tuple[bool, bool]:
    """Return whether all of a compressed matrix's indices are below `width`, and whether a row repeats one.

    `starts` must rise from 0 to at most `len(indices)`.
    """
    indices = read_only(indices[: starts[-1]].view(f"u{indices.itemsize}"))
    starts = read_only(starts.astype(np.int64, copy=False))
    largest, rising = _largest_and_rising(indices, starts)
    if len(indices) and largest >= width:
        return False, False
    return True, not rising and _repeats(indices, starts, np.zeros(width, np.uint32))


@Kernel
def _largest_and_rising(indices: Array, starts: Array) -> tuple[np.uint64, bool]:
    if len(indices) == 0:
        return np.uint64(0), True
    # Counting over the flat array vectorises; a fall at the start of a row is then taken back.
    largest, falls = indices[0], 0
    for p in range(len(indices) - 1):
        largest = max(largest, indices[p + 1])
        falls += indices[p + 1] <= indices[p]
    for i in range(len(starts) - 1):
        p = starts[i]
        if 0 < p < starts[i + 1]:
            falls -= indices[p] <= indices[p - 1]
    return np.uint64(largest), falls == 0


@Kernel
def _repeats(indices: Array, starts: Array, last_row: Array) -> bool:
    found = False
    for i in range(1, len(starts)):
        for p in range(starts[i - 1], starts[i]):
            j = get(indices, p, 0)
            found |= get(last_row, j, 0) == i
            put(last_row, j, i)
    return found


def column_moments(X: Any, weights: Array | None, members: Array | None) -> Moments:
    """Return the statistics of the rows in `members`, from one pass."""
    rows, width = as_rows(X), X.shape[1]
    order = np.arange(X.shape[0], dtype=np.uint32) if members is None else members
    pivot = int(order[0] if weights is None else order[weights[order].argmax()])
    factors, dense = read_only(np.empty(0) if weights is None else weights), rows.columns is None

    def around(origin: Array | None) -> Moments:
        sums, total, length = aligned_zeros(_N_SUMS * width), 0.0, piece_length(_N_SUMS * row_size(X))
        for start in range(0, len(order), length):
            total = _accumulate(rows, order[start : start + length], factors, origin, sums, total)
        _finish(rows, origin, sums, total)
        return Moments(total, *(sums.reshape(_N_SUMS, width) if dense else sums.reshape(width, _N_SUMS).T))

    # Sums taken around one of the rows let a large offset cancel before it is squared. Sparse data
    # seldom has one, and the look-up would double its cost.
    if dense:
        return around(X[pivot].astype(np.float64))
    moments = around(None)
    full = np.flatnonzero(moments.nonzero > 0.99)
    if (moments.variance[full] > 1e-3 * moments.mean[full] ** 2).all():
        return moments
    return around(X[[pivot]].toarray()[0].astype(np.float64))


_N_SUMS = 4  # Over a column's non-zeros: the weight, the first and second moment, the peak.


@register_jitable
def _place(columns: Array | None, j: int, width: int) -> tuple[int, int]:
    """Locate a column's sums: on one cache line for sparse rows, in runs of their own for dense ones."""
    if columns is None:
        return j, width
    return j * _N_SUMS, 1


@Kernel
def _accumulate(
    rows: Rows, order: Array, weights: Array, origin: Array | None, sums: Array, total: float
) -> float:
    for i in order:
        weight = or_one(weights, int(i))
        total += weight
        row = load(rows, int(i), None)
        _accumulate_row(row.columns, row, (row, weight, origin, sums))
    return total


@register_jitable
def _accumulate_row(columns: Array | None, row: Row, shared: Any) -> None:
    if columns is None:
        sum_contiguous(row.size, _accumulate_entry, shared)
    else:
        sum_indexed(row.size, _accumulate_entry, shared)


@register_jitable
def _accumulate_entry(p: int, shared: tuple[Row, float, Array | None, Array]) -> float:
    row, weight, origin, sums = shared
    j, entry = column(row, p), value(row, p)
    at, stride = _place(row.columns, j, row.size)
    weight = weight if entry != 0 else 0.0
    offset, peak = entry - get(origin, j, 0.0), get(sums, at + 3 * stride, 0.0)
    put(sums, at, get(sums, at, 0.0) + weight)
    put(sums, at + stride, get(sums, at + stride, 0.0) + weight * offset)
    put(sums, at + 2 * stride, get(sums, at + 2 * stride, 0.0) + weight * offset * offset)
    put(sums, at + 3 * stride, abs(entry) if abs(entry) > peak else peak)
    return 0.0


@Kernel
def _finish(rows: Rows, origin: Array | None, sums: Array, total: float) -> None:
    """Add the zeros to each column's two moments, and turn the sums into means."""
    width = len(sums) // _N_SUMS
    for j in range(width):
        at, stride = _place(rows.columns, j, width)
        zeros, offset = total - sums[at], get(origin, j, 0.0)
        first, second = sums[at + stride], sums[at + 2 * stride]
        if zeros > 0:
            first, second = first - zeros * offset, second + zeros * offset * offset
        sums[at + stride] = offset + first / total
        sums[at + 2 * stride] = max(second / total - (first / total) ** 2, 0.0)
        sums[at] /= total


def scores(X: Any, coef: Array, n_jobs: int | None) -> Array:
    """Return `X @ coef.T` in float64, without converting `X`."""
    dense = isinstance(X, np.ndarray)
    if dense and X.dtype == np.float64:
        return X @ coef.T
    (n_outputs, width), rows = coef.shape, as_rows(X)
    shape = Shape(width, n_outputs if n_outputs > 1 else None)
    weights, out = read_only(coef.ravel("C" if dense else "F")), np.empty((X.shape[0], n_outputs))

    def task(pieces: Pieces) -> None:
        for start, end in pieces:
            _score_rows(rows, shape, weights, start, end, out)

    share_out(task, len(out), row_size(X) * n_outputs, n_jobs)
    return out


@Kernel
def _score_rows(rows: Rows, shape: Shape, weights: Array, start: int, end: int, out: Array) -> None:
    for i in range(start, end):
        dot(load(rows, i, None), shape, weights, out[i])
