"""Column statistics as array code."""

from typing import Any

import numpy as np

from sksg.core.problem import Array
from sksg.core.scaling import Moments


def column_moments(
    xp: Any, get: Any, X: Array, weights: Array | None, members: Array | None, n_jobs: int | None = 1
) -> Moments:
    """Sums are around the heaviest row, so a large offset cancels before it is squared."""
    rows = slice(None) if members is None else members
    columns = xp.array(xp.asarray(X[rows]).T, np.float64, order="C")
    weights = np.ones(columns.shape[1]) if weights is None else weights[rows]
    total, origin = float(weights.sum()), columns[:, int(weights.argmax())].copy()
    shares, peak = xp.asarray(weights / total), abs(columns).max(axis=1)
    nonzero = 1 - (columns == 0).dot(shares)
    columns -= origin[:, None]
    offset = columns.dot(shares)
    columns *= columns
    variance = xp.maximum(columns.dot(shares) - offset * offset, 0.0)
    return Moments(total, *map(get, (xp.maximum(nonzero, 0.0), origin + offset, variance, peak)))
