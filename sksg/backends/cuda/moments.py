"""Column statistics on the device. One kernel reads X once, where array code would read it ten times."""

from typing import Any

import cupy
import numpy as np
from cupyx import jit

from sksg.backends.arrays.matrices import Csr, Matrix
from sksg.backends.cuda.bridge import MAX_BLOCKS, THREADS, for_each
from sksg.backends.cuda.lanes import first_item, item_stride
from sksg.backends.cuda.matrix import as_matrix, parts
from sksg.core.problem import Array
from sksg.core.scaling import Moments

_CANCELLATION = 1e6  # The squared distance of the mean from the origin, in variances, that costs six digits.
_IN_FLIGHT = 8  # As in `tiles`.
_MOST_COPIES = 32  # Of the sums, so that fewer threads wait to add to the same number.


def column_moments(X: Any, weights: Array | None, members: Array | None, n_jobs: int | None = 1) -> Moments:
    """Sums are around the first row, or if need be around the mean, so that an offset is never squared."""
    matrix = as_matrix(X)
    order = cupy.empty(0, np.uint32) if members is None else cupy.asarray(members)
    weights = cupy.asarray(np.empty(0) if weights is None else weights)
    total = (
        float((weights[order] if len(order) else weights).sum()) if len(weights) else _count(matrix, order)
    )
    origin = np.zeros(matrix.shape[1])
    if not isinstance(matrix, Csr):
        origin += matrix.data[int(order[0]) if len(order) else 0].get()
    for _ in range(2):
        sums, peak = _sums(matrix, order, weights, origin)
        nonzero, first, second = sums / total
        zeros = np.where(nonzero < 1 - 1e-12, 1 - nonzero, 0.0)
        first, second = first - zeros * origin, second + zeros * origin**2
        origin, variance = origin + first, np.maximum(second - first**2, 0)
        if not (first**2 > _CANCELLATION * variance).any():
            break
    return Moments(float(total), 1 - zeros, origin, variance, peak)


def _count(matrix: Matrix, order: Array) -> int:
    return len(order) or matrix.shape[0]


def _sums(matrix: Matrix, order: Array, weights: Array, origin: Array) -> tuple[Array, Array]:
    """Return the three sums and the largest magnitudes, on the host."""
    n, width, most = _count(matrix, order), matrix.shape[1], MAX_BLOCKS * THREADS
    copies = int(np.clip(min(most, n * matrix.row_size / _IN_FLIGHT) / width / _MOST_COPIES, 1, _MOST_COPIES))
    # Magnitudes are in the order of their bits, of which the device can take an atomic maximum.
    bits = np.dtype(f"u{matrix.dtype.itemsize}")
    sums, peaks = cupy.zeros((copies, 3, width)), cupy.zeros(width, bits)
    magnitudes = matrix.data.view(bits), bits.type(np.iinfo(bits).max >> 1)
    given = *magnitudes, order, n, weights, cupy.asarray(origin), sums, peaks
    if isinstance(matrix, Csr):
        for_each(_sum_sparse, 32 * n, *parts(matrix), *given)
    else:
        shares = max(1, min(most // width, n // _IN_FLIGHT))
        for_each(_sum_dense, shares * width, matrix.data, shares, not matrix.data.flags.c_contiguous, *given)
    return sums.get().sum(axis=0), peaks.get().view(matrix.dtype).astype(np.float64)


def _sum_sparse(
    values: Array,
    columns: Array,
    starts: Array,
    bits: Array,
    mask: Any,
    order: Array,
    n: int,
    weights: Array,
    origin: Array,
    sums: Array,
    peaks: Array,
) -> None:
    """Over a column's non-zeros, sum the weights, and the weighted first and second powers about `origin`."""
    copy = first_item() // 32 % len(sums)
    for r in range(first_item() // 32, n, item_stride() // 32):
        i = _row(order, r)
        for p in range(starts[i] + first_item() % 32, starts[i + 1], 32):
            j, weight = int(columns[p]), _weight(weights, i, values[p])
            offset = values[p] - origin[j]
            _note(sums[copy], peaks, j, weight, weight * offset, weight * offset * offset, bits[p] & mask)


def _sum_dense(
    values: Array,
    shares: int,
    column_major: bool,
    bits: Array,
    mask: Any,
    order: Array,
    n: int,
    weights: Array,
    origin: Array,
    sums: Array,
    peaks: Array,
) -> None:
    """The same. A thread takes a share of a column's rows, next to its neighbour's in memory."""
    width = int(origin.size)
    for item in range(first_item(), shares * width, item_stride()):
        share = item % shares if column_major else item // width
        j = item // shares if column_major else item % width
        nonzero, first, second, peak, shift = 0.0, 0.0, 0.0, mask ^ mask, origin[j]
        for start in range(share, n, _IN_FLIGHT * shares):
            for u in jit.range(_IN_FLIGHT, unroll=True):
                r = start + u * shares
                i = _row(order, min(r, n - 1))
                value = float(values[i, j])
                weight, offset = _weight(weights, i, value) * (r < n), value - shift
                nonzero, first = nonzero + weight, first + weight * offset
                second, peak = second + weight * offset * offset, max(peak, bits[i, j] & mask)
        _note(sums[share % len(sums)], peaks, j, nonzero, first, second, peak)


def _row(order: Array, r: int) -> int:
    """An empty order stands for all rows."""
    return int(order[r]) if order.size > 0 else r


def _weight(weights: Array, i: int, value: float) -> float:
    return (weights[i] if weights.size > 0 else 1.0) * (value != 0)


def _note(sums: Array, peaks: Array, j: int, nonzero: float, first: float, second: float, peak: Any) -> None:
    jit.atomic_add(sums, (0, j), nonzero)
    jit.atomic_add(sums, (1, j), first)
    jit.atomic_add(sums, (2, j), second)
    if peak > peaks[j]:
        jit.atomic_max(peaks, j, peak)
