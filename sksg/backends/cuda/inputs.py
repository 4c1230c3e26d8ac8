"""Check input that is already on the device, without fetching it."""

from typing import Any

import cupy
import numpy as np

from sksg.backends.cuda.matrix import Dense, as_matrix

_PIECE = 2**28  # Entries. CuPy's fast reductions take fewer than 2^31.


def checked(X: Any, name: str, min_rows: int) -> Dense:
    """Return input that is on the device as a finite matrix. Copies only if it must."""
    X = _canonical(X, name) if hasattr(X, "tocsr") else cupy.asarray(X)
    if len(X.shape) != 2 or X.shape[0] < min_rows or not X.shape[1]:
        raise ValueError(f"Expected a 2D array with rows and features for {name}; got shape {X.shape}.")
    if X.dtype.kind not in "fiub":
        raise ValueError(f"{name} must hold real numbers; got {X.dtype}.")
    if X.dtype not in (np.float32, np.float64):
        X = X.astype(np.float32 if np.can_cast(X.dtype, np.float32) else np.float64)
    matrix = as_matrix(X)
    for start in range(0, len(matrix.data), _PIECE):
        piece = matrix.data[start : start + _PIECE]
        if not np.isfinite(ends := [float(piece.min()), float(piece.max())]).all():
            what = "NaN" if np.isnan(ends).any() else "infinity"
            raise ValueError(f"Input {name} contains {what}. Impute or drop such values.")
    return matrix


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
