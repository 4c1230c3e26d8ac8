"""Check a whole matrix: its values, and a sparse one's indices."""

from typing import Any

import numpy as np

from sksg.backends.cpu.rows.access import Rows
from sksg.backends.cpu.rows.intrinsics import get, put
from sksg.backends.cpu.rows.threads import share_out
from sksg.compiling.inlining import inlined
from sksg.compiling.jit import Kernel, read_only
from sksg.core.problem import Array

_SMALL = 2**17  # Entries that NumPy checks, so that a small job compiles nothing.


def all_finite(values: Array, n_jobs: int | None = 1) -> bool:
    """Check a contiguous float array without a large temporary."""
    if values.size < _SMALL:
        return bool(np.isfinite(values).all())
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
    if (size := starts[-1]) + len(starts) < _SMALL // 8 and width <= np.iinfo(np.int32).max:
        indices = indices[:size]
        places = np.arange(len(starts) - 1).repeat(starts[1:] - starts[:-1]) * width + indices
        inside = not size or (indices.min() >= 0 and indices.max() < width)
        return inside, bool((places[1:] <= places[:-1]).any()) and len(np.unique(places)) < size
    indices, starts = read_only(indices), read_only(starts.astype(np.int64, copy=False))
    inside, rising = _inspect(indices, starts, width)
    return inside, inside and not rising and _repeats(indices, starts, np.zeros(width, np.uint32))


@Kernel
def _inspect(indices: Array, starts: Array, width: int) -> tuple[bool, bool]:
    return _inside_and_rising(indices, starts, len(starts) - 1, width)


@inlined
def _inside_and_rising(indices: Any, starts: Any, n_rows: int, width: int) -> tuple[bool, bool]:
    size = get(starts, n_rows, 0)
    if size == 0:
        return True, True
    # Counting over the flat array vectorises; a fall at the start of a row is then taken back.
    least, largest, falls = indices[0], indices[0], 0
    for p in range(size - 1):
        least, largest = min(least, indices[p + 1]), max(largest, indices[p + 1])
        falls += indices[p + 1] <= indices[p]
    for i in range(n_rows):
        p = get(starts, i, 0)
        if 0 < p < get(starts, i + 1, 0):
            falls -= indices[p] <= indices[p - 1]
    return least >= 0 and largest < width, falls == 0


@Kernel
def _repeats(indices: Array, starts: Array, last_row: Array) -> bool:
    found = False
    for i in range(1, len(starts)):
        for p in range(starts[i - 1], starts[i]):
            j = get(indices, p, 0)
            found |= get(last_row, j, 0) == i
            put(last_row, j, i)
    return found


@inlined
def plainly_valid(rows: Rows, n_rows: int, width: int, distinct: bool) -> bool:
    """Return whether sparse rows are well formed and, for `distinct`, have rising columns."""
    return _plainly_valid(rows.columns, rows, n_rows, width, distinct)


@inlined
def _plainly_valid(columns: Any, rows: Rows, n_rows: int, width: int, distinct: bool) -> bool:
    if columns is None:
        return True
    valid = get(rows.starts, 0, 0) == 0 and get(rows.starts, n_rows, 0) <= rows.values.size
    for i in range(n_rows):
        valid &= get(rows.starts, i, 0) <= get(rows.starts, i + 1, 0)
    if not valid:
        return False
    inside, rising = _inside_and_rising(columns, rows.starts, n_rows, width)
    return inside and (rising or not distinct)
