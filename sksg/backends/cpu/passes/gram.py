"""Weighted sums of the outer products of rows: a linear model's Hessian."""

from typing import NamedTuple

import numpy as np

from sksg.backends.cpu.rows.access import Rows, column, load, prefetch_row, value
from sksg.backends.cpu.rows.intrinsics import get, present, put
from sksg.backends.cpu.rows.threads import Pieces, share_out
from sksg.compiling.jit import Kernel
from sksg.core.problem import Array

_CHUNK = 2**17  # Numbers: a chunk stays in the second-level cache, or has enough rows for BLAS.
_CHUNK_ROWS = 512


class Design(NamedTuple):
    """Rows that are read as `(stored - origin) * factor`, followed by `bias`."""

    rows: Rows
    origin: Array
    factor: Array
    bias: float


def scattered_gram(design: Design, order: Array, weights: Array, n_jobs: int | None) -> Array:
    """Sum `weights[r] * a a'` from the non-zeros of the rows `a` in `order`. The origin must be zero."""
    size = len(design.factor) + 1

    def task(pieces: Pieces) -> Array:
        half = np.zeros((size, size))
        for start, end in pieces:
            _scatter(design, order[start:end], weights[start:end], half)
        return half

    entries = len(design.rows.values) / len(design.rows.starts)  # type: ignore[arg-type]
    half = sum(share_out(task, len(order), 4 * entries**2, n_jobs, setup=16 * size**2))
    factor = np.append(design.factor, design.bias)
    return (half + half.T) * factor * factor[:, None]  # type: ignore[union-attr]


def outer_gram(design: Design, order: Array, scales: Array, n_jobs: int | None) -> Array:
    """Return the sum of `v v'`, where `v` strings together the row times each of `scales[r]`."""
    size = scales.shape[1] * (len(design.factor) + 1)
    length = max(_CHUNK // size, _CHUNK_ROWS)

    def task(pieces: Pieces) -> Array:
        total, chunk = None, np.empty((min(length, len(order)), size))
        for start, end in pieces:
            part = chunk[: end - start]
            _gather(design, order[start:end], scales[start:end], part)
            total = part.T @ part if total is None else np.add(total, part.T @ part, out=total)
        return np.zeros((size, size)) if total is None else total

    first, *others = share_out(task, len(order), size**2 / 8, n_jobs, length=length, uses_blas=True)
    return sum(others, first)


@Kernel
def _gather(design: Design, order: Array, scales: Array, out: Array) -> None:
    rows, width, last = design.rows, len(design.factor), len(order) - 1
    for r in range(len(order)):
        prefetch_row(rows, get(order, min(r + 2, last), 0), get(order, min(r + 4, last), 0))
        row = load(rows, get(order, r, 0), None)
        for k in range(scales.shape[1]):
            scale, line = scales[r, k], out[r, k * (width + 1) :]
            for j in range(width):
                stored = 0.0 if present(rows.columns) else value(row, j)
                put(line, j, (stored - design.origin[j]) * (design.factor[j] * scale))
            for p in range(row.size if present(rows.columns) else 0):
                j = column(row, p)
                put(line, j, (value(row, p) - design.origin[j]) * (design.factor[j] * scale))
            line[width] = design.bias * scale


@Kernel
def _scatter(design: Design, order: Array, weights: Array, half: Array) -> None:
    """Add a matrix that, with its transpose, makes the sum, before `factor` and `bias`."""
    size = len(half)
    for r in range(len(order)):
        row = load(design.rows, get(order, r, 0), None)
        for p in range(row.size):
            first, scaled = column(row, p) * size, weights[r] * value(row, p)
            for q in range(p):
                at = first + column(row, q)
                put(half, at, get(half, at, 0.0) + scaled * value(row, q))
            at = first + column(row, p)
            put(half, at, get(half, at, 0.0) + scaled * value(row, p) / 2)
            put(half, first + size - 1, get(half, first + size - 1, 0.0) + scaled)
        half[size - 1, size - 1] += weights[r] / 2
