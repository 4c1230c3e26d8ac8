"""A linear model's predictions as array code."""

import math
from typing import Any

import numpy as np
from scipy.special import expit

from sksg.core.problem import FEW_OUTPUTS, Array

_SIGNS = np.array([[-1.0, 1.0]])


@np.errstate(all="ignore")
def scores(X: Array, coef: Array, intercept: Array) -> Array | None:
    """Return `X @ coef.T + intercept`, or None if a score is not finite, as NaN or infinity in X makes it."""
    out = X.dot(coef.T)
    out += intercept
    # A sum of squares tells in one quick call, unless it overflows by itself.
    finite = math.isfinite(out.item() if out.size == 1 else np.vdot(out, out)) or np.isfinite(out).all()
    return out if finite else None


def sparse_row_scores(X: Any, coef: Array, intercept: Array) -> Array | None:
    """The same for one CSR row, and None also if that is malformed."""
    start, end = X.indptr.tolist()
    columns, values = X.indices[:end], X.data[None, :end]
    if start or end != len(columns) or (end and columns.item(columns.argmin()) < 0):
        return None
    try:
        return scores(
            values, coef.T.take(columns, 0).T if coef.flags.f_contiguous else coef[:, columns], intercept
        )
    except IndexError:
        return None


def probabilities(scores: Array) -> Array:
    """Return the softmax. A single score is the second class's lead over the first."""
    if scores.shape[1] == 1:
        return expit(scores.dot(_SIGNS))
    if len(scores) > 1 or scores.size > FEW_OUTPUTS:
        return _softmax(scores)
    top = max(row := scores.tolist()[0])  # On one short row, Python is quicker than NumPy's calls.
    total = sum(powers := [math.exp(score - top) for score in row])
    return np.array([power / total for power in powers], ndmin=2)


@np.errstate(all="ignore")
def _softmax(scores: Array) -> Array:
    lines = scores.T.copy()  # NumPy is slow to reduce along short, contiguous rows.
    lines = np.exp(lines - np.maximum.reduce(lines))
    return (lines / np.add.reduce(lines)).T.copy()
