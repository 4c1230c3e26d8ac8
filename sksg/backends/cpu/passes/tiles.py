"""Scores and gradients of a block of rows.

Dense rows go four at a time, against two outputs at a time, so that each number that is loaded
serves several multiply-adds. `block` has a line per row, and a multiple of four lines.
"""

from typing import Any

from sksg.backends.base.data import Data
from sksg.backends.cpu.rows.access import Row, Rows, entry, load
from sksg.backends.cpu.rows.intrinsics import get, present, put, sum_contiguous
from sksg.backends.cpu.rows.model import first_intercept, prefetch_ahead, score
from sksg.backends.cpu.rows.weights import add_row, n_outputs
from sksg.compiling.inlining import inlined
from sksg.core.problem import Array

TILE = 4
Quad = tuple[float, float, float, float]


@inlined
def score_block(data: Data, buffer: Row | None, order: Array, first: int, x: Array, block: Array) -> None:
    """Set `block` to the scores of the rows from place `first` in `order`."""
    count = min(len(block), len(order) - first)
    _score_block(data.rows.columns, data, buffer, order, first, count, x, block)


@inlined
def add_block(data: Data, buffer: Row | None, rows: Array, block: Array, gradient: Array) -> None:
    """Add the gradients of `rows`, whose slopes are in `block`."""
    outputs = n_outputs(data.shape)
    _add_block(data.rows.columns, data, buffer, rows, block, gradient)
    for k in range(outputs):
        total = 0.0
        for r in range(len(rows)):
            total += get(block, r * outputs + k, 0.0)
        gradient[first_intercept(data.shape) + k] += data.bias * total


@inlined
def _score_block(
    columns: Any, data: Data, buffer: Any, order: Array, first: int, count: int, x: Array, block: Array
) -> None:
    width, outputs = data.shape.features, n_outputs(data.shape)
    scattered = get(order, first + count - 1, 0) - get(order, first, 0) != count - 1
    if columns is None:
        for r in range(0, count, TILE):
            for q in range(TILE if scattered or width < 256 else 0):
                prefetch_ahead(data, order, first + r + q)
            starts, k = tile_starts(order, first + r, width), 0
            while present(data.shape.outputs) and k + 1 < outputs:
                sums = sum_contiguous(width, _two_products, (data.rows, starts, x, k * width, width))
                _store(data, x, block, r, k, sums[:4])
                _store(data, x, block, r, k + 1, sums[4:])
                k += 2
            if k < outputs:
                _store(
                    data, x, block, r, k, sum_contiguous(width, _products, (data.rows, starts, x, k * width))
                )
    else:
        for r in range(count):
            if scattered:
                prefetch_ahead(data, order, first + r)
            score(load(data.rows, get(order, first + r, 0), buffer), data.shape, x, 1.0, block[r])


@inlined
def _add_block(columns: Any, data: Data, buffer: Any, rows: Array, block: Array, gradient: Array) -> None:
    width, outputs = data.shape.features, n_outputs(data.shape)
    if columns is None:
        for p in range(len(rows) * outputs, len(block) * outputs):
            put(block, p, 0.0)
        for r in range(0, len(rows), TILE):
            starts, k = tile_starts(rows, r, width), 0
            while present(data.shape.outputs) and k + 1 < outputs:
                pair = _slopes(block, r, k, outputs), _slopes(block, r, k + 1, outputs)
                sum_contiguous(width, _add_two, (data.rows, starts, gradient, k * width, width, pair))
                k += 2
            if k < outputs:
                slopes = _slopes(block, r, k, outputs)
                sum_contiguous(width, _add_one, (data.rows, starts, gradient, k * width, slopes))
    else:
        for r in range(len(rows)):
            add_row(load(data.rows, get(rows, r, 0), buffer), data.shape, block[r], gradient)


@inlined
def tile_starts(order: Array, now: int, width: int) -> tuple[int, int, int, int]:
    """Locate four dense rows. Past the end of `order`, the last row stands in."""
    last = len(order) - 1
    a, b = get(order, now, 0), get(order, min(now + 1, last), 0)
    c, d = get(order, min(now + 2, last), 0), get(order, min(now + 3, last), 0)
    return a * width, b * width, c * width, d * width


@inlined
def tile_entries(rows: Rows, starts: tuple[int, int, int, int], j: int) -> Quad:
    a, b, c, d = starts
    return entry(rows, a + j, j), entry(rows, b + j, j), entry(rows, c + j, j), entry(rows, d + j, j)


@inlined
def _products(j: int, shared: Any) -> Quad:
    rows, starts, x, first = shared
    (a, b, c, d), w = tile_entries(rows, starts, j), get(x, first + j, 0.0)
    return a * w, b * w, c * w, d * w


@inlined
def _two_products(j: int, shared: Any) -> tuple[float, ...]:
    rows, starts, x, first, width = shared
    (a, b, c, d), v, w = tile_entries(rows, starts, j), get(x, first + j, 0.0), get(x, first + width + j, 0.0)
    return a * v, b * v, c * v, d * v, a * w, b * w, c * w, d * w


@inlined
def _store(data: Data, x: Array, block: Array, r: int, k: int, sums: Quad) -> None:
    outputs, intercept = n_outputs(data.shape), get(x, first_intercept(data.shape) + k, 0.0)
    put(block, r * outputs + k, sums[0] + intercept)
    put(block, (r + 1) * outputs + k, sums[1] + intercept)
    put(block, (r + 2) * outputs + k, sums[2] + intercept)
    put(block, (r + 3) * outputs + k, sums[3] + intercept)


@inlined
def _slopes(block: Array, r: int, k: int, outputs: int) -> Quad:
    at = r * outputs + k
    a, b = get(block, at, 0.0), get(block, at + outputs, 0.0)
    return a, b, get(block, at + 2 * outputs, 0.0), get(block, at + 3 * outputs, 0.0)


@inlined
def _add_mix(gradient: Array, at: int, entries: Quad, slopes: Quad) -> None:
    (a, b, c, d), (s, t, u, v) = entries, slopes
    put(gradient, at, get(gradient, at, 0.0) + a * s + b * t + c * u + d * v)


@inlined
def _add_one(j: int, shared: Any) -> float:
    rows, starts, gradient, first, slopes = shared
    _add_mix(gradient, first + j, tile_entries(rows, starts, j), slopes)
    return 0.0


@inlined
def _add_two(j: int, shared: Any) -> float:
    rows, starts, gradient, first, width, pair = shared
    entries = tile_entries(rows, starts, j)
    _add_mix(gradient, first + j, entries, pair[0])
    _add_mix(gradient, first + width + j, entries, pair[1])
    return 0.0
