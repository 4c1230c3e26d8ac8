"""Read a dense matrix that is mostly zeros, as one-hot data is, into CSR form for a fit's many passes."""

from typing import Any

import numpy as np
from scipy import sparse

from sksg.backends.cpu.rows.intrinsics import put
from sksg.backends.cpu.rows.threads import piece_length
from sksg.compiling.jit import Kernel, read_only
from sksg.core.problem import Array

_DENSEST = 0.2  # Up to this share of non-zeros, sparse passes are the quicker ones.
_LEAST_ENTRIES = 2**17
_MOST_NONZEROS = 2**21  # A large X is never copied.


def compressed(X: Any) -> Any:
    """Return `X` as a CSR matrix if that pays, else None."""
    if not isinstance(X, np.ndarray) or not _LEAST_ENTRIES < X.size < 64 * _MOST_NONZEROS or len(X) < 256:
        return None
    (height, width), glance = X.shape, X[:: max(1, len(X) // 61)]
    expected = np.count_nonzero(glance != 0) / glance.size * X.size
    if expected > min(_DENSEST * X.size, _MOST_NONZEROS):
        return None
    room, length = int(1.25 * expected) + 16 * width, piece_length(width)
    values = np.empty(room, X.dtype)
    columns = np.empty(room, np.int32)
    starts = np.zeros(height + 1, np.int32)
    for first in range(0, height, length):
        if not _compress(read_only(X[first : first + length]), values, columns, starts[first:]):
            return None
    matrix = sparse.csr_array(X.shape, dtype=X.dtype)  # Its constructor would copy these views.
    matrix.data, matrix.indices, matrix.indptr = values[: starts[-1]], columns[: starts[-1]], starts
    return matrix


@Kernel
def _compress(X: Array, values: Array, columns: Array, starts: Array) -> bool:
    """Return False if the room runs out."""
    count = int(starts[0])
    for i in range(len(X)):
        if count + X.shape[1] > len(values):
            return False
        for j in range(X.shape[1]):
            put(values, count, X[i, j])
            put(columns, count, j)
            count += X[i, j] != 0
        starts[i + 1] = count
    return True
