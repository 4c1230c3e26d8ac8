"""Checked data, as the estimators hand it to a backend."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.model_selection import train_test_split

from sksg.core.problem import Array, Problem


@dataclass
class Dataset:
    """Rows of a matrix with their targets and weights."""

    X: Any
    """A C-ordered array or a CSR matrix without duplicates, of float32 or float64."""
    targets: Array
    """Float64, with one column per output or one column of class numbers."""
    weights: Array | None = None
    members: Array | None = None
    """The rows that belong to the sample, as uint32. None for all of them."""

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

    def class_totals(self, n_classes: int) -> Array:
        return np.bincount(self.class_numbers, self.weights, n_classes).astype(np.float64)

    def reweighted(self, by_class: Array | None = None) -> "Dataset":
        """Apply any class weights, and leave out the rows that then have no weight."""
        weights = self.weights
        if by_class is not None:
            weights = by_class[self.class_numbers] * (1.0 if weights is None else weights)
        members = None if weights is None or weights.all() else np.flatnonzero(weights).astype(np.uint32)
        return replace(self, weights=weights, members=members)

    # A sample that lies in blocks offers these too, and runs the functions on each block.

    def total(self, function: Callable[["Dataset"], Any], add: Callable[[Any, Any], Any]) -> Any:
        return function(self)

    def changed(self, step: Callable[["Dataset"], "Dataset"]) -> "Dataset":
        return step(self)

    def problem(self, build: Callable[["Dataset"], Problem]) -> Problem:
        return build(self)

    def split(self, fraction: float, seed: int, stratify: bool) -> tuple["Dataset", "Dataset"]:
        """Set aside a share of the rows, by their numbers, so that X is not copied.

        A warm start has the same seed, so it never trains on the rows that it is judged by.
        """
        rows = self.dispensable_rows(stratify)
        try:
            _, held_out = train_test_split(
                rows,
                test_size=fraction,
                stratify=self.targets[rows, 0] if stratify else None,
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

    def without_and_only(self, rows: Array) -> tuple["Dataset", "Dataset"]:
        chosen = np.isin(self.rows, rows)
        return replace(self, members=self.rows[~chosen]), replace(self, members=self.rows[chosen])
