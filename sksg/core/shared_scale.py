"""Recognise columns whose relative sizes carry meaning, as TF-IDF's do, and give them one scale.

Such columns are many, rare and of like size, and their rows have been normalised: a row's norm does not grow
with its number of non-zeros, as it does for counts, indicators and measurements in any units.
"""

from typing import Any

import numpy as np
from scipy import sparse

from sksg.core.problem import Array

_RARE, _LEAST_RARE_COLUMNS = 0.1, 50
_LIKE_SIZE = 12  # The factor by which a column's own scale may differ from the shared one.
_LIMITS = 2.0, 0.5  # On the share of non-zeros: none, and one that keeps out numeric columns of like size.
# The spread of the rows' L1 or squared L2 norms, over that of their numbers of non-zeros.
_NORMALISED = 1 / 2
GLANCE = 200
"""The rows that it takes to tell."""


def sharing(nonzero: Array, scales: Array, limit: float) -> tuple[Array, float]:
    """Mark the columns that share a scale, among those whose share of non-zeros is below `limit`.

    Also return the scale: about the size of a typical non-zero.
    """
    rare = (nonzero < _RARE) & (scales > 0)
    if not rare.any():
        return rare, 1.0
    typical = float(np.exp(np.average(np.log(scales[rare]), weights=nonzero[rare])))
    alike = (scales < _LIKE_SIZE * typical) & (rare | (_LIKE_SIZE * scales > typical))
    return alike & (nonzero < limit), typical


def may_share(nonzero: Array) -> bool:
    return bool(np.count_nonzero((nonzero < _RARE) & (nonzero > 0)) >= _LEAST_RARE_COLUMNS)


def sharing_limit(nonzero: Array, scales: Array, rows: Any) -> float:
    """Return the first `limit` under which these rows look normalised, or 0."""
    rows = sparse.csr_array(rows, dtype=np.float64)
    numbers, height = np.repeat(np.arange(rows.shape[0]), np.diff(rows.indptr)), rows.shape[0]
    alike = sharing(nonzero, scales, np.inf)[0][rows.indices] & (rows.data != 0)
    for limit in _LIMITS:
        counted = alike & (nonzero[rows.indices] < limit)
        counts = np.bincount(numbers[counted], minlength=height)
        sizes = np.abs(rows.data[counted])
        for power in (2, 1) if counts.any() else ():
            norms = np.bincount(numbers[counted], sizes**power, height)
            if _spread(norms[counts > 0]) < _NORMALISED * _spread(counts[counts > 0]):
                return limit
    return 0.0


def _spread(values: Array) -> float:
    """Return the range of the logarithms, without their outer tenths."""
    ordered, tenth = np.sort(values), len(values) // 10
    return float(np.log(ordered[~tenth] / ordered[tenth]))
