"""Whole-matrix work outside training: input checks and prediction."""

from typing import Any

import numpy as np

from sksg.backends.cpu.intrinsics import get, put
from sksg.backends.cpu.rows import Rows, as_rows, load, row_size
from sksg.backends.cpu.threads import Pieces, share_out
from sksg.backends.cpu.weights import Shape, dot
from sksg.jit import Kernel, read_only
from sksg.problem import Array


def all_finite(values: Array, n_jobs: int | None = 1) -> bool:
    """Check a contiguous float array without a temporary."""
    flat = read_only(values.ravel("K"))
    return all(share_out(lambda pieces: all(_all_finite(flat[a:b]) for a, b in pieces), len(flat), 1, n_jobs))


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
