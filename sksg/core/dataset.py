"""Checked data, as the estimators hand it to a backend."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import train_test_split

from sksg.core.problem import Array, Problem

MOST_COPIED = 2**22
"""The entries of X that a copy of some of its rows may hold: 32 MB of float64."""


def fetched(values: Any) -> Any:
    """Bring an array to the CPU's memory, if it is on a GPU."""
    return values.get() if hasattr(values, "__cuda_array_interface__") else values


def beside(values: Any, other: Array) -> Array:
    """Return an array in the same memory as another."""
    return np.asarray(values, like=other)


@dataclass
class Dataset:
    """Rows of a matrix with their targets and weights, which may be on its GPU."""

    X: Any
    """Of float32 or float64: a C-ordered array, a CSR matrix without duplicates, or a GPU's `Matrix`."""
    targets: Array
    """Float64, with one column per output or one column of class numbers."""
    weights: Array | None = None
    members: Array | None = None
    """The rows that belong to the sample, as a NumPy array of uint32. None for all of them."""

    @property
    def rows(self) -> Array:
        return np.arange(len(self.targets), dtype=np.uint32) if self.members is None else self.members

    @property
    def class_numbers(self) -> Array:
        """Two classes are held as -1 and +1."""
        return np.maximum(self.targets[:, 0], 0).astype(np.intp)

    @property
    def n_rows(self) -> int:
        return len(self.targets if self.members is None else self.members)

    @property
    def weight(self) -> float:
        if self.weights is None:
            return float(self.n_rows)
        return float((self.weights if self.members is None else self.weights[self.members]).sum())

    @property
    def is_weighted(self) -> bool:
        return self.weights is not None

    def class_totals(self, n_classes: int) -> Array:
        return fetched(np.bincount(self.class_numbers, self.weights, n_classes)).astype(np.float64)

    def on_host(self) -> Dataset:
        """Return the sample with targets and weights that NumPy's users can read."""
        return replace(self, targets=fetched(self.targets), weights=fetched(self.weights))

    def reweighted(self, by_class: Array | None = None) -> Dataset:
        """Apply any class weights, and leave out the rows that then have no weight."""
        weights = self.weights
        if by_class is not None:
            weights = beside(by_class, self.targets)[self.class_numbers] * (
                1.0 if weights is None else weights
            )
        members = (
            None if weights is None or weights.all() else fetched(np.flatnonzero(weights).astype(np.uint32))
        )
        return replace(self, weights=weights, members=members)

    # A sample that lies in blocks offers these too, and runs the functions on each block.

    def total(self, function: Callable[[Dataset], Any], add: Callable[[Any, Any], Any]) -> Any:
        return function(self)

    def changed(self, step: Callable[[Dataset], Dataset]) -> Dataset:
        return step(self)

    def problem(self, build: Callable[[Dataset], Problem]) -> Problem:
        return build(self)

    def split(self, fraction: float, seed: int, stratify: bool) -> tuple[Dataset, Dataset]:
        """Set aside a share of the rows, by their numbers, so that X is not copied.

        A warm start has the same seed, so it never trains on the rows that it is judged by.
        """
        host = self.on_host()
        rows = host.dispensable_rows(stratify)
        try:
            _, held_out = train_test_split(
                rows,
                test_size=fraction,
                stratify=host.targets[rows, 0] if stratify else None,
                random_state=seed % 2**32,
            )
        except ValueError as error:
            raise ValueError(
                f"early_stopping cannot set aside validation_fraction={fraction} of the rows; change it, "
                f"or pass X_val and y_val. {error}"
            ) from error
        return self.without_and_only(held_out)

    def dispensable_rows(self, labelled: bool) -> Array:
        """Return the rows that training can do without: all but those that are alone in their class."""
        if not labelled:
            return self.rows
        classes = self.class_numbers[self.rows]
        return self.rows[np.bincount(classes)[classes] > 1]

    def without_and_only(self, rows: Array) -> tuple[Dataset, Dataset]:
        chosen = np.isin(self.rows, rows)
        return replace(self, members=self.rows[~chosen]), replace(self, members=self.rows[chosen])


class HostRows(NamedTuple):
    """Brings rows of a sample to the CPU's memory, from any device."""

    dataset: Dataset
    take: Callable[[Any, Array], Any]
    """Returns some rows of the matrix, as a NumPy array or a SciPy CSR matrix."""

    def spaced(self, count: float, least: int = 1, share: float = 1.0) -> Dataset:
        """Return at most `count` evenly spaced rows, and beyond `least` this share of `MOST_COPIED`."""
        dataset, X = self.dataset, self.dataset.X
        row_size = len(X.data) / X.shape[0] if hasattr(X, "indptr") else X.shape[1]
        count = int(min(count, dataset.n_rows, max(least, share * MOST_COPIED / max(row_size, 1))))
        places = np.arange(count) * dataset.n_rows // count
        rows = places if dataset.members is None else dataset.members[places]
        weights = None if dataset.weights is None else dataset.weights[rows]
        return Dataset(self.take(X, rows), dataset.targets[rows], weights).on_host()
