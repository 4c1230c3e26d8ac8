"""Real data for the examples and benchmarks.

With `SKSG_DATA` set, a set is read from `<name>.npz` in that folder: `X` and `y`, or `data`,
`indices`, `indptr`, `shape` and `y` for CSR. Otherwise scikit-learn's fetchers download it, which
gives the same source but not always the same rows or columns.
"""

import os
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import datasets

_OPENML = {
    "a9a": "a9a",
    "bodyfat": "bodyfat",
    "htru2": "HTRU2",
    "mnist": "mnist_784",
    "w8a": "w8a",
}


class Unavailable(LookupError):
    """The data set is neither in the folder nor to be fetched."""


def load(name: str) -> tuple[Any, np.ndarray]:
    """Return a set's float64 features, dense or CSR, and its targets."""
    X, y = _read(name) if os.environ.get("SKSG_DATA") else _fetch(name)
    return X.astype(np.float64), y


def _read(name: str) -> tuple[Any, np.ndarray]:
    path = Path(os.environ["SKSG_DATA"]) / f"{name}.npz"
    if not path.exists():
        raise Unavailable(f"{path} does not exist.")
    with np.load(path) as file:
        if "X" in file:
            return file["X"], file["y"]
        return sparse.csr_matrix((file["data"], file["indices"], file["indptr"]), tuple(file["shape"])), file[
            "y"
        ]


def _fetch(name: str) -> tuple[Any, np.ndarray]:
    if name == "california_housing":
        return datasets.fetch_california_housing(return_X_y=True)
    if name == "covtype_15120":
        X, y = datasets.fetch_covtype(return_X_y=True)
        return X[:15120], y[:15120]
    if name == "news20":
        return datasets.fetch_20newsgroups_vectorized(normalize=False, return_X_y=True)
    if name not in _OPENML:
        raise Unavailable(f"{name} has no fetcher. Set SKSG_DATA to a folder that holds {name}.npz.")
    X, y = datasets.fetch_openml(_OPENML[name], as_frame=False, return_X_y=True)
    return (X.toarray() if name == "a9a" and sparse.issparse(X) else X), y.astype(np.float64)
