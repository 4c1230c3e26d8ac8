"""Whole-matrix work outside training: input checks and prediction."""

from typing import Any

import numpy as np
from numba.extending import register_jitable

from sksg.backends.cpu.intrinsics import get, put
from sksg.backends.cpu.rows import RowCalls, Rows, load, row_size
from sksg.backends.cpu.threads import Pieces, share_out
from sksg.backends.cpu.weights import dot
from sksg.backends.data import Shape
from sksg.formulas.elementary import exp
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
    indices, starts = read_only(indices), read_only(starts.astype(np.int64, copy=False))
    inside, rising = _inspect(indices, starts, width)
    return inside, inside and not rising and _repeats(indices, starts, np.zeros(width, np.uint32))


@Kernel
def _inspect(indices: Array, starts: Array, width: int) -> tuple[bool, bool]:
    return _inside_and_rising(indices, starts, len(starts) - 1, width)


@register_jitable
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


@register_jitable
def plainly_valid(rows: Rows, n_rows: int, width: int, distinct: bool) -> bool:
    """Return whether sparse rows are well formed and, for `distinct`, have rising columns."""
    return _plainly_valid(rows.columns, rows, n_rows, width, distinct)


@register_jitable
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


def scores(X: Any, coef: Array, intercept: Array, n_jobs: int | None) -> Array | None:
    """Return `X @ coef.T + intercept` in float64, without converting `X`.

    None means that `X` is malformed or that some score is not finite, as NaN or infinity in X makes it.
    """
    (n_outputs, width), n, dense = coef.shape, X.shape[0], type(X) is np.ndarray
    if dense and X.dtype == np.float64 and ((n_outputs > 4 and n > 16) or not X.flags.c_contiguous):
        with np.errstate(all="ignore"):
            out = X @ coef.T
        return out if _add_intercepts(out, intercept) else None
    rows, call = _CALLS.of(X, n_outputs > 1)
    out, shape = np.empty((n, n_outputs)), (width, n_outputs if n_outputs > 1 else None)
    weights = coef.ravel("C" if dense else "F")
    if rows.values.size * n_outputs < 2**16:
        return out if call(_score_rows, rows, shape, weights, intercept, 0, n, True, out) else None
    if not call(_is_valid, rows, n, width):
        return None

    def task(pieces: Pieces) -> bool:
        return all(call(_score_rows, rows, shape, weights, intercept, *piece, False, out) for piece in pieces)

    return out if all(share_out(task, n, row_size(X) * (n_outputs + 4 * (not dense)), n_jobs)) else None


@Kernel
def _add_intercepts(out: Array, intercept: Array) -> bool:
    return _finish(out, intercept, 0, len(out))


@register_jitable
def _finish(out: Array, intercept: Array, start: int, end: int) -> bool:
    finite = True
    for i in range(start, end):
        for k in range(len(intercept)):
            out[i, k] += intercept[k]
            finite &= abs(out[i, k]) < np.inf
    return finite


@Kernel
def _is_valid(rows: Rows, n_rows: int, width: int) -> bool:
    return plainly_valid(rows, n_rows, width, False)


@Kernel
def _score_rows(
    rows: Rows, shape: Any, weights: Array, intercept: Array, start: int, end: int, check: bool, out: Array
) -> bool:
    if check and not plainly_valid(rows, len(out), shape[0], False):
        return False
    finite = True
    for i in range(start, end):
        dot(load(rows, i, None), Shape(*shape), weights, out[i])
        finite &= _finish(out, intercept, i, i + 1)
    return finite


@Kernel
def _probabilities(scores: Array, out: Array) -> None:
    for i in range(len(scores)):
        if scores.shape[1] == 1:
            tail = exp(-abs(scores[i, 0]))
            likely, unlikely = 1 / (1 + tail), tail / (1 + tail)
            out[i, 0], out[i, 1] = (unlikely, likely) if scores[i, 0] > 0 else (likely, unlikely)
        else:
            top, total = scores[i, 0], 0.0
            for k in range(scores.shape[1]):
                top = max(top, scores[i, k])
            for k in range(scores.shape[1]):
                out[i, k] = exp(scores[i, k] - top)
                total += out[i, k]
            for k in range(scores.shape[1]):
                out[i, k] /= total


def probabilities(scores: Array) -> Array:
    """Return the softmax of C-ordered scores. A single score is the second class's lead over the first."""
    out = np.empty((len(scores), max(2, scores.shape[1])))
    _CALLS.of_type(None)(_probabilities, scores, out)
    return out


@Kernel
def _leaders(scores: Array, out: Array) -> None:
    for i in range(len(scores)):
        best, top = 0, scores[i, 0]
        for k in range(1, scores.shape[1]):
            best, top = (k if scores[i, k] > top else best), (scores[i, k] if scores[i, k] > top else top)
        out[i] = best


def leaders(scores: Array) -> Array:
    """Return the `argmax` of each row of C-ordered scores. NumPy's is slow on short rows."""
    out = np.empty(len(scores), np.intp)
    _CALLS.of_type(None)(_leaders, scores, out)
    return out


_CALLS = RowCalls()
