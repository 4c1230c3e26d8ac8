"""A linear model's predictions on the CPU. A few go through array code, and so compile nothing."""

from typing import Any

import numpy as np

from sksg.backends.arrays import scoring as arrays
from sksg.backends.base.data import Shape
from sksg.backends.cpu.rows.access import RowCalls, Rows, load, row_size
from sksg.backends.cpu.rows.scans import plainly_valid
from sksg.backends.cpu.rows.threads import Pieces, share_out
from sksg.backends.cpu.rows.weights import dot
from sksg.compiling.jit import Bindings, Kernel
from sksg.core.problem import Array
from sksg.formulas.elementary import exp

_SMALL = 2**16  # Multiply-adds.
_FEW_SCORES = 2**11


def scores(X: Any, coef: Array, intercept: Array, n_jobs: int | None) -> Array | None:
    """Return `X @ coef.T + intercept` in float64, without converting `X`.

    None means that `X` is malformed or that some score is not finite, as NaN or infinity in X makes it.
    """
    (n_outputs, width), n, dense = coef.shape, X.shape[0], type(X) is np.ndarray
    if dense and (X.size * n_outputs < _SMALL or _suits_blas(X, n_outputs)):
        return arrays.scores(X, coef, intercept)
    if n == 1 and not dense:
        return arrays.sparse_row_scores(X, coef, intercept)
    rows, call = _CALLS.of(X, n_outputs > 1)
    out, shape = np.empty((n, n_outputs)), (width, n_outputs if n_outputs > 1 else None)
    weights = coef.ravel("C" if dense else "F")
    if rows.values.size * n_outputs < _SMALL:
        return out if call(_score_rows, rows, shape, weights, intercept, 0, n, True, out) else None
    if not call(_is_valid, rows, n, width):
        return None

    def task(pieces: Pieces) -> bool:
        return all(call(_score_rows, rows, shape, weights, intercept, *piece, False, out) for piece in pieces)

    return out if all(share_out(task, n, row_size(X) * (n_outputs + 4 * (not dense)), n_jobs)) else None


def _suits_blas(X: Array, n_outputs: int) -> bool:
    return X.dtype == np.float64 and (n_outputs > 4 or not X.flags.c_contiguous)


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
        for k in range(len(intercept)):
            out[i, k] += intercept[k]
            finite &= abs(out[i, k]) < np.inf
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


def probabilities(scores: Array, compiled: bool = False) -> Array:
    """Do `arrays.probabilities`, on C-ordered scores. `compiled` saves a running stream some microseconds."""
    if scores.size < _FEW_SCORES and not compiled:
        return arrays.probabilities(scores)
    out = np.empty((len(scores), scores.shape[1] if scores.shape[1] > 1 else 2))
    _CALL(_probabilities, scores, out)
    return out


@Kernel
def _best_outputs(scores: Array, out: Array) -> None:
    for i in range(len(scores)):
        best, top = 0, scores[i, 0]
        for k in range(1, scores.shape[1]):
            best, top = (k if scores[i, k] > top else best), (scores[i, k] if scores[i, k] > top else top)
        out[i] = best


def best_outputs(scores: Array) -> Array:
    """Return the `argmax` of each row of C-ordered scores. NumPy's is slow on short rows."""
    if scores.size < _FEW_SCORES:
        return scores.argmax(1)
    out = np.empty(len(scores), np.intp)
    _CALL(_best_outputs, scores, out)
    return out


_CALLS, _CALL = RowCalls(), Bindings().call
