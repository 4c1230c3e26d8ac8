"""Column statistics, from one pass."""

from functools import reduce
from typing import Any

import numpy as np

from sksg.backends.arrays import moments as arrays
from sksg.backends.cpu.passes.tiles import TILE, tile_entries, tile_starts
from sksg.backends.cpu.rows.access import Row, Rows, aligned_zeros, as_rows, column, load, row_size, value
from sksg.backends.cpu.rows.intrinsics import get, present, put, sum_contiguous, sum_indexed
from sksg.backends.cpu.rows.model import or_one
from sksg.backends.cpu.rows.threads import Pieces, share_out
from sksg.compiling.inlining import inlined
from sksg.compiling.jit import Kernel, read_only
from sksg.core.problem import Array
from sksg.core.scaling import Moments

_SMALL = 20_000  # Entries, up to which array code spares a compilation and costs little.
_N_SUMS = 4  # The weight of a column's non-zeros, its first and second moment, its peak.
Sums = tuple[float, float, float, float]


def column_moments(X: Any, weights: Array | None, members: Array | None, n_jobs: int | None = 1) -> Moments:
    """Return the statistics of the rows in `members`. A column with NaN or infinity has no finite mean."""
    if isinstance(X, np.ndarray) and (len(X) if members is None else len(members)) * X.shape[1] < _SMALL:
        return arrays.column_moments(X, weights, members)
    rows, width = as_rows(X), X.shape[1]
    order = np.arange(X.shape[0], dtype=np.uint32) if members is None else members
    pivot = int(order[0] if weights is None else order[weights[order].argmax()])
    factors, dense = read_only(np.empty(0) if weights is None else weights), rows.columns is None

    def around(origin: Array | None) -> Moments:
        def task(pieces: Pieces) -> Moments:
            sums, total = aligned_zeros(_N_SUMS * width), 0.0
            for start, end in pieces:
                total = _accumulate(rows, order[start:end], factors, origin, sums, total)
            _finish(rows, origin, sums, total)
            return Moments(
                total, *(sums.reshape(_N_SUMS, width) if dense else sums.reshape(width, _N_SUMS).T)
            )

        work = row_size(X) * (1 if dense else 8)
        return reduce(Moments.merged, share_out(task, len(order), work, n_jobs, setup=100 * width))

    # Sums taken around one of the rows let a large offset cancel before it is squared. Sparse data
    # seldom has one, and the look-up would double its cost.
    if dense:
        return around(X[pivot].astype(np.float64))
    moments = around(None)
    full = np.flatnonzero(moments.nonzero > 0.99)
    if (moments.variance[full] > 1e-3 * moments.mean[full] ** 2).all():
        return moments
    return around(X[[pivot]].toarray()[0].astype(np.float64))


@inlined
def _place(columns: Array | None, j: int, width: int) -> tuple[int, int]:
    """Locate a column's sums: on one cache line for sparse rows, in runs of their own for dense ones."""
    if columns is None:
        return j, width
    return j * _N_SUMS, 1


@Kernel
def _accumulate(
    rows: Rows, order: Array, weights: Array, origin: Array | None, sums: Array, total: float
) -> float:
    return _accumulate_rows(rows.columns, rows, order, weights, origin, sums, total)


@inlined
def _accumulate_rows(
    columns: Any, rows: Rows, order: Array, weights: Array, origin: Any, sums: Array, total: float
) -> float:
    """Sparse rows add to `total` as they add to their columns, so that a full column has exactly no zeros."""
    if columns is None:
        width = rows.values.shape[-1]
        for r in range(0, len(order), TILE):
            a, b = _weight(weights, order, r), _weight(weights, order, r + 1)
            shares = a, b, _weight(weights, order, r + 2), _weight(weights, order, r + 3)
            total += shares[0] + shares[1] + shares[2] + shares[3]
            sum_contiguous(
                width, _accumulate_tile, (rows, tile_starts(order, r, width), shares, origin, sums)
            )
    else:
        for i in order:
            row, total = load(rows, int(i), None), total + or_one(weights, int(i))
            sum_indexed(row.size, _accumulate_entry, (row, or_one(weights, int(i)), origin, sums))
    return total


@inlined
def _weight(weights: Array, order: Array, r: int) -> float:
    return or_one(weights, get(order, r, 0)) if r < len(order) else 0.0


@inlined
def _accumulate_tile(j: int, shared: Any) -> float:
    rows, starts, shares, origin, sums = shared
    (a, b, c, d), zero, width = tile_entries(rows, starts, j), get(origin, j, 0.0), rows.values.shape[-1]
    found = _with(_with(_read(sums, j, width), a, shares[0], zero), b, shares[1], zero)
    _write(sums, j, width, _with(_with(found, c, shares[2], zero), d, shares[3], zero))
    return 0.0


@inlined
def _accumulate_entry(p: int, shared: tuple[Row, float, Array | None, Array]) -> float:
    row, weight, origin, sums = shared
    j, weight = column(row, p), weight if value(row, p) != 0 else 0.0
    _write(
        sums, j * _N_SUMS, 1, _with(_read(sums, j * _N_SUMS, 1), value(row, p), weight, get(origin, j, 0.0))
    )
    return 0.0


@inlined
def _with(sums: Sums, entry: float, weight: float, origin: float) -> Sums:
    offset = entry - origin
    peak = abs(entry) if abs(entry) > sums[3] else sums[3]
    return (
        sums[0] + (weight if entry != 0 else 0.0),
        sums[1] + weight * offset,
        sums[2] + weight * offset * offset,
        peak,
    )


@inlined
def _read(sums: Array, at: int, stride: int) -> Sums:
    weight, first = get(sums, at, 0.0), get(sums, at + stride, 0.0)
    return weight, first, get(sums, at + 2 * stride, 0.0), get(sums, at + 3 * stride, 0.0)


@inlined
def _write(sums: Array, at: int, stride: int, found: Sums) -> None:
    put(sums, at, found[0])
    put(sums, at + stride, found[1])
    put(sums, at + 2 * stride, found[2])
    put(sums, at + 3 * stride, found[3])


@Kernel
def _finish(rows: Rows, origin: Array | None, sums: Array, total: float) -> None:
    """Add the zeros to each column's two moments, and turn the sums into means."""
    width = len(sums) // _N_SUMS
    for j in range(width):
        at, stride = _place(rows.columns, j, width)
        zeros, offset = total - sums[at] if present(rows.columns) else 0.0, get(origin, j, 0.0)
        first, second = sums[at + stride], sums[at + 2 * stride]
        if zeros > 0:
            first, second = first - zeros * offset, second + zeros * offset * offset
        sums[at + stride] = offset + first / total
        sums[at + 2 * stride] = max(second / total - (first / total) ** 2, 0.0)
        sums[at] /= total
