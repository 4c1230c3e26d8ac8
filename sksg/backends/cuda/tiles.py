"""Device functions between a tile of a batch's rows and a linear model.

A block scores its tile, and later adds the rows to the gradient while they are still in the cache. So a
step reads its batch once. `values`, `columns` and `starts` are a matrix's `parts`; whether it is dense is
settled when a kernel is compiled. Entries are read less `origin`, unless that is empty.
"""

from typing import Any

from cupyx import jit
from numpy import int32

from sksg.backends.cuda.bridge import MAX_BLOCKS, THREADS
from sksg.backends.cuda.lanes import group_sum, lanes_for, thread, threads
from sksg.core.problem import Array

_CACHED_ENTRIES = 16384  # Of a tile, so that those of all running blocks fit in the L2 cache.
_IN_FLIGHT = 8  # Loads that a thread issues before it waits. With fewer, latency limits the bandwidth.


def tile_size(n_rows: int, row_size: float) -> int:
    """Return the rows of a tile: enough tiles to fill the device, each with a row for every thread group."""
    groups = THREADS // lanes_for(row_size)
    return groups * max(1, min(-(-n_rows // MAX_BLOCKS), int(_CACHED_ENTRIES / row_size), THREADS) // groups)


def _entry(value: float, origin: Array, j: Any) -> float:
    return value - (origin[j] if origin.size > 0 else 0.0)


def score_tile(
    values: Array,
    columns: Array,
    starts: Array,
    origin: Array,
    lanes: int,
    order: Array,
    first: int,
    count: int,
    weights: Array,
    intercepts: Array,
    scores: Array,
    line: int,
) -> None:
    """Set `count` lines of `scores`, from `line`, for the rows from place `first` in `order`."""
    outputs, lane, group = int(scores.shape[1]), thread() & (lanes - 1), thread() // lanes
    for done in range(0, count, threads() // lanes):
        r = min(done + group, count - 1)  # A spare group repeats the last row, since sums need all lanes.
        i = int(order[first + r])
        for k in range(outputs):
            total = 0.0
            if values.ndim == 1:
                for p in range(starts[i] + lane, starts[i + 1], lanes):
                    j = int(columns[p])
                    total += _entry(values[p], origin, j) * weights[j * outputs + k]
            else:
                total = _dense_score(values[i], origin, lane, lanes, weights, k)
            total = group_sum(total, lanes)
            if lane == 0 and done + group < count:
                scores[line + r, k] = total + intercepts[k]


def _dense_score(row: Array, origin: Array, lane: int, lanes: int, weights: Array, k: int) -> float:
    total, width, step, offset = 0.0, int32(row.size), int32(lanes), k * row.size
    start = int32(lane)
    while start < width:
        for u in jit.range(_IN_FLIGHT, unroll=True):
            place = start + int32(u) * step
            j = min(place, width - int32(1))  # A load under a condition would wait for the one before.
            term = _entry(row[j], origin, j) * weights[offset + j]
            total += term if place < width else 0.0
        start += int32(_IN_FLIGHT) * step
    return total


def add_tile(
    values: Array,
    columns: Array,
    starts: Array,
    origin: Array,
    lanes: int,
    order: Array,
    first: int,
    count: int,
    slopes: Array,
    line: int,
    sums: Array,
) -> None:
    """Add the rows, times their lines of `slopes`, to `sums`. Its intercepts take the slopes' sums."""
    outputs = int(slopes.shape[1])
    for k in range(thread() >> 5, outputs, threads() >> 5):
        total = 0.0
        for r in range(thread() & 31, count, 32):
            total += slopes[line + r, k]
        total = group_sum(total, 32)
        if thread() & 31 == 0:
            jit.atomic_add(sums, sums.size - outputs + k, total)
    if values.ndim == 1:
        for r in range(thread() // lanes, count, threads() // lanes):
            i = int(order[first + r])
            for p in range(starts[i] + (thread() & (lanes - 1)), starts[i + 1], lanes):
                j = int(columns[p])
                entry = _entry(values[p], origin, j)
                for k in range(outputs):
                    jit.atomic_add(sums, j * outputs + k, entry * slopes[line + r, k])
    else:
        # A thread takes a weight. Where there are fewer weights than threads, they share out the rows too.
        width = int(values.shape[1])
        shares = max(threads() // (width * outputs), 1)
        for item in range(thread(), width * outputs * shares, threads()):
            share = item // (width * outputs) if shares > 1 else 0
            place = item - share * width * outputs
            k = place // width if outputs > 1 else 0
            total = _dense_sum(
                values,
                origin,
                order,
                first,
                count,
                share,
                shares,
                place - k * width,
                slopes,
                line,
                k,
            )
            jit.atomic_add(sums, place, total)


def _dense_sum(
    values: Array,
    origin: Array,
    order: Array,
    first: int,
    count: int,
    share: int,
    shares: int,
    j: int,
    slopes: Array,
    line: int,
    k: int,
) -> float:
    total, start, step, end = 0.0, int32(share), int32(shares), int32(count)
    shift = _entry(0.0, origin, j)
    while start < end:
        for u in jit.range(_IN_FLIGHT, unroll=True):
            place = start + int32(u) * step
            r = min(place, end - int32(1))
            term = (values[order[first + r], j] + shift) * slopes[line + r, k]
            total += term if place < end else 0.0
        start += int32(_IN_FLIGHT) * step
    return total
