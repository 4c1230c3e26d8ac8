"""A matrix on the device."""

from typing import Any, NamedTuple

import cupy
import numpy as np
from scipy import sparse

from sksg.core.problem import Array


class Dense(NamedTuple):
    """Kernels take `parts`, in which a dense matrix has no `columns` and no `starts`."""

    parts: tuple[Array, Array, Array]
    shape: tuple[int, int]

    @property
    def data(self) -> Array:
        return self.parts[0]

    @property
    def dtype(self) -> np.dtype:
        return self.data.dtype


class Csr(Dense):
    @property
    def indptr(self) -> Array:
        return self.parts[2]


def as_matrix(X: Any) -> Dense:
    """View or upload a C-ordered array or a CSR matrix of floats."""
    if isinstance(X, Dense):
        return X
    if not hasattr(X, "indptr"):
        return Dense((cupy.asarray(X).ravel(), cupy.empty(0, np.int32), cupy.empty(0, np.int64)), X.shape)
    values, columns = (cupy.ascontiguousarray(cupy.asarray(part)) for part in (X.data, X.indices))
    return Csr((values, columns, cupy.asarray(X.indptr, np.int64)), X.shape)


def take_rows(X: Any, rows: Array) -> Any:
    """Download some rows."""
    values, columns, starts = (matrix := as_matrix(X)).parts
    if not isinstance(matrix, Csr):
        return values.reshape(matrix.shape)[cupy.asarray(rows)].get()
    first, last = (starts[cupy.asarray(rows + shift)].get() for shift in (0, 1))
    ends = np.cumsum(last - first)
    places = cupy.asarray(np.arange(ends[-1]) + np.repeat(last - ends, last - first))
    parts = values[places].get(), columns[places].get(), np.append(0, ends)
    return sparse.csr_array(parts, (len(rows), matrix.shape[1]))
