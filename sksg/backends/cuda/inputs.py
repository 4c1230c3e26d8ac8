"""Check input on the device, without fetching it."""

from collections.abc import Callable
from typing import Any

import cupy
import numpy as np

from sksg.backends.arrays.matrices import Matrix
from sksg.backends.base.location import on_gpu
from sksg.backends.cuda.matrix import as_matrix, upload
from sksg.core.problem import Array

_PIECE = 2**30  # Entries. CuPy's fast reductions take fewer than 2^31.


def checked(X: Any, name: str, min_rows: int) -> Matrix:
    """Return input that is on the device as a matrix of floats. Copies only if it must."""
    X = _canonical(X, name) if hasattr(X, "tocsr") else cupy.asarray(X)
    if len(X.shape) != 2 or X.shape[0] < min_rows or not X.shape[1]:
        raise ValueError(f"Expected a 2D array with rows and features for {name}; got shape {X.shape}.")
    if X.dtype.kind not in "fiub":
        raise ValueError(f"{name} must hold real numbers; got {X.dtype}.")
    if X.dtype not in (np.float32, np.float64):
        X = X.astype(np.float32 if np.can_cast(X.dtype, np.float32) else np.float64)
    return as_matrix(X)


def check_finite(X: Matrix, name: str) -> None:
    values = (X.data if X.data.flags.c_contiguous else X.data.T).ravel()
    for start in range(0, len(values), _PIECE):
        piece = values[start : start + _PIECE]
        # A sum tells in one read, unless it overflows by itself.
        if np.isfinite(float(piece.sum())) or np.isfinite(ends := _ends(piece)).all():
            continue
        what = "NaN" if np.isnan(ends).any() else "infinity"
        raise ValueError(f"Input {name} contains {what}. Impute or drop such values.")


def targets(y: Any, encode: Callable[[Any], Array], labelled: bool) -> Array:
    """Return `encode(y)` on the device. Of plain numbers, the host sees only the labels or the extremes."""
    values = _numbers(y)
    if values is None or (labelled and values.ndim > 1):
        return upload(encode(y))
    if labelled:
        labels = cupy.unique(values)
        return upload(encode(labels.get()))[cupy.searchsorted(labels, values)]
    lines = values.reshape(len(values), -1)
    extremes = np.array([_ends(lines[:, k]) for k in range(lines.shape[1])]).T
    if not np.isfinite(extremes).all():
        return upload(encode(y))  # Its error says where.
    encode(extremes)
    return cupy.ascontiguousarray(lines, np.float64)


def weights(given: Any, n_rows: int, check: Callable[[Any], Array | None]) -> Array | None:
    """Return `check(given)` on the device. The host sees them only if they are wrong or not plain numbers."""
    values = _numbers(given)
    if values is not None and values.shape == (n_rows,):
        least, most = _ends(values)
        if least >= 0 and most < np.inf:
            return cupy.ascontiguousarray(values, np.float64)
    found = check(given)
    return None if found is None else upload(found)


def _numbers(values: Any) -> Array | None:
    """Return a non-empty array of real numbers, of one or two dimensions, on the device; or None."""
    if not (type(values) is np.ndarray or (on_gpu(values) and not hasattr(values, "tocsr"))):
        return None
    values = values if type(values) is np.ndarray else cupy.asarray(values)
    plain = values.dtype.kind in "fiub" and values.dtype.itemsize <= 8 and values.dtype.isnative
    return upload(values) if plain and values.ndim in (1, 2) and values.size else None


def _ends(values: Array) -> tuple[float, float]:
    return float(values.min()), float(values.max())


def _canonical(X: Any, name: str) -> Any:
    X = X.tocsr()
    starts, columns = X.indptr, X.indices
    valid = (
        len(starts) == X.shape[0] + 1
        and int(starts[0]) == 0
        and int(starts[-1]) <= len(columns) == len(X.data)
    )
    valid = valid and not bool((starts[1:] < starts[:-1]).any())
    if not valid or (len(columns) and not 0 <= int(columns.min()) <= int(columns.max()) < X.shape[1]):
        raise ValueError(f"{name} is a malformed CSR matrix: its indptr or indices do not fit its shape.")
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X
