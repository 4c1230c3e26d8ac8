"""Turn the matrices and weights that users hold into what kernels can safely read."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_array, validate_data

from sksg.backends import all_finite, inspect_indices, on_gpu, on_host
from sksg.core.dataset import Dataset
from sksg.core.problem import Array
from sksg.inputs.dates import refuse_dates

MAX_ROWS = 2**31 - 1
_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
_INDICES = (np.dtype(np.int32), np.dtype(np.int64))
_CSR = (sparse.csr_matrix, sparse.csr_array)
_PACKED = 0x101  # NumPy's bits for "C-contiguous" and "aligned".


def plain_matrix(X: Any, names: list[str] | None, width: int) -> Any:
    """Return `X` for the kernels if it plainly has the right form, in a microsecond. Else return None.

    Its values, and a CSR matrix's indices, are left for a kernel to check.
    """
    kind = type(X)
    if names is not None:
        if not hasattr(kind, "to_numpy"):
            return None
        columns: Any = getattr(X, "columns", [])
        if (columns if type(columns) is list else columns.tolist()) != names:
            return None
        X = _table_values(X)
    elif kind in _CSR:
        values, columns, starts = X.data, X.indices, X.indptr
        fits = (
            X.shape[1:] == (width,)
            and starts.shape == (X.shape[0] + 1,) > (1,)
            and values.shape == columns.shape
        )
        typed = values.dtype in _FLOATS and columns.dtype == starts.dtype and starts.dtype in _INDICES
        packed = values.flags.num & columns.flags.num & starts.flags.num & _PACKED == _PACKED
        return X if fits and typed and packed and values.ndim == 1 else None
    elif kind is list:
        X = _try_array(X)
    if type(X) is not np.ndarray or X.ndim != 2 or X.shape[1] != width or not 0 < len(X) <= MAX_ROWS:
        return None
    if X.dtype in _FLOATS and X.flags.num & _PACKED == _PACKED:
        return X
    return np.array(X, np.float64, order="C") if X.dtype.kind in "fiub" and X.size < 2**16 else None


def plain_numbers(values: Any, n_rows: int, n_columns: int) -> Array | None:
    """Return a fresh float64 array of this shape if `values` plainly is one, with no axis of length 1."""
    if type(values) is list:
        values = _try_array(values)
    elif type(values) is not np.ndarray:
        values = _table_values(values) if hasattr(type(values), "to_numpy") else None
    if values is None or values.dtype.kind not in "fiub":
        return None
    if values.shape != ((n_rows,) if n_columns == 1 else (n_rows, n_columns)):
        return None
    return values.astype(np.float64, "C").reshape(n_rows, n_columns)


def _table_values(table: Any) -> Array | None:
    """Polars turns dates beside numbers into numbers in `to_numpy`. Its `row` keeps them, and is quicker."""
    if not hasattr(type(table), "row"):
        return table.to_numpy()
    if len(table) == 1:
        return _try_array([table.row(0)])
    return None if any(dtype.is_temporal() for dtype in table.dtypes) else table.to_numpy()


def _try_array(values: list[Any]) -> Array | None:
    try:
        return np.array(values)
    except ValueError:
        return None


def as_features(
    estimator: Any,
    X: Any,
    name: str = "X",
    *,
    reset: bool = False,
    min_rows: int = 1,
    any_order: bool = False,
    scan: bool = True,
) -> Any:
    """Return `X` as a finite matrix for the kernels, with the features that `estimator` knows or learns.

    Without `scan`, `check_finite` is left to the caller.
    """
    matrix = (
        _gpu_checks().checked(X, name, min_rows) if on_gpu(X) else as_matrix(X, name, min_rows, any_order)
    )
    if matrix.shape[0] > MAX_ROWS:
        raise ValueError(f"{name} has {X.shape[0]} rows; one call takes at most {MAX_ROWS}. Use partial_fit.")
    if name != "X" and matrix.shape[1] != estimator.n_features_in_:
        raise ValueError(f"{name} has {matrix.shape[1]} features, but X has {estimator.n_features_in_}.")
    _check_features(estimator, X, matrix, reset)
    if scan:
        check_finite(matrix, name, estimator.n_jobs if type(estimator.n_jobs) is int else None)
    return matrix


def _check_features(estimator: Any, X: Any, matrix: Any, reset: bool) -> None:
    """Record the number and names of the features, or compare them with those recorded."""
    width = matrix.shape[1]
    nameless = isinstance(X, np.ndarray) or sparse.issparse(X) or on_gpu(X)
    # validate_data takes longer than a small fit's epoch, and has nothing to add in this case.
    if nameless and not hasattr(estimator, "feature_names_in_"):
        if reset:
            estimator.n_features_in_ = width
        if getattr(estimator, "n_features_in_", width) == width:
            return
    validate_data(estimator, X, reset=reset, skip_check_array=True)


def as_matrix(X: Any, name: str, min_rows: int = 1, any_order: bool = False) -> Any:
    """Return a C-ordered array or a CSR matrix without duplicates, of floats. Copies only if it must."""
    if type(X).__module__.startswith("dask."):
        raise ValueError(f"{name} must be a Dask array or DataFrame; got {type(X).__name__}.")
    if sparse.issparse(X) and X.ndim == 2:
        X = _as_csr(X, name)
    elif isinstance(X, np.ma.MaskedArray) and np.ma.is_masked(X):
        raise ValueError(f"Input {name} has masked values. Fill them in or drop their rows.")
    ready = (type(X) is np.ndarray or sparse.issparse(X)) and X.ndim == 2 and X.dtype in _FLOATS
    if not (ready and X.shape[0] >= min_rows and X.shape[1]):
        refuse_dates(X, name)
        # Arithmetic is in float64 either way, so narrow types need only the smaller copy.
        narrow = isinstance(getattr(X, "dtype", None), np.dtype) and np.can_cast(X.dtype, np.float32)
        X = check_array(
            X,
            accept_sparse="csr",
            dtype=np.float32 if narrow else [np.float64, np.float32],
            ensure_all_finite=False,
            ensure_min_samples=min_rows,
            input_name=name,
        )
    if isinstance(X, np.ndarray):
        flags = X.flags
        usable = flags.c_contiguous or (any_order and flags.f_contiguous and X.dtype == np.float64)
        X = X if usable and flags.aligned else np.array(X, order="C")
    return X


def check_finite(X: Any, name: str, n_jobs: int | None = 1) -> None:
    if _is_on_gpu(X):
        return _gpu_checks().check_finite(X, name)
    values = X if isinstance(X, np.ndarray) else X.data[: X.indptr[-1]]
    if all_finite(values, n_jobs):
        return
    where = np.unravel_index(np.isfinite(values).argmin(), values.shape)
    what = "NaN" if np.isnan(values[where]) else "infinity"
    if sparse.issparse(X):
        where = np.searchsorted(X.indptr, where[0], side="right") - 1, X.indices[where[0]]
    place = ", column ".join(map(str, where))
    raise ValueError(f"Input {name} contains {what}, first at row {place}. Impute or drop such values.")


def _as_csr(X: Any, name: str) -> Any:
    # SciPy's own conversions trust the indices too, so they are checked first.
    if X.format in ("csc", "bsr"):
        _inspect(X, name)
    elif X.format == "coo":
        X = sparse.coo_array((X.data, X.coords), shape=X.shape)
    X = X.tocsr()
    repeats = _inspect(X, name)
    if repeats or not (
        X.data.flags.c_contiguous and X.indices.flags.c_contiguous and X.indptr.flags.c_contiguous
    ):
        # In float64, so that sums of narrow integers cannot wrap.
        data = X.data.astype(np.result_type(X.dtype, np.float64))
        X = sparse.csr_array((data, X.indices.copy(), X.indptr.copy()), shape=X.shape)
        X.sum_duplicates()
    return X


def _inspect(X: Any, name: str) -> bool:
    """Raise if a compressed matrix is malformed. Return whether it stores some entry twice."""
    shape = np.floor_divide(X.shape, X.blocksize) if X.format == "bsr" else X.shape
    height, width = shape[::-1] if X.format == "csc" else shape
    starts, indices = X.indptr, X.indices
    if not all(array.ndim == 1 and array.dtype in (np.int32, np.int64) for array in (starts, indices)):
        fault = "indptr and indices must be one-dimensional int32 or int64 arrays"
    elif len(starts) != height + 1 or starts[0] != 0 or (starts[1:] < starts[:-1]).any():
        fault = f"indptr must have {height + 1} entries that start at 0 and never fall"
    elif not starts[-1] <= len(indices) == len(X.data) or X.data.ndim != (3 if X.format == "bsr" else 1):
        fault = "indptr, indices and data disagree about the number of entries"
    else:
        inside, repeats = inspect_indices(
            np.ascontiguousarray(indices), np.ascontiguousarray(starts), int(width)
        )
        if inside:
            return repeats
        fault = f"indices must be from 0 to {width - 1}"
    raise ValueError(f"{name} is a malformed {X.format.upper()} matrix: {fault}.")


def as_floats(values: Any, name: str) -> Array:
    """Return a finite, C-ordered float64 array of one or two dimensions."""
    values = on_host(values)
    if np.isscalar(values):
        raise ValueError(f"{name} must be an array; got {values!r}.")
    if isinstance(values, np.ma.MaskedArray):
        values = np.ma.filled(values.astype(np.float64), np.nan)
    if not (type(values) is np.ndarray and values.dtype.kind in "fiub" and values.ndim in (1, 2)):
        refuse_dates(values, name)
        values = check_array(
            values,
            dtype=np.float64,
            ensure_2d=False,
            ensure_all_finite=False,
            ensure_min_samples=0,
            input_name=name,
        )
    values = np.require(values, np.float64, ["C", "A"])
    check_finite(values, name)
    return values


def as_weights(weights: Any, n_rows: int, name: str) -> Array | None:
    if weights is None:
        return None
    weights = as_floats(np.full(n_rows, weights) if np.isscalar(weights) else weights, name)
    if weights.shape != (n_rows,):
        raise ValueError(f"{name} must have one entry per row, shape {(n_rows,)}; got {weights.shape}.")
    if weights.min(initial=0) < 0:
        raise ValueError(
            f"Negative values in {name}, first at row {(weights < 0).argmax()}, are not allowed."
        )
    return weights


def as_targets(matrix: Any, y: Any, encode: Callable[[Any], Array], labelled: bool) -> Array:
    """Return `encode(y)`, where the matrix is."""
    return _gpu_checks().targets(y, encode, labelled) if _is_on_gpu(matrix) else encode(y)


def as_dataset(matrix: Any, targets: Array, weights: Any, suffix: str) -> Dataset:
    if len(targets) != matrix.shape[0]:
        raise ValueError(
            f"Found inconsistent numbers of samples: X{suffix} has {matrix.shape[0]} rows and "
            f"y{suffix} has {len(targets)}."
        )
    check = partial(as_weights, n_rows=len(targets), name=f"sample_weight{suffix}")
    weights = _gpu_checks().weights(weights, len(targets), check) if _is_on_gpu(matrix) else check(weights)
    return Dataset(matrix, targets, weights).reweighted()


def _is_on_gpu(matrix: Any) -> bool:
    return not (isinstance(matrix, np.ndarray) or sparse.issparse(matrix))


def _gpu_checks() -> Any:
    """CuPy is imported only once it is needed."""
    from sksg.backends.cuda import inputs

    return inputs
