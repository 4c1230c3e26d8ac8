"""Column statistics on the device."""

from typing import Any

import cupy
import numpy as np
from cupyx import jit

from sksg.backends.cuda.bridge import launch
from sksg.backends.cuda.lanes import thread, threads
from sksg.backends.cuda.matrix import as_matrix
from sksg.core.problem import Array
from sksg.core.scaling import Moments


def column_moments(X: Any, weights: Array | None, members: Array | None, n_jobs: int | None = 1) -> Moments:
    """The second pass is around the first one's means, so a large offset cancels before it is squared."""
    matrix = as_matrix(X)
    (values, columns, starts), width = matrix.parts, matrix.shape[1]
    order = np.arange(matrix.shape[0], dtype=np.uint32) if members is None else members
    total = float(len(order) if weights is None else weights[order].sum())
    given = cupy.asarray(order), cupy.asarray(np.empty(0) if weights is None else weights)
    # Magnitudes are in the order of their bits, of which the device can take an atomic maximum.
    bits = np.dtype(f"u{values.dtype.itemsize}")
    mask, peaks, mean = bits.type(np.iinfo(bits).max >> 1), cupy.zeros(width, bits), np.zeros(width)
    for _ in range(2):
        origin, sums = mean, cupy.zeros(3 * width)
        arrays = values.view(bits), mask, *given, cupy.asarray(origin), sums, peaks
        launch(_sum_columns, len(order) // 64, values, columns, starts, *arrays)
        nonzero, first, second = sums.get().reshape(3, width) / total
        zeros = np.where(nonzero < 1 - 1e-12, 1 - nonzero, 0.0)
        first, second = first - zeros * origin, second + zeros * origin**2
        mean = origin + first
    peak = peaks.get().view(values.dtype).astype(np.float64)
    return Moments(total, 1 - zeros, mean, np.maximum(second - first**2, 0), peak)


def _sum_columns(
    values: Array,
    columns: Array,
    starts: Array,
    bits: Array,
    mask: Any,
    order: Array,
    weights: Array,
    origin: Array,
    sums: Array,
    peaks: Array,
) -> None:
    """Over a column's non-zeros, sum the weights, and the weighted first and second powers about `origin`."""
    width, block, blocks = int(origin.size), int(jit.blockIdx.x), int(jit.gridDim.x)
    if starts.size > 0:
        for r in range(block * (threads() // 32) + thread() // 32, order.size, blocks * (threads() // 32)):
            i = int(order[r])
            for p in range(starts[i] + thread() % 32, starts[i + 1], 32):
                j = int(columns[p])
                weight, offset = _weight(weights, i, values[p]), values[p] - origin[j]
                _note(sums, peaks, j, weight, weight * offset, weight * offset * offset, bits[p] & mask)
    else:
        for j in range(thread(), width, threads()):
            nonzero, first, second, peak = 0.0, 0.0, 0.0, mask ^ mask
            for r in range(block, order.size, blocks):
                p = int(order[r]) * width + j
                weight, offset = _weight(weights, int(order[r]), values[p]), values[p] - origin[j]
                nonzero = nonzero + weight
                first = first + weight * offset
                second = second + weight * offset * offset
                peak = max(peak, bits[p] & mask)
            _note(sums, peaks, j, nonzero, first, second, peak)


def _weight(weights: Array, i: int, value: float) -> float:
    return 0.0 if value == 0 else (weights[i] if weights.size > 0 else 1.0)


def _note(sums: Array, peaks: Array, j: int, nonzero: float, first: float, second: float, peak: Any) -> None:
    jit.atomic_add(sums, j, nonzero)
    jit.atomic_add(sums, peaks.size + j, first)
    jit.atomic_add(sums, 2 * peaks.size + j, second)
    jit.atomic_max(peaks, j, peak)
