"""Column statistics in NumPy, for a matrix that is small enough to copy."""

import numpy as np

from sksg.core.problem import Array
from sksg.core.scaling import Moments


def column_moments(X: Array, weights: Array | None, members: Array | None, n_jobs: int | None = 1) -> Moments:
    """Sums are around the heaviest row, so a large offset cancels before it is squared."""
    rows = slice(None) if members is None else members
    columns = np.array(X[rows].T, np.float64, order="C")
    weights = np.ones(columns.shape[1]) if weights is None else weights[rows]
    total, origin = float(weights.sum()), columns[:, int(weights.argmax())].copy()
    shares, peak = weights / total, abs(columns).max(axis=1)
    nonzero = 1 - (columns == 0).dot(shares)
    columns -= origin[:, None]
    offset = columns.dot(shares)
    columns *= columns
    variance = np.maximum(columns.dot(shares) - offset * offset, 0.0)
    return Moments(total, np.maximum(nonzero, 0.0), origin + offset, variance, peak)
