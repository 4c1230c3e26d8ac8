"""CuPy as an array `Library`, and how a matrix gets to the device."""

from typing import Any

import cupy
import numpy as np
from cupyx import jit
from cupyx.scipy import sparse

from sksg.backends.arrays.matrices import Csr, Dense, Library, Matrix, Transform
from sksg.backends.cuda import blas
from sksg.backends.cuda.bridge import for_each
from sksg.backends.cuda.lanes import first_item, item_stride, lanes_for
from sksg.core.problem import Array

_PIECE = 2**26  # Bytes.


def upload(values: Any) -> Array:
    """`cupy.asarray` would stage all of a large array in pinned memory, and keep that in a pool."""
    if not isinstance(values, np.ndarray) or values.nbytes <= _PIECE or not values.flags.c_contiguous:
        return cupy.asarray(values)
    out = cupy.empty(values.shape, values.dtype)
    source, target, length = values.reshape(-1), out.reshape(-1), _PIECE // values.itemsize
    for start in range(0, len(source), length):
        target[start : start + length].set(source[start : start + length])
    return out


def as_matrix(X: Any) -> Matrix:
    """View or upload an array, or a CSR matrix without duplicates, of floats."""
    if isinstance(X, Matrix):
        return X
    if not hasattr(X, "indptr"):
        data = upload(X)
        return Dense(CUPY, X.shape, data if data.flags.f_contiguous else cupy.ascontiguousarray(data))
    stored = slice(int(X.indptr[-1]))
    parts = (cupy.ascontiguousarray(upload(part)) for part in (X.data[stored], X.indices[stored], X.indptr))
    return Csr(CUPY, X.shape, *parts)


def parts(X: Matrix) -> tuple[Array, Array, Array]:
    """Return the values, columns and row starts, as kernels take them. Dense values have two dimensions."""
    if isinstance(X, Csr):
        return X.data, X.indices, X.indptr
    return X.data, (none := cupy.empty(0, np.int32)), none


def _csr(X: Csr) -> Any:
    matrix = sparse.csr_array((X.data, X.indices, X.indptr.astype(X.indices.dtype, copy=False)), X.shape)
    matrix.has_canonical_format = True
    return matrix


def gather(X: Matrix, rows: Array, transform: Transform, out: Array) -> None:
    lanes = lanes_for(X.row_size)
    for_each(_gather, len(rows) * lanes, *parts(X), *transform, lanes, rows, out)


def _gather(
    values: Array,
    columns: Array,
    starts: Array,
    origin: Array,
    factor: Array,
    squared: bool,
    lanes: int,
    rows: Array,
    out: Array,
) -> None:
    lane = first_item() % lanes
    for r in range(first_item() // lanes, rows.size, item_stride() // lanes):
        i, line = int(rows[r]), out[r]
        if values.ndim == 1:
            for p in range(starts[i] + lane, starts[i + 1], lanes):
                line[columns[p]] = _transformed(values[p], origin, factor, squared, int(columns[p]))
        else:
            row = values[i]
            for j in range(lane, row.size, 4 * lanes):
                # Four loads are under way at once only if all come before the first store.
                a, b = row[j], row[min(j + lanes, row.size - 1)]
                c, d = row[min(j + 2 * lanes, row.size - 1)], row[min(j + 3 * lanes, row.size - 1)]
                for u in jit.range(4, unroll=True):
                    if j + u * lanes < row.size:
                        value = a if u == 0 else b if u == 1 else c if u == 2 else d
                        line[j + u * lanes] = _transformed(value, origin, factor, squared, j + u * lanes)


def _transformed(value: float, origin: Array, factor: Array, squared: bool, j: int) -> float:
    entry = (value - (origin[j] if origin.size > 0 else 0.0)) * (factor[j] if factor.size > 0 else 1.0)
    return entry * entry if squared else entry


CUPY = Library(cupy, cupy.asnumpy, blas.matmul, _csr, gather)
