"""Checked data, as the estimators hand it to a backend."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sksg.problem import Array


@dataclass
class Sample:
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
